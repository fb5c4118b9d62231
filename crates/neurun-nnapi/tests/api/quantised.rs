//! The values of 8-bit operations, unsigned and signed.

use crate::client::*;

/// Makes a tensor from its steps above the least value of its type, in which the zero point is
/// given too.
type Make<'a> = &'a dyn Fn(&[u32], &[u8], f32, i32) -> Value;

fn both_signs(test: impl Fn(Make<'_>)) {
    test(&|dims, steps, scale, zero| {
        Value::new("TENSOR_QUANT8_ASYMM", dims, steps).scaled(scale, zero)
    });
    test(&|dims, steps, scale, zero| {
        let stored: Vec<_> = steps.iter().map(|step| step ^ 0x80).collect();
        Value::new("TENSOR_QUANT8_ASYMM_SIGNED", dims, &stored).scaled(scale, zero - 128)
    });
}

#[test]
fn elementwise() {
    both_signs(|q| {
        let a = q(&[2], &[14, 6], 0.5, 10);
        let b = q(&[2], &[4, 12], 0.25, 0);
        check(
            "ADD",
            &[a.clone(), b.clone(), int(0)],
            q(&[2], &[8, 6], 1.0, 5),
        );
        check(
            "SUB",
            &[a.clone(), b.clone(), int(1)],
            q(&[2], &[6, 5], 1.0, 5),
        );
        check(
            "MUL",
            &[a.clone(), b.clone(), int(0)],
            q(&[2], &[104, 88], 0.5, 100),
        );
        check("MAXIMUM", &[a.clone(), b.clone()], q(&[2], &[2, 3], 1.0, 0));
        check("GREATER", &[a.clone(), b.clone()], truths(&[1, 0]));
        check(
            "CONCATENATION",
            &[a.clone(), b, int(0)],
            q(&[4], &[7, 3, 6, 8], 1.0, 5),
        );
        check(
            "PAD",
            &[a.clone(), paddings(&[[1, 0]])],
            q(&[3], &[10, 14, 6], 0.5, 10),
        );
        let stored = 3 + a.quant.1 - 10;
        check(
            "PAD_V2",
            &[a.clone(), paddings(&[[1, 0]]), int(stored)],
            q(&[3], &[3, 14, 6], 0.5, 10),
        );
        check("QUANTIZE", &[floats(&[2], &[2.1, -1.9])], a.clone());
        let a = [a];
        check("RELU1", &a, q(&[2], &[12, 8], 0.5, 10));
        check("LOGISTIC", &a, q(&[2], &[225, 31], 1.0 / 256.0, 0));
        check("DEQUANTIZE", &a, floats(&[2], &[2, -2]));
    });
}

#[test]
fn products_and_reductions() {
    both_signs(|q| {
        let x = q(&[1, 1, 1, 2], &[16, 18], 0.5, 10);
        let bias = list(&[4, -8]).scaled(0.25, 0);
        let filter = |dims: &[u32]| q(dims, &[130, 132, 126, 128], 0.5, 128);
        let conv = with(
            &[x.clone(), filter(&[2, 1, 1, 2]), bias.clone()],
            &[1, 1, 1, 0],
            &[],
        );
        check("CONV_2D", &conv, q(&[1, 1, 1, 2], &[32, 15], 1.0, 20));
        check(
            "FULLY_CONNECTED",
            &[x.clone(), filter(&[2, 2]), bias, int(0)],
            q(&[1, 2], &[32, 15], 1.0, 20),
        );

        let filter = Value::new("TENSOR_QUANT8_SYMM_PER_CHANNEL", &[1, 1, 1, 2], &[2i8, -3]);
        let filter = Value {
            channels: Some((3, vec![1.0, 0.25])),
            ..filter
        };
        let depthwise = with(&[x.clone(), filter, list(&[2, 0])], &[1, 1, 1, 1, 0], &[]);
        check(
            "DEPTHWISE_CONV_2D",
            &depthwise,
            q(&[1, 1, 1, 2], &[27, 17], 1.0, 20),
        );

        check(
            "L2_NORMALIZATION",
            std::slice::from_ref(&x),
            q(&[1, 1, 1, 2], &[205, 230], 1.0 / 128.0, 128),
        );
        check(
            "SOFTMAX",
            &[x.clone(), float(3f32.ln())],
            q(&[1, 1, 1, 2], &[64, 192], 1.0 / 256.0, 0),
        );
        check(
            "MEAN",
            &[x.clone(), list(&[3]), int(0)],
            q(&[1, 1, 1], &[17], 0.5, 10),
        );
        let pool = with(
            &[Value {
                dims: vec![1, 1, 2, 1],
                ..x
            }],
            &[2, 1, 1, 2, 1, 0],
            &[],
        );
        check("AVERAGE_POOL_2D", &pool, q(&[1, 1, 1, 1], &[17], 0.5, 10));
    });
}

#[test]
fn a_fully_connected_layer_rounds_twice() {
    both_signs(|q| {
        // 5 / 4 goes to 2.5 / 2, then to 3 / 2, and so to 2.
        let inputs = [
            q(&[1, 1], &[5], 1.0, 0),
            q(&[1, 1], &[1], 1.0, 0),
            list(&[0]).scaled(1.0, 0),
            int(0),
        ];
        check("FULLY_CONNECTED", &inputs, q(&[1, 1], &[2], 4.0, 0));
    });
}

#[test]
fn a_mean_of_stored_values_is_truncated() {
    let mean = |x: Value, y: Value| check("MEAN", &[x, list(&[1]), int(0)], y);
    let unsigned = |dims: &[u32], values: &[u8]| {
        Value::new("TENSOR_QUANT8_ASYMM", dims, values).scaled(0.5, 100)
    };
    mean(
        unsigned(&[2, 3], &[1, 2, 2, 254, 255, 255]),
        unsigned(&[2], &[1, 254]),
    );
    let signed = |dims: &[u32], values: &[i8]| {
        Value::new("TENSOR_QUANT8_ASYMM_SIGNED", dims, values).scaled(0.5, 100)
    };
    mean(
        signed(&[2, 3], &[1, 2, 2, -1, -2, -2]),
        signed(&[2], &[1, -1]),
    );
}

#[test]
fn a_comparison_tells_the_finest_steps_apart() {
    both_signs(|q| {
        check(
            "LESS",
            &[q(&[2], &[7, 8], 1e-5, 0), q(&[1], &[8], 1e-5, 0)],
            truths(&[1, 0]),
        )
    });
}

#[test]
fn a_concatenation_rounds_once() {
    both_signs(|q| {
        let inputs = [q(&[1], &[5], 1.0, 0), q(&[1], &[9], 4.0, 0), int(0)];
        check("CONCATENATION", &inputs, q(&[2], &[1, 9], 4.0, 0));
    });
}

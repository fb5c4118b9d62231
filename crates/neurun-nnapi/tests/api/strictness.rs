//! What neurun could compute, but Android rejects. Each case is tried on both sides of its limit.

use crate::client::*;

/// `operands(true)` are inputs and an output that the operation accepts, and `operands(false)` are
/// not.
#[track_caller]
fn limit(name: &str, operands: impl Fn(bool) -> (Vec<Value>, Value)) {
    let status = |valid| {
        let (inputs, output) = operands(valid);
        Draft::try_of(name, &inputs, 1, &[output])
            .and_then(Draft::compile)
            .err()
    };
    assert_eq!(
        [status(true), status(false)],
        [None, Some(code("BAD_DATA"))],
        "{name}"
    );
}

fn bytes(dims: &[u32], scale: f32, zero_point: i32) -> Value {
    let values = vec![1u8; dims.iter().product::<u32>() as usize];
    Value::new("TENSOR_QUANT8_ASYMM", dims, &values).scaled(scale, zero_point)
}

fn real() -> Value {
    ramp(&[1])
}

#[test]
fn ranks() {
    let x = |valid| {
        ramp(if valid {
            &[1, 1, 1, 2]
        } else {
            &[1, 1, 1, 1, 2]
        })
    };
    limit("CONCATENATION", |valid| {
        (vec![x(valid), x(valid), int(0)], real())
    });
    limit("ADD", |valid| (vec![real(), x(valid), int(0)], real()));
    limit("RELU", |valid| (vec![x(valid)], real()));
    limit("RESHAPE", |valid| (vec![x(valid), list(&[2])], real()));
    limit("MEAN", |valid| (vec![x(valid), list(&[0]), int(0)], real()));
    limit("FULLY_CONNECTED", |valid| {
        (
            vec![
                ramp(if valid { &[1, 2] } else { &[2] }),
                ramp(&[1, 2]),
                real(),
                int(0),
            ],
            real(),
        )
    });
    limit("PAD", |valid| {
        (
            vec![
                real(),
                if valid {
                    paddings(&[[1, 0]])
                } else {
                    list(&[1, 0])
                },
            ],
            real(),
        )
    });
    limit("SELECT", |valid| {
        (
            vec![
                truths(&[0, 1]),
                ramp(&[2]),
                ramp(&[if valid { 2 } else { 1 }]),
            ],
            real(),
        )
    });
}

#[test]
fn types() {
    let float_or = |valid, other: Value| if valid { real() } else { other };
    limit("CONCATENATION", |valid| {
        (
            vec![float_or(valid, list(&[1])), int(0)],
            float_or(valid, list(&[1])),
        )
    });
    limit("ABS", |valid| {
        (
            vec![float_or(valid, bytes(&[1], 1.0, 0))],
            float_or(valid, bytes(&[1], 1.0, 0)),
        )
    });
    limit("CAST", |valid| {
        (vec![float_or(valid, truths(&[1]))], real())
    });
    limit("ADD", |valid| {
        (
            vec![list(&[1]), list(&[1]), int(if valid { 0 } else { 1 })],
            list(&[1]),
        )
    });
    let half_one = Value::new("FLOAT16", &[], &[nncc_core::f16::ONE]);
    limit("SOFTMAX", |valid| {
        (
            vec![real(), if valid { float(1.0) } else { half_one.clone() }],
            real(),
        )
    });
}

#[test]
fn scales() {
    let x = || bytes(&[1, 1], 0.5, 0);
    let output = |valid, right, wrong| bytes(&[1], if valid { right } else { wrong }, 0);
    limit("MUL", |valid| {
        (vec![x(), x(), int(0)], output(valid, 0.26, 0.25))
    });
    limit("ADD", |valid| {
        (vec![x(), x(), int(0)], output(valid, 1e-6, 9e-7))
    });
    limit("RELU", |valid| (vec![x()], output(valid, 0.5, 0.25)));
    limit("MEAN", |valid| {
        (vec![x(), list(&[0]), int(0)], output(valid, 0.5, 0.25))
    });
    limit("LOGISTIC", |valid| {
        (vec![x()], output(valid, 1.0 / 256.0, 1.0 / 255.0))
    });
    limit("TANH", |valid| {
        (
            vec![x()],
            bytes(&[1], 1.0 / 128.0, if valid { 128 } else { 127 }),
        )
    });
    limit("SOFTMAX", |valid| {
        (
            vec![x(), float(if valid { 1e-7 } else { 1e-8 })],
            bytes(&[1], 1.0 / 256.0, 0),
        )
    });
    limit("FULLY_CONNECTED", |valid| {
        (
            vec![
                x(),
                x(),
                list(&[0]).scaled(if valid { 0.25 } else { 0.2501 }, 0),
                int(0),
            ],
            x(),
        )
    });
}

#[test]
fn parameters() {
    let image = || ramp(&[1, 3, 3, 1]);
    let left = |valid| if valid { 1 } else { 2 };
    limit("CONV_2D", |valid| {
        (
            with(
                &[image(), ramp(&[1, 2, 2, 1]), real()],
                &[left(valid), 0, 0, 0, 1, 1, 0],
                &[],
            ),
            real(),
        )
    });
    limit("MAX_POOL_2D", |valid| {
        (
            with(&[image()], &[left(valid), 0, 0, 0, 1, 1, 2, 2, 0], &[]),
            real(),
        )
    });
    limit("CONCATENATION", |valid| {
        (vec![real(), int(if valid { 0 } else { -1 })], real())
    });
    limit("TRANSPOSE", |valid| {
        (
            vec![ramp(&[2, 2]), list(&[if valid { 1 } else { -1 }, 0])],
            real(),
        )
    });
}

#[test]
fn a_dropped_axis_is_one_element_taken_forwards() {
    let slice = |end, stride| {
        (
            with(
                &[ramp(&[3]), list(&[1]), list(&[end]), list(&[stride])],
                &[0, 0, 1],
                &[],
            ),
            real(),
        )
    };
    limit("STRIDED_SLICE", |valid| slice(if valid { 2 } else { 3 }, 1));
    limit("STRIDED_SLICE", |valid| {
        if valid { slice(2, 1) } else { slice(0, -1) }
    });
}

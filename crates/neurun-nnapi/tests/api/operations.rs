//! The values of operations on floats, integers and booleans.

use crate::client::*;

#[test]
fn arithmetic_broadcasts_and_applies_its_activation() {
    let pair = [floats(&[2, 2], &[1, -2, 3, 8]), floats(&[2], &[2, 4])];
    check(
        "ADD",
        &with(&pair, &[code("FUSED_RELU6")], &[]),
        floats(&[2, 2], &[3, 2, 5, 6]),
    );
    check(
        "SUB",
        &with(&pair, &[code("FUSED_RELU")], &[]),
        floats(&[2, 2], &[0, 0, 1, 4]),
    );
    check(
        "MUL",
        &with(&pair, &[code("FUSED_NONE")], &[]),
        floats(&[2, 2], &[2, -8, 6, 32]),
    );
    check(
        "DIV",
        &with(&pair, &[code("FUSED_RELU1")], &[]),
        floats(&[2, 2], &[0.5, -0.5, 1.0, 1.0]),
    );
    check("DIV", &[list(&[7, -7]), list(&[2]), int(0)], list(&[3, -4]));
    check(
        "DIV",
        &[list(&[7, -7]), list(&[0, -1]), int(0)],
        list(&[0, 7]),
    );
    check("MAXIMUM", &pair, floats(&[2, 2], &[2, 4, 3, 8]));
    check("MINIMUM", &pair, floats(&[2, 2], &[1, -2, 2, 4]));
    check("POW", &pair, floats(&[2, 2], &[1, 16, 9, 4096]));
    check("PRELU", &pair, floats(&[2, 2], &[1, -8, 3, 8]));
}

#[test]
fn functions_of_one_element() {
    let each = |name: &str, x: &[f64], function: fn(f64) -> f64| {
        let y: Vec<_> = x.iter().copied().map(function).collect();
        check(name, &[floats(&[3], x)], floats(&[3], &y));
    };
    let any = &[-1.5, 0.25, 7.0];
    let positive = &[0.5, 1.0, 7.0];
    each("FLOOR", any, f64::floor);
    each("LOGISTIC", any, |x| 1.0 / (1.0 + (-x).exp()));
    each("RELU", any, |x| x.max(0.0));
    each("RELU1", any, |x| x.clamp(-1.0, 1.0));
    each("RELU6", any, |x| x.clamp(0.0, 6.0));
    each("TANH", any, f64::tanh);
    each("ABS", any, f64::abs);
    each("EXP", any, f64::exp);
    each("NEG", any, |x| -x);
    each("SIN", any, f64::sin);
    each("HARD_SWISH", any, |x| x * (x + 3.0).clamp(0.0, 6.0) / 6.0);
    each("LOG", positive, f64::ln);
    each("SQRT", positive, f64::sqrt);
    each("RSQRT", positive, |x| x.powf(-0.5));
    check(
        "ELU",
        &[floats(&[2], &[-1, 3]), float(2.0)],
        floats(&[2], &[2.0 * (-1f64).exp_m1(), 3.0]),
    );
    check("CAST", &[floats(&[2], &[-1.5, 2.75])], list(&[-1, 2]));
}

#[test]
fn comparisons_and_logic() {
    let pair = [ramp(&[3]), floats(&[1], &[2])];
    check("EQUAL", &pair, truths(&[0, 1, 0]));
    check("NOT_EQUAL", &pair, truths(&[1, 0, 1]));
    check("LESS", &pair, truths(&[1, 0, 0]));
    check("LESS_EQUAL", &pair, truths(&[1, 1, 0]));
    check("GREATER", &pair, truths(&[0, 0, 1]));
    check("GREATER_EQUAL", &pair, truths(&[0, 1, 1]));
    // Any byte but 0 is true.
    let pair = [truths(&[0, 2, 1]), truths(&[0, 4, 0])];
    check("LOGICAL_AND", &pair, truths(&[0, 1, 0]));
    check("LOGICAL_OR", &pair, truths(&[0, 1, 1]));
    check("LOGICAL_NOT", &pair[..1], truths(&[1, 0, 0]));
    check(
        "SELECT",
        &[truths(&[1, 0]), list(&[1, 2]), list(&[3, 4])],
        list(&[1, 4]),
    );
    check(
        "REDUCE_ANY",
        &[truths(&[0, 1]), list(&[0]), flag(false)],
        truths(&[1]),
    );
    check(
        "REDUCE_ALL",
        &[truths(&[0, 1]), list(&[0]), flag(false)],
        truths(&[0]),
    );
}

#[test]
fn convolutions_list_the_width_first() {
    let x = [
        ramp(&[1, 2, 3, 1]),
        floats(&[1, 1, 2, 1], &[1, 10]),
        floats(&[1], &[100]),
    ];
    check(
        "CONV_2D",
        &with(&x, &[1, 0, 0, 0, 2, 1, 0], &[]),
        floats(&[1, 2, 2, 1], &[110, 132, 140, 165]),
    );
    check(
        "CONV_2D",
        &with(&x, &[code("PADDING_SAME"), 1, 2, 0], &[]),
        floats(&[1, 1, 3, 1], &[121, 132, 103]),
    );
    let dilated = with(
        &x,
        &[code("PADDING_VALID"), 1, 1, 0],
        &[flag(false), int(2), int(1)],
    );
    check("CONV_2D", &dilated, floats(&[1, 2, 1, 1], &[131, 164]));

    let x = [
        ramp(&[1, 2, 1, 2]),
        floats(&[2, 1, 1, 2], &[1, 10, 2, 0]),
        floats(&[2], &[0, 0]),
    ];
    check(
        "CONV_2D",
        &with(&x, &[2, 1, 1, 0], &[flag(true)]),
        floats(&[1, 2, 1, 2], &[31, 42, 2, 4]),
    );
    let x = [
        ramp(&[1, 1, 2, 2]),
        ramp(&[1, 1, 2, 4]),
        floats(&[4], &[0, 0, 0, 1]),
    ];
    check(
        "DEPTHWISE_CONV_2D",
        &with(&x, &[2, 1, 1, 2, 0], &[]),
        floats(&[1, 1, 1, 4], &[16, 20, 34, 41]),
    );
    let x = [
        ramp(&[1, 1, 1, 4]),
        ramp(&[2, 1, 1, 2]),
        floats(&[2], &[0, 0]),
    ];
    check(
        "GROUPED_CONV_2D",
        &with(&x, &[2, 1, 1, 2, 0], &[flag(false)]),
        floats(&[1, 1, 1, 2], &[5, 25]),
    );

    let x = [ramp(&[1, 1, 2, 1]), ramp(&[1, 1, 3, 1]), floats(&[1], &[0])];
    let y = floats(&[1, 1, 4, 1], &[1, 2, 5, 4]);
    check(
        "TRANSPOSE_CONV_2D",
        &with(&x, &[0, 1, 0, 0, 2, 1, 0], &[flag(false)]),
        y.clone(),
    );
    let shaped = with(&x, &[], &[list(&[1, 1, 4, 1])]);
    check(
        "TRANSPOSE_CONV_2D",
        &with(&shaped, &[1, 2, 1, 0], &[flag(false)]),
        y,
    );
}

#[test]
fn matrix_products() {
    check(
        "FULLY_CONNECTED",
        &[ramp(&[1, 2, 2]), ramp(&[1, 2]), ramp(&[1]), int(0)],
        floats(&[2, 1], &[6, 12]),
    );
    check(
        "BATCH_MATMUL",
        &[ramp(&[2, 2]), ramp(&[2, 1]), flag(true), flag(false)],
        floats(&[2, 1], &[7, 10]),
    );
}

#[test]
fn pooling_and_resizing() {
    let x = [ramp(&[1, 2, 2, 1])];
    check(
        "AVERAGE_POOL_2D",
        &with(&x, &[1, 0, 0, 0, 1, 1, 2, 1, 0], &[]),
        floats(&[1, 2, 2, 1], &[1.0, 1.5, 3.0, 3.5]),
    );
    check(
        "MAX_POOL_2D",
        &with(&x, &[2, 1, 1, 1, 2, 0], &[]),
        floats(&[1, 1, 2, 1], &[3, 4]),
    );
    check(
        "MAX_POOL_2D",
        &with(&x, &[2, 1, 1, 1, 2, 0], &[flag(true)]),
        floats(&[1, 2, 1, 1], &[2, 4]),
    );
    check(
        "L2_POOL_2D",
        &with(&x, &[2, 1, 1, 2, 2, 0], &[]),
        floats(&[1, 1, 1, 1], &[7.5f64.sqrt()]),
    );
    check(
        "RESIZE_BILINEAR",
        &with(&x, &[4, 1], &[]),
        floats(&[1, 1, 4, 1], &[1.0, 1.5, 2.0, 2.0]),
    );
    let aligned = with(&x, &[3, 1], &[flag(false), flag(true), flag(false)]);
    check(
        "RESIZE_BILINEAR",
        &aligned,
        floats(&[1, 1, 3, 1], &[1.0, 1.5, 2.0]),
    );
    let scaled = with(&x, &[], &[float(2.0), float(0.5), flag(true)]);
    check(
        "RESIZE_NEAREST_NEIGHBOR",
        &scaled,
        floats(&[1, 2, 1, 2], &[1, 1, 3, 3]),
    );
}

#[test]
fn reductions_and_normalisations() {
    let x = ramp(&[2, 2]);
    let along = [ramp(&[2, 2]), list(&[-1]), flag(false)];
    check(
        "MEAN",
        &[x.clone(), list(&[0]), int(1)],
        floats(&[1, 2], &[2, 3]),
    );
    check(
        "MEAN",
        &[x.clone(), list(&[0, 1]), int(0)],
        floats(&[1], &[2.5]),
    );
    check("REDUCE_SUM", &along, floats(&[2], &[3, 7]));
    check("REDUCE_PROD", &along, floats(&[2], &[2, 12]));
    check("REDUCE_MAX", &along, floats(&[2], &[2, 4]));
    check("REDUCE_MIN", &along, floats(&[2], &[1, 3]));
    check("ARGMAX", &[x.clone(), int(0)], list(&[1, 1]));
    check("ARGMIN", &[x, int(1)], list(&[0, 0]));
    check_all(
        "TOPK_V2",
        &[floats(&[3], &[2, 1, 3]), int(2)],
        &[floats(&[2], &[3, 2]), list(&[2, 0])],
    );
    let ties = [floats(&[2, 4], &[5, 7, 5, 7, 1, 1, 1, 1]), int(3)];
    let places = Value {
        dims: vec![2, 3],
        ..list(&[3, 1, 2, 3, 2, 1])
    };
    check_all(
        "TOPK_V2",
        &ties,
        &[floats(&[2, 3], &[7, 7, 5, 1, 1, 1]), places],
    );

    check(
        "SOFTMAX",
        &[ramp(&[1, 2]), float(3f32.ln())],
        floats(&[1, 2], &[0.25, 0.75]),
    );
    check(
        "LOG_SOFTMAX",
        &[ramp(&[2, 1]), float(3f32.ln()), int(0)],
        floats(&[2, 1], &[0.25, 0.75].map(f64::ln)),
    );
    check(
        "L2_NORMALIZATION",
        &[floats(&[2, 2], &[3, 0, 4, 0]), int(0)],
        floats(&[2, 2], &[0.6, 0.0, 0.8, 0.0]),
    );
    let response = [
        ramp(&[1, 1, 1, 3]),
        int(1),
        float(2.0),
        float(0.5),
        float(1.0),
    ];
    check(
        "LOCAL_RESPONSE_NORMALIZATION",
        &response,
        floats(&[1, 1, 1, 3], &[1.0 / 4.5, 2.0 / 9.0, 3.0 / 8.5]),
    );
    let instance = [
        ramp(&[1, 1, 2, 2]),
        float(4.0),
        float(1.0),
        float(3.0),
        flag(false),
    ];
    check(
        "INSTANCE_NORMALIZATION",
        &instance,
        floats(&[1, 1, 2, 2], &[-1, -1, 3, 3]),
    );
}

#[test]
fn movements() {
    let x = || ramp(&[2, 3]);
    check("RESHAPE", &[x(), list(&[-1, 2])], ramp(&[3, 2]));
    check("SQUEEZE", &[ramp(&[1, 2, 1]), list(&[])], ramp(&[2]));
    check("SQUEEZE", &[ramp(&[1, 2, 1]), list(&[2])], ramp(&[1, 2]));
    check("EXPAND_DIMS", &[x(), int(-1)], ramp(&[2, 3, 1]));
    check(
        "TRANSPOSE",
        &[x(), list(&[])],
        floats(&[3, 2], &[1, 4, 2, 5, 3, 6]),
    );
    check(
        "CONCATENATION",
        &[x(), ramp(&[2, 1]), int(1)],
        floats(&[2, 4], &[1, 2, 3, 1, 4, 5, 6, 2]),
    );
    check(
        "PACK",
        &[int(1), ramp(&[2]), ramp(&[2])],
        floats(&[2, 2], &[1, 1, 2, 2]),
    );
    check_all(
        "SPLIT",
        &[x(), int(0), int(2)],
        &[ramp(&[1, 3]), floats(&[1, 3], &[4, 5, 6])],
    );
    check(
        "PAD",
        &[ramp(&[2]), paddings(&[[1, 2]])],
        floats(&[5], &[0, 1, 2, 0, 0]),
    );
    check(
        "PAD_V2",
        &[ramp(&[2]), paddings(&[[1, 0]]), float(9.0)],
        floats(&[3], &[9, 1, 2]),
    );
    check(
        "MIRROR_PAD",
        &[ramp(&[2]), paddings(&[[1, 0]]), int(0)],
        floats(&[3], &[2, 1, 2]),
    );
    check(
        "SLICE",
        &[x(), list(&[1, 1]), list(&[1, -1])],
        floats(&[1, 2], &[5, 6]),
    );
    let strided = [x(), list(&[-1, 0]), list(&[2, 0]), list(&[1, -2])];
    check(
        "STRIDED_SLICE",
        &with(&strided, &[2, 2, 1], &[]),
        floats(&[2], &[6, 4]),
    );
    check(
        "REVERSE",
        &[x(), list(&[1])],
        floats(&[2, 3], &[3, 2, 1, 6, 5, 4]),
    );
    check(
        "TILE",
        &[ramp(&[2]), list(&[2])],
        floats(&[4], &[1, 2, 1, 2]),
    );
    check(
        "FILL",
        &[list(&[2, 1]), float(3.0)],
        floats(&[2, 1], &[3, 3]),
    );
    check("RANK", &[x()], int(2));
}

#[test]
fn blocks() {
    let space = ramp(&[1, 2, 4, 1]);
    let order = [1, 2, 5, 6, 3, 4, 7, 8];
    check(
        "SPACE_TO_DEPTH",
        &[space.clone(), int(2)],
        floats(&[1, 1, 2, 4], &order),
    );
    check(
        "DEPTH_TO_SPACE",
        &[floats(&[1, 1, 2, 4], &order), int(2)],
        space.clone(),
    );
    let planes = [1, 3, 2, 4, 5, 7, 6, 8];
    check(
        "SPACE_TO_DEPTH",
        &[ramp(&[1, 1, 2, 4]), int(2), flag(true)],
        floats(&[1, 4, 1, 2], &planes),
    );
    check(
        "BATCH_TO_SPACE_ND",
        &[floats(&[4, 1, 2, 1], &planes), list(&[2, 2])],
        space,
    );
    let padded = [
        ramp(&[1, 1, 3, 1]),
        list(&[1, 2]),
        paddings(&[[0, 0], [1, 0]]),
    ];
    check(
        "SPACE_TO_BATCH_ND",
        &padded,
        floats(&[2, 1, 2, 1], &[0, 2, 1, 3]),
    );
    check(
        "CHANNEL_SHUFFLE",
        &[ramp(&[6]), int(2), int(0)],
        floats(&[6], &[1, 4, 2, 5, 3, 6]),
    );
}

#[test]
fn lookups() {
    check(
        "EMBEDDING_LOOKUP",
        &[list(&[2, 0]), ramp(&[3, 2])],
        floats(&[2, 2], &[5, 6, 1, 2]),
    );
    check(
        "GATHER",
        &[ramp(&[2, 3]), int(1), list(&[2])],
        floats(&[2, 1], &[3, 6]),
    );
    let outputs = [
        floats(&[3], &[3, 0, 1]),
        Value::new("TENSOR_QUANT8_ASYMM", &[3], &[1u8, 0, 1]).scaled(1.0, 0),
    ];
    check_all(
        "HASHTABLE_LOOKUP",
        &[list(&[30, 5, -7]), list(&[-7, 10, 30]), ramp(&[3])],
        &outputs,
    );
}

#[test]
fn a_projection_takes_the_signs_of_weighted_fingerprints() {
    let seeds = [0.5f32, -1.25, 3.0, 7.5, 0.125, -9.0];
    let items = [11, -2000, 77];
    let weights = [1.0, -0.5, 2.0];
    let bits = |weights: [f64; 3]| {
        seeds.map(|seed| {
            let print = |item: i32| {
                farmhash::fingerprint64(&[seed.to_ne_bytes(), item.to_ne_bytes()].concat()) as i64
            };
            i32::from(
                items
                    .iter()
                    .zip(weights)
                    .map(|(&item, weight)| weight * print(item) as f64)
                    .sum::<f64>()
                    > 0.0,
            )
        })
    };
    let inputs =
        |weights: Value, kind: i32| [floats(&[2, 3], &seeds), list(&items), weights, int(kind)];
    check(
        "LSH_PROJECTION",
        &inputs(omitted(), 2),
        list(&bits([1.0; 3])),
    );
    let [a, b, c, d, e, f] = bits(weights);
    check(
        "LSH_PROJECTION",
        &inputs(floats(&[3], &weights), 1),
        list(&[4 * a + 2 * b + c, 4 * d + 2 * e + f]),
    );
    check(
        "LSH_PROJECTION",
        &inputs(floats(&[3], &weights), 3),
        list(&[4 * a + 2 * b + c, 8 + 4 * d + 2 * e + f]),
    );
}

#[test]
fn half_precision() {
    let half = |dims: &[u32], values: &[f32]| {
        Value::new(
            "TENSOR_FLOAT16",
            dims,
            &values
                .iter()
                .map(|&value| nncc_core::f16::from_f32(value))
                .collect::<Vec<_>>(),
        )
    };
    let x = half(&[1, 1, 1, 2], &[3.0, 4.0]);
    check(
        "ADD",
        &[x.clone(), half(&[1], &[0.5]), int(0)],
        half(&[1, 1, 1, 2], &[3.5, 4.5]),
    );
    let conv = with(
        &[x.clone(), x.clone(), half(&[1], &[0.5])],
        &[1, 1, 1, 0],
        &[],
    );
    check("CONV_2D", &conv, half(&[1, 1, 1, 1], &[25.5]));
    check(
        "MAX_POOL_2D",
        &with(std::slice::from_ref(&x), &[2, 1, 1, 2, 1, 0], &[flag(true)]),
        half(&[1; 4], &[4.0]),
    );
    check("L2_NORMALIZATION", &[x], half(&[1, 1, 1, 2], &[0.6, 0.8]));
    let stretch = with(&[half(&[1, 1, 2, 1], &[3.0, 4.0])], &[4, 1], &[]);
    check(
        "RESIZE_BILINEAR",
        &stretch,
        half(&[1, 1, 4, 1], &[3.0, 3.5, 4.0, 4.0]),
    );
    let bytes = Value::new("TENSOR_QUANT8_ASYMM", &[2], &[7u8, 255]).scaled(0.5, 10);
    check("QUANTIZE", &[half(&[2], &[-1.25, 900.0])], bytes.clone());
    check("DEQUANTIZE", &[bytes], half(&[2], &[-1.5, 122.5]));
}

#[test]
fn a_cast_to_uint8_saturates() {
    let bytes = Value::new("TENSOR_QUANT8_ASYMM", &[4], &[0u8, 0, 200, 255]).scaled(4.0, 100);
    check("CAST", &[list(&[-300, -1, 200, 256])], bytes.clone());
    check(
        "CAST",
        &[floats(&[4], &[-1e20, -1.0, 200.75, 256.0])],
        bytes,
    );
}

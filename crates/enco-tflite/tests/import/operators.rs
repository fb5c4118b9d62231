//! What each operator becomes.

use insta::assert_snapshot;

use crate::flatbuffer::{Field, numbers};
use crate::model::*;

#[test]
fn convolutions() {
    let mut model = Model::default();
    let x = model.input(FLOAT32, &[1, 9, 12, 4]);
    let two_groups = model.input(FLOAT32, &[6, 2, 3, 2]);
    let bias = model.input(FLOAT32, &[6]);
    let y = model.apply(CONV_2D, &[x, two_groups, bias], &[1, 2, 1, 3, 1, 3]);
    let doubling = model.input(FLOAT32, &[1, 3, 2, 12]);
    let wrong_multiplier = 7;
    let z = model.apply(
        DEPTHWISE_CONV_2D,
        &[y, doubling, -1],
        &[0, 1, 2, wrong_multiplier, 2, 2, 1],
    );
    assert_snapshot!(model.text(&[z]));
}

#[test]
fn matrix_products() {
    let mut model = Model::default();
    let x = model.input(FLOAT32, &[2, 3, 4]);
    let weights = model.input(FLOAT32, &[4, 4]);
    let kept = model.apply(FULLY_CONNECTED, &[x, weights], &[1, 0, 1]);
    let rows = model.apply(FULLY_CONNECTED, &[kept, weights, -1], &[]);
    let bias = model.input(FLOAT32, &[4]);
    let tanh = model.apply(FULLY_CONNECTED, &[rows, weights, bias], &[4]);
    let batch_matmul = Builtin(126, 101);
    let products =
        [[1, 0], [0, 1]].map(|transposed| model.apply(batch_matmul, &[x, x], &transposed));
    assert_snapshot!(model.text(&[tanh, products[0], products[1]]));
}

#[test]
fn elementwise() {
    let mut model = Model::default();
    let mut x = model.input(FLOAT32, &[2, 3]);
    let row = model.input(FLOAT32, &[3]);
    for (binary, activation) in [(ADD, 1), (Builtin(41, 28), 2), (Builtin(18, 21), 3)] {
        x = model.apply(binary, &[x, row], &[activation]);
    }
    for unary in [19, 20, 21, 152, 117, 28, 14] {
        x = model.apply(Builtin(unary, 0), &[x], &[]);
    }
    assert_snapshot!(model.text(&[x]));
}

#[test]
fn changes_of_type() {
    let mut model = Model::default();
    let halves = model.constant(FLOAT16, &[2], &[0x3c00u16, 0xc100]);
    let floats = model.apply(DEQUANTIZE, &[halves], &[]);
    let bytes = model.apply(Builtin(114, 89), &[floats], &[]);
    model.retype(bytes, UINT8, 0.5, 128);
    let restored = model.apply(DEQUANTIZE, &[bytes], &[]);
    let [cast, shape] = [53, 77].map(|code| {
        let output = model.apply(Builtin(code, 0), &[restored], &[]);
        model.set(output, 1, Field::Number(INT32))
    });
    assert_snapshot!(model.text(&[cast, shape]));
}

#[test]
fn pools_and_resizes() {
    let mut model = Model::default();
    let x = model.input(FLOAT32, &[1, 8, 9, 2]);
    let size = model.integers(&[5, 7]);
    let x = model.apply(AVERAGE_POOL_2D, &[x], &[1, 2, 1, 3, 2, 1]);
    let mut x = model.apply(Builtin(17, 5), &[x], &[0, 2, 2, 2, 2]);
    for [corners, half_pixel] in [[0, 0], [1, 0], [0, 1]] {
        x = model.apply(Builtin(23, 15), &[x, size], &[0, 0, corners, half_pixel]);
        x = model.apply(Builtin(97, 74), &[x, size], &[corners, half_pixel]);
    }
    assert_snapshot!(model.text(&[x]));
}

#[test]
fn reductions() {
    let mut model = Model::default();
    let x = model.input(FLOAT32, &[2, 3, 4]);
    let axes = model.integers(&[-2]);
    let mean = model.apply(Builtin(40, 27), &[x, axes], &[1]);
    let sum = model.apply(Builtin(74, 27), &[mean, axes], &[]);
    let softmax = model.tensor(FLOAT32);
    model.operator(
        Builtin(25, 9),
        &[sum],
        &[softmax],
        vec![(0, Field::float(0.5))],
    );
    let log_softmax = model.apply(Builtin(50, 0), &[softmax], &[]);
    assert_snapshot!(model.text(&[log_softmax]));
}

#[test]
fn movement() {
    let mut model = Model::default();
    let x = model.input(FLOAT32, &[2, 3]);
    let amounts = model.constant(INT32, &[2, 2], &[0, 1, 2, 0]);
    let x = model.apply(Builtin(34, 0), &[x, amounts], &[]);
    let value = model.constant(FLOAT32, &[], &[1.5f32]);
    let x = model.apply(Builtin(60, 0), &[x, amounts, value], &[]);
    let x = model.apply(CONCATENATION, &[x, x], &[-1, 1]);
    let order = model.integers(&[1, 0]);
    let x = model.apply(Builtin(39, 0), &[x, order], &[]);
    let first = model.integers(&[0]);
    let x = model.apply(Builtin(70, 0), &[x, first], &[]);
    let x = model.apply(Builtin(70, 0), &[x, first], &[]);
    let squeezed = model.tensor(FLOAT32);
    model.operator(
        Builtin(43, 30),
        &[x],
        &[squeezed],
        vec![(0, Field::vector(&[-4]))],
    );
    let x = model.apply(Builtin(43, 30), &[squeezed], &[]);
    assert_snapshot!(model.text(&[x]));
}

#[test]
fn splits() {
    let mut model = Model::default();
    let x = model.input(FLOAT32, &[2, 6]);
    let axis = model.integers(&[-1]);
    let sizes = model.integers(&[-1, 2]);
    let parts = [(); 4].map(|()| model.tensor(FLOAT32));
    model.operator(SPLIT, &[axis, x], &parts[..2], numbers(&[2]));
    model.operator(
        Builtin(102, 79),
        &[x, sizes, axis],
        &parts[2..],
        numbers(&[2]),
    );
    assert_snapshot!(model.text(&parts));
}

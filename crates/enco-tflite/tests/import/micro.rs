//! Where TensorFlow Lite Micro's integers are not LiteRT's.

use enco::{Input, Options, Rounding};

use crate::model::*;

/// LiteRT's results, then Micro's.
fn both(model: &Model, y: i32, dims: &[usize], x: &[i8]) -> [Vec<i8>; 2] {
    [Rounding::Standard, Rounding::TfliteMicro].map(|rounding| {
        let model =
            enco::Model::from_bytes(&model.write(&[y]), &Options::default().rounding(rounding))
                .unwrap();
        model.session().run(&[Input::new(dims, x)]).unwrap()[0]
            .values()
            .unwrap()
            .to_vec()
    })
}

fn bytes(shape: &[i32], zero_point: i64) -> (Model, i32) {
    let mut model = Model::default();
    let x = model.input(INT8, shape);
    model.quantise(x, &[1.0], &[zero_point], 0);
    (model, x)
}

#[test]
fn fully_connected_rounds_twice() {
    let (mut model, x) = bytes(&[2, 1], 0);
    let weights = model.constant(INT8, &[1, 1], &[1i8]);
    model.quantise(weights, &[0.24], &[0], 0);
    let y = model.apply(FULLY_CONNECTED, &[x, weights], &[]);
    model.retype(y, INT8, 1.0, 0);
    // 0.48 is a quarter of 1.92, and a quarter of 2 rounds to 1.
    assert_eq!(both(&model, y, &[2, 1], &[2, 100]), [[0, 24], [1, 24]]);
}

#[test]
fn relu6_keeps_the_scale_of_its_input() {
    let (mut model, x) = bytes(&[3], 0);
    let y = model.apply(Builtin(21, 0), &[x], &[]);
    model.retype(y, INT8, 0.5, 0);
    assert_eq!(both(&model, y, &[3], &[-1, 2, 9]), [[0, 4, 12], [0, 2, 6]]);
}

#[test]
fn so_does_a_16_bit_relu6() {
    let mut model = Model::default();
    let x = model.input(INT16, &[2]);
    model.retype(x, INT16, 1.0, 0);
    let y = model.apply(Builtin(21, 0), &[x], &[]);
    model.retype(y, INT16, 0.5, 0);
    let options = Options::default().rounding(Rounding::TfliteMicro);
    let mut session = enco::Model::from_bytes(&model.write(&[y]), &options)
        .unwrap()
        .session();
    assert_eq!(
        session.run(&[Input::new(&[2], &[2i16, 9])]).unwrap()[0]
            .values::<i16>()
            .unwrap(),
        [2, 6]
    );
}

#[test]
fn space_to_batch_pads_with_a_stored_zero() {
    let (mut model, x) = bytes(&[1, 1, 1], 5);
    let inputs = [x, model.integers(&[2]), model.integers(&[0, 1])];
    let y = model.apply(Builtin(38, 0), &inputs, &[]);
    model.retype(y, INT8, 1.0, 5);
    assert_eq!(both(&model, y, &[1, 1, 1], &[9]), [[9, 5], [9, 0]]);
}

//! Integers that depend on the last bits of a multiplier. The expected ones are those of LiteRT's
//! reference kernels.

use enco::{Input, Options};
use nncc_core::Element;

use crate::flatbuffer::{Field, numbers};
use crate::model::*;

fn run<T: Element>(model: &Model, y: i32, dims: &[usize], x: &[T]) -> Vec<T> {
    let model = enco::Model::from_bytes(&model.write(&[y]), &Options::default()).unwrap();
    model.session().run(&[Input::new(dims, x)]).unwrap()[0]
        .values()
        .unwrap()
        .to_vec()
}

#[test]
fn a_matrix_product_multiplies_its_scales_in_f64() {
    let mut model = Model::default();
    let a = model.input(INT8, &[1, 1]);
    model.retype(a, INT8, 0.3, 0);
    let b = model.constant(INT8, &[1, 1], &[-1i8]);
    model.retype(b, INT8, 0.7, 0);
    let y = model.apply(Builtin(126, 101), &[a, b], &[]);
    model.retype(y, INT8, 0.6, 0);
    assert_eq!(run(&model, y, &[1, 1], &[-115i8]), [40]);
}

#[test]
fn so_does_a_16_bit_softmax() {
    let mut model = Model::default();
    let x = model.input(INT16, &[1, 2]);
    model.retype(x, INT16, 0.0003, 0);
    let y = model.tensor(INT16);
    model.retype(y, INT16, 1.0 / 32768.0, 0);
    model.operator(Builtin(25, 9), &[x], &[y], vec![(0, Field::float(0.3))]);
    assert_eq!(run(&model, y, &[1, 2], &[0i16, -19195]), [27823, 4945]);
}

#[test]
fn a_transposed_convolution_without_a_bias_rounds_as_its_type_of_sums_says() {
    for (sum_type, expected) in [(0, 5390), (INT32, 5389)] {
        let mut model = Model::default();
        let x = model.input(INT16, &[1, 1, 1, 1]);
        model.retype(x, INT16, 0.7, 0);
        let filter = model.constant(INT8, &[1, 1, 1, 1], &[100i8]);
        model.retype(filter, INT8, 0.01, 0);
        let lengths = model.integers(&[1, 1, 1, 1]);
        let y = model.tensor(INT16);
        model.retype(y, INT16, 1.3, 0);
        model.operator(
            Builtin(67, 49),
            &[lengths, filter, x],
            &[y],
            numbers(&[1, 1, 1, 0, sum_type]),
        );
        assert_eq!(run(&model, y, &[1, 1, 1, 1], &[10009i16]), [expected]);
    }
}

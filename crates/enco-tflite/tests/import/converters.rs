//! The odd things that converters write.

use coco_ir::Code;
use insta::assert_snapshot;
use nncc_core::{Dim, Quant};

use crate::flatbuffer::{Field, Table};
use crate::import;
use crate::model::*;

fn output_dims(code: &Code) -> Vec<&[usize]> {
    code.module
        .outputs()
        .iter()
        .map(|port| code.module[port.object].shape().unwrap().dims())
        .collect()
}

#[test]
fn a_bias_has_the_axis_of_its_filter_and_one_zero_point_serves_all_scales() {
    let mut model = Model::default();
    let x = model.input(INT8, &[1, 3, 3, 2]);
    model.retype(x, INT8, 0.5, -3);
    let filter = model.constant(INT8, &[1, 1, 1, 2], &[5i8, 0]);
    let bias = model.integers(&[7, 0]);
    model.quantise(filter, &[0.25, 0.0], &[0], 3);
    model.quantise(bias, &[0.125, 0.0], &[0, 0], 3);
    let y = model.apply(DEPTHWISE_CONV_2D, &[x, filter, bias], &[0, 1, 1]);
    model.retype(y, INT8, 2.0, 1);
    assert_snapshot!(model.text(&[y]));
}

#[test]
fn tables_that_do_not_quantise() {
    let quant = |dtype, table: Table| {
        let mut model = Model::default();
        let x = model.input(dtype, &[2]);
        model.set(x, 4, Field::Table(table));
        let code = import(&model.write(&[x])).unwrap();
        code.module[code.module.inputs()[0].object].quant().cloned()
    };
    let scale = |value: f32| vec![(2, Field::vector(&[value]))];
    assert_eq!(quant(UINT8, vec![]), None);
    assert_eq!(
        quant(
            UINT8,
            vec![(0, Field::vector(&[-1f32])), (1, Field::vector(&[1f32]))]
        ),
        None
    );
    assert_eq!(quant(INT32, scale(0.0)), None);
    assert_eq!(quant(FLOAT32, scale(0.5)), None);
    assert_eq!(quant(UINT8, scale(0.5)), Quant::per_tensor(0.5, 0).ok());
}

#[test]
fn a_move_between_scales_keeps_the_stored_values() {
    let mut model = Model::default();
    let x = model.input(UINT8, &[1, 2, 2, 1]);
    let y = model.apply(AVERAGE_POOL_2D, &[x], &[1, 1, 1, 2, 2]);
    model.retype(x, UINT8, 0.5, 10);
    model.retype(y, UINT8, 0.25, 20);
    assert_snapshot!(model.text(&[y]));
}

#[test]
fn old_files_have_only_the_short_code() {
    let mut model = Model::default();
    let x = model.input(FLOAT32, &[2]);
    let y = model.apply(RELU, &[x], &[]);
    let expected = model.text(&[y]);
    model.codes[0].truncate(1);
    assert_eq!(model.text(&[y]), expected);
}

#[test]
fn every_form_of_reshape() {
    let mut model = Model::default();
    let x = model.input(FLOAT32, &[6]);
    let one = model.input(FLOAT32, &[1, 1]);
    let vector = model.integers(&[3, -1]);
    let matrix = model.constant(INT32, &[1, 2], &[6, 1]);
    let mut reshape = |inputs: &[i32], option: Option<&[i32]>| {
        let y = model.tensor(FLOAT32);
        model.operator(
            RESHAPE,
            inputs,
            &[y],
            option
                .map(|shape| (0, Field::vector(shape)))
                .into_iter()
                .collect(),
        );
        y
    };
    let outputs = [
        reshape(&[x, vector], Some(&[2, 3])),
        reshape(&[x], Some(&[2, 3])),
        reshape(&[x, matrix], Some(&[2, 3])),
        reshape(&[x, matrix], None),
        reshape(&[one], Some(&[0])),
        reshape(&[one], None),
    ];
    let expected: [&[usize]; 6] = [&[3, 2], &[2, 3], &[2, 3], &[6, 1], &[], &[]];
    assert_eq!(
        output_dims(&import(&model.write(&outputs)).unwrap()),
        expected
    );
}

#[test]
fn stored_shapes_of_computed_tensors_are_ignored() {
    let mut model = Model::default();
    let x = model.input(FLOAT32, &[2, 3]);
    let y = model.apply(RELU, &[x], &[]);
    model.set(y, 0, Field::vector(&[1, 1, 1]));
    let code = import(&model.write(&[y])).unwrap();
    assert_eq!(output_dims(&code), [[2, 3]]);
    assert_eq!(
        code.module.outputs()[0].dims,
        Some(vec![Dim::Fixed(2), Dim::Fixed(3)])
    );
}

#[test]
fn an_open_axis_defaults_to_its_stored_length() {
    let mut model = Model::default();
    let x = model.input(FLOAT32, &[2, 3]);
    model.set(x, 7, Field::vector(&[-1, 3]));
    let y = model.apply(RELU, &[x], &[]);
    let module = import(&model.write(&[y])).unwrap().module;
    let open = Dim::Open {
        name: String::new(),
        default: Some(2),
    };
    assert_eq!(module.inputs()[0].dims, Some(vec![open, Dim::Fixed(3)]));
    assert_eq!(module[module.outputs()[0].object].shape(), None);
}

#[test]
fn names_are_made_distinct_and_ports_keep_theirs() {
    let mut model = Model::default();
    let x = model.input(FLOAT32, &[2]);
    let [inner, first, second, third] = [(); 4].map(|()| model.apply(RELU, &[x], &[]));
    for (tensor, name) in [
        (x, &b""[..]),
        (inner, b"y"),
        (first, b"y"),
        (second, b"y"),
        (third, b"\xff"),
    ] {
        model.set(tensor, 3, Field::bytes(name));
    }
    let module = import(&model.write(&[first, second, third]))
        .unwrap()
        .module;
    let names: Vec<_> = module
        .inputs()
        .iter()
        .chain(module.outputs())
        .map(|port| &port.name)
        .collect();
    assert_eq!(names, ["tensor_0", "y", "y_3", "\u{fffd}"]);
}

#[test]
fn weights_may_follow_the_flatbuffer() {
    let mut model = Model::default();
    let weights = model.integers(&[0, 0]);
    model.buffers[0] = vec![(1, Field::Number(1000)), (2, Field::Number(8))];
    let mut file = model.write(&[weights]);
    file.resize(1000, 0);
    file.extend([7, 0, 0, 0, 9, 0, 0, 0]);
    let code = import(&file).unwrap();
    assert_eq!(
        code.value(code.module.outputs()[0].object)
            .unwrap()
            .integers()
            .unwrap(),
        [7, 9]
    );
    assert_snapshot!(
        import(&file[..1007]).unwrap_err(),
        @r#"tensor "t0": the file is truncated or damaged: expected 8 bytes of buffer 1 at byte 1000"#
    );
}

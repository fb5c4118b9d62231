//! Operators that the application defines.

use nncc_core::Blob;
use nncc_core::op::Definition;

use crate::flatbuffer::Field;
use crate::model::*;

fn import(file: &[u8]) -> String {
    let mine = Definition {
        name: "Mine",
        types: |_, _| unreachable!("the file declares them"),
        shapes: |_, inputs| Ok(vec![inputs[0].ty.shape.clone()]),
    };
    enco_tflite::import_with(&Blob::copy_of(file).unwrap(), Default::default(), &[mine])
        .unwrap()
        .to_string()
}

#[test]
fn a_defined_operator_keeps_its_options_and_the_declared_types() {
    let mut model = Model::default();
    let x = model.input(FLOAT32, &[2, 3]);
    let y = model.apply(Builtin(32, 0), &[x, -1], &[]);
    model.retype(y, INT8, 0.5, 1);
    model.codes[0].push((1, Field::bytes("Mine")));
    model.operators[0].push((5, Field::bytes([7, 8])));

    insta::assert_snapshot!(import(&model.write(&[y])), @r#"
    input %t0: float32[2, 3]
    %t1: int8(0.5, 1)[2, 3] = Custom(name: "Mine", attributes: {"options": Bytes([7, 8])}) %t0 @t1
    output %t1 dims [2, 3]
    "#);
}

#[test]
fn options_may_follow_the_flatbuffer() {
    const OFFSET: usize = 4096;
    let mut model = Model::default();
    let x = model.input(FLOAT32, &[1]);
    let y = model.apply(Builtin(32, 0), &[x], &[]);
    model.codes[0].push((1, Field::bytes("Mine")));
    model.operators[0].extend([(9, Field::Number(OFFSET as i64)), (10, Field::Number(2))]);
    let mut file = model.write(&[y]);
    file.resize(OFFSET, 0);
    file.extend([5, 6]);
    assert!(import(&file).contains("Bytes([5, 6])"));
}

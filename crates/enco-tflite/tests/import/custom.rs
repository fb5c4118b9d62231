//! Operators that the application defines.

use nncc_core::Blob;
use nncc_core::op::Definition;

use crate::flatbuffer::Field;
use crate::model::*;

#[test]
fn a_defined_operator_keeps_its_options_and_the_declared_types() {
    let mut model = Model::default();
    let x = model.input(FLOAT32, &[2, 3]);
    let y = model.apply(Builtin(32, 0), &[x, -1], &[]);
    model.retype(y, INT8, 0.5, 1);
    model.codes[0].push((1, Field::bytes("Mine")));
    model.operators[0].push((5, Field::bytes([7, 8])));

    let mine = Definition {
        name: "Mine",
        types: |_, _| unreachable!("the file declares them"),
        shapes: |_, inputs| Ok(vec![inputs[0].ty.shape.clone()]),
    };
    let code =
        enco_tflite::import_with(&Blob::copy_of(&model.write(&[y])).unwrap(), Default::default(), &[mine])
            .unwrap();
    insta::assert_snapshot!(code, @r#"
    input %t0: float32[2, 3]
    %t1: int8(0.5, 1)[2, 3] = Custom(name: "Mine", attributes: {"options": Bytes([7, 8])}) %t0 @t1
    output %t1 dims [2, 3]
    "#);
}

//! Operators that the application defines.

use insta::assert_snapshot;
use nncc_core::op::Definition;
use nncc_core::{Buffer, DType, Shape};

use crate::net::*;

/// Gives a tensor like its first input, and a count.
const MINE: Definition = Definition {
    name: "my.Op",
    types: |_, inputs| vec![inputs[0], DType::I64],
    shapes: |_, inputs| Ok(vec![inputs[0].ty.shape.clone(), Shape::default()]),
};

fn import(net: Net) -> String {
    let code = enco_onnx::import_with(Buffer::copy_of(&net.bytes()).unwrap(), None, &[MINE]);
    code.map_or_else(|error| error.to_string(), |code| code.to_string())
}

fn net() -> Net {
    Net::new(19).declared("x", &[2, 3], counting(&[2, 3]))
}

#[test]
fn a_defined_operator_keeps_its_attributes() {
    let attributes = [
        float("gain", 0.5),
        ints("axes", &[0, 1]),
        text("mode", "fast"),
    ];
    assert_snapshot!(import(net().node("y n = my.Op x _", attributes)), @r#"
    input %x: float32[2, 3]
    %y: float32[2, 3], %n: int64[] = Custom(name: "my.Op", attributes: {"axes": Integers([0, 1]), "gain": Floats([0.5]), "mode": Text("fast")}) %x @y
    output %y dims [2, 3]
    output %n dims []
    "#);
}

#[test]
fn what_a_definition_cannot_carry_is_refused() {
    assert_snapshot!(import(net().node("y = my.Other x", [])), @"unsupported operators: my.Other (1)");
    assert_snapshot!(import(net().node("y = my.Op _ x", [])), @r#"my.Op node "y": expected a tensor as input 0"#);
    assert_snapshot!(import(net().node("y = my.Op x", [graph("body", Net::body("x"))])), @r#"my.Op node "y": attributes of a custom operator that are no numbers or text, as "body", are not supported"#);
}

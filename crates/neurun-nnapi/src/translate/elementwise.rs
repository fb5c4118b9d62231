//! Arithmetic, activations and changes of type.

use nncc_core::op::{Binary, BinaryKind, Clamp, Rounding, Unary};
use nncc_core::{DType, Op, Tensor};

use super::Node;
use crate::error::{Result, ensure};

pub(super) fn unary(node: &Node, function: Unary) -> Result {
    node.finish(Op::Unary(function), &[node.input(0)?])
}

pub(super) fn binary(node: &Node, kind: BinaryKind) -> Result {
    let clamp = if node.operation.inputs.len() > 2 { node.clamp(2)? } else { Clamp::NONE };
    node.finish(Op::Binary(Binary { kind, clamp }), &[node.input(0)?, node.input(1)?])
}

/// NNAPI rounds a quotient of integers down.
pub(super) fn divide(node: &Node) -> Result {
    binary(node, if node.output().dtype == DType::I32 { BinaryKind::FloorDiv } else { BinaryKind::Div })
}

/// MAXIMUM and MINIMUM, whose three operands may each have their own scale.
pub(super) fn extreme(node: &Node, kind: BinaryKind) -> Result {
    node.finish(Op::Binary(kind.into()), &[node.rescaled(node.input(0)?)?, node.rescaled(node.input(1)?)?])
}

/// Compares the inputs in this order.
pub(super) fn compare(node: &Node, kind: BinaryKind, [a, b]: [usize; 2]) -> Result {
    ensure!(node.declared(a).code == node.declared(b).code, "the inputs differ in type");
    node.finish(Op::Binary(kind.into()), &[node.input(a)?, node.input(b)?])
}

pub(super) fn select(node: &Node) -> Result {
    node.finish(Op::Select, &[node.input(0)?, node.rescaled(node.input(1)?)?, node.rescaled(node.input(2)?)?])
}

pub(super) fn quantize(node: &Node) -> Result {
    ensure!(node.output().quant.is_some(), "the output is not quantised");
    node.finish(Op::Requantize(Rounding::FixedPoint), &[node.input(0)?])
}

pub(super) fn dequantize(node: &Node) -> Result {
    ensure!(node.declared(0).element.quant.is_some(), "the input is not quantised");
    node.finish(Op::Requantize(Rounding::FixedPoint), &[node.input(0)?])
}

pub(super) fn fill(node: &Node) -> Result {
    node.finish_moved(Op::Broadcast, &[node.input(1)?, node.parameter(0)?])
}

pub(super) fn rank(node: &Node) -> Result {
    node.give(0, node.constant(Tensor::scalar(node.shape(node.input(0)?)?.rank() as i32)?))
}

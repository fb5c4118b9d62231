//! Arithmetic, activations and changes of type.

use nncc_core::op::{BinaryKind, Rounding, Unary};
use nncc_core::{DType, Op};

use crate::error::{Result, ensure};
use crate::node::{Node, describe};
use crate::schema::ActivationOptionsRef;

pub(super) fn binary(node: &mut Node, kind: BinaryKind) -> Result<()> {
    let activation = node.options::<ActivationOptionsRef>()?.activation()?;
    let inputs = [node.input_like_output(0)?, node.input_like_output(1)?];
    node.finish_fused(Op::Binary(kind.into()), &inputs, activation)
}

pub(super) fn unary(node: &mut Node, function: Unary) -> Result<()> {
    let x = node.input_like_output(0)?;
    node.finish(Op::Unary(function), &[x])
}

pub(super) fn cast(node: &mut Node) -> Result<()> {
    let x = node.input(0)?;
    node.finish(Op::Cast, &[x])
}

pub(super) fn quantize(node: &mut Node) -> Result<()> {
    let x = node.input(0)?;
    let (from, to) = (node.element(x), node.output_element()?);
    let is_real = from.dtype == DType::F32 || from.quant.is_some();
    ensure!(is_real && to.quant.is_some(), "cannot quantise {} to {}", describe(&from), describe(&to));
    node.finish(Op::Requantize(Rounding::FixedPoint), &[x])
}

/// Besides quantised tensors, this widens the weights of float16 models.
pub(super) fn dequantize(node: &mut Node) -> Result<()> {
    let x = node.input(0)?;
    let (from, to) = (node.element(x), node.output_element()?);
    let is_half = from.dtype == DType::F16;
    let fits = (is_half || from.quant.is_some()) && to.dtype == DType::F32;
    ensure!(fits, "cannot dequantise {} to {}", describe(&from), describe(&to));
    node.finish(if is_half { Op::Cast } else { Op::Requantize(Rounding::FixedPoint) }, &[x])
}

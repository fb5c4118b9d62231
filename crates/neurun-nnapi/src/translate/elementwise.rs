//! Arithmetic, activations and changes of type.

use neurun_core::OperandId;
use nncc_core::op::{Binary, BinaryKind, Clamp, Rounding, Unary};
use nncc_core::{DType, Op, Tensor};

use super::Node;
use crate::error::{Result, ensure};
use crate::operand::Code;

/// A quantised sum is taken in steps of this much of its coarser input's.
const FINEST_SUM_RATIO: f32 = 1.0 / (1 << 19) as f32;

pub(super) fn unary(node: &Node, function: Unary) -> Result {
    node.finish(Op::Unary(function), &[node.input(0)?])
}

pub(super) fn relu(node: &Node, clamp: Clamp) -> Result {
    node.finish_moved(Op::Unary(Unary::Clamp(clamp)), &[node.input(0)?])
}

pub(super) fn logistic(node: &Node) -> Result {
    node.check_output_quant(256, 0)?;
    unary(node, Unary::Sigmoid)
}

pub(super) fn tanh(node: &Node) -> Result {
    node.check_output_quant(128, 128)?;
    unary(node, Unary::Tanh)
}

pub(super) fn binary(node: &Node, kind: BinaryKind) -> Result {
    node.finish(Op::Binary(Binary { kind, clamp: activation(node)? }), &[node.input(0)?, node.input(1)?])
}

/// The fused activation that may follow two inputs.
fn activation(node: &Node) -> Result<Clamp> {
    let clamp = if node.operation.inputs.len() > 2 { node.clamp(2)? } else { Clamp::NONE };
    ensure!(clamp == Clamp::NONE || node.output().dtype != DType::I32, "int32 takes no fused activation");
    Ok(clamp)
}

/// ADD and SUB. Android's last multiplier must be below 1.
pub(super) fn sum(node: &Node, kind: BinaryKind) -> Result {
    let least = node.declared(0).scale.max(node.declared(1).scale) * FINEST_SUM_RATIO;
    ensure!(
        node.output_scale().is_none_or(|scale| scale > least),
        "the output's scale must be above {least}"
    );
    binary(node, kind)
}

pub(super) fn multiply(node: &Node) -> Result {
    let product = node.declared(0).scale * node.declared(1).scale;
    let fits = node.output_scale().is_none_or(|scale| scale > product);
    ensure!(fits, "the output's scale must be above the product of the inputs', {product}");
    binary(node, BinaryKind::Mul)
}

/// NNAPI rounds a quotient of integers down, and gives 0 for a divisor of 0.
pub(super) fn divide(node: &Node) -> Result {
    if node.output().dtype != DType::I32 {
        return binary(node, BinaryKind::Div);
    }
    activation(node)?;
    let divisor = node.input(1)?;
    let zero = node.vector(&[0i32])?;
    let is_zero = node.apply_as(Op::Binary(BinaryKind::Equal.into()), &[divisor, zero], DType::Bool)?;
    let divisor = node.apply_as(Op::Select, &[is_zero, node.vector(&[1i32])?, divisor], DType::I32)?;
    let quotient = node.binary(node.input(0)?, BinaryKind::FloorDiv, divisor)?;
    node.finish(Op::Select, &[is_zero, zero, quotient])
}

/// MAXIMUM and MINIMUM, whose three operands may each have their own scale.
pub(super) fn extreme(node: &Node, kind: BinaryKind) -> Result {
    node.finish(Op::Binary(kind.into()), &[node.rescaled(node.input(0)?)?, node.rescaled(node.input(1)?)?])
}

/// Compares the inputs in this order, and quantised ones by their real values.
pub(super) fn compare(node: &Node, kind: BinaryKind, [a, b]: [usize; 2]) -> Result {
    ensure!(node.declared(a).code == node.declared(b).code, "the inputs differ in type");
    let real = |n| match node.declared(n).element.quant {
        Some(_) => dequantized(node, node.input(n)?),
        None => node.input(n),
    };
    node.finish(Op::Binary(kind.into()), &[real(a)?, real(b)?])
}

pub(super) fn select(node: &Node) -> Result {
    let shape = node.shape(node.input(0)?)?;
    for n in [1, 2] {
        ensure!(node.shape(node.input(n)?)? == shape, "input {n} must have the condition's shape, {shape}");
    }
    node.finish(Op::Select, &[node.input(0)?, node.rescaled(node.input(1)?)?, node.rescaled(node.input(2)?)?])
}

/// It converts stored values, and saturates them on the way to uint8.
pub(super) fn cast(node: &Node) -> Result {
    let from = node.declared(0).code;
    let into = node.output_code();
    let converts = |code| {
        matches!(code, Code::TensorFloat16 | Code::TensorFloat32 | Code::TensorInt32 | Code::Quant8Asymm)
    };
    ensure!(from == into || converts(from) && converts(into), "cannot cast {from:?} to {into:?}");
    let mut x = node.input(0)?;
    if from != into && into == Code::Quant8Asymm {
        x = node.unary(Unary::Clamp(Clamp { min: u8::MIN.into(), max: u8::MAX.into() }), x)?;
    }
    node.finish(Op::Cast, &[x])
}

pub(super) fn quantize(node: &Node) -> Result {
    let code = node.output_code();
    ensure!(matches!(code, Code::Quant8Asymm | Code::Quant8AsymmSigned), "cannot quantise to {code:?}");
    node.finish(Op::Requantize(Rounding::FixedPoint), &[node.cast(node.input(0)?, DType::F32)?])
}

pub(super) fn dequantize(node: &Node) -> Result {
    let element = &node.declared(0).element;
    ensure!(element.quant.is_some() && element.dtype.size() == 1, "the input is not quantised to 8 bits");
    let real = dequantized(node, node.input(0)?)?;
    node.give(0, node.cast(real, node.output().dtype)?)
}

fn dequantized(node: &Node, x: OperandId) -> Result<OperandId> {
    node.apply_as(Op::Requantize(Rounding::FixedPoint), &[x], DType::F32)
}

pub(super) fn fill(node: &Node) -> Result {
    node.finish_moved(Op::Broadcast, &[node.input(1)?, node.parameter(0)?])
}

pub(super) fn rank(node: &Node) -> Result {
    node.give(0, node.constant(Tensor::scalar(node.shape(node.input(0)?)?.rank() as i32)?))
}

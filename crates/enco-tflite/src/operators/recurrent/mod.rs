//! Recurrent layers. Their state is tensors that the file marks as variable.

mod float_lstm;
mod integer_lstm;
mod lstm;
mod rnn;
mod sequence;
mod svdf;

use coco_ir::ObjectId;
use nncc_core::op::{MatMul, Rounding};
use nncc_core::{DType, ElementType, Op, Quant};

pub(super) use self::lstm::{bidirectional_lstm, lstm, sequence_lstm};
pub(super) use self::rnn::{rnn, sequence_rnn};
pub(super) use self::svdf::svdf;
use crate::error::{Result, unsupported};
use crate::node::{Node, describe};
use crate::options;

/// Applies the activation of this code.
fn activate(node: &Node, code: i8, x: ObjectId) -> Result<ObjectId> {
    options::activation(code)?.map_or(Ok(x), |function| node.unary(function, x))
}

/// The scale and zero point of an operand of an integer layer, which must be of this type.
fn quant(element: ElementType, dtype: DType) -> Result<(f32, i32)> {
    match element.quant.as_ref().and_then(Quant::uniform) {
        Some(parameters) if element.dtype == dtype => Ok(parameters),
        _ => unsupported!(
            "integer layers that have {} in the place of {dtype} with one scale",
            describe(&element)
        ),
    }
}

/// The int32 sums of products of each row of `x` with each row of `weights`.
fn sums(node: &Node, x: ObjectId, weights: ObjectId, bias: Option<ObjectId>) -> Result<ObjectId> {
    let inputs: Vec<_> = [x, weights].into_iter().chain(bias).collect();
    node.apply_as(Op::MatMul(MatMul { transpose_b: true, ..MatMul::default() }), &inputs, DType::I32)
}

/// Multiplies int32 sums by `factor`, and stores them in `output`. The layers work their factors out in f32, so
/// the whole factor is the scale on one side.
fn rescale(node: &Node, sums: ObjectId, factor: f32, output: ElementType) -> Result<ObjectId> {
    let scaled = |dtype, scale, zero_point| {
        Quant::per_tensor(scale, zero_point).map(|quant| ElementType { dtype, quant: Some(quant) })
    };
    let zero_point = output.quant.as_ref().map_or(0, |quant| quant.channel(0).1);
    let sums = node.relabel(sums, scaled(DType::I32, factor, 0)?)?;
    let y =
        node.apply_as(Op::Requantize(Rounding::FixedPoint), &[sums], scaled(output.dtype, 1.0, zero_point)?)?;
    node.relabel(y, output)
}

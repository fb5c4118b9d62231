//! Recurrent layers. Their state is tensors that the file marks as variable.

mod float_lstm;
mod integer_lstm;
mod lstm;
mod rnn;
mod sequence;
mod svdf;

use coco_ir::ObjectId;
use nncc_core::op::{BinaryKind, MatMul};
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

/// Stores int32 sums, whose scale is the product of `scales`, in `output`. That product may not be rounded to
/// f32, so the second scale comes in through a multiplication by one step.
fn rescale(node: &Node, sums: ObjectId, scales: [f32; 2], output: ElementType) -> Result<ObjectId> {
    let scaled = |x, scale| {
        node.relabel(x, ElementType { dtype: DType::I32, quant: Some(Quant::per_tensor(scale, 0)?) })
    };
    let inputs = [scaled(sums, scales[0])?, scaled(node.constant(1i32)?, scales[1])?];
    node.apply_as(Op::Binary(BinaryKind::Mul.into()), &inputs, output)
}

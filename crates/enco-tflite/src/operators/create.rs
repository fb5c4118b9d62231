//! Operators that describe a tensor, or make one from a few numbers.

use coco_ir::ObjectId;
use nncc_core::op::BinaryKind;
use nncc_core::{DType, Op};

use crate::error::{Result, ensure};
use crate::node::Node;
use crate::schema::OneHotOptionsRef;

pub(super) fn shape(node: &Node) -> Result<()> {
    finish_shape(node, node.input(0)?)
}

pub(super) fn rank(node: &Node) -> Result<()> {
    let rank = node.reshape(node.shape_of(node.shape_of(node.input(0)?)?)?, &[])?;
    node.finish(Op::Cast, &[rank])
}

/// The shape that two shapes broadcast to. The tensors that have them are never made.
pub(super) fn broadcast_args(node: &Node) -> Result<()> {
    let first = node.apply(Op::Broadcast, &[node.boolean(false)?, node.input(0)?])?;
    finish_shape(node, node.apply(Op::Broadcast, &[first, node.input(1)?])?)
}

fn finish_shape(node: &Node, x: ObjectId) -> Result<()> {
    let dtype = node.output_element()?.dtype;
    ensure!(matches!(dtype, DType::I32 | DType::I64), "expected an int32 or int64 output, found {dtype}");
    node.finish(Op::Shape, &[x])
}

pub(super) fn fill(node: &Node) -> Result<()> {
    node.finish(Op::Broadcast, &[node.reshape(node.input_as_output(1)?, &[])?, node.input(0)?])
}

pub(super) fn zeros_like(node: &Node) -> Result<()> {
    node.finish(Op::Broadcast, &[node.zero(node.output_element()?)?, node.shape_of(node.input(0)?)?])
}

pub(super) fn range(node: &Node) -> Result<()> {
    node.finish(
        Op::Range,
        &[node.input_like_output(0)?, node.input_like_output(1)?, node.input_like_output(2)?],
    )
}

pub(super) fn one_hot(node: &Node) -> Result<()> {
    let (indices, axis) =
        (node.cast(node.input(0)?, DType::I64)?, node.options::<OneHotOptionsRef>()?.axis()?);
    let trailing =
        usize::try_from(axis).map_or(Ok(0), |axis| node.rank(0).map(|rank| rank.saturating_sub(axis)))?;
    ensure!(axis >= -1 && (axis < 0 || axis as usize <= node.rank(0)?), "the axis {axis} is out of range");
    let (indices, classes) =
        (node.unsqueeze(indices, &[-1 - trailing as i64])?, node.positions(node.integer(1)?, trailing)?);
    let is_hot = node.binary(indices, BinaryKind::Equal, classes)?;
    node.finish(Op::Select, &[is_hot, node.input_as_output(2)?, node.input_as_output(3)?])
}

pub(super) fn diagonal(node: &Node) -> Result<()> {
    let x = node.input_as_output(0)?;
    let side = node.length(x, -1)?;
    let is_diagonal = node.binary(node.positions(side, 1)?, BinaryKind::Equal, node.positions(side, 0)?)?;
    // LiteRT fills the rest with stored zeros, whatever they mean.
    let zero = node.relabel(node.zero(node.element(x).dtype.into())?, node.element(x))?;
    node.finish(Op::Select, &[is_diagonal, node.unsqueeze(x, &[-1])?, zero])
}

pub(super) fn set_diagonal(node: &Node) -> Result<()> {
    let (x, values) = (node.input_as_output(0)?, node.input_as_output(1)?);
    let (rows, columns) = (node.positions(node.length(x, -2)?, 1)?, node.positions(node.length(x, -1)?, 0)?);
    let spread = node.gather(values, -1, node.binary(rows, BinaryKind::Min, columns)?)?;
    node.finish(Op::Select, &[node.binary(rows, BinaryKind::Equal, columns)?, spread, x])
}

//! Operations that move elements without computing.

use nncc_core::op::{PadMode, Reshape};
use nncc_core::{DType, Op, Shape, Tensor};

use super::Node;
use crate::error::{Result, ensure, refuse};

/// An operator whose second input, if there is one, says how the first is rearranged.
pub(super) fn rearrange(node: &Node, op: Op) -> Result {
    match node.optional(1)? {
        Some(_) => node.finish_moved(op, &[node.input(0)?, node.parameter(1)?]),
        None => node.finish_moved(op, &[node.input(0)?]),
    }
}

/// The axis comes last. `Concat` itself rescales uint8 parts, by LiteRT's rule.
pub(super) fn concatenation(node: &Node) -> Result {
    let count = node.operation.inputs.len() - 1;
    let part =
        |n| if node.output().dtype == DType::U8 { node.input(n) } else { node.rescaled(node.input(n)?) };
    node.finish(Op::Concat(node.integer(count)?), &(0..count).map(part).collect::<Result<Vec<_>>>()?)
}

pub(super) fn pack(node: &Node) -> Result {
    let part = |n| {
        node.apply(Op::Reshape(Reshape::Unsqueeze), &[node.rescaled(node.input(n)?)?, node.parameter(0)?])
    };
    let parts = (1..node.operation.inputs.len()).map(part).collect::<Result<Vec<_>>>()?;
    node.finish(Op::Concat(node.integer(0)?), &parts)
}

pub(super) fn split(node: &Node) -> Result {
    let (x, axis, count) = (node.input(0)?, node.integer(1)?, node.at_least(2, 1)?);
    let shape = node.shape(x)?;
    let fits = count == node.operation.outputs.len() && shape[shape.axis(axis)?].is_multiple_of(count);
    ensure!(fits, "cannot cut axis {axis} of {shape} into {count} equal outputs");
    (0..count).try_for_each(|index| node.give(index, node.apply(Op::Part { axis, index, count }, &[x])?))
}

pub(super) fn pad(node: &Node, mode: PadMode) -> Result {
    ensure!(node.integers(1)?.iter().all(|&amount| amount >= 0), "padding cannot be negative");
    let (mut inputs, element) = (vec![node.input(0)?, node.parameter(1)?], node.output());
    if let (PadMode::Constant, Some(mut value)) = (mode, node.optional(2)?) {
        // A quantised tensor's value comes as a stored one, in 32 bits.
        if element.quant.is_some() {
            let stored = node.integer(2)?;
            let fits = element.dtype.quantised_range().is_some_and(|range| range.contains(&(stored as i32)));
            ensure!(fits, "cannot pad {} with {stored}", element.dtype);
            value = node.constant(Tensor::scalar(stored as u8)?.with_type(element.shaped(Shape::default()))?);
        }
        inputs.push(node.cast(value, element.dtype)?);
    }
    node.finish_moved(Op::Pad(mode), &inputs)
}

pub(super) fn mirror_pad(node: &Node) -> Result {
    match node.integer(2)? {
        0 => pad(node, PadMode::Reflect),
        1 => pad(node, PadMode::Symmetric),
        mode => refuse!("{mode} is not a mirroring mode"),
    }
}

/// Past either end of any axis.
const FAR: i64 = 1 << 40;

/// A size of -1 takes all the rest.
pub(super) fn slice(node: &Node) -> Result {
    let (shape, starts, sizes) = (node.shape(node.input(0)?)?, node.integers(1)?, node.integers(2)?);
    ensure!([starts.len(), sizes.len()] == [shape.rank(); 2], "expected a start and a size for each axis");
    let mut ends = Vec::new();
    for ((&start, &size), &length) in starts.iter().zip(&sizes).zip(shape.iter()) {
        let end = if size == -1 { length as i64 } else { start + size };
        ensure!(0 <= start && start <= end && end <= length as i64, "the slice is outside {shape}");
        ends.push(end);
    }
    node.finish_moved(Op::Slice, &[node.input(0)?, node.vector(&starts)?, node.vector(&ends)?])
}

pub(super) fn strided_slice(node: &Node) -> Result {
    let (x, mut starts, mut ends, mut steps) =
        (node.input(0)?, node.integers(1)?, node.integers(2)?, node.integers(3)?);
    let rank = node.shape(x)?.rank();
    ensure!(
        [starts.len(), ends.len(), steps.len()] == [rank; 3],
        "expected bounds and a stride for each axis"
    );
    let (masks, mut dropped) = ([node.integer(4)?, node.integer(5)?, node.integer(6)?], Vec::new());
    for (axis, ((start, end), step)) in (0i64..).zip(starts.iter_mut().zip(&mut ends).zip(&mut steps)) {
        let [from_first, to_last, shrinks] = masks.map(|mask| (mask >> axis) & 1 != 0);
        if from_first {
            *start = -FAR * step.signum();
        }
        if shrinks {
            (*end, *step) = (FAR, FAR);
            dropped.push(axis);
        } else if to_last {
            *end = FAR * step.signum();
        }
    }
    let y = node.apply(Op::Slice, &[x, node.vector(&starts)?, node.vector(&ends)?, node.vector(&steps)?])?;
    node.finish_moved(Op::Reshape(Reshape::Squeeze), &[y, node.vector(&dropped)?])
}

pub(super) fn reverse(node: &Node) -> Result {
    let [start, end, step] = [FAR, -FAR, -1].map(|value| node.vector(&[value]));
    node.finish_moved(Op::Slice, &[node.input(0)?, start?, end?, step?, node.parameter(1)?])
}

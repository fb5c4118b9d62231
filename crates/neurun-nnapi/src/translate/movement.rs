//! Operations that move elements without computing.

use neurun_core::OperandId;
use nncc_core::op::{PadMode, Reshape, Rounding};
use nncc_core::{DType, ElementType, Op, Quant, Shape, Tensor};

use super::Node;
use super::node::SIGN_OFFSET;
use crate::error::{Result, ensure, refuse};

/// An operator whose second input, if there is one, says how the first is rearranged.
pub(super) fn rearrange(node: &Node, op: Op) -> Result {
    match node.optional(1)? {
        Some(_) => node.finish_moved(op, &[node.input(0)?, node.parameter(1)?]),
        None => node.finish_moved(op, &[node.input(0)?]),
    }
}

pub(super) fn transpose(node: &Node) -> Result {
    if node.optional(1)?.is_some() {
        ensure!(node.integers(1)?.iter().all(|&axis| axis >= 0), "an axis cannot be negative");
    }
    rearrange(node, Op::Transpose)
}

/// The axis comes last. `Concat` rescales uint8 parts by Android's rule, and Android takes int8 parts through uint8.
pub(super) fn concatenation(node: &Node) -> Result {
    let count = node.operation.inputs.len() - 1;
    let concat = Op::Concat(node.at_least(count, 0)? as i64);
    let parts = (0..count).map(|n| node.input(n)).collect::<Result<Vec<_>>>()?;
    let output = node.output();
    if output.dtype != DType::I8 || (0..count).all(|n| node.declared(n).element == output) {
        return node.finish(concat, &parts);
    }
    let shift = Op::Requantize(Rounding::FixedPoint);
    let shifted =
        |&part: &OperandId| node.apply_as(shift.clone(), &[part], unsigned(node.ty(part)?.element())?);
    let parts = parts.iter().map(shifted).collect::<Result<Vec<_>>>()?;
    node.finish(shift, &[node.apply_as(concat, &parts, unsigned(output)?)?])
}

/// The uint8 type that has the real values of an int8 one.
fn unsigned(element: ElementType) -> Result<ElementType> {
    let uniform = element.quant.as_ref().and_then(Quant::uniform);
    let quant = uniform.map(|(scale, zero_point)| Quant::per_tensor(scale, zero_point + SIGN_OFFSET));
    Ok(ElementType { dtype: DType::U8, quant: quant.transpose()? })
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
    let x = node.input(0)?;
    let amounts = node.paddings(1, node.shape(x)?.rank())?;
    let mut inputs = vec![x, node.vector(&amounts)?];
    let element = node.output();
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
        if to_last {
            *end = FAR * step.signum();
        }
        // The squeeze below fails unless the bounds pick just one element.
        if shrinks {
            ensure!(*step > 0, "axis {axis} is dropped, so its stride must be positive");
            dropped.push(axis);
        }
    }
    let y = node.apply(Op::Slice, &[x, node.vector(&starts)?, node.vector(&ends)?, node.vector(&steps)?])?;
    node.finish_moved(Op::Reshape(Reshape::Squeeze), &[y, node.vector(&dropped)?])
}

pub(super) fn reverse(node: &Node) -> Result {
    node.give(0, reversed(node, node.input(0)?, &node.integers(1)?)?)
}

/// `x` backwards along its one axis in `axes`.
pub(super) fn reversed(node: &Node, x: OperandId, axes: &[i64]) -> Result<OperandId> {
    let [start, end, step] = [FAR, -FAR, -1].map(|value| node.vector(&[value]));
    node.apply(Op::Slice, &[x, start?, end?, step?, node.vector(axes)?])
}

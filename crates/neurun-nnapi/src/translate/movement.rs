//! Operations that move elements without computing.

use nncc_core::op::PadMode;
use nncc_core::{DType, ElementType, Op, Quant};

use super::Call;
use super::call::{SIGN_OFFSET, shape_of};
use crate::error::{Result, ensure, refuse};

/// An operator whose second input, if there is one, says how the first is rearranged.
pub(super) fn rearrange(call: &Call, op: Op) -> Result {
    match call.optional(1)? {
        Some(_) => call.finish_moved(op, &[call.input(0)?, call.parameter(1)?]),
        None => call.finish_moved(op, &[call.input(0)?]),
    }
}

pub(super) fn transpose(call: &Call) -> Result {
    if call.optional(1)?.is_some() {
        ensure!(
            call.integers(1)?.iter().all(|&axis| axis >= 0),
            "an axis cannot be negative"
        );
    }
    rearrange(call, Op::Transpose)
}

/// The axis comes last. `Concat` rescales uint8 parts by Android's rule, and Android takes int8
/// parts through uint8.
pub(super) fn concatenation(call: &Call) -> Result {
    let count = call.operation.inputs.len() - 1;
    let concat = Op::Concat(call.at_least(count, 0)? as i64);
    let parts = (0..count)
        .map(|n| call.input(n))
        .collect::<Result<Vec<_>>>()?;
    let output = call.output();
    if output.dtype != DType::I8 || (0..count).all(|n| call.declared(n).element == output) {
        return call.finish(concat, &parts);
    }
    let shifted = parts
        .iter()
        .map(|part| Ok(part.requantized(unsigned(part.element())?)));
    let shifted = shifted.collect::<Result<Vec<_>>>()?;
    let [joined] = call
        .composer
        .apply(concat, &shifted, [unsigned(output.clone())?]);
    call.give(0, joined.requantized(output))
}

/// The uint8 type that has the real values of an int8 one.
fn unsigned(element: ElementType) -> Result<ElementType> {
    let uniform = element.quant.as_ref().and_then(Quant::uniform);
    let quant =
        uniform.map(|(scale, zero_point)| Quant::per_tensor(scale, zero_point + SIGN_OFFSET));
    Ok(ElementType {
        dtype: DType::U8,
        quant: quant.transpose()?,
    })
}

pub(super) fn pack(call: &Call) -> Result {
    let part = |n| {
        Ok(call
            .input(n)?
            .requantized(call.output())
            .unsqueeze(call.parameter(0)?))
    };
    let parts = (1..call.operation.inputs.len())
        .map(part)
        .collect::<Result<Vec<_>>>()?;
    call.finish(Op::Concat(call.integer(0)?), &parts)
}

pub(super) fn split(call: &Call) -> Result {
    let x = call.input(0)?;
    let axis = call.integer(1)?;
    let count = call.at_least(2, 1)?;
    let shape = shape_of(x);
    let fits =
        count == call.operation.outputs.len() && shape[shape.axis(axis)?].is_multiple_of(count);
    ensure!(
        fits,
        "cannot cut axis {axis} of {shape} into {count} equal outputs"
    );
    (0..count).try_for_each(|index| call.give(index, x.apply(Op::Part { axis, index, count }, &[])))
}

pub(super) fn pad(call: &Call, mode: PadMode) -> Result {
    let x = call.input(0)?;
    let amounts = call.paddings(1, shape_of(x).rank())?;
    let mut inputs = vec![x, call.composer.vector(&amounts)];
    let element = call.output();
    if let (PadMode::Constant, Some(value)) = (mode, call.optional(2)?) {
        // A quantised tensor's value comes as a stored one, in 32 bits.
        inputs.push(if element.quant.is_some() {
            let stored = call.integer(2)?;
            let fits = element
                .dtype
                .quantised_range()
                .is_some_and(|range| range.contains(&(stored as i32)));
            ensure!(fits, "cannot pad {} with {stored}", element.dtype);
            x.same_type(stored).relabel(element)
        } else {
            value.cast(element.dtype)
        });
    }
    call.finish_moved(Op::Pad(mode), &inputs)
}

pub(super) fn mirror_pad(call: &Call) -> Result {
    match call.integer(2)? {
        0 => pad(call, PadMode::Reflect),
        1 => pad(call, PadMode::Symmetric),
        mode => refuse!("{mode} is not a mirroring mode"),
    }
}

/// Past either end of any axis.
const FAR: i64 = 1 << 40;

/// A size of -1 takes all the rest.
pub(super) fn slice(call: &Call) -> Result {
    let shape = shape_of(call.input(0)?);
    let starts = call.integers(1)?;
    let sizes = call.integers(2)?;
    ensure!(
        [starts.len(), sizes.len()] == [shape.rank(); 2],
        "expected a start and a size for each axis"
    );
    let mut ends = Vec::new();
    for ((&start, &size), &length) in starts.iter().zip(&sizes).zip(shape.iter()) {
        let end = if size == -1 {
            length as i64
        } else {
            start + size
        };
        ensure!(
            0 <= start && start <= end && end <= length as i64,
            "the slice is outside {shape}"
        );
        ends.push(end);
    }
    call.finish_moved(
        Op::Slice,
        &[
            call.input(0)?,
            call.composer.vector(&starts),
            call.composer.vector(&ends),
        ],
    )
}

pub(super) fn strided_slice(call: &Call) -> Result {
    let x = call.input(0)?;
    let mut starts = call.integers(1)?;
    let mut ends = call.integers(2)?;
    let mut steps = call.integers(3)?;
    let rank = shape_of(x).rank();
    ensure!(
        [starts.len(), ends.len(), steps.len()] == [rank; 3],
        "expected bounds and a stride for each axis"
    );
    let masks = [call.integer(4)?, call.integer(5)?, call.integer(6)?];
    let mut dropped = Vec::new();
    for (axis, ((start, end), step)) in
        (0i64..).zip(starts.iter_mut().zip(&mut ends).zip(&mut steps))
    {
        let [from_first, to_last, shrinks] = masks.map(|mask| (mask >> axis) & 1 != 0);
        if from_first {
            *start = -FAR * step.signum();
        }
        if to_last {
            *end = FAR * step.signum();
        }
        // The squeeze below fails unless the bounds pick just one element.
        if shrinks {
            ensure!(
                *step > 0,
                "axis {axis} is dropped, so its stride must be positive"
            );
            dropped.push(axis);
        }
    }
    let bounds = [starts, ends, steps].map(|list| call.composer.list(list));
    call.give(0, x.apply(Op::Slice, &bounds).squeeze(dropped))
}

pub(super) fn reverse(call: &Call) -> Result {
    let [axis] = call.integers(1)?[..] else {
        refuse!("expected one axis")
    };
    call.give(0, call.input(0)?.flip(axis))
}

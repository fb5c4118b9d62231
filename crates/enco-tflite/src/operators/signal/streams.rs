//! The operators that remember samples from run to run.
//!
//! While a framer or a stacker says that its output is not valid, TensorFlow Lite Micro leaves it
//! unwritten. Here it has the latest samples.

use nncc_compose::{END, ensure};
use nncc_core::op::Signal;
use nncc_core::{DType, Op, Shape, View};

use super::{Samples, option, state};
use crate::error::Result;
use crate::importer::Expr;
use crate::operator::Operator;

pub(crate) fn delay(operator: &Operator<'_>) -> Result<()> {
    let length = option(operator, "delay_length")? as usize;
    let x = Samples::of(operator, &[DType::I16])?;
    let stream = after_history(operator, &x, length)?;
    operator.give(0, x.unflattened(stream.slice(1, 0, x.len as i64), &[x.len]))
}

/// Cuts a stream into frames that overlap, one for each step of new samples.
pub(crate) fn framer(operator: &Operator<'_>) -> Result<()> {
    let size = option(operator, "frame_size")? as usize;
    let step = option(operator, "frame_step")? as usize;
    let is_prefilled = option(operator, "prefill")? != 0;
    let x = Samples::of(operator, &[DType::I16])?;
    ensure!(
        (1..=size).contains(&step) && x.len.is_multiple_of(step),
        "{} samples do not make frames of {size} at a step of {step}",
        x.len
    );
    let frames = x.len / step;
    // Without zeros to go before it, the first frame waits for whole steps.
    let history = if is_prefilled {
        size - step
    } else {
        size.next_multiple_of(step) - step
    };
    let stream = after_history(operator, &x, history)?;
    let view = View {
        offset: 0,
        dims: Shape::new([x.rows, frames, size])?.to_vec(),
        strides: vec![(history + x.len) as isize, step as isize, 1],
    };
    let cut = stream.apply(Op::View(view), &[]);
    operator.give(0, x.unflattened(cut, &[frames, size]))?;
    if is_prefilled {
        return operator.give(1, operator.composer.boolean(true));
    }

    let early_runs = history.div_ceil(x.len) as i64;
    let counter = state(operator, DType::I32, &[])?;
    let runs = operator.snapshot(counter)?;
    operator.assign(counter, (runs + 1).min(early_runs))?;
    operator.give(1, runs.at_least(early_runs))
}

/// Joins each frame with those around it. Copies of the first stand for those before it.
pub(crate) fn stacker(operator: &Operator<'_>) -> Result<()> {
    let channels = option(operator, "num_channels")? as usize;
    let left = i64::from(option(operator, "stacker_left_context")?);
    let right = i64::from(option(operator, "stacker_right_context")?);
    let step = i64::from(option(operator, "stacker_step")?);
    let x = Samples::of(operator, &[DType::I16])?;
    ensure!(
        x.shape.dims() == [channels],
        "expected {channels} channels, found the shape {}",
        x.shape
    );
    let context = left + right;
    ensure!(
        (1..=context + 1).contains(&step) && right + step < i32::MAX.into(),
        "a stack of {} frames cannot move by {step}",
        context + 1
    );

    // The first stack is whole in run `right`, counting from 0, and another in every `step` runs.
    // After each, the count goes back to 1 or more, so that 0 still marks the first run.
    let counter = state(operator, DType::I32, &[])?;
    let runs = operator.snapshot(counter)?;
    let is_last = runs.equals(right + step);
    operator.assign(
        counter,
        (runs + 1).only_if(runs.less(right + step), right + 1),
    )?;
    operator.give(1, runs.equals(right) | is_last)?;
    if context == 0 {
        return operator.give(0, x.matrix.flat());
    }

    let history = state(operator, DType::I16, &[context as usize, channels])?;
    let earlier = operator
        .snapshot(history)?
        .only_if(runs.greater(0), x.matrix);
    let stack = earlier.concat(0, &[x.matrix]);
    operator.assign(history, stack.slice(0, 1, END))?;
    operator.give(0, stack.flat())
}

pub(crate) fn overlap_add(operator: &Operator<'_>) -> Result<()> {
    let step = option(operator, "frame_step")? as usize;
    let x = Samples::of(operator, &[DType::I16, DType::F32])?;
    let rank = x.shape.rank();
    ensure!(rank > 1, "expected frames, found the shape {}", x.shape);
    let [rows, frames, size] = x.shape.around(rank - 2);
    let dtype = x.matrix.dtype();
    let tail = state(operator, dtype, &[rows, size])?;
    let [y, new_tail] = operator.composer.apply(
        Op::Signal(Signal::OverlapAdd { step }),
        &[
            x.matrix.reshape(&[rows, frames, size][..]),
            operator.snapshot(tail)?,
        ],
        [dtype.into(), dtype.into()],
    );
    operator.assign(tail, new_tail)?;
    operator.give(0, y.reshape((&x.shape[..rank - 2], -1)))
}

/// Each row, after the `length` samples that came before it. At first those are zeros.
fn after_history<'a>(operator: &Operator<'a>, x: &Samples<'a>, length: usize) -> Result<Expr<'a>> {
    if length == 0 {
        return Ok(x.matrix);
    }
    let history = state(operator, DType::I16, &[x.rows, length])?;
    let stream = operator.snapshot(history)?.concat(1, &[x.matrix]);
    operator.assign(history, stream.slice(1, x.len as i64, END))?;
    Ok(stream)
}

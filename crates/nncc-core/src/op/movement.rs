//! Operators that move elements without computing.

use serde::{Deserialize, Serialize};

use super::Operands;
use crate::error::ensure;
use crate::shape::resolve_axis;
use crate::{DType, MAX_ELEMENTS, Result, Shape, View};

/// How [`Op::Reshape`](super::Op::Reshape) finds the new shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reshape {
    /// `(x, lengths)`: one length may be -1, for whatever is left.
    To,
    /// `(x, lengths)`: as `To`, and a length of 0 copies the input's.
    ToOrCopy,
    /// `(x, [axes])`: drops these axes of length 1, or all such axes.
    Squeeze,
    /// `(x, axes)`: inserts axes of length 1 at these places in the output.
    Unsqueeze,
    /// `(x)`: a matrix whose rows run over the axes before this one.
    Flatten(i64),
}

impl Reshape {
    pub(super) fn arity(self) -> (usize, usize) {
        match self {
            Self::Flatten(_) => (1, 1),
            Self::Squeeze => (1, 2),
            Self::To | Self::ToOrCopy | Self::Unsqueeze => (2, 2),
        }
    }

    pub(super) fn infer(self, inputs: Operands<'_>) -> Result<Shape> {
        let x = inputs.shape(0);
        match self {
            Self::To | Self::ToOrCopy => reshape(x, &inputs.integers(1)?, self == Self::ToOrCopy),
            Self::Squeeze => {
                let dropped = match inputs.optional_integers(1)? {
                    Some(axes) => axes
                        .into_iter()
                        .map(|axis| x.axis(axis))
                        .collect::<Result<Vec<_>>>()?,
                    None => (0..x.rank()).filter(|&axis| x[axis] == 1).collect(),
                };
                ensure!(
                    dropped.iter().all(|&axis| x[axis] == 1),
                    "cannot drop the axes {dropped:?} of {x}"
                );
                let kept = (0..x.rank()).filter(|axis| !dropped.contains(axis));
                Shape::new(kept.map(|axis| x[axis]).collect::<Vec<_>>())
            }
            Self::Unsqueeze => {
                let axes = inputs.integers(1)?;
                let mut axes =
                    distinct_axes(&axes, Shape::new(vec![1; x.rank() + axes.len()])?.rank())?;
                axes.sort_unstable();
                let mut dims = x.to_vec();
                axes.into_iter().for_each(|axis| dims.insert(axis, 1));
                Shape::new(dims)
            }
            Self::Flatten(axis) => {
                let axis = if axis == x.rank() as i64 {
                    x.rank()
                } else {
                    x.axis(axis)?
                };
                Shape::new([x[..axis].iter().product(), x[axis..].iter().product()])
            }
        }
    }
}

fn reshape(x: &Shape, target: &[i64], copy_zeros: bool) -> Result<Shape> {
    let open = target.iter().position(|&length| length == -1);
    let lengths = target
        .iter()
        .enumerate()
        .map(|(axis, &length)| match length {
            0 if copy_zeros => x.get(axis).map_or(0, |&dim| dim as i64),
            -1 if Some(axis) == open => 1,
            _ => length,
        });
    let known = Shape::from_signed(&lengths.collect::<Vec<_>>())?;
    let mut dims = known.to_vec();
    if let Some(axis) = open {
        dims[axis] = x.count().checked_div(known.count()).unwrap_or(1);
    }
    let shape = Shape::new(dims)?;
    ensure!(
        shape.count() == x.count(),
        "cannot reshape {x} to {target:?}"
    );
    Ok(shape)
}

/// What [`Op::Pad`](super::Op::Pad) fills the new elements with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PadMode {
    /// One value.
    Constant,
    /// The nearest element.
    Edge,
    /// The mirror image, without the element at the edge.
    Reflect,
    /// The mirror image, with the element at the edge.
    Symmetric,
    /// The elements from the other end.
    Wrap,
}

impl PadMode {
    /// The input that `output` copies along an axis of this length. For `Constant` it is the
    /// nearest.
    pub fn source(self, length: usize, [before, after]: [i64; 2], output: usize) -> i64 {
        let at = output as i64 - before.max(0);
        let len = length as i64 + before.min(0) + after.min(0);
        let kept = match self {
            Self::Constant | Self::Edge => at.clamp(0, len - 1),
            Self::Reflect => len - 1 - (at.rem_euclid((2 * len - 2).max(1)) - (len - 1)).abs(),
            Self::Symmetric => at.rem_euclid(2 * len).min((-1 - at).rem_euclid(2 * len)),
            Self::Wrap => at.rem_euclid(len),
        };
        kept - before.min(0)
    }

    pub(super) fn infer(self, inputs: Operands<'_>) -> Result<Shape> {
        let x = inputs.shape(0);
        let amounts = inputs.integers(1)?;
        ensure!(
            amounts.len() == 2 * x.rank(),
            "the padding {amounts:?} does not suit the shape {x}"
        );
        let sane = amounts
            .iter()
            .all(|amount| amount.unsigned_abs() <= MAX_ELEMENTS as u64);
        ensure!(sane, "the padding {amounts:?} is out of range");
        ensure!(
            inputs
                .get(2)
                .is_none_or(|value| value.ty.shape.count() == 1),
            "expected one value to pad with"
        );
        let hollow = x.iter().zip(amounts.chunks(2)).any(|(&dim, pair)| {
            dim as i64 + pair[0].min(0) + pair[1].min(0) <= 0 && dim as i64 + pair[0] + pair[1] > 0
        });
        ensure!(
            self == Self::Constant || !hollow,
            "the shape {x} has no elements to pad with"
        );
        let dims = x
            .iter()
            .zip(amounts.chunks(2))
            .map(|(&dim, pair)| dim as i64 + pair[0] + pair[1]);
        Shape::from_signed(&dims.collect::<Vec<_>>())
    }
}

pub(super) fn concat(inputs: Operands<'_>, axis: i64) -> Result<Shape> {
    let first = inputs.shape(0);
    let axis = first.axis(axis)?;
    let mut dims = first.to_vec();
    for part in inputs[1..].iter().map(|input| &input.ty.shape) {
        let fits = part.rank() == first.rank()
            && (0..part.rank()).all(|n| n == axis || part[n] == first[n]);
        ensure!(fits, "cannot join {first} and {part} along axis {axis}");
        dims[axis] = dims[axis].saturating_add(part[axis]);
    }
    Shape::new(dims)
}

pub(super) fn broadcast(inputs: Operands<'_>) -> Result<View> {
    let x = inputs.shape(0);
    View::broadcast(x, &x.broadcast(&Shape::from_signed(&inputs.integers(1)?)?)?)
}

pub(super) fn tile(inputs: Operands<'_>) -> Result<Shape> {
    let x = inputs.shape(0);
    let repeats = Shape::from_signed(&inputs.integers(1)?)?;
    ensure!(
        repeats.rank() == x.rank(),
        "the repeats {repeats} do not suit the shape {x}"
    );
    Shape::new(
        x.iter()
            .zip(repeats.iter())
            .map(|(&dim, &repeat)| dim.saturating_mul(repeat))
            .collect::<Vec<_>>(),
    )
}

pub(super) fn range(inputs: Operands<'_>) -> Result<Shape> {
    ensure!(
        (0..3).all(|n| inputs.shape(n).count() == 1),
        "expected one number each for the start, limit and step"
    );
    let dtype = inputs[0].ty.dtype;
    let (steps, step) = if dtype.is_float() {
        let number = |n: usize| inputs.value(n).map(|value| value.numbers()[0]);
        let start = number(0)?;
        let limit = number(1)?;
        let step = number(2)?;
        let single = dtype != DType::F64;
        let steps = if single {
            f64::from((limit - start) as f32 / step as f32)
        } else {
            (limit - start) / step
        };
        (steps.ceil() as i128, step)
    } else {
        let number = |n: usize| inputs.integer(n).map(i128::from);
        let start = number(0)?;
        let limit = number(1)?;
        let step = number(2)?;
        (
            (limit - start + step - step.signum())
                .checked_div(step)
                .unwrap_or(0),
            step as f64,
        )
    };
    ensure!(step != 0.0, "a range cannot have a step of 0");
    Shape::new([steps.max(0).try_into().unwrap_or(usize::MAX)])
}

pub(super) fn transpose(inputs: Operands<'_>) -> Result<View> {
    let x = inputs.shape(0);
    let order = inputs
        .optional_integers(1)?
        .unwrap_or_else(|| (0..x.rank() as i64).rev().collect());
    ensure!(
        order.len() == x.rank(),
        "the order {order:?} does not suit the shape {x}"
    );
    Ok(View::dense(x).permuted(&distinct_axes(&order, x.rank())?))
}

pub(super) fn slice(inputs: Operands<'_>) -> Result<View> {
    let x = inputs.shape(0);
    let starts = inputs.integers(1)?;
    let ends = inputs.integers(2)?;
    let steps = inputs
        .optional_integers(3)?
        .unwrap_or_else(|| vec![1; starts.len()]);
    let axes = inputs
        .optional_integers(4)?
        .unwrap_or_else(|| (0..starts.len() as i64).collect());
    ensure!(
        [&ends, &steps, &axes]
            .iter()
            .all(|list| list.len() == starts.len()),
        "the slice's lists differ in length"
    );
    let mut view = View::dense(x);
    for (n, axis) in distinct_axes(&axes, x.rank())?.into_iter().enumerate() {
        ensure!(steps[n] != 0, "a slice cannot have a step of 0");
        let length = x[axis] as i64;
        let step = steps[n].clamp(-length.max(1), length.max(1));
        let (low, high) = if step > 0 {
            (0, length)
        } else {
            (-1, length - 1)
        };
        let bound = |index: i64| (if index < 0 { index + length } else { index }).clamp(low, high);
        let start = bound(starts[n]);
        let end = bound(ends[n]);
        view.dims[axis] =
            (((end - start) * step.signum()).max(0) as u64).div_ceil(step.unsigned_abs()) as usize;
        view.offset += start.max(0) as usize * view.strides[axis] as usize;
        view.strides[axis] *= step as isize;
    }
    if view.count() == 0 {
        view = View::dense(&Shape::new(view.dims)?);
    }
    Ok(view)
}

pub(super) fn part(inputs: Operands<'_>, axis: i64, index: usize, count: usize) -> Result<View> {
    let x = inputs.shape(0);
    let axis = x.axis(axis)?;
    ensure!(index < count, "there is no part {index} of {count}");
    let length = x[axis];
    let (start, size) = match inputs.optional_integers(1)? {
        None => {
            let size = length.div_ceil(count);
            let start = (index * size).min(length);
            (start, size.min(length - start))
        }
        Some(given) => {
            // One size may be -1, for whatever is left.
            let sum = |sizes: &[i64]| {
                sizes
                    .iter()
                    .fold(0i64, |sum, &size| sum.saturating_add(size.max(0)))
            };
            let mut sizes = given.clone();
            if let Some(open) = given.iter().position(|&size| size == -1) {
                sizes[open] = length as i64 - sum(&given);
            }
            let fits = sizes.len() == count
                && sizes.iter().all(|&size| size >= 0)
                && sum(&sizes) == length as i64;
            ensure!(
                fits,
                "cannot cut a length of {length} into {count} parts of {given:?}"
            );
            (sum(&sizes[..index]) as usize, sizes[index] as usize)
        }
    };
    let mut view = View::dense(x);
    view.dims[axis] = size;
    view.offset = if view.count() == 0 {
        0
    } else {
        start * view.strides[axis] as usize
    };
    Ok(view)
}

pub(super) fn distinct_axes(axes: &[i64], rank: usize) -> Result<Vec<usize>> {
    let mut resolved = Vec::new();
    for &axis in axes {
        let axis = resolve_axis(axis, rank)?;
        ensure!(!resolved.contains(&axis), "axis {axis} is listed twice");
        resolved.push(axis);
    }
    Ok(resolved)
}

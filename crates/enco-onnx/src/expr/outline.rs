//! Ranks, where shapes are not known yet.
//!
//! The meaning of some operators depends on a rank. A reshape's is the length of its target, so the lengths of
//! vectors are followed too.

use nncc_core::op::{Indexing, Reshape};
use nncc_core::{MAX_RANK, Op, Operand, Shape, TensorType};

use super::Value;

/// What holds for a tensor's shape in every run.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Outline {
    Unknown,
    Rank(usize),
    Vector(usize),
}

impl Outline {
    pub(super) fn of_rank(rank: Option<usize>) -> Self {
        rank.filter(|&rank| rank <= MAX_RANK).map_or(Self::Unknown, Self::Rank)
    }

    pub(super) fn of_shape(shape: &Shape) -> Self {
        if let [length] = **shape { Self::Vector(length) } else { Self::Rank(shape.rank()) }
    }

    pub(super) fn rank(self) -> Option<usize> {
        match self {
            Self::Unknown => None,
            Self::Rank(rank) => Some(rank),
            Self::Vector(_) => Some(1),
        }
    }

    pub(super) fn shape(self) -> Option<Shape> {
        match self {
            Self::Rank(0) => Some(Shape::default()),
            Self::Vector(length) => Shape::new([length]).ok(),
            _ => None,
        }
    }

    /// What holds for a tensor that is either.
    pub(super) fn common(self, other: Self) -> Self {
        if self == other { self } else { Self::of_rank(self.rank().filter(|_| self.rank() == other.rank())) }
    }

    /// Of one output of `op`. It says nothing of faults, which are the builder's to find.
    pub(super) fn infer(op: &Op, inputs: &[Value<'_>], output: usize) -> Self {
        match op {
            Op::Shape => inputs[0].rank().map_or(Self::Rank(1), Self::Vector),
            Op::DynamicQuantize(_) if output > 0 => Self::Rank(0),
            Op::DynamicQuantize(_) => inputs[0].slot.outline,
            _ => shape(op, inputs, output)
                .map_or_else(|| Self::of_rank(rank(op, inputs)), |y| Self::of_shape(&y)),
        }
    }
}

fn shape(op: &Op, inputs: &[Value<'_>], output: usize) -> Option<Shape> {
    let known = |x: &Value<'_>| Some((TensorType::new(x.dtype(), x.fixed_shape()?), x.literal()));
    let inputs = inputs.iter().map(known).collect::<Option<Vec<_>>>()?;
    let operands: Vec<_> = inputs.iter().map(|(ty, value)| Operand { ty, value: value.as_ref() }).collect();
    op.infer(&operands).ok()?.into_iter().nth(output)
}

fn rank(op: &Op, inputs: &[Value<'_>]) -> Option<usize> {
    let rank = |n: usize| inputs.get(n)?.rank();
    let count = |n: usize| inputs.get(n)?.fixed_count();
    match op {
        Op::Unary(_) | Op::Cast | Op::Bitcast | Op::Requantize(_) | Op::Affine(_) | Op::Softmax(_) => rank(0),
        Op::Normalize(_) | Op::Cumulate(_) | Op::TopK(_) | Op::Scatter(_) | Op::Pool(_) | Op::Resize(_) => {
            rank(0)
        }
        Op::Slice | Op::Part { .. } | Op::Pad(_) => rank(0),
        Op::Transpose | Op::Tile => rank(0).or(count(1)),
        Op::Conv(_) | Op::ConvTranspose(_) | Op::Gather(Indexing::Elements(_)) => rank(0).or(rank(1)),
        Op::Concat(_) => inputs.iter().find_map(|x| x.rank()),
        Op::Binary(_) | Op::Select => inputs.iter().try_fold(0, |most, x| Some(x.rank()?.max(most))),
        Op::Broadcast => Some(rank(0)?.max(count(1)?)),
        Op::MatMul(_) => match (rank(0)?, rank(1)?) {
            (1, other) | (other, 1) => other.checked_sub(1),
            (a, b) => Some(a.max(b)),
        },
        Op::Reduce(reduce) if reduce.keep_dims => rank(0),
        Op::Reduce(_) if inputs.len() == 1 => Some(0),
        Op::Reduce(_) | Op::Reshape(Reshape::Squeeze) => rank(0)?.checked_sub(distinct_axes(inputs)?),
        Op::Reshape(Reshape::Unsqueeze) => Some(rank(0)? + count(1)?),
        Op::Reshape(Reshape::To | Reshape::ToOrCopy) => count(1),
        Op::Reshape(Reshape::Flatten(_)) => Some(2),
        Op::Gather(Indexing::Slices { batch, .. }) => (rank(0)? + rank(1)?).checked_sub(batch + 1),
        Op::Gather(Indexing::Coordinates { batch }) => {
            (rank(0)? + rank(1)?).checked_sub(batch + 1 + inputs[1].fixed_shape()?.last()?)
        }
        Op::Range => Some(1),
        Op::Suppress(_) => Some(3),
        _ => None,
    }
}

/// How many axes of the first input the second names.
fn distinct_axes(inputs: &[Value<'_>]) -> Option<usize> {
    let (rank, axes) = (inputs[0].rank()? as i64, inputs.get(1)?);
    if let Some(count @ (0 | 1)) = axes.fixed_count() {
        return Some(count);
    }
    let axes = axes.literal()?.integers().ok()?;
    Some((0..rank).filter(|axis| axes.contains(axis) || axes.contains(&(axis - rank))).count())
}

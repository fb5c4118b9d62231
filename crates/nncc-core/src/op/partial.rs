//! How many axes an output has, which is often clear before their lengths are.

use super::{DynamicQuantize, Indexing, Op, Reshape};
use crate::{MAX_RANK, Shape, Tensor};

/// What is known of an input whose shape may still be open.
#[derive(Clone, Debug, Default)]
pub struct PartialOperand {
    /// The number of axes.
    pub rank: Option<usize>,
    /// The shape, if every run has the same.
    pub shape: Option<Shape>,
    /// The value of a constant.
    pub value: Option<Tensor>,
}

impl Op {
    /// The rank of output `output`, if it follows from what is known. Faults are left for
    /// [`Op::infer`] to find.
    pub fn infer_rank(&self, inputs: &[PartialOperand], output: usize) -> Option<usize> {
        let rank = |n: usize| inputs.get(n)?.rank;
        let shape = |n: usize| inputs.get(n)?.shape.as_ref();
        let count = |n: usize| shape(n).map(Shape::count);
        let greatest_rank = || inputs.iter().try_fold(0, |most, x| Some(x.rank?.max(most)));
        let inferred = match self {
            Self::DynamicQuantize(DynamicQuantize::Whole) if output > 0 => Some(0),
            Self::Unary(_)
            | Self::Cast
            | Self::Bitcast
            | Self::Requantize(_)
            | Self::DynamicQuantize(_) => rank(0),
            Self::Affine(_)
            | Self::Softmax(_)
            | Self::Normalize(_)
            | Self::Cumulate(_)
            | Self::TopK(_) => rank(0),
            Self::Pool(_) | Self::Resize(_) | Self::Scatter(_) => rank(0),
            Self::Slice | Self::Part { .. } | Self::Pad(_) | Self::Splice(_) => rank(0),
            Self::Transpose | Self::Tile => rank(0).or(count(1)),
            Self::Conv(_) | Self::ConvTranspose(_) | Self::Gather(Indexing::Elements(_)) => {
                rank(1).or(rank(0))
            }
            Self::Concat(_) => inputs.iter().find_map(|x| x.rank),
            Self::Binary(_) | Self::Select => greatest_rank(),
            Self::Broadcast => Some(rank(0)?.max(count(1)?)),
            Self::MatMul(_) => match (rank(0)?, rank(1)?) {
                (1, other) | (other, 1) => other.checked_sub(1),
                (a, b) => Some(a.max(b)),
            },
            Self::Reduce(reduce) if reduce.keep_dims => rank(0),
            Self::Reduce(_) if inputs.len() == 1 => Some(0),
            Self::Reduce(_) | Self::Reshape(Reshape::Squeeze) => {
                without_axes(rank(0)?, inputs.get(1)?)
            }
            Self::Reshape(Reshape::Unsqueeze) => Some(rank(0)? + count(1)?),
            Self::Reshape(Reshape::To | Reshape::ToOrCopy) => count(1),
            Self::Gather(Indexing::Slices { batch, .. }) => {
                (rank(0)? + rank(1)?).checked_sub(batch.checked_add(1)?)
            }
            Self::Gather(Indexing::Coordinates { batch }) => {
                let indexed = batch.checked_add(1 + shape(1)?.last()?)?;
                (rank(0)? + rank(1)?).checked_sub(indexed)
            }
            Self::View(view) => Some(view.dims.len()),
            Self::Range | Self::Shape => Some(1),
            Self::Reshape(Reshape::Flatten(_)) | Self::LstmCell(_) => Some(2),
            Self::Suppress(_) => Some(3),
            Self::NonZero => Some(if output == 0 { 2 } else { 0 }),
            Self::Fourier { .. } => rank(0),
            Self::Signal(stage) => stage.rank(rank(0), output),
            Self::Attention(_) => {
                let has_vector = (0..3).any(|n| rank(n) == Some(1));
                greatest_rank().filter(|_| !has_vector)
            }
            Self::BlockwiseMatMul(_) => rank(0),
            Self::Random { .. } => count(1),
            Self::Custom(_) => None,
        };
        inferred.filter(|&rank| rank <= MAX_RANK)
    }
}

/// How many of `rank` axes are not among `axes`, which may name one twice.
fn without_axes(rank: usize, axes: &PartialOperand) -> Option<usize> {
    if let Some(count @ (0 | 1)) = axes.shape.as_ref().map(Shape::count) {
        return rank.checked_sub(count);
    }
    let axes = axes.value.as_ref()?.integers().ok()?;
    let rank = rank as i64;
    Some(
        (0..rank)
            .filter(|axis| !axes.contains(axis) && !axes.contains(&(axis - rank)))
            .count(),
    )
}

//! Attention, and the update of its cache.

use serde::{Deserialize, Serialize};

use super::{MatMul, Operands, is_default};
use crate::error::ensure;
use crate::{Result, Shape};

/// `softmax(factor * (q @ k) + bias) @ v` on f32, where the softmax is along the last axis.
///
/// The products are those of [`MatMul`], so the leading axes are items and heads, and broadcast.
/// The factor has one element. A mask is a bias.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Attention {
    /// Swaps the last two axes of `k` first.
    #[serde(skip_serializing_if = "is_default")]
    pub transpose_k: bool,
    /// Whether a query whose weights are NaN gets zeros, as one does that may see no key.
    #[serde(skip_serializing_if = "is_default")]
    pub nan_as_zero: bool,
}

impl Attention {
    /// The product of the queries and the keys.
    pub fn scoring(&self) -> MatMul {
        MatMul {
            transpose_b: self.transpose_k,
            ..MatMul::default()
        }
    }

    pub(super) fn infer(&self, inputs: Operands<'_>) -> Result<Shape> {
        let factor = inputs.shape(3);
        ensure!(factor.count() == 1, "expected one factor, found {factor}");
        inputs.value(3)?;
        let mut scores = self.scoring().product(inputs.shape(0), inputs.shape(1))?;
        for term in &inputs[3..] {
            scores = scores.broadcast(&term.ty.shape)?;
        }
        MatMul::default().product(&scores, inputs.shape(2))
    }
}

/// The shape rule of [`Op::Splice`](super::Op::Splice).
pub(super) fn splice(inputs: Operands<'_>, axis: i64) -> Result<Shape> {
    let [old, new, starts] = [0, 1, 2].map(|n| inputs.shape(n));
    let axis = old.axis(axis)?;
    let is_alike =
        old.rank() == new.rank() && (0..old.rank()).all(|n| n == axis || old[n] == new[n]);
    ensure!(
        is_alike,
        "the rows {new} do not suit {old} along axis {axis}"
    );
    ensure!(
        axis > 0 && starts.count() == old[0],
        "expected a start for each item of {old}, found {starts}"
    );
    let mut dims: Vec<_> = old.iter().map(|&dim| dim as i64).collect();
    dims[axis] = match inputs.len() {
        4 => inputs.integer(3)?,
        _ => dims[axis] + new[axis] as i64,
    };
    Shape::from_signed(&dims)
}

//! Operators that read or write by index. An index may count from the end; one out of range fails
//! the run.

use serde::{Deserialize, Serialize};

use super::Operands;
use crate::error::ensure;
use crate::{Result, Shape};

/// What the elements of an integer tensor pick from `x`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[allow(missing_docs)]
pub enum Indexing {
    /// Each picks a slice along `axis`, so the indices' axes take that one's place. The first
    /// `batch` axes are shared by `x` and the indices.
    Slices { axis: i64, batch: usize },
    /// Each picks one element: at that index along this axis, and at its own position along the
    /// others.
    Elements(i64),
    /// Each row along their last axis holds coordinates for the axes of `x` after the `batch`
    /// shared ones.
    Coordinates { batch: usize },
}

impl Indexing {
    /// The shape of what is picked.
    pub fn picked(self, x: &Shape, indices: &Shape) -> Result<Shape> {
        let shares = |batch: usize| x.get(..batch).is_some_and(|axes| indices.starts_with(axes));
        let (fits, parts) = match self {
            Self::Slices { axis, batch } => {
                let axis = x.axis(axis)?;
                (
                    batch <= axis && shares(batch),
                    [x.get(..axis), indices.get(batch..), x.get(axis + 1..)],
                )
            }
            Self::Elements(axis) => {
                let axis = x.axis(axis)?;
                let inside = |n: usize| n == axis || indices[n] <= x[n];
                (
                    indices.rank() == x.rank() && (0..x.rank()).all(inside),
                    [Some(indices.dims()), None, None],
                )
            }
            Self::Coordinates { batch } => {
                let (depth, rows) = indices
                    .split_last()
                    .map_or((usize::MAX, &[][..]), |(&depth, rows)| (depth, rows));
                let rest = x.get(batch.saturating_add(depth)..);
                (
                    batch <= rows.len() && shares(batch) && rest.is_some(),
                    [Some(rows), rest, None],
                )
            }
        };
        ensure!(
            fits,
            "indices of the shape {indices} do not suit the shape {x}"
        );
        Shape::new(
            parts
                .into_iter()
                .flatten()
                .flatten()
                .copied()
                .collect::<Vec<_>>(),
        )
    }
}

/// A copy of `x` in which what the indices pick has been updated, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scatter {
    /// What is updated.
    pub indexing: Indexing,
    /// Combines the old value with the update. Without it the update replaces the value.
    pub combine: Option<super::BinaryKind>,
}

impl Scatter {
    pub(super) fn infer(self, inputs: Operands<'_>) -> Result<Shape> {
        let picked = self.indexing.picked(inputs.shape(0), inputs.shape(1))?;
        let updates = inputs.shape(2);
        ensure!(
            picked == *updates,
            "expected updates of the shape {picked}, found {updates}"
        );
        Ok(inputs.shape(0).clone())
    }
}

//! Operators that work along whole axes.

use serde::{Deserialize, Serialize};

use super::{Operand, Operands, is_default};
use crate::{Result, Shape};

/// Combines all elements along some axes. An axis may be listed twice; an empty list combines nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reduce {
    /// How elements are combined.
    pub kind: ReduceKind,
    /// Leaves each reduced axis in the output, with length 1.
    #[serde(default, skip_serializing_if = "is_default")]
    pub keep_dims: bool,
}

/// The functions of [`Reduce`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum ReduceKind {
    Sum,
    Mean,
}

impl Reduce {
    /// For each axis of the first input, whether it is reduced.
    pub fn mask(&self, inputs: &[Operand<'_>]) -> Result<Vec<bool>> {
        let inputs = Operands::counted(inputs, (1, 2))?;
        let (x, axes) = (inputs.shape(0), inputs.optional_integers(1)?);
        let mut mask = vec![axes.is_none(); x.rank()];
        for axis in axes.into_iter().flatten() {
            mask[x.axis(axis)?] = true;
        }
        Ok(mask)
    }

    pub(super) fn infer(&self, inputs: Operands<'_>) -> Result<Shape> {
        let axes = inputs.shape(0).iter().zip(self.mask(&inputs)?);
        let dims =
            axes.filter_map(|(&dim, reduced)| if reduced { self.keep_dims.then_some(1) } else { Some(dim) });
        Shape::new(dims.collect::<Vec<_>>())
    }
}

/// `exp(beta * x)`, normalised to sum to 1 along an axis.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Softmax {
    /// The axis.
    pub axis: i64,
    /// The factor on the input.
    pub beta: f32,
    /// Gives the logarithm of the result.
    #[serde(skip_serializing_if = "is_default")]
    pub log: bool,
}

impl Default for Softmax {
    fn default() -> Self {
        Self { axis: -1, beta: 1.0, log: false }
    }
}

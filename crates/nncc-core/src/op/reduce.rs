//! Operators that work along whole axes.

use serde::{Deserialize, Serialize};

use super::{BinaryKind, Operand, Operands, is_default};
use crate::error::ensure;
use crate::{Result, Shape, View};

/// Combines all elements along some axes. An axis may be listed twice; an empty list combines
/// nothing.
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
    /// Of no floats it is NaN, as in LiteRT.
    Mean,
    /// The same, but zero for no elements, as in ONNX Runtime.
    MeanOrZero,
    Product,
    /// NaN if any is. On booleans it is "any", as `Min` is "all".
    Max,
    Min,
    /// The position of the first greatest element, among those that are combined.
    ArgMax,
    ArgMin,
}

impl Reduce {
    /// For each axis of the first input, whether it is reduced.
    pub fn mask(&self, inputs: &[Operand<'_>]) -> Result<Vec<bool>> {
        let inputs = Operands::counted(inputs, (1, 2))?;
        let x = inputs.shape(0);
        let axes = inputs.optional_integers(1)?;
        let mut mask = vec![axes.is_none(); x.rank()];
        for axis in axes.into_iter().flatten() {
            mask[x.axis(axis)?] = true;
        }
        Ok(mask)
    }

    pub(super) fn infer(&self, inputs: Operands<'_>) -> Result<Shape> {
        let axes = inputs.shape(0).iter().zip(self.mask(&inputs)?);
        let dims = axes.filter_map(|(&dim, reduced)| {
            if reduced {
                self.keep_dims.then_some(1)
            } else {
                Some(dim)
            }
        });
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
        Self {
            axis: -1,
            beta: 1.0,
            log: false,
        }
    }
}

/// The running total along an axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cumulate {
    /// `Add`, `Mul` or `LogAddExp`.
    pub kind: BinaryKind,
    /// Leaves each element out of its own total.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exclusive: bool,
    /// Starts from the end.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reverse: bool,
}

/// `(x - mean) / sqrt(variance + epsilon) * scale + bias`, with the statistics over a run of axes.
/// The scale and the bias broadcast to `x`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Normalize {
    /// The first and the last of the axes.
    pub axes: [i64; 2],
    /// Added to the variance.
    pub epsilon: f32,
    /// Takes the mean as zero, so that `x` is divided by its root mean square.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rms: bool,
}

impl Normalize {
    pub(super) fn infer(&self, inputs: Operands<'_>) -> Result<Shape> {
        let x = inputs.shape(0);
        ensure!(
            x.axis(self.axes[0])? <= x.axis(self.axes[1])?,
            "the axes {:?} are in the wrong order",
            self.axes
        );
        inputs[1..]
            .iter()
            .try_for_each(|factor| View::broadcast(&factor.ty.shape, x).map(drop))?;
        Ok(x.clone())
    }
}

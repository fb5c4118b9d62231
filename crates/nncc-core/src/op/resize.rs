//! Resampling.

use serde::{Deserialize, Serialize};

use super::Operands;
use crate::error::ensure;
use crate::{Result, Shape};

/// Resamples some axes to the lengths in the second input. Quantised input and output share their parameters.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Resize {
    /// The axes that the lengths are for.
    pub axes: Vec<i64>,
    /// How an output is made from the inputs near it.
    pub interpolation: Interpolation,
    /// Where an output lies among the inputs.
    pub coordinates: Coordinates,
}

/// How [`Resize`] makes a value at a fractional position. Positions past an edge read the edge.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Interpolation {
    /// The element at or before the position.
    Floor,
    /// The closest element; the later one at a tie.
    NearestUp,
    /// The two closest elements along each axis, weighted by distance.
    Linear,
}

/// Where output `i` lies among the inputs, with `ratio = input length / output length`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Coordinates {
    /// `i * ratio`
    Asymmetric,
    /// `i * (input - 1) / (output - 1)`
    AlignCorners,
    /// `(i + 0.5) * ratio - 0.5`
    HalfPixel,
}

impl Resize {
    pub(super) fn infer(&self, inputs: Operands<'_>) -> Result<Shape> {
        let (x, sizes) = (inputs.shape(0), Shape::from_signed(&inputs.integers(1)?)?);
        ensure!(sizes.rank() == self.axes.len(), "expected {} new lengths, found {sizes}", self.axes.len());
        let mut dims = x.to_vec();
        for (&axis, &size) in self.axes.iter().zip(sizes.iter()) {
            let axis = x.axis(axis)?;
            ensure!(x[axis] > 0 || size == 0, "cannot resize the empty axis {axis} of {x}");
            dims[axis] = size;
        }
        Shape::new(dims)
    }
}

//! Quantisation whose parameters are found at run time.

use serde::{Deserialize, Serialize};

use super::Operands;
use crate::error::ensure;
use crate::{Result, Shape};

/// Quantises f32 values to 8 bits over their own range, which is widened to include zero. The
/// outputs are plain integers, the f32 scale, and the zero point in the integers' type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DynamicQuantize {
    /// ONNX's rule: `uint8`, with scalar parameters for the whole tensor.
    Whole,
    /// LiteRT's rule for symmetric inputs: `int8` with zero points of 0. The parameters are for
    /// each index of the first axis, and have length 1 along the others.
    SymmetricRows,
    /// The same for LiteRT's asymmetric inputs.
    AsymmetricRows,
}

impl DynamicQuantize {
    pub(super) fn infer(self, inputs: Operands<'_>) -> Result<Vec<Shape>> {
        let x = inputs.shape(0);
        let mut dims = Vec::new();
        if self != Self::Whole {
            ensure!(x.rank() > 0, "a scalar has no rows to quantise");
            dims.extend([x[0]].into_iter().chain(x[1..].iter().map(|_| 1)));
        }
        Ok(vec![
            x.clone(),
            Shape::new(dims.clone())?,
            Shape::new(dims)?,
        ])
    }
}

//! The step of an integer LSTM. A float one is composed of other operators, but this one's
//! roundings are its own.

use serde::{Deserialize, Serialize};

use super::{Operands, is_default};
use crate::error::ensure;
use crate::{Result, Shape};

/// All of a step that follows the matrix products, in LiteRT's 16-bit fixed point.
///
/// The sums are int32 `[rows, gates * units]`. The cell is int16 `[rows, units]` with a power of
/// two as its scale, and the hidden output is quantised int8. The other inputs have an element for
/// each gate and unit, or none: int16 weights on the cell, and the int16 weights and int32 biases
/// of a layer normalisation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LstmCell {
    /// Input, forget, cell and output. Without the first, the input gate is one less the forget
    /// gate.
    pub gates: Vec<LstmGate>,
    /// If positive, the greatest magnitude of the cell.
    pub clip: f32,
}

/// The factors that bring each term to a gate's scale, which is 2^-12 unless it is normalised.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[allow(missing_docs)]
pub struct LstmGate {
    pub input: f32,
    pub recurrent: f32,
    #[serde(skip_serializing_if = "is_default")]
    pub peephole: f32,
    /// The scale of the normalisation's weights.
    #[serde(skip_serializing_if = "is_default")]
    pub norm: f32,
}

impl LstmCell {
    pub(super) fn infer(&self, inputs: Operands<'_>) -> Result<Vec<Shape>> {
        let cell = inputs.shape(2);
        let gates = self.gates.len();
        ensure!(
            matches!(gates, 3 | 4) && cell.rank() == 2,
            "expected 3 or 4 gates and a matrix of cells"
        );
        let count = |n: usize| inputs.get(n).map_or(0, |input| input.ty.shape.count());
        let fits = (0..2).all(|n| inputs.shape(n).dims() == [cell[0], gates * cell[1]])
            && (3..6).all(|n| [0, gates * cell[1]].contains(&count(n)))
            && count(4) == count(5);
        ensure!(
            fits,
            "the sums or weights do not suit {gates} gates and the cells {cell}"
        );
        Ok(vec![cell.clone(); 2])
    }
}

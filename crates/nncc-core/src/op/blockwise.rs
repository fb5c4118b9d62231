//! Products with weights that are quantised in blocks.

use serde::{Deserialize, Serialize};

use super::{Operands, is_default};
use crate::error::ensure;
use crate::{Result, Shape};

/// The product of each row of f32 with each filter, whose weights are
/// `(code - zero point) * scale`.
///
/// The codes are uint8 `[filters, blocks, bytes of a block]`, with the first code of a byte in its
/// low bits. The last block may reach past the row. The scales are f32, and the zero points uint8,
/// with one for each block. Without zero points, or with empty ones, they are the middle of the
/// codes' range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BlockwiseMatMul {
    /// Of a code: 4 or 8.
    pub bits: usize,
    /// The length of a row.
    pub depth: usize,
    /// Whether each block of a row may first be rounded to 8 bits, which is quicker.
    #[serde(default, skip_serializing_if = "is_default")]
    pub may_round: bool,
}

impl BlockwiseMatMul {
    pub(super) fn infer(self, inputs: Operands<'_>) -> Result<Shape> {
        let Self { bits, depth, .. } = self;
        let x = inputs.shape(0);
        let codes = inputs.shape(1);
        ensure!([4, 8].contains(&bits), "weights cannot have {bits} bits");
        ensure!(
            x.last() == Some(&depth),
            "expected rows of {depth} elements, found {x}"
        );
        let covers_a_row =
            codes.rank() == 3 && codes[2] > 0 && codes[1] == depth.div_ceil(codes[2] * (8 / bits));
        ensure!(
            covers_a_row,
            "the blocks {codes} do not suit rows of {depth} elements"
        );
        let filters = codes[0];
        let blocks = filters * codes[1];
        let count = |n: usize| inputs.get(n).map_or(0, |input| input.ty.shape.count());
        ensure!(
            count(2) == blocks,
            "expected {blocks} scales, found {}",
            count(2)
        );
        ensure!(
            [0, blocks].contains(&count(3)),
            "expected {blocks} zero points, found {}",
            count(3)
        );
        ensure!(
            [0, filters].contains(&count(4)),
            "a bias of {} does not suit {filters} filters",
            count(4)
        );
        Shape::new([&x[..x.rank() - 1], &[filters]].concat())
    }
}

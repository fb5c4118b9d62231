//! Weights of a few bits, in blocks that each have a scale and a zero point.

use nncc_core::op::{BinaryKind, BlockwiseMatMul};
use nncc_core::{Build, Op};

use crate::Expr;

/// A matrix with a row for each filter, as [`BlockwiseMatMul`] takes it.
pub struct BlockwiseWeights<'c, B: Build> {
    /// uint8 `[filters, blocks, bytes of a block]`
    pub codes: Expr<'c, B>,
    /// f32, with a row for each filter.
    pub scales: Expr<'c, B>,
    /// uint8, likewise. Without them they are the middle of the codes' range.
    pub zero_points: Option<Expr<'c, B>>,
    /// The bits of a code, the length of a row, and how exact a product must be.
    pub product: BlockwiseMatMul,
}

impl<'c, B: Build> BlockwiseWeights<'c, B> {
    /// The product of each row of `x` with each filter.
    pub fn project(&self, x: Expr<'c, B>, bias: Option<Expr<'c, B>>) -> Expr<'c, B> {
        let zero_points = self
            .zero_points
            .unwrap_or_else(|| x.composer.vector::<u8>(&[]));
        let operands: Vec<_> = [self.codes, self.scales, zero_points]
            .into_iter()
            .chain(bias)
            .collect();
        x.apply(Op::BlockwiseMatMul(self.product), &operands)
    }

    /// The filters with these numbers. Only they become floats.
    pub fn rows(&self, numbers: Expr<'c, B>) -> Expr<'c, B> {
        let bits = self.product.bits as i64;
        let codes = unpack_codes(self.codes.gather(0, numbers), bits).like(self.scales);
        let for_each_code =
            |blocks: Expr<'c, B>| blocks.gather(0, numbers).reshape((codes.dims(0, -1), 1));
        let centred = match self.zero_points {
            Some(zero_points) => codes - for_each_code(zero_points).like(codes),
            None => codes - (1i64 << (bits - 1)),
        };
        let blocks = centred * for_each_code(self.scales);
        let rows = blocks.reshape((codes.dims(0, -2), codes.dim(-2) * codes.dim(-1)));
        rows.slice(-1, 0, self.product.depth as i64)
    }
}

/// A byte for each code along the last axis. The first code of a byte is in its low bits.
pub fn unpack_codes<B: Build>(bytes: Expr<'_, B>, bits: i64) -> Expr<'_, B> {
    if bits == 8 {
        return bytes;
    }
    let shifts: Vec<i64> = (0..8).step_by(bits as usize).collect();
    let shifts = bytes.composer.list(shifts).like(bytes);
    let codes = bytes.unsqueeze(-1).binary(BinaryKind::ShiftRight, shifts) & ((1i64 << bits) - 1);
    codes.reshape((bytes.dims(0, -1), bytes.dim(-1) * (8 / bits)))
}

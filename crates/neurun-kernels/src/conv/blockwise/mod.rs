//! Matrix products with weights of 4 or 8 bits, in blocks that each have a scale and a zero point.
//!
//! The weights are read as a file has them, a row of codes for each filter, so they are never
//! packed and never held twice. A lane takes a *word* of 32 bits.

mod float;
mod integer;

use core::ops::Range;

pub use float::*;
pub use integer::*;

use crate::copy::copy_apart;
use crate::operands::operands;
use crate::simd::{Ints, Simd};
use crate::{Args, Clause};

operands! {
    /// There is a scale for each block, and a byte with its zero point unless those are empty. The
    /// bias may be empty too.
    BlockwiseOperands { x, codes, scales, zero_points, bias => y }
}

/// What all these kernels know.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct BlockwiseShape {
    pub rows: usize,
    pub depth: usize,
    pub filters: usize,
    /// 4 or 8.
    pub bits: usize,
    /// Of one filter. The last may reach past the depth.
    pub blocks: usize,
    /// A power of two.
    pub block_words: usize,
}

impl BlockwiseShape {
    fn contract(&self) -> BlockwiseOperands<Clause, Clause> {
        BlockwiseOperands {
            x: Clause::floats(self.rows * self.depth),
            codes: Clause::bytes(self.filters * self.words() * size_of::<i32>()),
            scales: Clause::floats(self.filters * self.blocks),
            zero_points: Clause::bytes(self.filters * self.blocks).optional(),
            bias: Clause::floats(self.filters).optional(),
            y: Clause::floats(self.rows * self.filters),
        }
    }

    /// Of one filter.
    #[inline(always)]
    fn words(&self) -> usize {
        self.blocks * self.block_words
    }

    /// The words of a transposed panel for each of its lanes, as [`Transposed`] lays them.
    fn transposed_words(&self) -> usize {
        self.words() + 2 * self.blocks
    }
}

/// `N` filters, for kernels with vectors along the depth. They lie far apart, since memory serves
/// several streams faster than one.
#[derive(Clone, Copy)]
struct Streams<S: Simd, const N: usize> {
    filters: [usize; N],
    /// The first of each filter, counted through all.
    blocks: [usize; N],
    block_shift: u32,
    block_of_lane: S::I,
}

impl<S: Simd, const N: usize> Streams<S, N> {
    /// The filters of one of the `part.len().div_ceil(N)` rounds. The last may come several times.
    #[inline(always)]
    fn of(s: S, shape: &BlockwiseShape, part: &Range<usize>, round: usize) -> Self {
        let mut filters = [0; N];
        let mut blocks = [0; N];
        for n in 0..N {
            filters[n] = (part.start + n * part.len().div_ceil(N) + round).min(part.end - 1);
            blocks[n] = filters[n] * shape.blocks;
        }
        let block_shift = shape.block_words.trailing_zeros();
        Self {
            filters,
            blocks,
            block_shift,
            block_of_lane: s.lane_numbers() >> s.int(block_shift as i32),
        }
    }

    /// `count` words of filter `n` from `at` on, with the scale of each and its zero point, if any
    /// are given.
    #[inline(always)]
    unsafe fn load(
        &self,
        s: S,
        args: &BlockwiseOperands,
        n: usize,
        [at, count]: [usize; 2],
    ) -> (S::I, S::F, Option<S::I>) {
        /// How far ahead of its use a code is fetched, which the processor does not do by itself
        /// for partial loads. Scales mostly go by at a quarter of the pace.
        const LOOKAHEAD: usize = 1024;
        let block = self.blocks[n] + (at >> self.block_shift);
        let word = (self.blocks[n] << self.block_shift) + at;
        let blocks = (count >> self.block_shift).max(1);
        let is_one_block = const { S::LANES <= 4 } && 1 << self.block_shift >= S::LANES;
        // SAFETY: the caller vouches for the words, which are whole blocks or lie in one.
        unsafe {
            let codes = args.codes.start::<u8>().add(word * size_of::<i32>());
            let scales = args.scales.start::<f32>().add(block);
            s.prefetch_near(codes.wrapping_add(LOOKAHEAD));
            s.prefetch_near(scales.cast::<u8>().wrapping_add(LOOKAHEAD / 4));
            let scales = match is_one_block {
                true => s.float(*scales),
                false => s
                    .pick(s.load_ints(scales.cast(), blocks), self.block_of_lane)
                    .as_floats(),
            };
            let mut zero_points = None;
            if let Some(bytes) = args.zero_points.optional::<u8>() {
                zero_points =
                    Some(s.pick(s.load_bytes(bytes.add(block), blocks), self.block_of_lane));
            }
            (
                s.load_packed(codes, count * size_of::<i32>()),
                scales,
                zero_points,
            )
        }
    }

    /// Writes the sum of the lanes of `total`, with the bias, as the result of filter `n` in `row`.
    #[inline(always)]
    unsafe fn finish(&self, s: S, args: &BlockwiseOperands, n: usize, total: S::F, row: *mut f32) {
        let filter = self.filters[n];
        // SAFETY: the bias and the row have an element for each filter.
        unsafe {
            let bias = args
                .bias
                .optional::<f32>()
                .map_or(0.0, |bias| *bias.add(filter));
            *row.add(filter) = s.sum_lanes(total) + bias;
        }
    }
}

/// Some filters' weights with one filter in each lane. Each of the three has rows of `pitch`.
#[derive(Clone, Copy)]
struct Transposed {
    words: *const i32,
    scales: *const f32,
    zero_points: Option<*const u8>,
}

impl Transposed {
    /// Writes `count` filters from `first` on. Spare lanes repeat the last.
    #[inline(always)]
    unsafe fn write(
        shape: &BlockwiseShape,
        args: &Args<BlockwiseOperands>,
        [first, count]: [usize; 2],
        pitch: usize,
        into: *mut i32,
    ) -> Self {
        let blocks = shape.blocks;
        let len = shape.words();
        let given = args.zero_points.optional::<u8>();
        // SAFETY: the caller vouches for the filters, and for `transposed_words` rows.
        unsafe {
            let scales = into.add(len * pitch).cast::<f32>();
            let zero_points = scales.add(blocks * pitch).cast::<u8>();
            for lane in 0..pitch {
                let filter = first + lane.min(count - 1);
                copy_apart(
                    (args.codes.start::<i32>().add(filter * len), 1),
                    (into.add(lane), pitch),
                    len,
                );
                copy_apart(
                    (args.scales.start::<f32>().add(filter * blocks), 1),
                    (scales.add(lane), pitch),
                    blocks,
                );
                if let Some(given) = given {
                    copy_apart(
                        (given.add(filter * blocks), 1),
                        (zero_points.add(lane), pitch),
                        blocks,
                    );
                }
            }
            Self {
                words: into,
                scales,
                zero_points: given.map(|_| zero_points.cast_const()),
            }
        }
    }
}

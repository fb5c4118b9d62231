//! Matrix products with weights of 4 or 8 bits, in blocks that each have a scale and a zero point.
//!
//! A lane has one filter, and takes a *word* of 32 bits of its codes at a time. So nothing is summed
//! across lanes. The words and the scales are each packed as [`Panels`] of floats are.

mod float;
mod integer;

pub use float::*;
pub use integer::*;

use super::float::FloatMicrokernel;
use super::{FilterLayout, FloatEpilogue, Panels, Precision};
use crate::operands::operands;
use crate::simd::Simd;
use crate::{Args, Clause};

operands! {
    /// The zero points are bytes with a row for each block, or empty. The bias may be empty too.
    BlockwiseOperands { x, codes, scales, zero_points, bias, addend => y }
}

/// What all these kernels know.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct BlockwiseShape {
    pub rows: usize,
    pub depth: usize,
    /// Of the scales, so that a segment has one element for each block. The last block may reach
    /// past the depth.
    pub layout: FilterLayout,
    /// Of the scales.
    pub precision: Precision,
    /// 4 or 8.
    pub bits: usize,
    pub block_words: usize,
    pub epilogue: FloatEpilogue,
}

impl BlockwiseShape {
    fn contract(&self) -> BlockwiseOperands<Clause, Clause> {
        let filters = self.layout.filters;
        BlockwiseOperands {
            x: Clause::floats(self.rows * self.depth),
            codes: Clause::packed(self.layout.bytes().saturating_mul(self.block_words)),
            scales: Clause::packed(self.scales().bytes()),
            zero_points: Clause::bytes(filters * self.blocks()).optional(),
            bias: Clause::floats(filters).optional(),
            addend: self.epilogue.addend(self.rows, filters),
            y: Clause::floats(self.rows * filters),
        }
    }

    #[inline(always)]
    fn scales(&self) -> Panels {
        Panels {
            layout: self.layout,
            precision: self.precision,
        }
    }

    /// Of one filter.
    #[inline(always)]
    fn blocks(&self) -> usize {
        self.layout.segment_len
    }

    /// Of one filter.
    #[inline(always)]
    fn words(&self) -> usize {
        self.blocks() * self.block_words
    }

    #[inline(always)]
    fn output(&self, args: &BlockwiseOperands) -> FloatMicrokernel {
        let shape = [self.rows, self.layout.filters];
        FloatMicrokernel::new(args.bias, args.addend, args.y, &self.epilogue, shape)
    }

    /// All the filters of a panel.
    #[inline(always)]
    fn panel(&self, args: &Args<BlockwiseOperands>, panel: usize) -> Strip {
        let [first, filters, pitch] = self.scales().extent(panel);
        Strip {
            words: args.codes.start::<i32>().wrapping_add(first * self.words()),
            scales: args
                .scales
                .start::<u8>()
                .wrapping_add(first * self.blocks() * self.precision.size()),
            precision: self.precision,
            zero_points: args
                .zero_points
                .optional::<u8>()
                .map(|bytes| bytes.wrapping_add(first)),
            pitch,
            all_filters: self.layout.filters,
            first,
            filters,
        }
    }
}

/// Neighbouring filters of one panel. Its loads take a vector's number, and repeat the last vector
/// for those that it lacks.
#[derive(Clone, Copy)]
struct Strip {
    words: *const i32,
    scales: *const u8,
    precision: Precision,
    zero_points: Option<*const u8>,
    /// From one word or scale of a filter to its next.
    pitch: usize,
    /// The same for the zero points.
    all_filters: usize,
    first: usize,
    filters: usize,
}

impl Strip {
    /// How many bytes ahead of its use a word is fetched.
    const LOOKAHEAD: usize = 2048;

    /// At most `width` of its filters from `start` on.
    #[inline(always)]
    fn part(self, start: usize, width: usize) -> Self {
        Self {
            words: self.words.wrapping_add(start),
            scales: self.scales.wrapping_add(start * self.precision.size()),
            zero_points: self.zero_points.map(|bytes| bytes.wrapping_add(start)),
            first: self.first + start,
            filters: (self.filters - start).min(width),
            ..self
        }
    }

    /// The first lane of a vector.
    #[inline(always)]
    fn lane<S: Simd>(&self, v: usize) -> usize {
        v.min((self.filters - 1) / S::LANES) * S::LANES
    }

    #[inline(always)]
    unsafe fn words<S: Simd>(&self, s: S, word: usize, v: usize) -> S::I {
        let from = self
            .words
            .wrapping_add(word * self.pitch + self.lane::<S>(v));
        s.prefetch_near(from.cast::<u8>().wrapping_add(Self::LOOKAHEAD));
        // SAFETY: the caller vouches for the word, and panels are whole vectors.
        unsafe { s.load_ints(from, S::LANES) }
    }

    #[inline(always)]
    unsafe fn scales<S: Simd>(&self, s: S, block: usize, v: usize) -> S::F {
        let position = block * self.pitch + self.lane::<S>(v);
        let from = self.scales.wrapping_add(position * self.precision.size());
        s.prefetch_near(from.wrapping_add(Self::LOOKAHEAD / 2));
        // SAFETY: likewise.
        unsafe { self.precision.load(s, from) }
    }

    /// `None` if they are all the middle of the codes' range.
    #[inline(always)]
    unsafe fn zero_points<S: Simd>(&self, s: S, block: usize, v: usize) -> Option<S::I> {
        let lane = self.lane::<S>(v);
        let from = self
            .zero_points?
            .wrapping_add(block * self.all_filters + lane);
        s.prefetch(from.wrapping_add(self.pitch));
        // SAFETY: the caller vouches for the block, and only the strip's own filters are read.
        Some(unsafe { s.load_bytes(from, (self.filters - lane).min(S::LANES)) })
    }

    /// Writes a tile of totals with their bias, for the first `rows` rows of `output`.
    #[inline(always)]
    unsafe fn store<S: Simd, const MR: usize, const NV: usize>(
        &self,
        s: S,
        totals: &[[S::F; NV]; MR],
        output: FloatMicrokernel,
        rows: usize,
    ) {
        unrolled!(v in 0..NV.min(self.filters.div_ceil(S::LANES)), {
            let filter = self.first + v * S::LANES;
            let lanes = (self.filters - v * S::LANES).min(S::LANES);
            // SAFETY: the caller vouches for the rows.
            unsafe {
                let bias = output.bias(s, filter, lanes);
                for r in 0..MR {
                    if r < rows {
                        output.at(r).store(s, totals[r][v] + bias, filter, lanes);
                    }
                }
            }
        });
    }
}

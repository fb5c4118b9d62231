//! The products of 4-bit weights with rows that are rounded to 8 bits, in the same blocks.
//!
//! The codes are the unsigned side of each dot product. Masking a word gives a *plane* of it: every
//! second or fourth code, each in a part of the lane. A rounded row has its elements in that order.
//! The zero points come out through each block's sum of those elements.

use core::slice;

use super::{BlockwiseOperands, BlockwiseShape, Streams, Transposed};
use crate::isa::vectorised_kernel;
use crate::kernel::share;
use crate::simd::{Floats, Ints, MAX_LANES, Simd};
use crate::{Args, Clause, Target, UnaryOperands, math};

/// In a word.
const CODES: usize = 8;
const BITS: usize = 4;
const DEFAULT_ZERO_POINT: i32 = 1 << (BITS - 1);

/// How rounded rows lie. Each has lines with an entry for each word of a filter: the planes, then
/// the scales, then the negated sums. A block's sum is with its first word.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct RoundedRows {
    pub shape: BlockwiseShape,
    pub target: Target,
}

impl RoundedRows {
    /// Their size.
    pub fn bytes(&self) -> usize {
        (self.shape.rows * self.pitch()).saturating_mul(size_of::<i32>())
    }

    #[inline(always)]
    fn line(&self) -> usize {
        self.shape.words().next_multiple_of(MAX_LANES)
    }

    #[inline(always)]
    fn pitch(&self) -> usize {
        self.line() * (planes(self.target) + 2)
    }

    fn contract(&self) -> BlockwiseOperands<Clause, Clause> {
        BlockwiseOperands {
            x: Clause::packed(self.bytes()),
            ..self.shape.contract()
        }
    }
}

#[inline(always)]
const fn planes(target: Target) -> usize {
    CODES / target.dot_depth()
}

#[inline(always)]
fn plane<S: Simd>(s: S, words: S::I, n: usize) -> S::I {
    (words >> s.int((n * BITS) as i32)) & s.parts((1 << BITS) - 1)
}

/// Rounds rows of floats, so that the greatest magnitude of each block becomes 127.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct RoundBlocks {
    pub rows: RoundedRows,
    pub tasks: usize,
}

vectorised_kernel!(unsafe RoundBlocks(UnaryOperands) {
    fn contract(&self) -> UnaryOperands<Clause, Clause> {
        UnaryOperands { x: self.rows.shape.contract().x, y: Clause::packed(self.rows.bytes()) }
    }

    fn scratch_bytes(&self) -> usize {
        self.rows.line() * CODES
    }
});

impl RoundBlocks {
    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<UnaryOperands>, task: usize) {
        let BlockwiseShape {
            rows,
            depth,
            blocks,
            block_words,
            ..
        } = self.rows.shape;
        let line = self.rows.line();
        let planes = planes(self.rows.target);
        let block_len = block_words * CODES;
        let bytes = args.scratch::<u8>();
        // SAFETY: each block has some of its row, and the scratch holds a byte for each code of a
        // line.
        unsafe {
            bytes.write_bytes(0, line * CODES);
            for row in share(rows, 1, self.tasks, task) {
                let y = args.y.start::<i32>().add(row * self.rows.pitch());
                let y = slice::from_raw_parts_mut(y, self.rows.pitch());
                let (y, rest) = y.split_at_mut(planes * line);
                rest.fill(0);
                let (scales, sums) = rest.split_at_mut(line);
                for block in 0..blocks {
                    let start = block * block_len;
                    let x = args.x.start::<f32>().add(row * depth + start);
                    let (scale, sum) = round(s, x, block_len.min(depth - start), bytes.add(start));
                    let word = block * block_words;
                    s.for_vectors(
                        block_words,
                        #[inline(always)]
                        |at, count| {
                            s.store(scales.as_mut_ptr().add(word + at).cast(), scale, count)
                        },
                    );
                    sums[word] = sum.wrapping_neg();
                }
                let words = slice::from_raw_parts(bytes.cast::<[u8; CODES]>(), line);
                match planes {
                    2 => deal::<2>(words, y),
                    _ => deal::<4>(words, y),
                }
            }
        }
    }
}

/// Writes one block as signed bytes, and returns its scale and their sum. The scale is not finite
/// if an element is not.
#[inline(always)]
unsafe fn round<S: Simd>(s: S, x: *const f32, len: usize, into: *mut u8) -> (S::F, i32) {
    const GREATEST: f32 = i8::MAX as f32;
    // Magnitudes compare as their bits do, among which those of NaN are the greatest.
    let mut peaks = s.int(0);
    let mut sums = s.int(0);
    // SAFETY: the caller vouches for both.
    unsafe {
        s.for_vectors(
            len,
            #[inline(always)]
            |at, count| peaks = peaks.max(math::abs(s, s.load(x.add(at), count)).as_ints()),
        );
        let peak = s.fold(
            peaks.as_floats(),
            #[inline(always)]
            |a, b| a.as_ints().max(b.as_ints()).as_floats(),
        );
        // A smaller one would have no reciprocal.
        let scale = (peak / s.float(GREATEST)).at_least(s.float(f32::MIN_POSITIVE));
        let factor = s.float(1.0) / scale;
        s.for_vectors(
            len,
            #[inline(always)]
            |at, count| {
                let steps = (s.load(x.add(at), count) * factor).round();
                s.store_bytes(into.add(at), steps, count);
                sums = sums + steps;
            },
        );
        (scale, sums.total())
    }
}

/// Deals the elements of each word out to the planes.
#[inline(always)]
fn deal<const PLANES: usize>(words: &[[u8; CODES]], planes: &mut [i32]) {
    let part_bits = PLANES * BITS;
    for (n, plane) in planes.chunks_exact_mut(words.len()).enumerate() {
        for (lane, &word) in plane.iter_mut().zip(words) {
            let word = u64::from_le_bytes(word) >> (n * 8);
            *lane = 0;
            for part in 0..CODES / PLANES {
                let element = i32::from((word >> (part * PLANES * 8)) as i8);
                *lane |= (element & ((1 << part_bits) - 1)) << (part * part_bits);
            }
        }
    }
}

/// The filters that share each pass over a row.
const STREAMS: usize = 4;

/// The product for a few rounded rows, with vectors along the depth.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct RoundedGemv {
    pub rows: RoundedRows,
    pub tasks: usize,
}

vectorised_kernel!(unsafe RoundedGemv(BlockwiseOperands) with Dots {
    fn contract(&self) -> BlockwiseOperands<Clause, Clause> {
        self.rows.contract()
    }
});

impl RoundedGemv {
    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<BlockwiseOperands>, task: usize) {
        let shape @ BlockwiseShape { rows, filters, .. } = self.rows.shape;
        let line = self.rows.line();
        let pitch = self.rows.pitch();
        let args = *args;
        let planes = planes(S::TARGET);
        let part = share(filters, MAX_LANES, self.tasks, task);
        for round in 0..part.len().div_ceil(STREAMS) {
            let streams = Streams::<S, STREAMS>::of(s, &shape, &part, round);
            for row in 0..rows {
                let mut totals = [s.float(0.0); STREAMS];
                // SAFETY: the operands have the sizes that the shape implies, and lines are whole
                // vectors.
                unsafe {
                    let x = args.x.start::<i32>().add(row * pitch);
                    s.for_vectors(
                        shape.words(),
                        #[inline(always)]
                        |at, count| {
                            let row_scales = s.load(x.add(planes * line + at).cast(), S::LANES);
                            let negated = s.load_ints(x.add((planes + 1) * line + at), S::LANES);
                            unrolled!(stream in 0..STREAMS, {
                                let (words, scales, zero_points) = streams.load(s, &args, stream, [at, count]);
                                let mut sums = match zero_points {
                                    Some(zero_points) => negated * zero_points,
                                    None => negated * s.int(DEFAULT_ZERO_POINT),
                                };
                                for n in 0..planes {
                                    sums = sums.dot(plane(s, words, n), s.load_ints(x.add(n * line + at), S::LANES));
                                }
                                totals[stream] = sums.to_floats().mul_add(scales * row_scales, totals[stream]);
                            });
                        },
                    );
                    let y = args.y.start::<f32>().add(row * filters);
                    unrolled!(stream in 0..STREAMS, { streams.finish(s, &args, stream, totals[stream], y); });
                }
            }
        }
    }
}

/// The vectors of filters in a panel.
const NV: usize = 2;

/// The product for many rounded rows, with a filter in each lane.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct RoundedGemm {
    pub rows: RoundedRows,
    pub tasks: usize,
}

vectorised_kernel!(unsafe RoundedGemm(BlockwiseOperands) with Dots {
    fn contract(&self) -> BlockwiseOperands<Clause, Clause> {
        self.rows.contract()
    }

    fn scratch_bytes(&self) -> usize {
        self.rows.shape.transposed_words().saturating_mul(NV * MAX_LANES * size_of::<i32>())
    }
});

impl RoundedGemm {
    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<BlockwiseOperands>, task: usize) {
        let shape = &self.rows.shape;
        let width = NV * S::LANES;
        let part = share(shape.filters, width, self.tasks, task);
        for first in part.clone().step_by(width) {
            let filters = [first, width.min(part.end - first)];
            // SAFETY: the filters exist, and the scratch holds their panel.
            unsafe {
                let panel = Transposed::write(shape, args, filters, width, args.scratch());
                // Each accumulator takes two registers.
                if const { S::TARGET.tile_vectors() > 2 } {
                    self.multiply::<S, 5>(s, args, panel, filters);
                } else {
                    self.multiply::<S, 3>(s, args, panel, filters);
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn multiply<S: Simd, const MR: usize>(
        &self,
        s: S,
        args: &Args<BlockwiseOperands>,
        panel: Transposed,
        [first, count]: [usize; 2],
    ) {
        let BlockwiseShape {
            rows,
            filters,
            blocks,
            block_words,
            ..
        } = self.rows.shape;
        let line = self.rows.line();
        let planes = planes(S::TARGET);
        let place = |entry: usize, v: usize| (entry * NV + v) * S::LANES;
        for row in (0..rows).step_by(MR) {
            let mut totals = [[s.float(0.0); NV]; MR];
            let mut x = [args.x.start::<i32>(); MR];
            // SAFETY: spare rows repeat the last, and only the tile's own results are written.
            unsafe {
                for r in 0..MR {
                    x[r] = x[r].add((row + r).min(rows - 1) * self.rows.pitch());
                }
                for block in 0..blocks {
                    let start = block * block_words;
                    let mut sums = [[s.int(0); NV]; MR];
                    for r in 0..MR {
                        let negated = *x[r].add((planes + 1) * line + start);
                        for v in 0..NV {
                            sums[r][v] = match panel.zero_points {
                                Some(bytes) => {
                                    s.load_bytes(bytes.add(place(block, v)), S::LANES)
                                        * s.int(negated)
                                }
                                None => s.int(negated.wrapping_mul(DEFAULT_ZERO_POINT)),
                            };
                        }
                    }
                    for word in start..start + block_words {
                        unrolled!(n in 0..planes, {
                            let mut codes = [s.int(0); NV];
                            for v in 0..NV {
                                codes[v] = plane(s, s.load_ints(panel.words.add(place(word, v)), S::LANES), n);
                            }
                            for r in 0..MR {
                                let elements = s.int(*x[r].add(n * line + word));
                                for v in 0..NV {
                                    sums[r][v] = sums[r][v].dot(codes[v], elements);
                                }
                            }
                        });
                    }
                    for v in 0..NV {
                        let scales = s.load(panel.scales.add(place(block, v)), S::LANES);
                        for r in 0..MR {
                            let scale = s.int(*x[r].add(planes * line + start)).as_floats();
                            totals[r][v] =
                                sums[r][v].to_floats().mul_add(scales * scale, totals[r][v]);
                        }
                    }
                }
                unrolled!(v in 0..NV, {
                    let filter = first + v * S::LANES;
                    let lanes = count.saturating_sub(v * S::LANES).min(S::LANES);
                    if lanes > 0 {
                        let mut bias = s.float(0.0);
                        if let Some(all) = args.bias.optional::<f32>() {
                            bias = s.load(all.add(filter), lanes);
                        }
                        for r in 0..MR {
                            if row + r < rows {
                                s.store(args.y.start::<f32>().add((row + r) * filters + filter), totals[r][v] + bias, lanes);
                            }
                        }
                    }
                });
            }
        }
    }
}

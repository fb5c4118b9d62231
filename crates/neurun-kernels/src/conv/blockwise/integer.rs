//! The products of 4-bit weights with rows that are rounded to 8 bits, in the same blocks.
//!
//! The codes are the unsigned side of each dot product. Masking a word gives a *plane* of it: every
//! second or fourth code, each in a part of the lane. A rounded row has its elements in that order.
//! The zero points come out through each block's sum of those elements.

use core::slice;

use super::{BlockwiseOperands, BlockwiseShape, Strip};
use crate::isa::vectorised_kernel;
use crate::kernel::share;
use crate::simd::{Floats, Ints, MAX_LANES, Simd};
use crate::{Args, Clause, Target, UnaryOperands, math};

/// In a word.
const CODES: usize = 8;
const BITS: usize = 4;
const DEFAULT_ZERO_POINT: i32 = 1 << (BITS - 1);

/// Blocks are most often of so many words, so the loops are unrolled for that.
const USUAL_BLOCK_WORDS: usize = 4;

/// How rounded rows lie. Each has an entry for each plane of each word of a filter. Then come the
/// scale of each block, and its negated sum.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct RoundedRows {
    pub shape: BlockwiseShape,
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
        self.line() * planes(self.shape.layout.target) + 2 * self.shape.blocks()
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

vectorised_kernel!(unsafe RoundBlocks(UnaryOperands) with Dots {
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
            block_words,
            ..
        } = self.rows.shape;
        let blocks = self.rows.shape.blocks();
        let line = self.rows.line();
        let planes = planes(S::TARGET);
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
                let (scales, sums) = rest.split_at_mut(blocks);
                for block in 0..blocks {
                    let start = block * block_len;
                    let x = args.x.start::<f32>().add(row * depth + start);
                    let (scale, sum) = round(s, x, block_len.min(depth - start), bytes.add(start));
                    scales[block] = s.first_lane(scale).to_bits() as i32;
                    sums[block] = sum.wrapping_neg();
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

/// Deals the elements of each word out to its planes.
#[inline(always)]
fn deal<const PLANES: usize>(words: &[[u8; CODES]], entries: &mut [i32]) {
    let part_bits = PLANES * BITS;
    for (planes, &word) in entries.as_chunks_mut::<PLANES>().0.iter_mut().zip(words) {
        for (n, plane) in planes.iter_mut().enumerate() {
            let word = u64::from_le_bytes(word) >> (n * 8);
            *plane = 0;
            for part in 0..CODES / PLANES {
                let element = i32::from((word >> (part * PLANES * 8)) as i8);
                *plane |= (element & ((1 << part_bits) - 1)) << (part * part_bits);
            }
        }
    }
}

/// The product for rounded rows.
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
});

impl RoundedGemm {
    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<BlockwiseOperands>, task: usize) {
        let shape = &self.rows.shape;
        let is_wide = const { S::TARGET.tile_vectors() > 2 };
        let mut panels = share(shape.layout.panels(), 1, self.tasks, task);
        // SAFETY: the panels exist. Each accumulator takes two registers.
        unsafe {
            // One row waits for memory, which serves two streams faster than one.
            if is_wide && shape.rows == 1 {
                let half = panels.len() / 2;
                for panel in panels.start..panels.start + half {
                    self.multiply::<S, 1, 4, 2>(
                        s,
                        args,
                        [shape.panel(args, panel), shape.panel(args, panel + half)],
                    );
                }
                panels.start += 2 * half;
            }
            for panel in panels {
                let panel = [shape.panel(args, panel)];
                match (shape.rows, is_wide) {
                    (1, true) => self.multiply::<S, 1, 4, 1>(s, args, panel),
                    (1, false) => self.multiply::<S, 1, 2, 1>(s, args, panel),
                    (2..=4 | 6..=8, true) => self.multiply::<S, 4, 2, 1>(s, args, panel),
                    (_, true) => self.multiply::<S, 5, 2, 1>(s, args, panel),
                    (_, false) => self.multiply::<S, 3, 2, 1>(s, args, panel),
                }
            }
        }
    }

    /// Several panels must each be one strip.
    #[inline(always)]
    unsafe fn multiply<S: Simd, const MR: usize, const NV: usize, const PANELS: usize>(
        &self,
        s: S,
        args: &Args<BlockwiseOperands>,
        panels: [Strip; PANELS],
    ) {
        let shape = &self.rows.shape;
        let output = shape.output(args);
        s.enable(
            #[inline(always)]
            // SAFETY: spare rows repeat the last, and only the tile's own results are written.
            move || unsafe {
                for start in (0..panels[0].filters).step_by(NV * S::LANES) {
                    let mut strips = panels;
                    for strip in &mut strips {
                        *strip = strip.part(start, NV * S::LANES);
                    }
                    for row in (0..shape.rows).step_by(MR) {
                        let mut x = [args.x.start::<i32>(); MR];
                        for r in 0..MR {
                            x[r] = x[r].add((row + r).min(shape.rows - 1) * self.rows.pitch());
                        }
                        let mut totals = [[[s.float(0.0); NV]; MR]; PANELS];
                        for block in 0..shape.blocks() {
                            unrolled!(n in 0..PANELS, {
                                self.add_block(s, x, &strips[n], block, &mut totals[n]);
                            });
                        }
                        unrolled!(n in 0..PANELS, {
                            strips[n].store(s, &totals[n], output.at(row), shape.rows - row);
                        });
                    }
                }
                for panel in panels {
                    shape
                        .epilogue
                        .activate(s, &output, shape.rows, [panel.first, panel.filters]);
                }
            },
        );
    }

    #[inline(always)]
    unsafe fn add_block<S: Simd, const MR: usize, const NV: usize>(
        &self,
        s: S,
        x: [*const i32; MR],
        strip: &Strip,
        block: usize,
        totals: &mut [[S::F; NV]; MR],
    ) {
        let block_words = self.rows.shape.block_words;
        let blocks = self.rows.shape.blocks();
        let line = self.rows.line();
        let planes = planes(S::TARGET);
        let mut sums = [[s.int(0); NV]; MR];
        // SAFETY: the caller vouches for the rows and the strip.
        unsafe {
            for v in 0..NV {
                let zero_points = strip.zero_points(s, block, v);
                for r in 0..MR {
                    let negated = s.int(*x[r].add(planes * line + blocks + block));
                    sums[r][v] = match zero_points {
                        Some(zero_points) => negated * zero_points,
                        None => negated * s.int(DEFAULT_ZERO_POINT),
                    };
                }
            }
            let first = block * block_words;
            if block_words == USUAL_BLOCK_WORDS {
                unrolled!(word in 0..USUAL_BLOCK_WORDS, {
                    add_word(s, x, strip, first + word, &mut sums);
                });
            } else {
                for word in first..first + block_words {
                    add_word(s, x, strip, word, &mut sums);
                }
            }
            for v in 0..NV {
                let scales = strip.scales(s, block, v);
                for r in 0..MR {
                    let scale = s.int(*x[r].add(planes * line + block)).as_floats();
                    totals[r][v] = sums[r][v].to_floats().mul_add(scales * scale, totals[r][v]);
                }
            }
        }
    }
}

/// Adds the products of one word of each filter.
#[inline(always)]
unsafe fn add_word<S: Simd, const MR: usize, const NV: usize>(
    s: S,
    x: [*const i32; MR],
    strip: &Strip,
    word: usize,
    sums: &mut [[S::I; NV]; MR],
) {
    let planes = planes(S::TARGET);
    let mut words = [s.int(0); NV];
    // SAFETY: the caller vouches for the rows and the word.
    unsafe {
        for v in 0..NV {
            words[v] = strip.words(s, word, v);
        }
        unrolled!(n in 0..planes, {
            for r in 0..MR {
                let elements = s.int(*x[r].add(word * planes + n));
                for v in 0..NV {
                    sums[r][v] = sums[r][v].dot(plane(s, words[v], n), elements);
                }
            }
        });
    }
}

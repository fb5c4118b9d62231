//! The products in f32.

use super::super::gemm::Panel;
use super::{BlockwiseOperands, BlockwiseShape, Strip};
use crate::isa::vectorised_kernel;
use crate::kernel::share;
use crate::simd::{Floats, Ints, Simd};
use crate::{Args, Clause};

/// Code `n` of the `CODES` in each word, less the zero point.
///
/// A code is left where it is, inside the mantissa of a float whose exponent makes its unit 1.
/// Subtracting that float without the code is exact, and cheaper than a shift and a conversion.
#[inline(always)]
fn centred<S: Simd, const CODES: usize>(s: S, words: S::I, n: usize, zero_points: S::F) -> S::F {
    let bits = 32 / CODES;
    let half = if n < CODES / 2 {
        words
    } else {
        words >> s.int(16)
    };
    let position = n % (CODES / 2) * bits;
    let base = s.float((1 << (f32::MANTISSA_DIGITS as usize - 1 - position)) as f32);
    let code = half & s.int(((1 << bits) - 1) << position);
    (code | base.as_ints()).as_floats() - (base + zero_points)
}

/// The zero point of blocks that are given none.
#[inline(always)]
fn middle<S: Simd, const CODES: usize>(s: S) -> S::F {
    s.float((1 << (32 / CODES - 1)) as f32)
}

/// The rows that share each pass over the weights.
const GEMV_ROWS: usize = 4;

/// The product for a few rows. The weights become floats only in registers.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct BlockwiseGemv {
    pub shape: BlockwiseShape,
    pub tasks: usize,
}

vectorised_kernel!(unsafe BlockwiseGemv(BlockwiseOperands) {
    fn contract(&self) -> BlockwiseOperands<Clause, Clause> {
        self.shape.contract()
    }

    fn scratch_bytes(&self) -> usize {
        let row = self.shape.words() * (32 / self.shape.bits);
        row.saturating_mul(self.shape.rows.min(GEMV_ROWS) * size_of::<f32>())
    }
});

impl BlockwiseGemv {
    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<BlockwiseOperands>, task: usize) {
        for row in (0..self.shape.rows).step_by(GEMV_ROWS) {
            macro_rules! multiply {
                ($rows:expr, $vectors:expr) => {
                    // SAFETY: the row exists.
                    unsafe {
                        match self.shape.bits {
                            4 => self.multiply::<S, 8, { $rows }, $vectors>(s, args, row, task),
                            _ => self.multiply::<S, 4, { $rows }, $vectors>(s, args, row, task),
                        }
                    }
                };
            }
            match (
                self.shape.rows - row,
                const { S::TARGET.tile_vectors() > 2 },
            ) {
                (1, true) => multiply!(1, 4),
                (1, false) => multiply!(1, 2),
                (_, true) => multiply!(GEMV_ROWS, 2),
                (_, false) => multiply!(GEMV_ROWS, 1),
            }
        }
    }

    /// Computes the task's filters for up to `MR` rows from `first` on.
    #[inline(always)]
    unsafe fn multiply<S: Simd, const CODES: usize, const MR: usize, const NV: usize>(
        &self,
        s: S,
        args: &Args<BlockwiseOperands>,
        first: usize,
        task: usize,
    ) {
        let shape = &self.shape;
        let rows = (shape.rows - first).min(MR);
        let pitch = shape.words() * CODES;
        let output = shape.output(args).at(first);
        s.enable(
            #[inline(always)]
            // SAFETY: the operands have the sizes that the shape implies, and the scratch holds the
            // rows in whole blocks. Spare rows repeat the first.
            move || unsafe {
                let mut x = [args.scratch::<f32>().cast_const(); MR];
                for r in 0..rows {
                    let staged = args.scratch::<f32>().add(r * pitch);
                    staged.copy_from_nonoverlapping(
                        args.x.start::<f32>().add((first + r) * shape.depth),
                        shape.depth,
                    );
                    staged.add(shape.depth).write_bytes(0, pitch - shape.depth);
                    x[r] = staged;
                }
                for panel in share(shape.layout.panels(), 1, self.tasks, task) {
                    let panel = shape.panel(args, panel);
                    for start in (0..panel.filters).step_by(NV * S::LANES) {
                        let strip = panel.part(start, NV * S::LANES);
                        strip.store(
                            s,
                            &self.tile::<S, CODES, MR, NV>(s, x, &strip),
                            output,
                            rows,
                        );
                    }
                    shape
                        .epilogue
                        .activate(s, &output, rows, [panel.first, panel.filters]);
                }
            },
        );
    }

    #[inline(always)]
    unsafe fn tile<S: Simd, const CODES: usize, const MR: usize, const NV: usize>(
        &self,
        s: S,
        x: [*const f32; MR],
        strip: &Strip,
    ) -> [[S::F; NV]; MR] {
        let block_words = self.shape.block_words;
        let mut totals = [[s.float(0.0); NV]; MR];
        // SAFETY: the caller vouches for the rows and the strip.
        unsafe {
            for block in 0..self.shape.blocks() {
                let words = [block * block_words, (block + 1) * block_words];
                let mut zero_points = [middle::<S, CODES>(s); NV];
                // A copy for each case keeps the usual one's offsets in registers.
                let sums = if strip.zero_points.is_none() {
                    sum_block::<S, CODES, MR, NV>(s, x, strip, words, zero_points)
                } else {
                    for v in 0..NV {
                        if let Some(given) = strip.zero_points(s, block, v) {
                            zero_points[v] = given.to_floats();
                        }
                    }
                    sum_block::<S, CODES, MR, NV>(s, x, strip, words, zero_points)
                };
                for v in 0..NV {
                    let scales = strip.scales(s, block, v);
                    for r in 0..MR {
                        totals[r][v] = sums[r][v].mul_add(scales, totals[r][v]);
                    }
                }
            }
        }
        totals
    }
}

/// The products of some words with their elements of each row.
#[inline(always)]
unsafe fn sum_block<S: Simd, const CODES: usize, const MR: usize, const NV: usize>(
    s: S,
    x: [*const f32; MR],
    strip: &Strip,
    [start, end]: [usize; 2],
    zero_points: [S::F; NV],
) -> [[S::F; NV]; MR] {
    // One row has too few sums to hide their latency, so even and odd codes have their own. A row
    // among others does the same, and so gets the same bits.
    let mut sums = [[[s.float(0.0); NV]; MR]; 2];
    for word in start..end {
        // SAFETY: the caller vouches for the words, and for an element for each code.
        unsafe {
            let mut words = [s.int(0); NV];
            for v in 0..NV {
                words[v] = strip.words(s, word, v);
            }
            unrolled!(pair in 0..CODES / 2, {
                unrolled!(odd in 0..2, {
                    let n = 2 * pair + odd;
                    for v in 0..NV {
                        let weights = centred::<S, CODES>(s, words[v], n, zero_points[v]);
                        for r in 0..MR {
                            let sum = &mut sums[odd][r][v];
                            *sum = s.float(*x[r].add(word * CODES + n)).mul_add(weights, *sum);
                        }
                    }
                });
            });
        }
    }
    for r in 0..MR {
        for v in 0..NV {
            sums[0][r][v] = sums[0][r][v] + sums[1][r][v];
        }
    }
    sums[0]
}

/// The product for many rows. It expands one panel of filters at a time to floats.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct BlockwiseGemm {
    pub shape: BlockwiseShape,
    pub tasks: usize,
}

vectorised_kernel!(unsafe BlockwiseGemm(BlockwiseOperands) {
    fn contract(&self) -> BlockwiseOperands<Clause, Clause> {
        self.shape.contract()
    }

    fn scratch_bytes(&self) -> usize {
        let steps = self.shape.words() * (32 / self.shape.bits);
        steps.saturating_mul(self.shape.layout.panel_filters() * size_of::<f32>())
    }
});

impl BlockwiseGemm {
    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<BlockwiseOperands>, task: usize) {
        let shape = &self.shape;
        let output = shape.output(args);
        for panel in share(shape.layout.panels(), 1, self.tasks, task) {
            let strip = shape.panel(args, panel);
            let panel = Panel {
                packed: args.scratch(),
                filter: strip.first,
                filters: strip.filters,
                next: Some(strip.words.wrapping_add(shape.words() * strip.pitch).cast()),
            };
            // SAFETY: the operands have the sizes that the shape implies, and the panel is written
            // before it is read.
            unsafe {
                match shape.bits {
                    4 => self.expand::<S, 8>(s, &strip, args.scratch()),
                    _ => self.expand::<S, 4>(s, &strip, args.scratch()),
                }
                shape.epilogue.multiply(
                    s,
                    args.x.start(),
                    [shape.rows, shape.depth],
                    panel,
                    &output,
                );
            }
        }
    }

    #[inline(always)]
    unsafe fn expand<S: Simd, const CODES: usize>(&self, s: S, strip: &Strip, weights: *mut f32) {
        let block_words = self.shape.block_words;
        for block in 0..self.shape.blocks() {
            for v in 0..strip.pitch / S::LANES {
                // SAFETY: the caller vouches for the panel, and for room for its weights.
                unsafe {
                    let scales = strip.scales(s, block, v);
                    let zero_points = match strip.zero_points(s, block, v) {
                        Some(given) => given.to_floats(),
                        None => middle::<S, CODES>(s),
                    };
                    for word in block * block_words..(block + 1) * block_words {
                        let codes = strip.words(s, word, v);
                        for n in 0..CODES {
                            let weight = centred::<S, CODES>(s, codes, n, zero_points) * scales;
                            s.store(
                                weights.add((word * CODES + n) * strip.pitch + v * S::LANES),
                                weight,
                                S::LANES,
                            );
                        }
                    }
                }
            }
        }
    }
}

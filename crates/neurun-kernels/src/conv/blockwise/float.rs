//! The products in f32.

use super::super::float::FloatMicrokernel;
use super::super::gemm::{Block, Panel};
use super::{BlockwiseOperands, BlockwiseShape, Streams, Transposed};
use crate::copy::copy_apart;
use crate::isa::vectorised_kernel;
use crate::kernel::share;
use crate::simd::{Floats, Ints, MAX_LANES, Simd};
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

/// The rows that share each pass over the weights.
const GEMV_ROWS: usize = 4;

/// The product for a few rows, with vectors along the depth.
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
        let row = self.shape.words().next_multiple_of(MAX_LANES) * (32 / self.shape.bits);
        row.saturating_mul(self.shape.rows.min(GEMV_ROWS) * size_of::<f32>())
    }
});

impl BlockwiseGemv {
    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<BlockwiseOperands>, task: usize) {
        let mut row = 0;
        while row < self.shape.rows {
            macro_rules! rows {
                ($rows:expr, $streams:expr) => {{
                    // SAFETY: that many rows are left.
                    unsafe {
                        match self.shape.bits {
                            4 => self.multiply::<S, 8, { $rows }, $streams>(s, args, row, task),
                            _ => self.multiply::<S, 4, { $rows }, $streams>(s, args, row, task),
                        }
                    }
                    row += $rows;
                }};
            }
            match self.shape.rows - row {
                1 => rows!(1, 4),
                2 | 3 => rows!(2, 2),
                _ => rows!(GEMV_ROWS, 1),
            }
        }
    }

    /// Computes the task's filters for `MR` rows from `first` on.
    #[inline(always)]
    unsafe fn multiply<S: Simd, const CODES: usize, const MR: usize, const STREAMS: usize>(
        &self,
        s: S,
        args: &Args<BlockwiseOperands>,
        first: usize,
        task: usize,
    ) {
        let shape @ BlockwiseShape { depth, filters, .. } = self.shape;
        let words = shape.words();
        let pitch = words.next_multiple_of(S::LANES) * CODES;
        let part = share(filters, MAX_LANES, self.tasks, task);
        let args = *args;
        s.enable(
            #[inline(always)]
            // SAFETY: the operands have the sizes that the shape implies, and the scratch holds the
            // rows in whole vectors of words.
            move || unsafe {
                let staged = args.scratch::<f32>();
                for r in 0..MR {
                    let row = args.x.start::<f32>().add((first + r) * depth);
                    stage::<S, CODES>(row, depth, staged.add(r * pitch), pitch);
                }
                for round in 0..part.len().div_ceil(STREAMS) {
                    let streams = Streams::<S, STREAMS>::of(s, &shape, &part, round);
                    let mut totals = [[s.float(0.0); MR]; STREAMS];
                    s.for_vectors(
                        words,
                        #[inline(always)]
                        |at, count| {
                            let x = (staged.add(at * CODES).cast_const(), pitch);
                            unrolled!(stream in 0..STREAMS, {
                                let (words, scales, zero_points) = streams.load(s, &args, stream, [at, count]);
                                // A copy for each case keeps the usual one's offsets in registers.
                                let sums = match zero_points {
                                    None => dot::<S, CODES, MR>(s, x, words, middle::<S, CODES>(s)),
                                    Some(given) => dot::<S, CODES, MR>(s, x, words, given.to_floats()),
                                };
                                for r in 0..MR {
                                    totals[stream][r] = sums[r].mul_add(scales, totals[stream][r]);
                                }
                            });
                        },
                    );
                    unrolled!(stream in 0..STREAMS, {
                        unrolled!(r in 0..MR, {
                            let y = args.y.start::<f32>().add((first + r) * filters);
                            streams.finish(s, &args, stream, totals[stream][r], y);
                        });
                    });
                }
            },
        );
    }
}

/// The products of each word with its elements of `MR` staged rows, which are `pitch` apart.
#[inline(always)]
unsafe fn dot<S: Simd, const CODES: usize, const MR: usize>(
    s: S,
    (x, pitch): (*const f32, usize),
    words: S::I,
    zero_points: S::F,
) -> [S::F; MR] {
    let mut sums = [s.float(0.0); MR];
    for n in 0..CODES {
        let weights = centred::<S, CODES>(s, words, n, zero_points);
        for r in 0..MR {
            // SAFETY: the caller vouches for a vector for each code.
            let elements = unsafe { s.load(x.add(r * pitch + n * S::LANES), S::LANES) };
            sums[r] = elements.mul_add(weights, sums[r]);
        }
    }
    sums
}

/// The zero point of blocks that are given none.
#[inline(always)]
fn middle<S: Simd, const CODES: usize>(s: S) -> S::F {
    s.float((1 << (32 / CODES - 1)) as f32)
}

/// Reorders a row so that the elements for code `n` of a vector of words are a vector, and fills
/// it up with zeros.
#[inline(always)]
unsafe fn stage<S: Simd, const CODES: usize>(
    row: *const f32,
    depth: usize,
    into: *mut f32,
    len: usize,
) {
    for start in (0..len).step_by(CODES * S::LANES) {
        // SAFETY: the caller vouches for both, and `len` is whole vectors of words.
        unsafe {
            if start + CODES * S::LANES > depth {
                into.add(start).write_bytes(0, CODES * S::LANES);
            }
            for n in 0..CODES.min(depth.saturating_sub(start)) {
                let lanes = (depth - start - n).div_ceil(CODES).min(S::LANES);
                copy_apart(
                    (row.add(start + n), CODES),
                    (into.add(start + n * S::LANES), 1),
                    lanes,
                );
            }
        }
    }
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
        let rows = self.shape.words() * (32 / self.shape.bits) + self.shape.transposed_words();
        rows.saturating_mul(4 * MAX_LANES * size_of::<f32>())
    }
});

impl BlockwiseGemm {
    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<BlockwiseOperands>, task: usize) {
        let BlockwiseShape {
            rows,
            depth,
            filters,
            bits,
            ..
        } = self.shape;
        let width = S::TARGET.tile_vectors() * S::LANES;
        let microkernel = FloatMicrokernel {
            bias: args.bias.optional(),
            addend: core::ptr::null(),
            addend_channels: 0,
            addend_stride: 0,
            y: args.y.start(),
            stride: filters,
            bounds: [f32::NEG_INFINITY, f32::INFINITY],
            is_far: true,
        };
        let part = share(filters, width, self.tasks, task);
        for filter in part.clone().step_by(width) {
            let panel = Panel {
                packed: args.scratch(),
                filter,
                filters: width.min(part.end - filter),
            };
            // SAFETY: the operands have the sizes that the shape implies, and the panel is written
            // before it is read.
            unsafe {
                match bits {
                    4 => self.expand::<S, 8>(s, args, panel),
                    _ => self.expand::<S, 4>(s, args, panel),
                }
                Block::matrix(args.x.start::<f32>(), rows, depth).multiply(s, &microkernel, panel);
            }
        }
    }

    /// Writes a panel at the start of the scratch, from its transposed weights behind it.
    #[inline(always)]
    unsafe fn expand<S: Simd, const CODES: usize>(
        &self,
        s: S,
        args: &Args<BlockwiseOperands>,
        panel: Panel,
    ) {
        let words = self.shape.words();
        let pitch = panel.filters.next_multiple_of(S::LANES);
        let weights = args.scratch::<f32>();
        // SAFETY: the scratch holds both.
        unsafe {
            let behind = weights.add(words * CODES * pitch).cast();
            let transposed = Transposed::write(
                &self.shape,
                args,
                [panel.filter, panel.filters],
                pitch,
                behind,
            );
            for word in 0..words {
                let block = word >> self.shape.block_words.trailing_zeros();
                for lane in (0..pitch).step_by(S::LANES) {
                    let codes = s.load_ints(transposed.words.add(word * pitch + lane), S::LANES);
                    let scales = s.load(transposed.scales.add(block * pitch + lane), S::LANES);
                    let zero_points = match transposed.zero_points {
                        Some(bytes) => s
                            .load_bytes(bytes.add(block * pitch + lane), S::LANES)
                            .to_floats(),
                        None => middle::<S, CODES>(s),
                    };
                    for n in 0..CODES {
                        let weight = centred::<S, CODES>(s, codes, n, zero_points) * scales;
                        s.store(
                            weights.add((word * CODES + n) * pitch + lane),
                            weight,
                            S::LANES,
                        );
                    }
                }
            }
        }
    }
}

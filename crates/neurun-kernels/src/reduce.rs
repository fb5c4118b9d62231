//! Sums along the middle axis of `[outer, len, inner]`.

use crate::isa::vectorised_kernel;
use crate::kernel::share;
use crate::requantize::VectorMultiplier;
use crate::simd::Simd;
use crate::{Args, ByteInput, ByteOutput, Multiplier};

/// Long sums are made of blocks of this many terms, which keeps their rounding error small.
const BLOCK: usize = 256;

/// `(x) -> y`: each sum, over `divisor`.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct FloatSum {
    pub outer: usize,
    pub len: usize,
    pub inner: usize,
    pub tasks: usize,
    pub divisor: f32,
}

vectorised_kernel!(FloatSum);

impl FloatSum {
    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<'_>, task: usize) {
        let Self { outer, len, inner, divisor, .. } = *self;
        for n in share(outer, 1, self.tasks, task) {
            let (x, y) = (
                args.input::<f32>(0).wrapping_add(n * len * inner),
                args.output::<f32>(0).wrapping_add(n * inner),
            );
            // SAFETY: the buffers have the stated shape.
            unsafe {
                if inner == 1 {
                    let (vectors, rest) = (len / S::LANES, len % S::LANES);
                    let sums = sum_rows(s, x, vectors, S::LANES, S::LANES)
                        + s.load(x.wrapping_add(len - rest), rest);
                    *y = s.fold(sums, |a, b| a + b) / divisor;
                } else {
                    s.for_vectors(
                        inner,
                        #[inline(always)]
                        |at, count| {
                            s.store(
                                y.add(at),
                                sum_rows(s, x.wrapping_add(at), len, inner, count) / s.float(divisor),
                                count,
                            );
                        },
                    );
                }
            }
        }
    }
}

/// The sum of `rows` vectors of `count` lanes, `stride` elements apart.
#[inline(always)]
unsafe fn sum_rows<S: Simd>(s: S, x: *const f32, rows: usize, stride: usize, count: usize) -> S::F {
    let mut total = s.float(0.0);
    for start in (0..rows).step_by(BLOCK) {
        let (mut sums, end, mut row) = ([s.float(0.0); 4], (start + BLOCK).min(rows), start);
        // SAFETY: the caller vouches for the rows.
        unsafe {
            while row + 4 <= end {
                for n in 0..4 {
                    sums[n] = sums[n] + s.load(x.add((row + n) * stride), count);
                }
                row += 4;
            }
            for row in row..end {
                sums[0] = sums[0] + s.load(x.add(row * stride), count);
            }
        }
        total = total + ((sums[0] + sums[1]) + (sums[2] + sums[3]));
    }
    total
}

/// `(x) -> y` on quantised 8-bit values: each sum, times a multiplier.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct IntegerSum {
    pub outer: usize,
    pub len: usize,
    pub inner: usize,
    pub tasks: usize,
    pub input: ByteInput,
    pub multiplier: Multiplier,
    pub output: ByteOutput,
}

vectorised_kernel!(IntegerSum);

impl IntegerSum {
    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<'_>, task: usize) {
        let Self { outer, len, inner, input, multiplier, output, .. } = *self;
        let scale = VectorMultiplier::splat(s, multiplier);
        for n in share(outer, 1, self.tasks, task) {
            let (x, y) = (
                args.input::<u8>(0).wrapping_add(n * len * inner),
                args.output::<u8>(0).wrapping_add(n * inner),
            );
            // SAFETY: the buffers have the stated shape.
            s.for_vectors(
                inner,
                #[inline(always)]
                |at, count| unsafe {
                    let mut sums = s.int(0);
                    if inner == 1 {
                        sums = s
                            .int((0..len).fold(0, |sum: i32, at| sum.wrapping_add(input.centre(*x.add(at)))));
                    } else {
                        for row in 0..len {
                            sums = sums + input.load(s, x.add(row * inner + at), count);
                        }
                    }
                    output.store(s, y.add(at), scale.apply(sums), count);
                },
            );
        }
    }
}

//! Pooling over images whose channels come first, which saves transposing them.
//!
//! A band of output rows is pooled down and then across, with vectors along the rows.

use crate::isa::vectorised_kernel;
use crate::kernel::share;
use crate::simd::{Floats, MAX_LANES, Simd};
use crate::{Args, Axis, Clause, FloatPool, Pooling, UnaryOperands, Window};

/// Enough rows that none is read while it is still being stored.
const BAND: usize = 8;

/// As [`FloatPool`], where each plane is an image of one channel. The stride across is 1 or 2.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct PlanarPool {
    pub pool: FloatPool,
    pub tasks: usize,
}

vectorised_kernel!(unsafe PlanarPool(UnaryOperands) {
    fn contract(&self) -> UnaryOperands<Clause, Clause> {
        let window = self.pool.window;
        UnaryOperands { x: Clause::floats(window.input_pixels()), y: Clause::floats(window.output_pixels()) }
    }

    fn scratch_bytes(&self) -> usize {
        (BAND + 1) * self.pitch() * size_of::<f32>()
    }
});

impl PlanarPool {
    /// Of a padded row in the scratch, with room for whole vectors to overhang.
    #[inline(always)]
    fn pitch(&self) -> usize {
        let columns = self.pool.window.columns;
        let padded = columns
            .span(columns.output)
            .max(columns.before + columns.input);
        (padded + (columns.stride + 1) * MAX_LANES).next_multiple_of(MAX_LANES)
    }

    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<UnaryOperands>, task: usize) {
        // SAFETY: the caller's promise is passed on.
        unsafe {
            match self.pool.pooling {
                Pooling::Max => self.by::<S, true>(s, args, task),
                _ => self.by::<S, false>(s, args, task),
            }
        }
    }

    #[inline(always)]
    unsafe fn by<S: Simd, const MAX: bool>(&self, s: S, args: &Args<UnaryOperands>, task: usize) {
        let FloatPool {
            window:
                Window {
                    images,
                    rows,
                    columns,
                    ..
                },
            pooling,
            min,
            max,
            ..
        } = self.pool;
        let pitch = self.pitch();
        let identity = if MAX { f32::NEG_INFINITY } else { 0.0 };
        let divisor = |axis: Axis, n: usize, output: usize| pooling.counted(axis, n, output) as f32;
        let lines = share(images * rows.output, BAND, self.tasks, task);
        // SAFETY: the taps lie in the input, the lines in the output, and all else in the scratch.
        unsafe {
            let band = args.scratch::<f32>();
            let divisors = band.add(BAND * pitch);
            core::slice::from_raw_parts_mut(band, (BAND + 1) * pitch).fill(identity);
            for column in 0..columns.output {
                *divisors.add(column) = divisor(columns, 1, column);
            }
            let mut image = lines.start / rows.output;
            let mut row = lines.start % rows.output;
            for first in lines.clone().step_by(BAND) {
                let height = (lines.end - first).min(BAND);
                let mut row_divisors = [0.0; BAND];
                for n in 0..height {
                    let taps = rows.taps(row);
                    let source = (image * rows.input).wrapping_add(rows.source(row, taps.start));
                    let x = args
                        .x
                        .start::<f32>()
                        .wrapping_add(source.wrapping_mul(columns.input));
                    let step = rows.dilation.wrapping_mul(columns.input);
                    s.for_vectors(
                        columns.input,
                        #[inline(always)]
                        |at, count| {
                            let total =
                                total::<S, MAX>(s, x.wrapping_add(at), [taps.len(), step, count]);
                            s.store(band.add(n * pitch + columns.before + at), total, count);
                        },
                    );
                    row_divisors[n] = divisor(rows, 0, row);
                    row += 1;
                    if row == rows.output {
                        image += 1;
                        row = 0;
                    }
                }
                for n in 0..height {
                    let y = args.y.start::<f32>().add((first + n) * columns.output);
                    s.for_vectors(
                        columns.output,
                        #[inline(always)]
                        |at, count| {
                            let x = band.add(n * pitch + at * columns.stride);
                            let taps = [columns.kernel, columns.dilation, S::LANES];
                            let mut result = total::<S, MAX>(s, x, taps);
                            if columns.stride == 2 {
                                result = even_lanes(
                                    s,
                                    result,
                                    total::<S, MAX>(s, x.add(S::LANES), taps),
                                );
                            }
                            if !MAX {
                                result = result
                                    / (s.load(divisors.add(at), S::LANES)
                                        * s.float(row_divisors[n]));
                            }
                            s.store(y.add(at), result.clamp(s.float(min), s.float(max)), count);
                        },
                    );
                }
            }
        }
    }
}

/// The sum or the greatest of some vectors of `count` lanes, `step` elements apart.
#[inline(always)]
unsafe fn total<S: Simd, const MAX: bool>(
    s: S,
    x: *const f32,
    [taps, step, count]: [usize; 3],
) -> S::F {
    let mut total = s.float(if MAX { f32::NEG_INFINITY } else { 0.0 });
    // SAFETY: the caller vouches for the vectors.
    unsafe {
        macro_rules! combine {
            ($taps:expr) => {
                for tap in 0..$taps {
                    let tap = s.load(x.add(tap * step), count);
                    total = if MAX { total.maximum(tap) } else { total + tap };
                }
            };
        }
        match taps {
            2 => combine!(2),
            3 => combine!(3),
            5 => combine!(5),
            _ => combine!(taps),
        }
    }
    total
}

/// Those of one vector, and then those of the other. The compiler finds the shuffle.
#[inline(always)]
fn even_lanes<S: Simd>(s: S, low: S::F, high: S::F) -> S::F {
    let halves = [s.to_array(low), s.to_array(high)];
    let mut even = [0.0; MAX_LANES];
    for n in 0..S::LANES {
        even[n] = halves[2 * n / S::LANES][2 * n % S::LANES];
    }
    s.floats(&even)
}

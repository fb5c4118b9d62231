//! The end of a convolution or a matrix product that has a 16-bit operand or output.

use super::functions::scale_wide;
use super::steps::LANES;
use crate::{Fault, Io, Multiplier, Plain, StepOutput};

/// How a channel's sum is brought to the output's scale, and what the table of scales then holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub enum WideRescale {
    /// The sum is cut to 32 bits, for a [`Multiplier`]. The table holds all mantissas, then all exponents.
    FixedPoint,
    /// The same table, but each mantissa is cut to 16 bits and there is one rounding. Exponents are below 15.
    Short,
    /// By an `f64`, rounding half away from zero.
    HalfAway,
}

/// `(bias, scales, parts...) -> y`: adds up the `i32` sums of products of single bytes, and rescales them.
///
/// There are 1, 2 or 4 parts, and part `n` counts 256 times for each bit of `n`. The bias is `i64`.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct JoinSums {
    pub channels: usize,
    pub parts: usize,
    pub rescale: WideRescale,
    pub output: StepOutput,
}

impl Plain for JoinSums {
    fn compute(&self, io: &mut Io<'_>) -> Result<(), Fault> {
        io.vectorised(
            #[inline(always)]
            |io| self.blocks(io),
        );
        Ok(())
    }
}

impl JoinSums {
    #[inline(always)]
    fn blocks(&self, io: &mut Io<'_>) {
        const WIDTH: usize = 128;
        let (channels, y, mut sums, mut steps) = (self.channels, io.output(0), [0i64; WIDTH], [0; WIDTH]);
        for row in (0..self.output.count(y)).step_by(channels) {
            for first in (0..channels).step_by(WIDTH) {
                let len = WIDTH.min(channels - first);
                let (sums, steps) = (&mut sums[..len], &mut steps[..len]);
                sums.copy_from_slice(&io.input(0)[first..][..len]);
                for part in 0..self.parts {
                    for (sum, &term) in sums.iter_mut().zip(&io.input::<i32>(2 + part)[row + first..]) {
                        *sum = sum.wrapping_add(i64::from(term) << (8 * part.count_ones()));
                    }
                }
                self.rescale(io, first, steps.iter_mut().zip(&*sums));
                self.output.write(steps, y, row + first);
            }
        }
    }

    #[inline(always)]
    fn rescale<'a>(&self, io: &Io<'_>, first: usize, pairs: impl Iterator<Item = (&'a mut i32, &'a i64)>) {
        let (mantissas, exponents) = io.input::<i32>(1).split_at(self.channels);
        let fields = mantissas[first..].iter().zip(&exponents[first..]);
        let multipliers = fields.map(|(&mantissa, &exponent)| Multiplier { mantissa, exponent });
        match self.rescale {
            WideRescale::FixedPoint => {
                for ((step, &sum), multiplier) in pairs.zip(multipliers) {
                    *step = multiplier.apply(sum as i32);
                }
            }
            WideRescale::Short => {
                for ((step, &sum), multiplier) in pairs.zip(multipliers) {
                    *step = scale_wide(sum, multiplier);
                }
            }
            WideRescale::HalfAway => {
                for ((step, &sum), &factor) in pairs.zip(&io.input::<f64>(1)[first..]) {
                    let real = sum as f64 * factor;
                    *step = (real + 0.5f64.next_down().copysign(real)) as i32;
                }
            }
        }
    }
}

/// `(x, weights) -> y`: the sums down the columns of each `i16` matrix in `x`, with a weight for each element.
/// They are `i32`, and wrap.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct ColumnSums {
    pub columns: usize,
}

impl Plain for ColumnSums {
    fn compute(&self, io: &mut Io<'_>) -> Result<(), Fault> {
        let (columns, x, weights) = (self.columns, io.input::<i16>(0), io.input::<i16>(1));
        io.vectorised(
            #[inline(always)]
            |io| {
                for (y, x) in io.output::<i32>(0).chunks_exact_mut(columns).zip(x.chunks_exact(weights.len()))
                {
                    let (vectors, rest) = y.as_chunks_mut::<LANES>();
                    for (n, y) in vectors.iter_mut().enumerate() {
                        *y = column_sums(&x[n * LANES..], &weights[n * LANES..], columns);
                    }
                    for (y, n) in rest.iter_mut().zip(vectors.len() * LANES..) {
                        [*y] = column_sums(&x[n..], &weights[n..], columns);
                    }
                }
            },
        );
        Ok(())
    }
}

#[inline(always)]
fn column_sums<const N: usize>(x: &[i16], weights: &[i16], stride: usize) -> [i32; N] {
    let (mut sums, mut row) = ([0i32; N], 0);
    while row < x.len() {
        let (x, weights) = (&x[row..][..N], &weights[row..][..N]);
        for n in 0..N {
            sums[n] = sums[n].wrapping_add(i32::from(x[n]) * i32::from(weights[n]));
        }
        row += stride;
    }
    sums
}

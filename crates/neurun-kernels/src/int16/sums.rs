//! The end of a convolution or a matrix product that has a 16-bit operand or output.

use super::functions::scale_wide;
use super::steps::LANES;
use crate::operands::operands;
use crate::{
    BinaryOperands, Clause, Fault, Isa, Multiplier, Number, Plain, Reader, Slices, StepOutput,
};

/// How a channel's sum is brought to the output's scale, and what the table of scales then holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub enum WideRescale {
    /// The sum is cut to 32 bits, for a [`Multiplier`]. The table holds all mantissas, then all
    /// exponents.
    FixedPoint,
    /// The same table, but each mantissa is cut to 16 bits and there is one rounding. Exponents are
    /// below 15.
    Short,
    /// By an `f64`, rounding half away from zero.
    HalfAway,
}

operands! {
    /// The bias is `i64`. The four parts are the `i32` sums of products: of the low bytes, and with
    /// the high byte of the input, of the weights or of both. Where only one factor has 16 bits,
    /// the last two are empty.
    JoinSumsOperands { bias, scales, low, high_input, high_weights, high_both => y }
}

/// Adds up the sums of products of single bytes, and rescales them.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct JoinSums {
    pub channels: usize,
    pub rescale: WideRescale,
    pub output: StepOutput,
}

impl Plain for JoinSums {
    type Operands = JoinSumsOperands;

    fn contract(&self) -> JoinSumsOperands<Clause, Clause> {
        let channels = self.channels;
        let part = Clause::ints(channels).or_more();
        JoinSumsOperands {
            bias: Clause::of(Number::I64, channels),
            scales: if self.rescale == WideRescale::HalfAway {
                Clause::of(Number::F64, channels)
            } else {
                Clause::ints(2 * channels)
            },
            low: part,
            high_input: part.optional(),
            high_weights: part.optional(),
            high_both: part.optional(),
            y: self.output.clause(),
        }
    }

    fn compute(&self, isa: Isa, operands: Slices<'_, Self>) -> Result<(), Fault> {
        isa.vectorised(
            #[inline(always)]
            || self.blocks(operands),
        );
        Ok(())
    }
}

impl JoinSums {
    #[inline(always)]
    fn blocks(&self, operands: Slices<'_, Self>) {
        const WIDTH: usize = 128;
        let channels = self.channels;
        let y = operands.y.elements();
        let mut sums = [0i64; WIDTH];
        let mut steps = [0; WIDTH];
        let parts = [
            (operands.low, 0),
            (operands.high_input, 8),
            (operands.high_weights, 8),
            (operands.high_both, 16),
        ];
        let parts = parts.map(|(part, shift)| (part.elements::<i32>(), shift));
        for row in (0..self.output.count(y)).step_by(channels) {
            for first in (0..channels).step_by(WIDTH) {
                let len = WIDTH.min(channels - first);
                let sums = &mut sums[..len];
                let steps = &mut steps[..len];
                sums.copy_from_slice(&operands.bias.elements()[first..][..len]);
                for (part, shift) in parts {
                    for (sum, &term) in sums
                        .iter_mut()
                        .zip(part.get(row + first..).unwrap_or_default())
                    {
                        *sum = sum.wrapping_add(i64::from(term) << shift);
                    }
                }
                self.rescale(operands.scales, first, steps.iter_mut().zip(&*sums));
                self.output.write(steps, y, row + first);
            }
        }
    }

    #[inline(always)]
    fn rescale<'a>(
        &self,
        scales: Reader<'_>,
        first: usize,
        pairs: impl Iterator<Item = (&'a mut i32, &'a i64)>,
    ) {
        let (mantissas, exponents) = scales.elements::<i32>().split_at(self.channels);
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
                for ((step, &sum), &factor) in pairs.zip(&scales.elements::<f64>()[first..]) {
                    let real = sum as f64 * factor;
                    *step = (real + 0.5f64.next_down().copysign(real)) as i32;
                }
            }
        }
    }
}

/// The sums down the columns of each `i16` matrix in `a`, with a weight in `b` for each element.
/// They are `i32`, and wrap.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct ColumnSums {
    pub columns: usize,
}

impl Plain for ColumnSums {
    type Operands = BinaryOperands;

    fn contract(&self) -> BinaryOperands<Clause, Clause> {
        let matrices = Clause::of(Number::I16, self.columns).or_more();
        BinaryOperands {
            a: matrices,
            b: matrices,
            y: Clause::ints(self.columns).or_more(),
        }
    }

    fn compute(&self, isa: Isa, operands: Slices<'_, Self>) -> Result<(), Fault> {
        let columns = self.columns;
        let x = operands.a.elements::<i16>();
        let weights = operands.b.elements::<i16>();
        isa.vectorised(
            #[inline(always)]
            || {
                for (y, x) in operands
                    .y
                    .elements::<i32>()
                    .chunks_exact_mut(columns)
                    .zip(x.chunks_exact(weights.len()))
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
    let mut sums = [0i32; N];
    let mut row = 0;
    while row < x.len() {
        let x = &x[row..][..N];
        let weights = &weights[row..][..N];
        for n in 0..N {
            sums[n] = sums[n].wrapping_add(i32::from(x[n]) * i32::from(weights[n]));
        }
        row += stride;
    }
    sums
}

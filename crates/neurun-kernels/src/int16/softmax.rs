//! Softmax along the last axis, in the forms that [`IntegerSoftmax`](crate::IntegerSoftmax) leaves
//! out.

use super::functions::{interpolate, logarithm};
use crate::fixed::{mul_q31, reciprocal, shift_right};
use crate::operands::operands;
use crate::{Clause, Fault, Isa, Multiplier, Number, Plain, Slices, StepInput, StepOutput};

/// The integer bits of a sum of exponentials.
const SUM_BITS: u32 = 12;

operands! {
    /// The logits are given only for a logarithm.
    FineSoftmaxOperands { x, powers, logits => y }
}

/// A softmax from 8-bit values.
///
/// Both tables have an `i32` for each number of steps below the greatest value: `powers` its
/// exponential with no integer bits, and `logits` itself with five. With the latter, `y` is the
/// logarithm in 16ths, and else it is the probability in 65536ths.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct FineSoftmax {
    pub len: usize,
    pub input: StepInput,
    pub output: StepOutput,
}

impl Plain for FineSoftmax {
    type Operands = FineSoftmaxOperands;

    fn contract(&self) -> FineSoftmaxOperands<Clause, Clause> {
        let table = Clause::ints(256);
        FineSoftmaxOperands {
            x: self.input.clause(),
            powers: table,
            logits: table.optional(),
            y: self.output.clause(),
        }
    }

    fn compute(&self, _: Isa, operands: Slices<'_, Self>) -> Result<(), Fault> {
        let powers = operands.powers.elements::<i32>();
        let logits = operands.logits.elements::<i32>();
        let y = operands.y.elements();
        for (row, x) in operands
            .x
            .elements::<u8>()
            .chunks_exact(self.len)
            .enumerate()
        {
            let steps = (0..self.len).map(|n| self.input.get(x, n));
            let most = steps.clone().max().unwrap_or(0);
            let gaps = steps.map(|step| (most - step) as usize);
            let sum = gaps
                .clone()
                .map(|gap| shift_right(powers[gap], SUM_BITS))
                .fold(0, i32::saturating_add);
            let (scale, shift) = reciprocal(sum, SUM_BITS);
            let log = logarithm(sum, SUM_BITS);
            for (n, gap) in gaps.enumerate() {
                let step = match logits.get(gap) {
                    Some(logit) => shift_right(logit.saturating_sub(log), 26 - 4),
                    None => shift_right(mul_q31(scale, powers[gap]), (shift + 31 - 16) as u32),
                };
                self.output.write(&[step], y, row * self.len + n);
            }
        }
        Ok(())
    }
}

operands! {
    /// The input, and two tables to interpolate in.
    WideSoftmaxOperands { x, powers, reciprocals => y }
}

/// A softmax on `i16`, in 32768ths.
///
/// The tables have 513 samples each: of `exp(x)` from -10 to 0, and of `1 / (1 + x)` from 0 to 1.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct WideSoftmax {
    pub len: usize,
    /// From steps of the input to 65535ths of 10.
    pub multiplier: Multiplier,
}

impl Plain for WideSoftmax {
    type Operands = WideSoftmaxOperands;

    fn contract(&self) -> WideSoftmaxOperands<Clause, Clause> {
        let rows = Clause::of(Number::I16, self.len).or_more();
        let samples = Clause::of(Number::I16, 513);
        WideSoftmaxOperands {
            x: rows,
            powers: samples,
            reciprocals: samples,
            y: rows,
        }
    }

    fn compute(&self, isa: Isa, operands: Slices<'_, Self>) -> Result<(), Fault> {
        isa.vectorised(
            #[inline(always)]
            || {
                let powers = operands.powers.elements();
                let reciprocals = operands.reciprocals.elements();
                for (y, x) in operands
                    .y
                    .elements::<i16>()
                    .chunks_exact_mut(self.len)
                    .zip(operands.x.elements::<i16>().chunks_exact(self.len))
                {
                    let most = x.iter().fold(i16::MIN, |most, &x| most.max(x));
                    for (y, &x) in y.iter_mut().zip(x) {
                        let logit = self.multiplier.apply(i32::from(x) - i32::from(most));
                        *y = interpolate(powers, logit.saturating_add(32767)) as i16;
                    }
                    // The sum is shifted to lie between 1 and 2.
                    let sum = y.iter().map(|&power| i64::from(power)).sum::<i64>().max(2);
                    let shift = sum.ilog2();
                    let excess = (((sum << 17) >> shift) + 1) / 2 - (1 << 16);
                    let scale = i64::from(interpolate(reciprocals, excess as i32 - 32768));
                    for y in y {
                        *y = ((i64::from(*y) * scale + (1 << (shift - 1))) >> shift).clamp(0, 32767)
                            as i16;
                    }
                }
            },
        );
        Ok(())
    }
}

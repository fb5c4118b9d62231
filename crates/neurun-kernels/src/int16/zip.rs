//! Functions of two elements. Nests are as for [`FloatBinary`](crate::FloatBinary).

use super::steps::{BLOCK, combine};
use crate::fixed::{mul_q31, reciprocal, shift_left, shift_right};
use crate::nest::for_runs;
use crate::{
    BinaryOperands, Clause, Fault, Isa, List, Loop, Multiplier, Plain, Slices, StepInput,
    StepOutput,
};

/// Brings two inputs to one scale: each is shifted left and then multiplied.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct CommonScale {
    pub shift: u32,
    pub a: Multiplier,
    pub b: Multiplier,
}

impl CommonScale {
    #[inline(always)]
    fn sum(self, a: i32, b: i32, sign: i32) -> i32 {
        self.a
            .apply(a << self.shift)
            .wrapping_add(self.b.apply(b << self.shift).wrapping_mul(sign))
    }
}

/// The functions of [`ZipSteps`].
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub enum PairFunction {
    Sum {
        common: CommonScale,
        subtract: bool,
    },
    SquaredDifference(CommonScale),
    /// Gives the boolean for the way in which the two stand, and has no use for the kernel's
    /// multiplier.
    Compare {
        common: CommonScale,
        less: bool,
        equal: bool,
        greater: bool,
    },
    Product,
    /// The product where the first is negative, and else the first times this.
    Prelu(Multiplier),
    Quotient,
}

/// A function of two steps, and then a multiplier.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct ZipSteps {
    pub nest: List<Loop>,
    pub a: StepInput,
    pub b: StepInput,
    pub function: PairFunction,
    pub multiplier: Multiplier,
    pub output: StepOutput,
}

impl Plain for ZipSteps {
    type Operands = BinaryOperands;

    fn contract(&self) -> BinaryOperands<Clause, Clause> {
        let [a, b] = self.nest.extents();
        BinaryOperands {
            a: Clause::of(self.a.number, a),
            b: Clause::of(self.b.number, b),
            y: Clause::sized(self.output.element_bytes, self.nest.count()),
        }
    }

    fn can_fail(&self) -> bool {
        matches!(self.function, PairFunction::Quotient)
    }

    fn compute(&self, isa: Isa, operands: Slices<'_, Self>) -> Result<(), Fault> {
        isa.vectorised(
            #[inline(always)]
            || self.blocks(operands),
        )
    }
}

impl ZipSteps {
    /// Short runs share a block, so that the arithmetic always has whole vectors.
    #[inline(always)]
    fn blocks(&self, operands: Slices<'_, Self>) -> Result<(), Fault> {
        let inner = self.nest.innermost();
        let count = self.nest.count();
        let y = operands.y.elements();
        let mut a = [0; BLOCK];
        let mut b = [0; BLOCK];
        for start in (0..count).step_by(BLOCK) {
            let len = BLOCK.min(count - start);
            for_runs(
                &self.nest,
                start..start + len,
                #[inline(always)]
                |run| {
                    let part = run.index - start..run.index - start + run.len;
                    load(
                        self.a,
                        operands.a.elements(),
                        run.a as usize,
                        inner.a,
                        &mut a[part.clone()],
                    );
                    load(
                        self.b,
                        operands.b.elements(),
                        run.b as usize,
                        inner.b,
                        &mut b[part],
                    );
                },
            );
            self.apply(&mut a, &b, len)?;
            self.output.write(&a[..len], y, start);
        }
        Ok(())
    }

    #[inline(always)]
    fn apply(&self, a: &mut [i32; BLOCK], b: &[i32; BLOCK], len: usize) -> Result<(), Fault> {
        let last = self.multiplier;
        match self.function {
            PairFunction::Sum { common, subtract } => {
                combine(
                    a,
                    b,
                    len,
                    #[inline(always)]
                    |a, b| last.apply(common.sum(a, b, if subtract { -1 } else { 1 })),
                );
            }
            PairFunction::SquaredDifference(common) => {
                combine(
                    a,
                    b,
                    len,
                    #[inline(always)]
                    |a, b| last.apply(common.sum(a, b, -1).wrapping_pow(2)),
                );
            }
            PairFunction::Compare {
                common,
                less,
                equal,
                greater,
            } => combine(
                a,
                b,
                len,
                #[inline(always)]
                |a, b| {
                    let difference = common.sum(a, b, -1);
                    i32::from(
                        (less & (difference < 0))
                            | (equal & (difference == 0))
                            | (greater & (difference > 0)),
                    )
                },
            ),
            PairFunction::Product => combine(a, b, len, |a, b| last.apply(a.wrapping_mul(b))),
            PairFunction::Prelu(above) => combine(
                a,
                b,
                len,
                #[inline(always)]
                |a, b| {
                    if a < 0 { last } else { above }.apply(a.wrapping_mul(if a < 0 {
                        b
                    } else {
                        1
                    }))
                },
            ),
            PairFunction::Quotient => {
                for (a, &b) in a[..len].iter_mut().zip(b) {
                    *a = quotient(*a * b.signum(), b.abs(), last).ok_or(Fault::Division)?;
                }
            }
        }
        Ok(())
    }
}

#[inline(always)]
fn load(input: StepInput, bytes: &[u8], start: usize, stride: isize, steps: &mut [i32]) {
    if stride == 0 {
        steps.fill(input.get(bytes, start))
    } else {
        input.read(bytes, start, steps)
    }
}

/// The dividend is shifted as far left as it goes, and multiplied by the reciprocal of the divisor.
fn quotient(a: i32, b: i32, last: Multiplier) -> Option<i32> {
    let (inverse, shift) = (b > 0).then(|| reciprocal(b, 31))?;
    let spare = (a ^ (a >> 31)).leading_zeros() - 1;
    let scaled = mul_q31(mul_q31(a << spare, inverse), last.mantissa);
    Some(match shift + spare as i32 - last.exponent {
        right @ 0.. => shift_right(scaled, right.min(62) as u32),
        left => shift_left(scaled, -left as u32),
    })
}

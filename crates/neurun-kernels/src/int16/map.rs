//! Functions of one element.

use super::functions::interpolate;
use super::steps::{BLOCK, update};
use crate::{
    Clause, Fault, Isa, Multiplier, Plain, Reader, Slices, StepInput, StepOutput, TableOperands,
};

/// The functions of [`MapSteps`].
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub enum StepFunction {
    /// A product.
    Scale(Multiplier),
    /// A product by one factor from zero up, and by another below. A mantissa may be negative.
    Bend {
        above: Multiplier,
        below: Multiplier,
    },
    /// The whole 256ths, rounded down.
    HighByte,
    /// Interpolates in a table of 513 `i16`, which span the range of that type.
    Sampled,
    /// The sigmoid or tanh in 32768ths, of `factor / 2^shift` times the input in 12288ths. The
    /// table has 256 `u16`: the sigmoid of each 24th.
    Logistic { factor: i32, shift: u32, tanh: bool },
}

/// A function of each step.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct MapSteps {
    pub input: StepInput,
    pub function: StepFunction,
    pub output: StepOutput,
}

impl Plain for MapSteps {
    type Operands = TableOperands;

    fn contract(&self) -> TableOperands<Clause, Clause> {
        let entries = match self.function {
            StepFunction::Sampled => 513,
            StepFunction::Logistic { .. } => 256,
            _ => 0,
        };
        let table = Clause::sized(size_of::<i16>(), entries);
        TableOperands {
            x: self.input.clause(),
            table,
            y: self.output.clause(),
        }
    }

    fn compute(&self, isa: Isa, operands: Slices<'_, Self>) -> Result<(), Fault> {
        isa.vectorised(
            #[inline(always)]
            || {
                let x = operands.x.elements();
                let y = operands.y.elements();
                let mut block = [0; BLOCK];
                let count = self.output.count(y);
                for start in (0..count).step_by(BLOCK) {
                    let len = BLOCK.min(count - start);
                    self.input.read(x, start, &mut block[..len]);
                    self.function.apply(operands.table, &mut block, len);
                    self.output.write(&block[..len], y, start);
                }
            },
        );
        Ok(())
    }
}

impl StepFunction {
    #[inline(always)]
    fn apply(self, table: Reader<'_>, block: &mut [i32; BLOCK], len: usize) {
        match self {
            Self::Scale(factor) => update(block, len, |x| factor.apply(x)),
            Self::Bend { above, below } => {
                update(block, len, |x| if x < 0 { below } else { above }.apply(x))
            }
            Self::HighByte => update(block, len, |x| x >> 8),
            Self::Sampled => {
                let samples = table.elements();
                update(block, len, |x| interpolate(samples, x));
            }
            Self::Logistic {
                factor,
                shift,
                tanh,
            } => {
                let table = &table.elements::<u16>()[..256];
                update(block, len, |x| {
                    logistic(
                        table,
                        x.wrapping_mul(factor).wrapping_add(1 << shift >> 1) >> shift,
                        tanh,
                    )
                });
            }
        }
    }
}

/// Both are symmetric, and `tanh(x) = 2 * sigmoid(2 * x) - 1`.
#[inline(always)]
fn logistic(table: &[u16], x: i32, tanh: bool) -> i32 {
    let bits = if tanh { 8 } else { 9 };
    let at = (x.unsigned_abs() >> bits) as usize;
    let part = x.wrapping_abs() & ((1 << bits) - 1);
    let [low, high] = [0, 1].map(|n| i32::from(table[at.min(254) + n]));
    let top = if tanh { 0xffff } else { 0xfffe };
    let upper = if at >= 255 {
        top << bits
    } else {
        (low << bits) + part * (high - low)
    };
    // It is now in steps of 2^-16 with `bits` more, and ties go away from the middle.
    let either = if x < 0 {
        (1 << (16 + bits)) - upper - 1
    } else {
        upper
    };
    if tanh {
        (either - (1 << 23) + (1 << 7)) >> 8
    } else {
        (either + (1 << 9)) >> 10
    }
}

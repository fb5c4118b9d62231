//! Products and norms of whole axes.

use super::functions::{inverse_root, scale_wide};
use crate::{
    ByteInput, Clause, Fault, Isa, Multiplier, Plain, Slices, StepInput, StepOutput, UnaryOperands,
};

/// The product along the middle axis of `[outer, len, inner]`, which is not empty.
///
/// The multiplier comes in once for each factor, which keeps the product in range. Its exponent is
/// below 15.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct StepProduct {
    pub len: usize,
    pub inner: usize,
    pub input: StepInput,
    pub multiplier: Multiplier,
    pub output: StepOutput,
}

impl Plain for StepProduct {
    type Operands = UnaryOperands;

    fn contract(&self) -> UnaryOperands<Clause, Clause> {
        UnaryOperands {
            x: self.input.clause(),
            y: self.output.clause(),
        }
    }

    fn compute(&self, _: Isa, operands: Slices<'_, Self>) -> Result<(), Fault> {
        let Self {
            len,
            inner,
            input,
            multiplier,
            output,
        } = *self;
        let x = operands.x.elements();
        let y = operands.y.elements();
        for at in 0..output.count(y) {
            let factor = |n: usize| input.get(x, (at / inner * len + n) * inner + at % inner);
            let times = |product: i32, factor: i32| {
                scale_wide(i64::from(product) * i64::from(factor), multiplier)
            };
            output.write(
                &[(1..len).map(factor).chain([1]).fold(factor(0), times)],
                y,
                at,
            );
        }
        Ok(())
    }
}

/// Each row of 8-bit values over its own length, in 128ths from the middle of the range.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct UnitRows {
    pub len: usize,
    pub input: ByteInput,
}

impl Plain for UnitRows {
    type Operands = UnaryOperands;

    fn contract(&self) -> UnaryOperands<Clause, Clause> {
        let rows = Clause::bytes(self.len).or_more();
        UnaryOperands { x: rows, y: rows }
    }

    fn compute(&self, isa: Isa, operands: Slices<'_, Self>) -> Result<(), Fault> {
        isa.vectorised(
            #[inline(always)]
            || self.rows(operands.x.elements(), operands.y.elements()),
        );
        Ok(())
    }
}

impl UnitRows {
    #[inline(always)]
    fn rows(&self, x: &[u8], y: &mut [u8]) {
        let Self { len, input } = *self;
        for (y, x) in y.chunks_exact_mut(len).zip(x.chunks_exact(len)) {
            let mut inverse = inverse_root(
                x.iter()
                    .map(|&x| input.centre(x).pow(2))
                    .fold(0, i32::wrapping_add),
            );
            // LiteRT's signed kernel multiplies by 128 last, and its unsigned one first.
            inverse.exponent += if input.signed { 7 } else { 0 };
            for (y, &x) in y.iter_mut().zip(x) {
                let steps = inverse.apply(input.centre(x) << if input.signed { 0 } else { 7 });
                *y = (steps.clamp(-128, 127) + 128) as u8 ^ input.flip();
            }
        }
    }
}

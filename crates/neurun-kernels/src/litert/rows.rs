//! Products and norms of whole axes.

use super::functions::{inverse_root, scale_wide};
use crate::{ByteInput, Fault, Io, Multiplier, Plain, StepInput, StepOutput};

/// `(x) -> y`: the product along the middle axis of `[outer, len, inner]`, which is not empty.
///
/// The multiplier comes in once for each factor, which keeps the product in range. Its exponent is below 15.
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
    fn compute(&self, io: &mut Io<'_>) -> Result<(), Fault> {
        let (Self { len, inner, input, multiplier, output }, x, y) = (*self, io.input(0), io.output(0));
        for at in 0..output.count(y) {
            let factor = |n: usize| input.get(x, (at / inner * len + n) * inner + at % inner);
            let times =
                |product: i32, factor: i32| scale_wide(i64::from(product) * i64::from(factor), multiplier);
            output.write(&[(1..len).map(factor).chain([1]).fold(factor(0), times)], y, at);
        }
        Ok(())
    }
}

/// `(x) -> y` on 8-bit values: each row over its own length, in 128ths from the middle of the range.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct UnitRows {
    pub len: usize,
    pub input: ByteInput,
}

impl Plain for UnitRows {
    fn compute(&self, io: &mut Io<'_>) -> Result<(), Fault> {
        let Self { len, input } = *self;
        for (y, x) in io.output::<u8>(0).chunks_exact_mut(len).zip(io.input::<u8>(0).chunks_exact(len)) {
            let mut inverse =
                inverse_root(x.iter().map(|&x| input.centre(x).pow(2)).fold(0, i32::wrapping_add));
            // LiteRT's signed kernel multiplies by 128 last, and its unsigned one first.
            inverse.exponent += if input.signed { 7 } else { 0 };
            for (y, &x) in y.iter_mut().zip(x) {
                let steps = inverse.apply(input.centre(x) << if input.signed { 0 } else { 7 });
                *y = (steps.clamp(-128, 127) + 128) as u8 ^ input.flip();
            }
        }
        Ok(())
    }
}

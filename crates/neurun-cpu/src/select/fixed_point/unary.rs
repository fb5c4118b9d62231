//! Functions of one 16-bit element, and changes of scale.

use neurun_kernels::{MapSteps, Multiplier, StepFunction, StepInput, TableOperands};
use nncc_core::op::{BinaryKind, Clamp, Rounding, Unary};
use nncc_core::{DType, Op};

use crate::select::quant::multiplier;
use crate::select::{HostTensor, Result, Selector, lookup};

/// Leaves the steps as they are. A left shift would overflow on the largest.
const ONE: Multiplier = Multiplier {
    mantissa: i32::MAX,
    exponent: 0,
};

impl Selector<'_> {
    pub(super) fn wide_unary(&mut self, unary: Unary, x: &HostTensor, y: &HostTensor) -> Result {
        let from = x.quant()?.0;
        let into = y.quant()?.0;
        let (function, table, clamp) = match (unary, lookup::slopes(unary, from, into)?) {
            (_, Some(([above, below], clamp))) => (
                StepFunction::Bend { above, below },
                HostTensor::absent().clone(),
                clamp,
            ),
            (Unary::Sigmoid | Unary::Tanh, _) if y.expect_quant(1.0 / 32768.0, 0).is_ok() => (
                logistic(x.symmetric_scale()?, unary == Unary::Tanh)?,
                HostTensor::table(&sigmoids())?,
                Clamp::NONE,
            ),
            (Unary::Exp | Unary::Log | Unary::Rsqrt | Unary::Gelu | Unary::GeluTanh, _) => {
                let [low, high] = ends(y.symmetric_scale()?);
                let function = lookup::real(unary)?;
                // At a pole the function stops at the end of the output's range.
                let finite = |y: f32| {
                    if y.is_infinite() {
                        y.clamp(low, high)
                    } else {
                        y
                    }
                };
                let [first, last] = ends(x.symmetric_scale()?);
                let step = (last - first) / 512.0;
                let gain = 65536.0 / (high - low);
                let at = |half: usize| {
                    first + (half / 2) as f32 * step + (half % 2) as f32 * (step / 2.0)
                };
                let table = samples(
                    |half| f64::from(finite(function(at(half))) * gain),
                    |sum| f64::from(sum as f32),
                );
                (
                    StepFunction::Sampled,
                    HostTensor::table(&table)?,
                    Clamp::NONE,
                )
            }
            _ => {
                let real = self.apply(
                    &Op::Requantize(Rounding::FixedPoint),
                    std::slice::from_ref(x),
                    DType::F32,
                )?;
                let result = self.apply(&Op::Unary(unary), &[real], DType::F32)?;
                return self.wide_quantize(&result, y, unary == Unary::Sqrt);
            }
        };
        self.push(
            MapSteps {
                input: x.step_input()?,
                function,
                output: y.step_output(clamp)?,
            },
            TableOperands {
                x,
                table: &table,
                y,
            },
        )?;
        Ok(())
    }

    pub(super) fn rescale(&mut self, x: &HostTensor, y: &HostTensor) -> Result {
        let ratio = multiplier(f64::from(x.quant()?.0) / f64::from(y.quant()?.0))?;
        self.scale_steps(x.step_input()?, ratio, x, y)
    }

    /// Rounds half away from zero, or else `down` as LiteRT's square root does.
    pub(super) fn wide_quantize(&mut self, x: &HostTensor, y: &HostTensor, down: bool) -> Result {
        let mut steps = self.combined(
            BinaryKind::Div,
            x,
            &HostTensor::number(DType::F32, y.quant()?.0.into())?,
        )?;
        if down {
            steps = self.apply(&Op::Unary(Unary::Floor), &[steps], DType::F32)?;
        }
        self.scale_steps(steps.step_input()?, ONE, &steps, y)
    }

    pub(super) fn scale_steps(
        &mut self,
        input: StepInput,
        factor: Multiplier,
        x: &HostTensor,
        y: &HostTensor,
    ) -> Result {
        let kernel = MapSteps {
            input,
            function: StepFunction::Scale(factor),
            output: y.step_output(Clamp::NONE)?,
        };
        self.push(
            kernel,
            TableOperands {
                x,
                table: HostTensor::absent(),
                y,
            },
        )
        .map(drop)
    }

    /// Here LiteRT rescales in f32, unlike in its QUANTIZE.
    pub(super) fn rescaled_concat(
        &mut self,
        axis: i64,
        parts: &[HostTensor],
        y: &HostTensor,
    ) -> Result {
        let (scale, zero_point) = y.quant()?;
        let mut parts = parts.to_vec();
        for part in parts
            .iter_mut()
            .filter(|part| part.ty.quant != y.ty.quant && !part.is_empty())
        {
            let ratio = part.quant()?.0 * (1.0 / scale);
            let zero = part.quant()?.1 as f32;
            let entry =
                |byte| ((byte as f32 * ratio - zero * ratio).round() + zero_point as f32) as u8;
            let rescaled = self.temporary(y.ty.element().shaped(part.shape().clone()));
            self.look_up(&std::array::from_fn(entry), part, &rescaled)?;
            *part = rescaled;
        }
        self.concat(axis, &parts, y)
    }
}

/// The real values of the least and the greatest int16.
fn ends(scale: f32) -> [f32; 2] {
    [scale * -32768.0, scale * 32767.0]
}

/// A table to interpolate in, from the steps of a function at each half of 512 intervals. Each
/// sample is moved by half the error that a straight line would have in the middle. `precision`
/// rounds a sum to the type in use.
pub(super) fn samples(steps: impl Fn(usize) -> f64, precision: fn(f64) -> f64) -> [i16; 513] {
    std::array::from_fn(|n| {
        let here = steps(2 * n).round();
        if n == 512 {
            return here as i16;
        }
        let error = (precision(here + steps(2 * n + 2)) / 2.0).round() - steps(2 * n + 1).round();
        (here - (error / 2.0).round()) as i16
    })
}

/// The factor has 15 bits, and is rounded down. A scale near the usual power of two counts as that.
///
/// At a coarse scale it has more, and its product with a large input wraps as in LiteRT.
fn logistic(scale: f32, tanh: bool) -> Result<StepFunction> {
    let usual = [-12.0, if tanh { -11.0 } else { -12.0 }]
        .into_iter()
        .find(|power| (scale.log2() - power).abs() < 1e-3);
    let mut factor = f64::from(usual.map_or(scale, f32::exp2)) * 3.0 * 4096.0;
    let mut shift = 0;
    while factor <= 32767.0 / 2.0 && shift < 30 {
        factor *= 2.0;
        shift += 1;
    }
    if factor > f64::from(i32::MAX) {
        decline!("the input's scale, {scale}, is too coarse");
    }
    Ok(StepFunction::Logistic {
        factor: factor as i32,
        shift,
        tanh,
    })
}

/// The sigmoid of each 24th, in 65536ths, and moved as in [`samples`].
fn sigmoids() -> [u16; 256] {
    let sigmoid = |n: f64| 65536.0 / (1.0 + libm::exp(-n / 24.0));
    std::array::from_fn(|n| match n as f64 {
        255.0 => u16::MAX,
        n => {
            (sigmoid(n) + (sigmoid(n + 0.5) - (sigmoid(n) + sigmoid(n + 1.0)) / 2.0) / 2.0).round()
                as u16
        }
    })
}

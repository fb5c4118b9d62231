//! Functions of a quantised byte, as tables. Each follows LiteRT's reference kernel step by step.

use neurun_kernels::fixed::shift_right;
use nncc_core::op::{Clamp, Rounding, Unary};

use super::quant::multiplier;
use super::{Result, Value};

pub(super) fn unary(unary: Unary, x: &Value, y: &Value) -> Result<[u8; 256]> {
    let (from, into) = (x.quant()?.0, y.quant()?.0);
    let real = |function: fn(f32) -> f32| {
        table(x, y, Clamp::NONE, |steps| (function(from * steps as f32) * (1.0 / into)).round() as i32)
    };
    match unary {
        Unary::Clamp(clamp) => {
            let multiplier = multiplier((from / into).into())?;
            table(x, y, clamp, |steps| multiplier.apply(steps))
        }
        Unary::HardSwish => table(x, y, Clamp::NONE, hard_swish(from, into)?),
        Unary::Sigmoid => real(|x| 1.0 / (1.0 + libm::expf(-x))),
        Unary::Tanh => real(libm::tanhf),
        _ => super::value::no_kernel(&[x, y]),
    }
}

pub(super) fn requantize(rounding: Rounding, x: &Value, y: &Value) -> Result<[u8; 256]> {
    let (from, into) = (x.quant()?.0, y.quant()?.0);
    let ratio = f64::from(from) / f64::from(into);
    let multiplier = multiplier(ratio)?;
    table(x, y, Clamp::NONE, |steps| match rounding {
        Rounding::FixedPoint => multiplier.apply(steps),
        Rounding::HalfAway => (f64::from(steps) * ratio).round() as i32,
        Rounding::HalfEven => (steps as f32 * from / into).round_ties_even() as i32,
    })
}

/// `function` goes from the steps above one zero point to the steps above the other.
fn table(x: &Value, y: &Value, clamp: Clamp, function: impl Fn(i32) -> i32) -> Result<[u8; 256]> {
    let (input, output) = (x.byte_input()?, y.byte_output(clamp)?);
    Ok(std::array::from_fn(|byte| {
        function(input.centre(byte as u8)).saturating_add(output.zero_point).clamp(output.min, output.max)
            as u8
    }))
}

/// In 16-bit fixed point: the input at the output's scale, times a gate that rises from 0 at -3 to 1 at 3.
fn hard_swish(from: f32, into: f32) -> Result<impl Fn(i32) -> i32> {
    let fine = from / 128.0;
    let (value, gate) = (multiplier((fine / into).into())?, multiplier((fine / (3.0 / 32768.0)).into())?);
    if value.exponent > 0 {
        decline!("the output's scale is too fine for the input's");
    }
    let saturate = |x: i64| x.clamp(-32768, 32767);
    let short = |mantissa: i32| (i64::from(mantissa) + (1 << 15)).min(i32::MAX.into()) >> 16;
    let times = move |x: i64, mantissa: i32| saturate((x * short(mantissa) + (1 << 14)) >> 15);
    Ok(move |steps: i32| {
        let x = i64::from(steps) << 7;
        let opening = match gate.exponent {
            up @ 1.. => saturate(2 * times(saturate(x << (up - 1)), gate.mantissa)),
            down => shift_right(times(x, gate.mantissa) as i32, -down as u32).into(),
        };
        let product = ((opening + (1 << 15)) >> 1) * times(x, value.mantissa) / (1 << 15);
        shift_right(product as i32, -value.exponent as u32)
    })
}

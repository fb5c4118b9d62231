//! Functions of a quantised byte, as tables. Each follows LiteRT's reference kernel step by step.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use neurun_kernels::fixed::shift_right;
use neurun_kernels::{Multiplier, inverse_root};
use nncc_core::op::{Clamp, Rounding, Unary};

use super::quant::multiplier;
use super::unary::function;
use super::{HostTensor, Result};

pub(super) fn unary(unary: Unary, x: &HostTensor, y: &HostTensor) -> Result<[u8; 256]> {
    let from = x.quant()?.0;
    let into = y.quant()?.0;
    if let Some(([above, below], clamp)) = slopes(unary, from, into)? {
        return table(x, y, clamp, |steps| {
            if steps < 0 { below } else { above }.apply(steps)
        });
    }
    match unary {
        Unary::HardSwish => table(x, y, Clamp::NONE, hard_swish(from, into)?),
        Unary::Rsqrt => table(x, y, Clamp::NONE, rsqrt(from, into)?),
        // This one alone is rounded down.
        Unary::Sqrt => table(x, y, Clamp::NONE, |steps| {
            ((from * steps as f32).sqrt() / into) as i32
        }),
        _ => {
            let function = real(unary)?;
            table(x, y, Clamp::NONE, |steps| {
                (function(from * steps as f32) * (1.0 / into)).round() as i32
            })
        }
    }
}

/// For a function that is two straight lines: the factors on the steps above and below zero, and
/// its clamp.
pub(super) fn slopes(
    unary: Unary,
    from: f32,
    into: f32,
) -> Result<Option<([Multiplier; 2], Clamp)>> {
    let (slopes, clamp) = match unary {
        Unary::Clamp(clamp) => ([1.0, 1.0], clamp),
        Unary::Abs => ([1.0, -1.0], Clamp::NONE),
        Unary::Neg => ([-1.0, -1.0], Clamp::NONE),
        Unary::LeakyRelu { slope } => ([1.0, slope], Clamp::NONE),
        _ => return Ok(None),
    };
    let [above, below] = slopes.map(|slope: f32| {
        let Multiplier { mantissa, exponent } =
            multiplier(f64::from(from) * f64::from(slope.abs()) / f64::from(into))?;
        Result::<_>::Ok(Multiplier {
            mantissa: if slope < 0.0 { -mantissa } else { mantissa },
            exponent,
        })
    });
    Ok(Some(([above?, below?], clamp)))
}

/// The function in f32, by LiteRT's formula where it has one. Outside its domain it gives its
/// limit.
pub(super) fn real(unary: Unary) -> Result<impl Fn(f32) -> f32> {
    let Some(function) = function(unary) else {
        decline!("{unary:?} is not defined for quantised values")
    };
    Ok(move |x: f32| match unary {
        Unary::Sigmoid => 1.0 / (1.0 + libm::expf(-x)),
        Unary::Tanh => libm::tanhf(x),
        Unary::Gelu => 0.5 * x * libm::erfcf(x * -FRAC_1_SQRT_2),
        Unary::GeluTanh => {
            0.5 * x
                * (1.0 + libm::tanhf(FRAC_2_SQRT_PI * FRAC_1_SQRT_2 * (x + 0.044715 * x * x * x)))
        }
        Unary::Log => function.of(x.max(0.0).into()) as f32,
        Unary::Rsqrt => 1.0 / x.max(0.0).sqrt(),
        _ => function.of(x.into()) as f32,
    })
}

pub(super) fn requantize(rounding: Rounding, x: &HostTensor, y: &HostTensor) -> Result<[u8; 256]> {
    let from = x.quant()?.0;
    let into = y.quant()?.0;
    let ratio = f64::from(from) / f64::from(into);
    let multiplier = multiplier(ratio)?;
    table(x, y, Clamp::NONE, |steps| match rounding {
        Rounding::FixedPoint => multiplier.apply(steps),
        Rounding::HalfAway => (f64::from(steps) * ratio).round() as i32,
        Rounding::HalfEven => (steps as f32 * from / into).round_ties_even() as i32,
    })
}

/// `function` goes from the steps above one zero point to the steps above the other.
fn table(
    x: &HostTensor,
    y: &HostTensor,
    clamp: Clamp,
    function: impl Fn(i32) -> i32,
) -> Result<[u8; 256]> {
    let input = x.byte_input()?;
    let output = y.byte_output(clamp)?;
    Ok(std::array::from_fn(|byte| {
        function(input.centre(byte as u8))
            .saturating_add(output.zero_point)
            .clamp(output.min, output.max) as u8
    }))
}

/// In 16-bit fixed point: the input at the output's scale, times a gate that rises from 0 at -3 to
/// 1 at 3.
fn hard_swish(from: f32, into: f32) -> Result<impl Fn(i32) -> i32> {
    let fine = from / 128.0;
    let value = multiplier((fine / into).into())?;
    let gate = multiplier((fine / (3.0 / 32768.0)).into())?;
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

/// The inverse root of the steps has 20 fractional bits.
fn rsqrt(from: f32, into: f32) -> Result<impl Fn(i32) -> i32> {
    let scale = multiplier(1.0 / f64::from(from.sqrt() * into))?;
    Ok(move |steps: i32| {
        let root = inverse_root(steps);
        let shifted = |m: Multiplier, bits| Multiplier {
            exponent: m.exponent + bits,
            ..m
        };
        if steps > 0 {
            shifted(scale, -20).apply(shifted(root, 20).apply(1))
        } else {
            i32::MAX
        }
    })
}

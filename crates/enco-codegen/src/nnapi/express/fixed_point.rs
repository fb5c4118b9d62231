//! The scales at which Android's quantised functions run, and give the integers of the kernels.

use neurun_kernels::Multiplier;
use nncc_core::op::BinaryKind;
use nncc_core::{Quant, TensorType};

use super::tensor::has_quant;
use super::{NnapiTensor, Result};

/// The farthest that a byte is from its zero point.
const MAX_STEPS: i32 = 255;

/// A sum is taken in steps of this much of its coarser input's.
const FINEST_SUM_RATIO: f32 = 1.0 / (1 << 19) as f32;

/// The logits of a softmax have 26 fractional bits.
const LOGIT_UNIT: f64 = 1.0 / (1 << 26) as f64;

/// The argument of a logistic or a tanh has 4 integer bits and 27 fractional ones.
const MAX_ARGUMENT: f64 = 15.0;
const ARGUMENT_UNIT: f64 = 1.0 / (1 << 27) as f64;

/// A bound on the errors of those functions in Android's fixed point and in the kernels' f32, each
/// about 1.5e-7.
const CURVE_ERROR: f64 = 4e-7;

/// A function of two quantised tensors with these scales.
pub(super) fn binary(kind: BinaryKind, [a, b]: [f32; 2], y: &TensorType) -> Result {
    require!(
        !kind.is_comparison(),
        "Android would compare quantised values by another rule"
    );
    let Some((output, _)) = y.quant.as_ref().and_then(Quant::uniform) else {
        return Ok(());
    };
    let is_exact = match kind {
        BinaryKind::Add | BinaryKind::Sub => {
            require!(
                output > a.max(b) * FINEST_SUM_RATIO,
                "NNAPI's output cannot have such fine steps"
            );
            true
        }
        BinaryKind::Mul => {
            require!(
                output > a * b,
                "NNAPI wants an output with coarser steps than its products"
            );
            is_precision_moot([a, b], output, MAX_STEPS * MAX_STEPS)
        }
        BinaryKind::Prelu => {
            is_precision_moot([a, 1.0], output, MAX_STEPS)
                && is_precision_moot([a, b], output, MAX_STEPS * MAX_STEPS)
        }
        _ => true,
    };
    require!(
        is_exact,
        "Android's multiplier may round some products differently"
    );
    Ok(())
}

/// Whether `a * b / output` rescales each product up to `limit` to the same byte, whichever of its
/// steps are in f32.
fn is_precision_moot([a, b]: [f32; 2], output: f32, limit: i32) -> bool {
    let ratios = [
        f64::from(a) * f64::from(b) / f64::from(output),
        f64::from(a * b) / f64::from(output),
        f64::from(a * b / output),
    ];
    let [Some(first), Some(second), Some(third)] = ratios.map(Multiplier::new) else {
        return false;
    };
    (-limit..=limit).all(|product| {
        let steps = |multiplier: Multiplier| multiplier.apply(product).clamp(-MAX_STEPS, MAX_STEPS);
        steps(first) == steps(second) && steps(first) == steps(third)
    })
}

pub(super) fn softmax(beta: f32, x: &NnapiTensor) -> Result {
    let fits = x
        .quant()
        .is_none_or(|(scale, _)| f64::from(beta) * f64::from(scale) > LOGIT_UNIT);
    require!(fits, "NNAPI's input cannot have such fine steps");
    Ok(())
}

pub(super) fn logistic(x: &NnapiTensor, y: &TensorType) -> Result {
    curve(x, y, 256, 0, |real| 1.0 / (1.0 + (-real).exp()))
}

pub(super) fn tanh(x: &NnapiTensor, y: &TensorType) -> Result {
    curve(x, y, 128, 128, f64::tanh)
}

/// Android computes `function` in fixed point, and the kernels in f32. They agree on a value that
/// is not about halfway between two outputs. `steps` and `zero_point` are those of a uint8 output.
fn curve(
    x: &NnapiTensor,
    y: &TensorType,
    steps: u16,
    zero_point: i32,
    function: fn(f64) -> f64,
) -> Result {
    has_quant(y, steps, zero_point)?;
    let Some((scale, _)) = x.quant() else {
        return Ok(());
    };
    let scale = f64::from(scale);
    require!(
        scale > ARGUMENT_UNIT,
        "NNAPI's input cannot have such fine steps"
    );
    // From this many steps on, Android gives the function's limit.
    let radius = (MAX_ARGUMENT / (scale.log2().floor() + 1.0).exp2()).floor();
    let byte =
        |real: f64| ((real * f64::from(steps)).round() as i32 + zero_point).clamp(0, MAX_STEPS);
    let agrees = (-MAX_STEPS..=MAX_STEPS).map(f64::from).all(|input| {
        let real = function(input * scale);
        let android = if input.abs() < radius {
            real
        } else {
            function(f64::INFINITY.copysign(input))
        };
        byte(real - CURVE_ERROR) == byte(android) && byte(real + CURVE_ERROR) == byte(android)
    });
    require!(
        agrees,
        "Android's fixed point may round some of its values differently"
    );
    Ok(())
}

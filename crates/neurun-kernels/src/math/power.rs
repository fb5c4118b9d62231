//! Powers.

use super::{abs, or_exactly, round, unless_below};
use crate::simd::{Floats, Ints, Simd};

/// `pow(x, 0.5)`, which differs from the square root at `-0` and at minus infinity.
#[inline(always)]
pub(crate) fn pow_half<S: Simd>(s: S, x: S::F) -> S::F {
    x.if_less(s.float(f32::MIN), s.float(f32::INFINITY), x + s.float(0.0))
        .sqrt()
}

/// It is worked in f64 and rounded once, so a power that is a float comes out exactly.
#[inline(always)]
pub(crate) fn pow<S: Simd>(s: S, base: S::F, exponent: S::F) -> S::F {
    let zero = s.float(0.0);
    let mut powers = s.to_array(abs(s, base));
    let exponents = s.to_array(exponent);
    // The loop has no branch, so the compiler vectorises it.
    for n in 0..S::LANES {
        powers[n] = exp2(log2(powers[n].into()) * f64::from(exponents[n])) as f32;
    }
    let whole = round(s, exponent);
    let half = exponent * s.float(0.5);
    let odd_sign =
        round(s, half).if_equal(half, zero, whole.if_equal(exponent, s.float(-0.0), zero));
    let signed = (s.floats(&powers).as_ints() | odd_sign.as_ints() & base.as_ints()).as_floats();
    let real = base.if_less(
        zero,
        whole.if_equal(exponent, signed, s.float(f32::NAN)),
        signed,
    );
    // Exponents near zero would show that the logarithm of zero is finite here.
    let is_hard = base.if_equal(
        zero,
        unless_below(s, s.float(0.25) / abs(s, exponent), 1.0),
        zero,
    );
    let is_hard = is_hard + unless_below(s, abs(s, base) + abs(s, exponent), f32::INFINITY);
    or_exactly(s, real, is_hard, [base, exponent], libm::powf)
}

/// Evaluates a polynomial whose coefficients are given highest first.
#[inline(always)]
fn polynomial<const N: usize>(x: f64, coefficients: [f64; N]) -> f64 {
    let mut sum = coefficients[0];
    for n in 1..N {
        sum = sum * x + coefficients[n];
    }
    sum
}

/// Adding this leaves a number's nearest integer in the low bits of the sum.
const ROUNDER: f64 = (3u64 << 51) as f64;

/// Of a positive number, to a relative error of 5e-12. Zero gives -1023.
#[inline(always)]
fn log2(x: f64) -> f64 {
    const COEFFICIENTS: [f64; 5] = [
        0.340_740_245_102_247_54,
        0.411_672_120_813_363_6,
        0.577_083_595_985_213,
        0.961_796_673_276_827_9,
        2.885_390_081_790_146_3,
    ];
    const ONE: u64 = 1f64.to_bits();
    // The biased exponent that leaves a mantissa within a factor of sqrt(2) of 1.
    let biased = (x.to_bits() + (ONE - core::f64::consts::FRAC_1_SQRT_2.to_bits())) >> 52;
    let mantissa = f64::from_bits(x.to_bits() + ONE - (biased << 52));
    let exponent = f64::from_bits(ROUNDER.to_bits() + biased) - (ROUNDER + 1023.0);
    let t = (mantissa - 1.0) / (mantissa + 1.0);
    exponent + t * polynomial(t * t, COEFFICIENTS)
}

/// To a relative error of 5e-11, as far as f32 goes.
#[inline(always)]
fn exp2(x: f64) -> f64 {
    const COEFFICIENTS: [f64; 8] = [
        1.519_615_613_023_641_8e-5,
        0.000_154_667_563_349_808_47,
        0.001_333_393_505_726_102,
        0.009_618_038_132_007_255,
        0.055_504_103_659_899_48,
        0.240_226_510_665_614_35,
        0.693_147_180_704_532_4,
        1.0,
    ];
    let x = x.clamp(-200.0, 200.0);
    let shifted = x + ROUNDER;
    let power = polynomial(x - (shifted - ROUNDER), COEFFICIENTS);
    f64::from_bits(power.to_bits().wrapping_add(shifted.to_bits() << 52))
}

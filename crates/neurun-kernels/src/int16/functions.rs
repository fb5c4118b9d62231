//! Functions in 32-bit fixed point, rounded at the same places as LiteRT's.

use core::f64::consts::{FRAC_1_SQRT_2, LN_2};

use super::steps::saturate;
use crate::Multiplier;
use crate::fixed::{mul_q31, shift_left, shift_right, twice_reciprocal};

/// A number below 1, with no integer bits.
const fn fraction(real: f64) -> i32 {
    (real * (1u64 << 31) as f64 + 0.5) as i32
}

/// `1 / sqrt(x)` by five rounds of Newton's method. Anything below 1 counts as 1.
pub fn inverse_root(x: i32) -> Multiplier {
    if x <= 1 {
        return Multiplier {
            mantissa: i32::MAX,
            exponent: 0,
        };
    }
    // A power of four brings it between 1/4 and 1, where the estimate has three integer bits.
    let pairs = (x.leading_zeros() as i32 - 1) / 2 - 1;
    let half = shift_right((if pairs < 0 { x >> 2 } else { x << (2 * pairs) }) >> 1, 1);
    let mut estimate = 1 << 28;
    for _ in 0..5 {
        let cube = shift_left(mul_q31(mul_q31(estimate, estimate), estimate), 6);
        estimate = shift_left(mul_q31(3 << 27, estimate) - mul_q31(half, cube), 3);
    }
    let mantissa = mul_q31(estimate, fraction(FRAC_1_SQRT_2));
    let exponent = pairs - 11;
    Multiplier {
        mantissa: mantissa << exponent.max(0),
        exponent: exponent.min(0),
    }
}

/// `ln(x)` with five integer bits, for `x >= 1` with `integer_bits` of them.
pub(super) fn logarithm(x: i32, integer_bits: u32) -> i32 {
    const ROOT: f64 = 1.189_207_115_002_721; // The fourth root of 2.
    // `x` is `r` times a power of two that ends in a quarter, and `r` is near `1 / ROOT`. Two ways
    // of shifting give a candidate each, and the right one is the one that does not saturate.
    let half_root = fraction(FRAC_1_SQRT_2);
    let bits = integer_bits as i32;
    let [spare, spare_below] = [x, mul_q31(x, half_root)].map(|x| x.leading_zeros() - 1);
    let r = shift_left(mul_q31(x << spare, half_root), 1).min(shift_left(x, spare_below));
    let quarters = (4 * (bits - spare as i32) - 3).max(4 * (bits - spare_below as i32) - 1);

    // A rational function of the distance from the centre gives the rest.
    let centre = fraction(1.0 / ROOT);
    let mean = ((i64::from(r) + i64::from(centre) + 1) / 2) as i32;
    let q = 2 * (r - centre);
    let square = mul_q31(q, q);
    let numerator = mul_q31(q, r) + mul_q31(mul_q31(q, square), fraction(ROOT * 11.0 / 240.0));
    let series = fraction(2.0 / ROOT - ROOT) + q + mul_q31(square, fraction(ROOT / 20.0));
    let inverse = shift_left(
        twice_reciprocal(mul_q31(mean, series) + mul_q31(q, fraction(ROOT / 4.0))),
        1,
    );
    shift_left(
        mul_q31(quarters << 23, fraction(LN_2)) + mul_q31(shift_right(numerator, 6), inverse),
        1,
    )
}

/// Multiplies a 64-bit sum by the top 16 bits of a mantissa, and rounds once, half up. The exponent
/// is below 15.
#[inline(always)]
pub(super) fn scale_wide(x: i64, Multiplier { mantissa, exponent }: Multiplier) -> i32 {
    let factor = ((i64::from(mantissa) + (1 << 15)) >> 16).min(0x7fff);
    let shift = (15 - exponent) as u32;
    let scaled = x
        .wrapping_mul(factor)
        .wrapping_add(1i64.wrapping_shl(shift - 1))
        .wrapping_shr(shift);
    scaled.clamp(i32::MIN.into(), i32::MAX.into()) as i32
}

/// The number of evenly spaced values of a function on `i16`, of which the last is for just past
/// the end.
pub(super) const SAMPLES: usize = 513;

/// Reads a function between its samples.
#[inline(always)]
pub(super) fn interpolate(samples: &[i16], x: i32) -> i32 {
    let samples = &samples[..SAMPLES];
    let x = saturate(x);
    let at = (256 + (x >> 7)) as usize % 512;
    let slope = i32::from(samples[at + 1].wrapping_sub(samples[at]));
    (i32::from(samples[at]) + ((slope * (x & 127) + 64) >> 7)) as i16 as i32
}

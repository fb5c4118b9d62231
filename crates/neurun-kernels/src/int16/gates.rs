//! The functions of an LSTM's gates, in 16-bit fixed point. They are free of branches and tables,
//! and work in `i32` so that they vectorise with the code around them. Their results have no
//! integer bits.

use super::steps::saturate;

/// As near to 1 as a result gets.
pub(super) const ONE: i32 = i16::MAX as i32;

#[inline(always)]
fn multiply(a: i32, b: i32) -> i32 {
    (a * b + (1 << 14)) >> 15
}

/// `x / 2^bits` rounded half away from zero, for magnitudes up to 2^30 and from 1 to 30 bits.
#[inline(always)]
pub(super) fn divide(x: i32, bits: u32) -> i32 {
    (x + (1 << (bits - 1)) + (x >> 31)) >> bits
}

/// `exp(x)` for `x < 0`, as [`exp_of_negative`](crate::fixed::exp_of_negative) does it in 32 bits.
#[inline(always)]
fn exp(x: i32, integer_bits: u32) -> i32 {
    // These are `exp(-1/8)` and `exp(-2^n / 4)`.
    const CENTRE: i32 = 28918;
    const FACTORS: [i32; 7] = [25520, 19875, 12055, 4435, 600, 11, 0];
    let quarter = 1 << (13 - integer_bits);
    let part = (x & (quarter - 1)) - quarter;
    let t = (part << integer_bits) + (1 << 12);
    let square = multiply(t, t);
    let high_terms = multiply(
        divide(multiply(square, square), 2) + multiply(square, t),
        (1 << 15) / 3 + 1,
    );
    let mut result = (CENTRE + multiply(CENTRE, t + divide(high_terms + square, 1))).min(ONE);
    let quarters = (part - x) >> (13 - integer_bits);
    for bit in 0..FACTORS.len() {
        result = if quarters & (1 << bit) != 0 {
            multiply(result, FACTORS[bit])
        } else {
            result
        };
    }
    if quarters >> FACTORS.len() != 0 {
        0
    } else {
        result
    }
}

/// `2 / (1 + x)` with two integer bits, by Newton's method from `48/17 - 32/17 * (1 + x) / 2`.
#[inline(always)]
fn twice_reciprocal(x: i32) -> i32 {
    let half_denominator = (x + ONE + 1) >> 1;
    let mut estimate = 23130 + multiply(half_denominator, -15420);
    for _ in 0..3 {
        estimate += multiply(estimate, (1 << 13) - multiply(half_denominator, estimate)) << 2;
    }
    estimate
}

/// For `x` with three integer bits.
#[inline(always)]
pub(super) fn sigmoid(x: i32) -> i32 {
    let upper = saturate(twice_reciprocal(exp(-x.wrapping_abs(), 3)) << 1);
    let either = if x < 0 { ONE - upper } else { upper };
    if x == 0 { 1 << 14 } else { either }
}

/// For `x` with up to six integer bits.
#[inline(always)]
pub(super) fn tanh(x: i32, integer_bits: u32) -> i32 {
    saturate((twice_reciprocal(exp(-x.wrapping_abs(), integer_bits + 1)) - (1 << 13)) << 2)
        * x.signum()
}

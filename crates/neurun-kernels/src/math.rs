//! Transcendental functions on vectors, each within a few units in the last place.

use crate::simd::{Floats, Ints, Simd};

/// Evaluates a polynomial whose coefficients are given highest first.
#[inline(always)]
pub(crate) fn polynomial<S: Simd, const N: usize>(s: S, x: S::F, coefficients: [f32; N]) -> S::F {
    let mut sum = s.float(coefficients[0]);
    for n in 1..N {
        sum = sum.mul_add(x, s.float(coefficients[n]));
    }
    sum
}

/// Splits `exp(x)` into `2^n * (1 + q)`, and returns `n` and `q`.
#[inline(always)]
fn reduce<S: Simd>(s: S, x: S::F) -> (S::I, S::F) {
    // ln 2 in two parts, of which the first has so few bits that its multiples are exact.
    const LN_2_HIGH: f32 = 355.0 / 512.0;
    const LN_2_LOW: f32 = (core::f64::consts::LN_2 - LN_2_HIGH as f64) as f32;
    let n = (x * s.float(core::f32::consts::LOG2_E)).round();
    let whole = n.to_floats();
    let r = whole.mul_add(s.float(-LN_2_LOW), whole.mul_add(s.float(-LN_2_HIGH), x));
    let tail = polynomial(s, r, [1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5]);
    (n, (r * r).mul_add(tail, r))
}

/// `2^n` for `n` in `-126..=127`, and zero for -127.
#[inline(always)]
fn power_of_two<S: Simd>(s: S, n: S::I) -> S::F {
    ((n + s.int(127)) << s.int(23)).as_floats()
}

/// `exp(x)` for `x <= 0`, with results below the normal range flushed to zero.
#[inline(always)]
pub(crate) fn exp_of_negative<S: Simd>(s: S, x: S::F) -> S::F {
    let (n, q) = reduce(s, x.at_least(s.float(-88.0)));
    let scale = power_of_two(s, n);
    q.mul_add(scale, scale)
}

#[inline(always)]
pub(crate) fn abs<S: Simd>(s: S, x: S::F) -> S::F {
    (x.as_ints() & s.int(i32::MAX)).as_floats()
}

/// `magnitude`, which is not negative, with the sign of `x`.
#[inline(always)]
pub(crate) fn with_sign_of<S: Simd>(s: S, magnitude: S::F, x: S::F) -> S::F {
    (magnitude.as_ints() | (x.as_ints() & s.int(i32::MIN))).as_floats()
}

#[inline(always)]
pub(crate) fn sigmoid<S: Simd>(s: S, x: S::F) -> S::F {
    let (zero, one) = (s.float(0.0), s.float(1.0));
    let small = exp_of_negative(s, zero - abs(s, x));
    x.if_less(zero, small, one) / (one + small)
}

#[inline(always)]
pub(crate) fn tanh<S: Simd>(s: S, x: S::F) -> S::F {
    // From `exp(-2|x|) - 1`, which keeps its precision near zero.
    let (n, q) = reduce(s, (abs(s, x) * s.float(-2.0)).at_least(s.float(-40.0)));
    let scale = power_of_two(s, n);
    let less_one = q.mul_add(scale, scale - s.float(1.0));
    with_sign_of(s, abs(s, less_one / (less_one + s.float(2.0))), x)
}

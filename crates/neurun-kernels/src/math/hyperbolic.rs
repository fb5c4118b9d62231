//! The hyperbolic functions and their inverses.

use core::f32::consts::LN_2;

use super::{abs, expm1_of_bounded, log1p, scaled_exp, with_sign_of};
use crate::simd::{Floats, Simd};

/// From here on a square swallows a one.
const LARGE: f32 = (1 << 24) as f32;

#[inline(always)]
pub(crate) fn sinh<S: Simd>(s: S, x: S::F) -> S::F {
    let magnitude = abs(s, x);
    let share = abs(s, expm1_of_bounded(s, magnitude * s.float(-2.0)));
    with_sign_of(s, scaled_exp(s, magnitude, -1) * share, x)
}

#[inline(always)]
pub(crate) fn cosh<S: Simd>(s: S, x: S::F) -> S::F {
    let half = scaled_exp(s, abs(s, x), -1);
    half + s.float(0.25) / half
}

#[inline(always)]
pub(crate) fn tanh<S: Simd>(s: S, x: S::F) -> S::F {
    let less_one = expm1_of_bounded(s, abs(s, x) * s.float(-2.0));
    with_sign_of(s, abs(s, less_one / (less_one + s.float(2.0))), x)
}

/// `log1p(excess)`, or `log(2 * x)` where `x` is so large that the excess may have overflowed.
#[inline(always)]
fn area<S: Simd>(s: S, x: S::F, excess: S::F) -> S::F {
    let large = s.float(LARGE);
    log1p(s, large.if_less(x, x, excess)) + large.if_less(x, s.float(LN_2), s.float(0.0))
}

#[inline(always)]
pub(crate) fn asinh<S: Simd>(s: S, x: S::F) -> S::F {
    let one = s.float(1.0);
    let magnitude = abs(s, x);
    let square = x * x;
    let excess = magnitude + square / (one + (one + square).sqrt());
    with_sign_of(s, area(s, magnitude, excess), x)
}

#[inline(always)]
pub(crate) fn acosh<S: Simd>(s: S, x: S::F) -> S::F {
    let one = s.float(1.0);
    area(s, x, (x - one) + (x - one).sqrt() * (x + one).sqrt())
}

#[inline(always)]
pub(crate) fn atanh<S: Simd>(s: S, x: S::F) -> S::F {
    let magnitude = abs(s, x);
    let excess = (magnitude + magnitude) / (s.float(1.0) - magnitude);
    with_sign_of(s, log1p(s, excess) * s.float(0.5), x)
}

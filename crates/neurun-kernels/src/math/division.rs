//! Remainders, which are exact.

use super::{abs, or_exactly, round, unless_below, with_sign_of};
use crate::simd::{Floats, Simd};

/// With the sign of `a`.
#[inline(always)]
pub(crate) fn rem<S: Simd>(s: S, a: S::F, b: S::F) -> S::F {
    let zero = s.float(0.0);
    let dividend = abs(s, a);
    let divisor = abs(s, b);
    // The nearest whole quotient is at most one too large, so what is left is a float.
    let quotient = round(s, dividend / divisor);
    let left = (zero - quotient).mul_add(divisor, dividend);
    let quick = with_sign_of(s, left.if_less(zero, left + divisor, left), a);
    let limit = if S::FUSES { 1 << 22 } else { 0 };
    let is_hard = unless_below(s, divisor.mul_add(zero, quotient), limit as f32);
    or_exactly(s, quick, is_hard, [a, b], libm::fmodf)
}

/// With the sign of `b`.
#[inline(always)]
pub(crate) fn floor_mod<S: Simd>(s: S, a: S::F, b: S::F) -> S::F {
    let zero = s.float(0.0);
    let rest = rem(s, a, b);
    let moved = (rest * with_sign_of(s, s.float(1.0), b)).if_less(zero, rest + b, rest);
    rest.if_equal(zero, with_sign_of(s, zero, b), moved)
}

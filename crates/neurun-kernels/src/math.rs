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

/// `exp(x)` for `x <= 0`.
#[inline(always)]
pub(crate) fn exp_of_negative<S: Simd>(s: S, x: S::F) -> S::F {
    // The power of two is raised by this much at first, so that it is normal even where the result
    // is not.
    const LIFT: i32 = 24;
    // Here the raised power is exactly zero, so masked logits take no slow path through subnormal
    // numbers.
    const FLOOR: f32 = -(127 + LIFT) as f32 * core::f32::consts::LN_2;
    let (n, q) = reduce(s, x.at_least(s.float(FLOOR)));
    let scale = power_of_two(s, n + s.int(LIFT));
    q.mul_add(scale, scale) * s.float(1.0 / (1 << LIFT) as f32)
}

/// `2^x` for `x` up to 128, in two thirds of the work of [`exp_of_negative`]. Results that would be
/// subnormal are zero.
#[inline(always)]
fn exp2_quickly<S: Simd>(s: S, x: S::F) -> S::F {
    // Adding this leaves the nearest integer in the low bits, with the bias of an exponent.
    const SHIFTER: f32 = (3 << 22) as f32 + 127.0;
    // The least greatest relative error from -0.5 to 0.5, which is 1e-7.
    const COEFFICIENTS: [f32; 6] = [
        0.001_326_472_7,
        0.009_671_513,
        0.055_507_336,
        0.240_222_42,
        0.693_146_97,
        1.0,
    ];
    let x = x.at_least(s.float(-127.0));
    let shifted = x + s.float(SHIFTER);
    let fraction = x - (shifted - s.float(SHIFTER));
    polynomial(s, fraction, COEFFICIENTS) * (shifted.as_ints() << s.int(23)).as_floats()
}

/// `exp(x)` for `x <= 0`, as the weight of a softmax, where its small results hardly count.
#[inline(always)]
pub(crate) fn exp_as_weight<S: Simd>(s: S, x: S::F) -> S::F {
    exp2_quickly(s, x * s.float(core::f32::consts::LOG2_E))
}

/// `x * sigmoid(gate)`
#[inline(always)]
pub(crate) fn gated<S: Simd>(s: S, x: S::F, gate: S::F) -> S::F {
    let exponent = gate * s.float(-core::f32::consts::LOG2_E);
    x / (s.float(1.0) + exp2_quickly(s, exponent.at_most(s.float(128.0))))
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
    let zero = s.float(0.0);
    let one = s.float(1.0);
    let small = exp_of_negative(s, zero - abs(s, x));
    x.if_less(zero, small, one) / (one + small)
}

#[inline(always)]
pub(crate) fn tanh<S: Simd>(s: S, x: S::F) -> S::F {
    let less_one = expm1_of_negative(s, abs(s, x) * s.float(-2.0));
    with_sign_of(s, abs(s, less_one / (less_one + s.float(2.0))), x)
}

/// `pow(x, 0.5)`, which differs from the square root at `-0` and at minus infinity.
#[inline(always)]
pub(crate) fn pow_half<S: Simd>(s: S, x: S::F) -> S::F {
    x.if_less(s.float(f32::MIN), s.float(f32::INFINITY), x + s.float(0.0))
        .sqrt()
}

#[inline(always)]
pub(crate) fn negate<S: Simd>(s: S, x: S::F) -> S::F {
    (x.as_ints() ^ s.int(i32::MIN)).as_floats()
}

/// To the nearest integer, ties to even.
#[inline(always)]
pub(crate) fn round<S: Simd>(s: S, x: S::F) -> S::F {
    // From here on every float is whole.
    let whole = s.float((1 << 23) as f32);
    let magnitude = abs(s, x);
    magnitude.if_less(whole, with_sign_of(s, magnitude + whole - whole, x), x)
}

#[inline(always)]
pub(crate) fn floor<S: Simd>(s: S, x: S::F) -> S::F {
    let nearest = round(s, x);
    x.if_less(nearest, nearest - s.float(1.0), nearest)
}

#[inline(always)]
pub(crate) fn exp<S: Simd>(s: S, x: S::F) -> S::F {
    let (n, q) = reduce(s, x.clamp(s.float(-104.0), s.float(89.0)));
    // In two halves, since the whole power may not be a float.
    let half = n >> s.int(1);
    let scale = power_of_two(s, half);
    q.mul_add(scale, scale) * power_of_two(s, n - half)
}

/// `exp(x) - 1` for `x <= 0`, which keeps its precision near zero.
#[inline(always)]
pub(crate) fn expm1_of_negative<S: Simd>(s: S, x: S::F) -> S::F {
    let (n, q) = reduce(s, x.at_least(s.float(-40.0)));
    let scale = power_of_two(s, n);
    q.mul_add(scale, scale - s.float(1.0))
}

/// `log(1 + x)` for `x` in `-0.3..=1`, by the series of `2 * atanh(x / (x + 2))`.
#[inline(always)]
pub(crate) fn log1p_of_fraction<S: Simd>(s: S, x: S::F) -> S::F {
    let t = x / (x + s.float(2.0));
    t * polynomial(
        s,
        t * t,
        [
            2.0 / 13.0,
            2.0 / 11.0,
            2.0 / 9.0,
            2.0 / 7.0,
            2.0 / 5.0,
            2.0 / 3.0,
            2.0,
        ],
    )
}

#[inline(always)]
pub(crate) fn log<S: Simd>(s: S, x: S::F) -> S::F {
    let zero = s.float(0.0);
    let normal = s.float(f32::MIN_POSITIVE);
    let bits = x
        .if_less(normal, x * s.float((1 << 23) as f32), x)
        .as_ints();
    // The exponent that leaves a mantissa within a factor of sqrt(2) of 1.
    let exponent = (bits - s.float(core::f32::consts::FRAC_1_SQRT_2).as_ints()) >> s.int(23);
    let fraction = (bits - (exponent << s.int(23))).as_floats() - s.float(1.0);
    let exponent = exponent.to_floats() - x.if_less(normal, s.float(23.0), zero);
    let finite = exponent.mul_add(
        s.float(core::f32::consts::LN_2),
        log1p_of_fraction(s, fraction),
    );
    let not_positive = x.if_less(zero, s.float(f32::NAN), s.float(f32::NEG_INFINITY));
    x.if_less(
        s.float(f32::INFINITY),
        zero.if_less(x, finite, not_positive),
        x,
    )
}

/// `1 - erf(x)` for `x >= 0`, to within 3e-7: formula 7.1.26 of Abramowitz and Stegun.
#[inline(always)]
fn erfc<S: Simd>(s: S, x: S::F) -> S::F {
    let t = s.float(1.0) / x.mul_add(s.float(0.327_591_1), s.float(1.0));
    let series = polynomial(
        s,
        t,
        [
            1.061_405_4,
            -1.453_152_1,
            1.421_413_8,
            -0.284_496_72,
            0.254_829_6,
        ],
    );
    series * t * exp_of_negative(s, negate(s, x * x))
}

#[inline(always)]
pub(crate) fn erf<S: Simd>(s: S, x: S::F) -> S::F {
    // Near zero the subtraction would lose all precision, and Taylor's series is short.
    let series = polynomial(
        s,
        x * x,
        [
            -1.0 / 1320.0,
            1.0 / 216.0,
            -1.0 / 42.0,
            0.1,
            -1.0 / 3.0,
            1.0,
        ],
    );
    let near = x * s.float(core::f32::consts::FRAC_2_SQRT_PI) * series;
    abs(s, x).if_less(
        s.float(0.5),
        near,
        with_sign_of(s, s.float(1.0) - erfc(s, abs(s, x)), x),
    )
}

#[inline(always)]
pub(crate) fn gelu<S: Simd>(s: S, x: S::F) -> S::F {
    // The logarithm of the normal distribution's tail, fitted so that the result is within 6e-8. It
    // falls without end.
    const LOG2_TAIL: [f32; 9] = [
        -7.001_39e-7,
        1.479_802_8e-5,
        -7.512_522e-5,
        -0.000_388_188_08,
        0.007_364_156,
        -0.052_680_62,
        -0.459_157_1,
        -1.151_109_7,
        -1.0,
    ];
    let tail = exp2_quickly(s, polynomial(s, abs(s, x), LOG2_TAIL));
    x * x.if_less(s.float(0.0), tail, s.float(1.0) - tail)
}

//! Transcendental functions on vectors, each within a few units in the last place.

mod circular;
mod division;
mod hyperbolic;
mod power;

pub(crate) use self::circular::*;
pub(crate) use self::division::*;
pub(crate) use self::hyperbolic::*;
pub(crate) use self::power::*;
use crate::simd::{Floats, Ints, MAX_LANES, Simd};

/// `quick`, but for the lanes where `is_hard` is negative, which get `exact` of their arguments.
#[inline(always)]
fn or_exactly<S: Simd>(
    s: S,
    quick: S::F,
    is_hard: S::F,
    [a, b]: [S::F; 2],
    exact: fn(f32, f32) -> f32,
) -> S::F {
    #[cold]
    #[inline(never)]
    fn mend(
        results: &mut [f32],
        [is_hard, a, b]: &[[f32; MAX_LANES]; 3],
        exact: fn(f32, f32) -> f32,
    ) {
        for n in (0..results.len()).filter(|&n| is_hard[n].is_sign_negative()) {
            results[n] = exact(a[n], b[n]);
        }
    }
    if !is_hard.as_ints().any_negative() {
        return quick;
    }
    let mut results = s.to_array(quick);
    mend(
        &mut results[..S::LANES],
        &[s.to_array(is_hard), s.to_array(a), s.to_array(b)],
        exact,
    );
    s.floats(&results)
}

/// Negative where `x` is not below `limit`, as NaN is not.
#[inline(always)]
fn unless_below<S: Simd>(s: S, x: S::F, limit: f32) -> S::F {
    x.if_less(s.float(limit), s.float(0.0), s.float(-1.0))
}

/// Evaluates a polynomial whose coefficients are given highest first.
#[inline(always)]
pub(crate) fn polynomial<S: Simd, const N: usize>(s: S, x: S::F, coefficients: [f32; N]) -> S::F {
    let mut sum = s.float(coefficients[0]);
    for n in 1..N {
        sum = sum.mul_add(x, s.float(coefficients[n]));
    }
    sum
}

/// Splits `exp(x)` into `2^n * (1 + q)`. It returns `n` plus [`SHIFTER`], and `q`.
#[inline(always)]
fn reduce<S: Simd>(s: S, x: S::F) -> (S::F, S::F) {
    // ln 2 in two parts, of which the first has so few bits that its multiples are exact.
    const LN_2_HIGH: f32 = 355.0 / 512.0;
    const LN_2_LOW: f32 = (core::f64::consts::LN_2 - LN_2_HIGH as f64) as f32;
    let shifted = x.mul_add(s.float(core::f32::consts::LOG2_E), s.float(SHIFTER));
    let whole = shifted - s.float(SHIFTER);
    let r = whole.mul_add(s.float(-LN_2_LOW), whole.mul_add(s.float(-LN_2_HIGH), x));
    let tail = polynomial(s, r, [1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5]);
    (shifted, (r * r).mul_add(tail, r))
}

/// Adding this leaves the nearest integer in the low bits, with the bias of an exponent.
const SHIFTER: f32 = (3 << 22) as f32 + 127.0;

/// `2^n` from `n` plus [`SHIFTER`], for `n` in `-126..=127`. It is zero for -127.
#[inline(always)]
fn power_of_two<S: Simd>(s: S, shifted: S::F) -> S::F {
    (shifted.as_ints() << s.int(23)).as_floats()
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
    let scale = power_of_two(s, n + s.float(LIFT as f32));
    q.mul_add(scale, scale) * s.float(1.0 / (1 << LIFT) as f32)
}

/// `2^x` for `x` up to 128, in two thirds of the work of [`exp_of_negative`]. Results that would be
/// subnormal are zero.
#[inline(always)]
fn exp2_quickly<S: Simd>(s: S, x: S::F) -> S::F {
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
    polynomial(s, fraction, COEFFICIENTS) * power_of_two(s, shifted)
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
pub(crate) fn mish<S: Simd>(s: S, x: S::F) -> S::F {
    // From 20 on the gate is 1, and further on its parts would overflow.
    let power = exp(s, x.at_most(s.float(20.0)));
    let excess = power * (power + s.float(2.0));
    x * (excess / (excess + s.float(2.0)))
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
pub(crate) fn ceil<S: Simd>(s: S, x: S::F) -> S::F {
    negate(s, floor(s, negate(s, x)))
}

#[inline(always)]
pub(crate) fn sign<S: Simd>(s: S, x: S::F) -> S::F {
    let zero = s.float(0.0);
    x.if_less(zero, s.float(-1.0), zero.if_less(x, s.float(1.0), x + zero))
}

/// To the nearest float16, ties to even.
#[inline(always)]
pub(crate) fn round_to_half<S: Simd>(s: S, x: S::F) -> S::F {
    const LARGEST: f32 = 65504.0;
    const LEAST_NORMAL: f32 = 1.0 / (1 << 14) as f32;
    const DROPPED_BITS: i32 = 13;
    // Adding a power of two whose last place is the half's own rounds there.
    let magnitude = abs(s, x).at_most(s.float(2.0 * LARGEST));
    let exponent = magnitude.at_least(s.float(LEAST_NORMAL)).as_ints() & s.int(0xff << 23);
    let rounder = (exponent + s.int(DROPPED_BITS << 23)).as_floats();
    let rounded = magnitude + rounder - rounder;
    let bounded = s
        .float(LARGEST)
        .if_less(rounded, s.float(f32::INFINITY), rounded);
    with_sign_of(s, bounded, x)
}

#[inline(always)]
pub(crate) fn exp<S: Simd>(s: S, x: S::F) -> S::F {
    scaled_exp(s, x, 0)
}

/// `exp(x) * 2^power`, for a power of 0 or -1.
#[inline(always)]
fn scaled_exp<S: Simd>(s: S, x: S::F, power: i32) -> S::F {
    let (n, q) = reduce(s, x.clamp(s.float(-104.0), s.float(90.0)));
    s.times_power_of_two(q + s.float(1.0), n - s.float(SHIFTER - power as f32))
}

/// `exp(x) - 1` for `x` up to 88, which keeps its precision near zero.
#[inline(always)]
pub(crate) fn expm1_of_bounded<S: Simd>(s: S, x: S::F) -> S::F {
    let (n, q) = reduce(s, x.at_least(s.float(-40.0)));
    let scale = power_of_two(s, n);
    q.mul_add(scale, scale - s.float(1.0))
}

#[inline(always)]
pub(crate) fn expm1<S: Simd>(s: S, x: S::F) -> S::F {
    // From here on the one no longer counts.
    let large = s.float(40.0);
    large.if_less(x, exp(s, x), expm1_of_bounded(s, x.at_most(large)))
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

#[inline(always)]
pub(crate) fn log1p<S: Simd>(s: S, x: S::F) -> S::F {
    let one = s.float(1.0);
    let sum = x + one;
    // The slope of the logarithm, times what the sum has lost. At either end it is NaN.
    let correction = (x - (sum - one)) / sum;
    log(s, sum) + correction.if_equal(correction, correction, s.float(0.0))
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

/// `x * factor + addend` with one rounding. In software that takes `f64`.
#[inline(always)]
pub(crate) fn fused(x: f32, factor: f32, addend: f32) -> f32 {
    cfg_select! {
        all(target_arch = "arm", target_abi = "eabihf", any(feature = "dsp", feature = "helium")) => {
            let sum: u32;
            // SAFETY: every floating-point unit of these cores has the instruction. Rust names its
            // registers as operands only if it has double precision.
            unsafe {
                core::arch::asm!(
                    "vmov s0, s1, {x}, {factor}",
                    "vmov s2, {sum}",
                    "vfma.f32 s2, s0, s1",
                    "vmov {sum}, s2",
                    x = in(reg) x.to_bits(), factor = in(reg) factor.to_bits(), sum = inout(reg) addend.to_bits() => sum,
                    out("s0") _, out("s1") _, out("s2") _,
                    options(pure, nomem, nostack),
                );
            }
            f32::from_bits(sum)
        }
        _ => libm::fmaf(x, factor, addend),
    }
}

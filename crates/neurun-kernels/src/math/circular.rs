//! The trigonometric functions and their inverses.

use core::f32::consts::{FRAC_1_PI, FRAC_PI_2};

use super::{abs, or_exactly, polynomial, unless_below, with_sign_of};
use crate::simd::{Floats, Ints, Simd};

/// `sin(x - quarter_turns * pi / 2)`, where that angle is hardly over a quarter turn from zero. Its
/// sign is flipped where `flips` is odd.
#[inline(always)]
fn reduced_sin<S: Simd>(s: S, x: S::F, quarter_turns: S::F, flips: S::I) -> S::F {
    // This is Cody and Waite's reduction. Without a fused multiply-add, the parts of a quarter turn
    // have so few bits that their multiples are exact.
    let parts: &[f32] = if S::FUSES {
        &[FRAC_PI_2, -4.371_139e-8, -1.715_124_5e-15]
    } else {
        &[
            201.0 / 128.0,
            2029.0 / (1u64 << 22) as f32,
            1297.0 / (1u64 << 34) as f32,
            2.563_344e-12,
        ]
    };
    let mut angle = x;
    for n in 0..parts.len() {
        angle = quarter_turns.mul_add(s.float(-parts[n]), angle);
    }
    // The least greatest relative error up to 1.6, which is 8e-9.
    const COEFFICIENTS: [f32; 4] = [
        2.600_170_8e-6,
        -0.000_198_071_59,
        0.008_333_035,
        -0.166_666_58,
    ];
    let square = angle * angle;
    let sine = angle * square.mul_add(polynomial(s, square, COEFFICIENTS), s.float(1.0));
    (sine.as_ints() ^ flips << s.int(31)).as_floats()
}

#[inline(always)]
fn quick_sin<S: Simd>(s: S, x: S::F) -> S::F {
    let magnitude = abs(s, x);
    let half_turns = (magnitude * s.float(FRAC_1_PI)).round();
    let flips = half_turns ^ x.as_ints() >> s.int(31);
    reduced_sin(s, magnitude, (half_turns + half_turns).to_floats(), flips)
}

#[inline(always)]
fn quick_cos<S: Simd>(s: S, x: S::F) -> S::F {
    let half_turns = x.mul_add(s.float(FRAC_1_PI), s.float(0.5)).round();
    reduced_sin(
        s,
        x,
        (half_turns + half_turns - s.int(1)).to_floats(),
        half_turns,
    )
}

/// `quick`, or `exact` of an angle that is too large for [`reduced_sin`].
#[inline(always)]
fn of_any_angle<S: Simd>(s: S, x: S::F, quick: S::F, exact: fn(f32, f32) -> f32) -> S::F {
    let limit = if S::FUSES { 1 << 18 } else { 1 << 13 };
    or_exactly(
        s,
        quick,
        unless_below(s, abs(s, x), limit as f32),
        [x, x],
        exact,
    )
}

#[inline(always)]
pub(crate) fn sin<S: Simd>(s: S, x: S::F) -> S::F {
    of_any_angle(s, x, quick_sin(s, x), |x, _| libm::sinf(x))
}

#[inline(always)]
pub(crate) fn cos<S: Simd>(s: S, x: S::F) -> S::F {
    // The polynomial would miss the peak by a last bit.
    let quick = abs(s, x).if_less(s.float(1e-4), s.float(1.0), quick_cos(s, x));
    of_any_angle(s, x, quick, |x, _| libm::cosf(x))
}

#[inline(always)]
pub(crate) fn tan<S: Simd>(s: S, x: S::F) -> S::F {
    of_any_angle(s, x, quick_sin(s, x) / quick_cos(s, x), |x, _| {
        libm::tanf(x)
    })
}

/// `atan(rise / run)`, where neither is negative and not both are zero or infinite.
#[inline(always)]
fn first_quadrant<S: Simd>(s: S, rise: S::F, run: S::F) -> S::F {
    // The least greatest relative error up to 1, which is 2e-8.
    const COEFFICIENTS: [f32; 8] = [
        0.002_920_691,
        -0.016_367_923,
        0.043_211_85,
        -0.075_522_14,
        0.106_660_046,
        -0.142_110_56,
        0.199_937_73,
        -0.333_331_53,
    ];
    let ratio = run.if_less(rise, run, rise) / run.if_less(rise, rise, run);
    let square = ratio * ratio;
    let angle = (ratio * square).mul_add(polynomial(s, square, COEFFICIENTS), ratio);
    run.if_less(rise, s.float(FRAC_PI_2) - angle, angle)
}

#[inline(always)]
pub(crate) fn atan<S: Simd>(s: S, x: S::F) -> S::F {
    with_sign_of(s, first_quadrant(s, abs(s, x), s.float(1.0)), x)
}

#[inline(always)]
pub(crate) fn asin<S: Simd>(s: S, x: S::F) -> S::F {
    let one = s.float(1.0);
    let cosine = ((one - x) * (one + x)).sqrt();
    with_sign_of(s, first_quadrant(s, abs(s, x), cosine), x)
}

#[inline(always)]
pub(crate) fn acos<S: Simd>(s: S, x: S::F) -> S::F {
    let one = s.float(1.0);
    let half = first_quadrant(s, (one - x).sqrt(), (one + x).sqrt());
    half + half
}

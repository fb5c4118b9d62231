//! Fixed-point arithmetic on single numbers, with the roundings of LiteRT's reference kernels.

/// A real factor, `mantissa * 2^(exponent - 31)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Multiplier {
    /// Not negative, and as a rule at least 2^30.
    pub mantissa: i32,
    /// From -31 to 30.
    pub exponent: i32,
}

impl Multiplier {
    /// The nearest to `real`, unless that is negative, NaN or 2^30 and more. A tiny factor becomes
    /// zero.
    pub fn new(real: f64) -> Option<Self> {
        if !(0.0..f64::INFINITY).contains(&real) {
            return None;
        }
        let (fraction, exponent) = libm::frexp(real);
        let (mantissa, exponent) = match libm::round(fraction * (1u64 << 31) as f64) as i64 {
            0x8000_0000 => (1 << 30, exponent + 1),
            mantissa => (mantissa as i32, exponent),
        };
        match exponent {
            ..-31 => Some(Self {
                mantissa: 0,
                exponent: 0,
            }),
            31.. => None,
            _ => Some(Self { mantissa, exponent }),
        }
    }

    /// Multiplies, rounding twice.
    #[inline]
    pub fn apply(self, x: i32) -> i32 {
        shift_right(
            mul_q31(x.wrapping_shl(self.exponent.max(0) as u32), self.mantissa),
            (-self.exponent).max(0) as u32,
        )
    }
}

/// The product of two numbers with 31 fractional bits, rounded half up. It saturates.
#[inline]
pub fn mul_q31(a: i32, b: i32) -> i32 {
    ((i64::from(a) * i64::from(b) + (1 << 30)) >> 31).min(i32::MAX.into()) as i32
}

/// `x / 2^bits`, rounded half away from zero, for up to 62 bits.
#[inline]
pub fn shift_right(x: i32, bits: u32) -> i32 {
    if bits == 0 {
        x
    } else {
        ((i64::from(x) + (1 << (bits - 1)) - i64::from(x < 0)) >> bits) as i32
    }
}

/// `x * 2^bits`, saturating.
#[inline]
pub fn shift_left(x: i32, bits: u32) -> i32 {
    (i64::from(x) << bits).clamp(i32::MIN.into(), i32::MAX.into()) as i32
}

/// `x` times the `f64` with these bits, rounded as an `f64` and then half away from zero. The
/// factor is finite and not negative, and a result past 65,536 may be any that is no nearer to zero.
pub fn scale_half_away(x: i32, factor: u64) -> i32 {
    let Some(magnitude) = core::num::NonZeroU32::new(x.unsigned_abs()) else {
        return 0;
    };
    let zeros = magnitude.leading_zeros();
    let mantissa = factor & ((1 << 52) - 1) | 1 << 52;
    let filled = u64::from(magnitude.get() << zeros);
    // The first 60 or 61 bits of the product. Half of an `f64`'s last place takes it to a tie if
    // rounding would.
    let top = ((filled * (mantissa >> 32)) << 8) + ((filled * (mantissa & 0xffff_ffff)) >> 24);
    let upper = ((top + (64 << (top >> 60))) >> 32) as u32;
    let shift = (1075 - 24 - 32 + zeros as i32 - (factor >> 52) as i32).clamp(11, 31);
    (((upper >> (shift - 1)) + 1) >> 1) as i32 * x.signum()
}

/// `real` with this many integer bits beside the sign.
fn constant(real: f64, integer_bits: u32) -> i32 {
    libm::round(real * (1u64 << (31 - integer_bits)) as f64) as i32
}

/// `exp(x)` with no integer bits, for `x <= 0` with `integer_bits` of them.
pub fn exp_of_negative(x: i32, integer_bits: u32) -> i32 {
    if x == 0 {
        return i32::MAX;
    }
    // A Taylor series about -1/8 covers the last quarter, and each higher bit contributes one
    // factor.
    let quarter = 1 << (29 - integer_bits);
    let part = (x & (quarter - 1)) - quarter;
    let t = shift_left(part, integer_bits) + (1 << 28);
    let square = mul_q31(t, t);
    let high_terms = mul_q31(
        shift_right(mul_q31(square, square), 2) + mul_q31(square, t),
        constant(1.0 / 3.0, 0),
    );
    let centre = constant(libm::exp(-0.125), 0);
    let mut result = centre.wrapping_add(mul_q31(centre, t + shift_right(high_terms + square, 1)));
    let rest = part.wrapping_sub(x);
    for bit in 0..(integer_bits + 2).min(7) {
        if rest & (quarter << bit) != 0 {
            result = mul_q31(result, constant(libm::exp(-0.25 * f64::from(1 << bit)), 0));
        }
    }
    if integer_bits > 5 && x < -(1 << (36 - integer_bits)) {
        0
    } else {
        result
    }
}

/// `2 / (1 + x)` with two integer bits, for `x` in `0..1` with none: three rounds of Newton's
/// method.
pub fn twice_reciprocal(x: i32) -> i32 {
    const START: i32 = (48.0 / 17.0 * (1 << 29) as f64 + 0.5) as i32;
    const SLOPE: i32 = -((32.0 / 17.0 * (1 << 29) as f64 + 0.5) as i32);
    let half_denominator = ((i64::from(x) + i64::from(i32::MAX) + 1) / 2) as i32;
    let mut estimate = START + mul_q31(half_denominator, SLOPE);
    for _ in 0..3 {
        let error = (1 << 29) - mul_q31(half_denominator, estimate);
        estimate += shift_left(mul_q31(estimate, error), 2);
    }
    estimate
}

/// `1 / x` for a positive `x` with `integer_bits`: a number with none, and the bits to shift it
/// right by.
pub fn reciprocal(x: i32, integer_bits: u32) -> (i32, i32) {
    let zeros = x.leading_zeros();
    let excess = ((x as u32).wrapping_shl(zeros) & !(1 << 31)) as i32;
    (
        shift_left(twice_reciprocal(excess), 1),
        integer_bits as i32 - zeros as i32,
    )
}

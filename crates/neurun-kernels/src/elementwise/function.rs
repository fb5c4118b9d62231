//! Functions of one real number.

use core::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, FRAC_2_SQRT_PI, SQRT_2};

use crate::math;
use crate::simd::{Floats, Simd};

/// A function of one real number. NaN gives NaN.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub enum Function {
    Clamp { min: f32, max: f32 },
    HardSigmoid { slope: f32, offset: f32 },
    LeakyRelu { slope: f32 },
    Elu { alpha: f32 },
    HardSwish,
    Sigmoid,
    Swish,
    Mish,
    Softplus,
    Gelu,
    GeluTanh,
    Round,
    Floor,
    Ceil,
    Abs,
    Neg,
    Sign,
    Square,
    Sqrt,
    Rsqrt,
    PowHalf,
    PowMinusHalf,
    Reciprocal,
    Exp,
    Expm1,
    Log,
    Log1p,
    Erf,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Tanh,
    Asinh,
    Acosh,
    Atanh,
}

/// Functions that end a kernel's work, in order. Those that are given come first.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Functions(pub [Option<Function>; Functions::CAPACITY]);

impl Functions {
    /// The most that there is room for.
    pub const CAPACITY: usize = 3;

    /// Whether there are none.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.0[0].is_none()
    }

    /// Applies them in place to `rows` runs of `len` floats, which start `pitch` apart.
    #[inline(always)]
    pub(crate) unsafe fn apply<S: Simd>(&self, s: S, y: *mut f32, [rows, len, pitch]: [usize; 3]) {
        for function in &self.0 {
            let Some(function) = function else { break };
            // SAFETY: the caller vouches for the runs.
            unsafe { function.map(s, (y, pitch), (y, pitch), [rows, len], y) };
        }
    }
}

/// The factor on the cube in GELU's approximation.
const GELU_CUBE: f64 = 0.044715;

impl Function {
    /// The definition.
    pub fn of(self, x: f64) -> f64 {
        let clamp = |x: f64, min: f64, max: f64| {
            let x = if x < min { min } else { x };
            if x > max { max } else { x }
        };
        let sigmoid = |x: f64| 1.0 / (1.0 + libm::exp(-x));
        match self {
            Self::Clamp { min, max } => clamp(x, min.into(), max.into()),
            Self::HardSigmoid { slope, offset } => {
                clamp(f64::from(slope) * x + f64::from(offset), 0.0, 1.0)
            }
            Self::LeakyRelu { slope } if x < 0.0 => f64::from(slope) * x,
            Self::Elu { alpha } if x < 0.0 => f64::from(alpha) * libm::expm1(x),
            Self::LeakyRelu { .. } | Self::Elu { .. } => x,
            Self::HardSwish => x * clamp(x / 6.0 + 0.5, 0.0, 1.0),
            Self::Sigmoid => sigmoid(x),
            Self::Swish => x * sigmoid(x),
            Self::Mish => x * libm::tanh(Self::Softplus.of(x)),
            Self::Softplus => clamp(x, 0.0, f64::INFINITY) + libm::log1p(libm::exp(-x.abs())),
            Self::Gelu => x * libm::erfc(-x * FRAC_1_SQRT_2) / 2.0,
            Self::GeluTanh => {
                x * sigmoid(2.0 * libm::sqrt(FRAC_2_PI) * (x + GELU_CUBE * x * x * x))
            }
            Self::Round => libm::rint(x),
            Self::Floor => libm::floor(x),
            Self::Ceil => libm::ceil(x),
            Self::Abs => x.abs(),
            Self::Neg => -x,
            Self::Sign if x == 0.0 => 0.0,
            Self::Sign => x.signum(),
            Self::Square => x * x,
            Self::Sqrt => libm::sqrt(x),
            Self::Rsqrt => 1.0 / libm::sqrt(x),
            Self::PowHalf | Self::PowMinusHalf => {
                let root = if x == f64::NEG_INFINITY {
                    f64::INFINITY
                } else {
                    libm::sqrt(x + 0.0)
                };
                if self == Self::PowHalf {
                    root
                } else {
                    1.0 / root
                }
            }
            Self::Reciprocal => 1.0 / x,
            Self::Exp => libm::exp(x),
            Self::Expm1 => libm::expm1(x),
            Self::Log => libm::log(x),
            Self::Log1p => libm::log1p(x),
            Self::Erf => libm::erf(x),
            Self::Sin => libm::sin(x),
            Self::Cos => libm::cos(x),
            Self::Tan => libm::tan(x),
            Self::Asin => libm::asin(x),
            Self::Acos => libm::acos(x),
            Self::Atan => libm::atan(x),
            Self::Sinh => libm::sinh(x),
            Self::Cosh => libm::cosh(x),
            Self::Tanh => libm::tanh(x),
            Self::Asinh => libm::asinh(x),
            Self::Acosh => libm::acosh(x),
            Self::Atanh => libm::atanh(x),
        }
    }

    /// Whether a microcontroller computes it in `f64`. Its kernels for `f32` leave the rare
    /// functions out, or every model with any function would link them all.
    pub fn needs_doubles(self) -> bool {
        use Function::*;
        matches!(
            self,
            Sign | Expm1
                | Log1p
                | Sin
                | Cos
                | Tan
                | Asin
                | Acos
                | Atan
                | Sinh
                | Cosh
                | Asinh
                | Acosh
                | Atanh
        )
    }

    /// Maps `rows` runs of `len` floats. Each place comes with the distance between its runs, and
    /// the two may be one. Meanwhile it fetches a run from `ahead`, where any address will do.
    #[inline(always)]
    pub(crate) unsafe fn map<S: Simd>(
        self,
        s: S,
        (from, from_pitch): (*const f32, usize),
        (into, into_pitch): (*mut f32, usize),
        [rows, len]: [usize; 2],
        ahead: *const f32,
    ) {
        let is_one_run = from_pitch == len && into_pitch == len;
        let (rows, len) = if is_one_run {
            (1, rows * len)
        } else {
            (rows, len)
        };
        macro_rules! map {
            (|$x:ident| $y:expr) => {
                for row in 0..rows {
                    let mut at = 0;
                    while at < len {
                        // SAFETY: the caller vouches for the runs.
                        unsafe {
                            let $x = s.load(from.add(row * from_pitch + at), len - at);
                            s.store(into.add(row * into_pitch + at), $y, len - at);
                        }
                        s.prefetch_near(ahead.wrapping_add(at).cast());
                        at += S::LANES;
                    }
                }
            };
        }
        s.enable(
            #[inline(always)]
            || {
                let zero = s.float(0.0);
                let one = s.float(1.0);
                match self {
                    Self::Clamp { min, max } => map!(|x| x.clamp(s.float(min), s.float(max))),
                    Self::HardSigmoid { slope, offset } => {
                        map!(|x| x.mul_add(s.float(slope), s.float(offset)).clamp(zero, one))
                    }
                    Self::LeakyRelu { slope } => map!(|x| x.if_less(zero, x * s.float(slope), x)),
                    Self::Elu { alpha } => map!(|x| x.if_less(
                        zero,
                        math::expm1_of_bounded(s, x.at_most(zero)) * s.float(alpha),
                        x
                    )),
                    Self::HardSwish => {
                        map!(|x| x * x.mul_add(s.float(1.0 / 6.0), s.float(0.5)).clamp(zero, one))
                    }
                    Self::Sigmoid => map!(|x| math::sigmoid(s, x)),
                    Self::Swish => map!(|x| math::gated(s, x, x)),
                    Self::Mish => map!(|x| math::mish(s, x)),
                    Self::Softplus => map!(|x| x.at_least(zero)
                        + math::log1p_of_fraction(
                            s,
                            math::exp_of_negative(s, zero - math::abs(s, x))
                        )),
                    Self::Gelu => map!(|x| math::gelu(s, x)),
                    Self::GeluTanh => {
                        let gain = SQRT_2 * FRAC_2_SQRT_PI;
                        let linear = s.float(gain as f32);
                        let cubic = s.float((gain * GELU_CUBE) as f32);
                        map!(|x| math::gated(s, x, x * (x * x).mul_add(cubic, linear)));
                    }
                    Self::Round => map!(|x| math::round(s, x)),
                    Self::Floor => map!(|x| math::floor(s, x)),
                    Self::Ceil => map!(|x| math::ceil(s, x)),
                    Self::Abs => map!(|x| math::abs(s, x)),
                    Self::Neg => map!(|x| math::negate(s, x)),
                    Self::Square => map!(|x| x * x),
                    Self::Sqrt => map!(|x| x.sqrt()),
                    Self::Rsqrt => map!(|x| one / x.sqrt()),
                    Self::PowHalf => map!(|x| math::pow_half(s, x)),
                    Self::PowMinusHalf => map!(|x| one / math::pow_half(s, x)),
                    Self::Reciprocal => map!(|x| one / x),
                    Self::Exp => map!(|x| math::exp(s, x)),
                    Self::Log => map!(|x| math::log(s, x)),
                    Self::Erf => map!(|x| math::erf(s, x)),
                    Self::Tanh => map!(|x| math::tanh(s, x)),
                    _ if const { S::TARGET.is_microcontroller() } => unreachable!("it needs f64"),
                    Self::Sign => map!(|x| math::sign(s, x)),
                    Self::Expm1 => map!(|x| math::expm1(s, x)),
                    Self::Log1p => map!(|x| math::log1p(s, x)),
                    Self::Sin => map!(|x| math::sin(s, x)),
                    Self::Cos => map!(|x| math::cos(s, x)),
                    Self::Tan => map!(|x| math::tan(s, x)),
                    Self::Asin => map!(|x| math::asin(s, x)),
                    Self::Acos => map!(|x| math::acos(s, x)),
                    Self::Atan => map!(|x| math::atan(s, x)),
                    Self::Sinh => map!(|x| math::sinh(s, x)),
                    Self::Cosh => map!(|x| math::cosh(s, x)),
                    Self::Asinh => map!(|x| math::asinh(s, x)),
                    Self::Acosh => map!(|x| math::acosh(s, x)),
                    Self::Atanh => map!(|x| math::atanh(s, x)),
                }
            },
        );
    }
}

//! Functions of two numbers.

use crate::{Fault, Scalar};

/// A function of two numbers. Integers wrap; `Min` and `Max` give NaN if either is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub enum Arithmetic {
    Add,
    Sub,
    Mul,
    Div,
    FloorDiv,
    Rem,
    FloorMod,
    Pow,
    Min,
    Max,
    SquaredDifference,
    Prelu,
    /// Only on floats, as is `LogAddExp`.
    Atan2,
    LogAddExp,
    /// Only on integers, as are those that follow.
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
}

pub(crate) trait Arithmetical: Scalar + PartialOrd + Default {
    fn apply(self, arithmetic: Arithmetic, other: Self) -> Result<Self, Fault>;

    #[inline(always)]
    fn is_nan(self) -> bool {
        self.partial_cmp(&self).is_none()
    }
}

/// Calls a generic method with the Rust type for a [`Number`](crate::Number).
macro_rules! for_number {
    ($number:expr, $this:ident.$method:ident $arguments:tt) => {
        match $number {
            $crate::Number::Bool | $crate::Number::U8 => $this.$method::<u8> $arguments,
            $crate::Number::I32 => $this.$method::<i32> $arguments,
            $crate::Number::I64 => $this.$method::<i64> $arguments,
            $crate::Number::U64 => $this.$method::<u64> $arguments,
            $crate::Number::F32 => $this.$method::<f32> $arguments,
            $crate::Number::F64 => $this.$method::<f64> $arguments,
            _ => unreachable!(),
        }
    };
}
pub(crate) use for_number;

/// Evaluates an expression of some arithmetic. Each of the listed ones gets a copy in which it is a
/// constant, so that loops have no choice inside. Microcontrollers have no room for those.
macro_rules! with_known {
    ($isa:expr, $arithmetic:expr, [$($common:ident)*], |$known:ident| $body:expr) => {
        match $arithmetic {
            $($crate::Arithmetic::$common if !$isa.target().is_microcontroller() => {
                #[allow(non_upper_case_globals)]
                const $known: $crate::Arithmetic = $crate::Arithmetic::$common;
                $body
            })*
            $known => $body,
        }
    };
}
pub(crate) use with_known;

macro_rules! integers {
    ($($ty:ty),*) => {
        $(impl Arithmetical for $ty {
            #[inline(always)]
            fn apply(self, arithmetic: Arithmetic, other: Self) -> Result<Self, Fault> {
                let negative = |x: Self| i128::from(x) < 0;
                let divisor = || if other == 0 { Err(Fault::Division) } else { Ok(other) };
                let overshoots = |rest: Self| rest != 0 && negative(rest) != negative(other);
                let bits = || u32::try_from(other).unwrap_or(u32::MAX);
                Ok(match arithmetic {
                    Arithmetic::Add => self.wrapping_add(other),
                    Arithmetic::Sub => self.wrapping_sub(other),
                    Arithmetic::Mul => self.wrapping_mul(other),
                    Arithmetic::Div => self.wrapping_div(divisor()?),
                    Arithmetic::FloorDiv => self.wrapping_div(divisor()?) - Self::from(overshoots(self.wrapping_rem(other))),
                    Arithmetic::Rem => self.wrapping_rem(divisor()?),
                    Arithmetic::FloorMod => {
                        let rest = self.wrapping_rem(divisor()?);
                        if overshoots(rest) { rest + other } else { rest }
                    }
                    Arithmetic::Pow if negative(other) && self == 0 => return Err(Fault::Division),
                    // Only 1 and -1 have whole reciprocals.
                    Arithmetic::Pow if negative(other) && i128::from(self).abs() > 1 => 0,
                    Arithmetic::Pow => self.wrapping_pow(u32::try_from(other).unwrap_or(64 + (other & 1) as u32)),
                    Arithmetic::Min => self.min(other),
                    Arithmetic::Max => self.max(other),
                    Arithmetic::SquaredDifference => self.wrapping_sub(other).wrapping_pow(2),
                    Arithmetic::Prelu => if negative(self) { self.wrapping_mul(other) } else { self },
                    Arithmetic::And => self & other,
                    Arithmetic::Or => self | other,
                    Arithmetic::Xor => self ^ other,
                    Arithmetic::ShiftLeft => self.unbounded_shl(bits()),
                    Arithmetic::ShiftRight => self.unbounded_shr(bits()),
                    Arithmetic::Atan2 | Arithmetic::LogAddExp => unreachable!(),
                })
            }
        })*
    };
}

integers!(u8, i32, i64, u64);

macro_rules! floats {
    ($($ty:ty),*) => {
        $(impl Arithmetical for $ty {
            #[inline(always)]
            fn apply(self, arithmetic: Arithmetic, other: Self) -> Result<Self, Fault> {
                type Math = libm::Libm<$ty>;
                Ok(match arithmetic {
                    Arithmetic::Add => self + other,
                    Arithmetic::Sub => self - other,
                    Arithmetic::Mul => self * other,
                    Arithmetic::Div => self / other,
                    Arithmetic::FloorDiv => Math::floor(self / other),
                    Arithmetic::Rem => Math::fmod(self, other),
                    Arithmetic::FloorMod => match Math::fmod(self, other) {
                        0.0 => Self::copysign(0.0, other),
                        rest if (rest < 0.0) != (other < 0.0) => rest + other,
                        rest => rest,
                    },
                    Arithmetic::Pow => Math::pow(self, other),
                    Arithmetic::Min => if self < other || self.is_nan() { self } else { other },
                    Arithmetic::Max => if self > other || self.is_nan() { self } else { other },
                    Arithmetic::SquaredDifference => (self - other) * (self - other),
                    Arithmetic::Prelu => if self < 0.0 { self * other } else { self },
                    Arithmetic::Atan2 => Math::atan2(self, other),
                    Arithmetic::LogAddExp if self == other => self + Math::log(2.0),
                    Arithmetic::LogAddExp => self.max(other) + Math::log1p(Math::exp(-(self - other).abs())),
                    Arithmetic::And | Arithmetic::Or | Arithmetic::Xor | Arithmetic::ShiftLeft | Arithmetic::ShiftRight => unreachable!(),
                })
            }
        })*
    };
}

floats!(f32, f64);

//! Functions of single elements, and the clamp and rounding that other operators end with.

use serde::{Deserialize, Serialize};

use super::is_default;

/// A function of one element. On quantised tensors it maps real values, as LiteRT's reference
/// kernels do.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[allow(missing_docs)]
pub enum Unary {
    /// ReLU and its bounded forms.
    Clamp(Clamp),
    /// `x * clamp(x + 3, 0, 6) / 6`
    HardSwish,
    /// `clamp(slope * x + offset, 0, 1)`
    HardSigmoid {
        slope: f32,
        offset: f32,
    },
    /// `slope * x` below zero, else `x`.
    LeakyRelu {
        slope: f32,
    },
    /// `alpha * (exp(x) - 1)` below zero, else `x`.
    Elu {
        alpha: f32,
    },
    /// `1 / (1 + exp(-x))`
    Sigmoid,
    /// `x * sigmoid(x)`
    Swish,
    /// `x * tanh(softplus(x))`
    Mish,
    /// `log(1 + exp(x))`
    Softplus,
    /// `x * (1 + erf(x / sqrt(2))) / 2`
    Gelu,
    /// The usual approximation of that by `tanh`.
    GeluTanh,
    /// Logical on booleans, and bitwise on integers.
    Not,
    /// To the nearest integer, ties to even.
    Round,
    Floor,
    Ceil,
    Abs,
    Neg,
    Sign,
    Square,
    Sqrt,
    Rsqrt,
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

/// A function of two elements of one type, and a clamp on its result.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Binary {
    /// The function.
    pub kind: BinaryKind,
    /// Applied to the result.
    #[serde(default, skip_serializing_if = "is_default")]
    pub clamp: Clamp,
}

impl From<BinaryKind> for Binary {
    fn from(kind: BinaryKind) -> Self {
        Self {
            kind,
            clamp: Clamp::NONE,
        }
    }
}

/// The functions of [`Binary`]. Integers wrap, and dividing them by zero fails the run. Comparisons
/// give booleans.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum BinaryKind {
    Add,
    /// ONNX Runtime's sum of quantised bytes of one type: two fused multiply-adds in f32, rounded
    /// half to even. `b` is added first, unless `a` repeats along the innermost axis.
    FusedAdd,
    Sub,
    Mul,
    /// Integers are rounded toward zero.
    Div,
    FloorDiv,
    /// The remainder with the sign of the dividend.
    Rem,
    /// The remainder with the sign of the divisor.
    FloorMod,
    Pow,
    /// NaN if either is.
    Min,
    /// NaN if either is.
    Max,
    SquaredDifference,
    /// `a * b` where `a` is below zero, else `a`.
    Prelu,
    Atan2,
    /// `log(exp(a) + exp(b))`
    LogAddExp,
    Equal,
    NotEqual,
    Less,
    LessEqual,
    /// Logical on booleans, and bitwise on integers, as are `Or` and `Xor`.
    And,
    Or,
    Xor,
    /// An amount that is negative or not below the width shifts everything out.
    ShiftLeft,
    /// Likewise. It keeps the sign.
    ShiftRight,
}

impl BinaryKind {
    /// Whether it gives booleans.
    pub fn is_comparison(self) -> bool {
        matches!(
            self,
            Self::Equal | Self::NotEqual | Self::Less | Self::LessEqual
        )
    }
}

/// Limits real values to a range. NaN passes through.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Clamp {
    /// The least value.
    pub min: f32,
    /// The greatest value, which wins if the two cross.
    pub max: f32,
}

impl Clamp {
    /// Changes nothing.
    pub const NONE: Self = Self {
        min: f32::NEG_INFINITY,
        max: f32::INFINITY,
    };
    /// `max(x, 0)`
    pub const RELU: Self = Self {
        min: 0.0,
        max: f32::INFINITY,
    };
    /// `min(max(x, 0), 6)`
    pub const RELU6: Self = Self { min: 0.0, max: 6.0 };

    /// The one clamp that does what this one followed by `next` does.
    pub fn then(self, next: Self) -> Self {
        let apply = |x: f32| x.max(next.min).min(next.max);
        Self {
            min: apply(self.min),
            max: apply(self.max),
        }
    }
}

impl Default for Clamp {
    fn default() -> Self {
        Self::NONE
    }
}

/// How a result is brought to a quantised output's scale. The formats differ, so each operation
/// says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Rounding {
    /// LiteRT's fixed-point multiplier: a high multiply that rounds half up, then a shift that
    /// rounds half away from zero. Floats are quantised half away from zero.
    #[default]
    FixedPoint,
    /// LiteRT's fully connected rule: one multiply in f64, rounded half away from zero.
    HalfAway,
    /// ONNX's rule: every step in f32, rounded half to even.
    HalfEven,
}

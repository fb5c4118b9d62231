//! Operations on single elements. They have no shader of their own: every shader ends with a list of them.

use std::f32::consts::FRAC_1_SQRT_2;

use nncc_core::op::{BinaryKind, Clamp, Unary};
use nncc_core::{Op, Shape};

use crate::Result;
use crate::value::Value;

/// Where a shader's results go, and what is done to them on the way.
#[derive(Clone)]
pub(crate) struct Output {
    pub(crate) stages: Vec<Stage>,
    pub(crate) value: Value,
}

impl From<Value> for Output {
    fn from(value: Value) -> Self {
        Self { stages: Vec::new(), value }
    }
}

impl Output {
    /// The same with these stages first.
    pub(crate) fn after(mut self, stages: impl IntoIterator<Item = Stage>) -> Self {
        self.stages.splice(0..0, stages);
        self
    }
}

/// A WGSL expression in the result so far, `v`, and the matching element of the operand, `w`.
#[derive(Clone)]
pub(crate) struct Stage {
    pub(crate) formula: String,
    pub(crate) operand: Option<Value>,
}

impl Stage {
    pub(crate) fn times(factor: Value) -> Self {
        Self { formula: "v * w".into(), operand: Some(factor) }
    }

    pub(crate) fn plus(addend: Value) -> Self {
        Self { formula: "v + w".into(), operand: Some(addend) }
    }

    pub(crate) fn clamp(clamp: Clamp) -> Option<Self> {
        let formula = format!("clamped(v, {}, {})", number(clamp.min), number(clamp.max));
        (clamp != Clamp::NONE).then_some(Self { formula, operand: None })
    }
}

/// Whether the operator can be stages on its input number `flowing`.
pub(crate) fn accepts(op: &Op, flowing: usize) -> bool {
    matches!((op, flowing), (Op::Binary(_), _) | (Op::Unary(_) | Op::Affine(_), 0))
}

/// The stages of such an operator, given its other inputs and the shape of its result.
pub(crate) fn stages(op: &Op, flowing: usize, others: &[Value], shape: &Shape) -> Result<Vec<Stage>> {
    Ok(match *op {
        Op::Unary(Unary::Clamp(clamp)) => Stage::clamp(clamp).into_iter().collect(),
        Op::Unary(function) => vec![Stage { formula: unary(function)?, operand: None }],
        Op::Binary(op) => {
            let formula = if flowing == 0 { binary(op.kind, 'v', 'w') } else { binary(op.kind, 'w', 'v') }?;
            let stage = Stage { formula, operand: Some(others[0].broadcast(shape)) };
            [stage].into_iter().chain(Stage::clamp(op.clamp)).collect()
        }
        Op::Affine(axis) => {
            let axis = shape.axis(axis)?;
            vec![Stage::times(others[0].along(axis, shape)), Stage::plus(others[1].along(axis, shape))]
        }
        _ => decline!("the GPU has no kernel for it"),
    })
}

/// An expression for exactly this float, be it infinite or NaN.
pub(crate) fn number(value: f32) -> String {
    format!("number({:#x}u)", value.to_bits())
}

/// What is missing here is what GPUs compute too roughly, as they do a sine far from zero.
fn unary(function: Unary) -> Result<String> {
    Ok(match function {
        Unary::HardSigmoid { slope, offset } => {
            format!("clamped(v * {} + {}, 0, 1)", number(slope), number(offset))
        }
        Unary::LeakyRelu { slope } => format!("if_negative(v, v * {})", number(slope)),
        Unary::Elu { alpha } => format!("if_negative(v, expm1(v) * {})", number(alpha)),
        Unary::Gelu => format!("v * (0.5 * erfc(v * -{FRAC_1_SQRT_2}))"),
        Unary::GeluTanh => "v * sigmoid(1.5957691216 * v * (1 + 0.044715 * v * v))".into(),
        Unary::HardSwish => "v * clamped(v * (1.0 / 6) + 0.5, 0, 1)".into(),
        Unary::Sigmoid => "sigmoid(v)".into(),
        Unary::Swish => "v * sigmoid(v)".into(),
        Unary::Softplus => "greatest(v, V(0)) + log1p(exp(-abs(v)))".into(),
        Unary::Round => "round(v)".into(),
        Unary::Floor => "floor(v)".into(),
        Unary::Ceil => "ceil(v)".into(),
        Unary::Abs => "abs(v)".into(),
        Unary::Neg => "-v".into(),
        Unary::Sign => "unless_nan(v, sign(v))".into(),
        Unary::Square => "v * v".into(),
        Unary::Sqrt => "sqrt(v)".into(),
        Unary::Rsqrt => "inverseSqrt(v)".into(),
        Unary::Reciprocal => "1 / v".into(),
        Unary::Exp => "exp(v)".into(),
        Unary::Expm1 => "expm1(v)".into(),
        Unary::Log => "logarithm(v)".into(),
        Unary::Log1p => "log1p(v)".into(),
        Unary::Erf => "erf(v)".into(),
        Unary::Tanh => "hyperbolic_tangent(v)".into(),
        _ => decline!("the GPU has no kernel for this function"),
    })
}

fn binary(kind: BinaryKind, a: char, b: char) -> Result<String> {
    Ok(match kind {
        BinaryKind::Add => format!("{a} + {b}"),
        BinaryKind::Sub => format!("{a} - {b}"),
        BinaryKind::Mul => format!("{a} * {b}"),
        BinaryKind::Div => format!("{a} / {b}"),
        BinaryKind::Min => format!("least({a}, {b})"),
        BinaryKind::Max => format!("greatest({a}, {b})"),
        BinaryKind::SquaredDifference => format!("({a} - {b}) * ({a} - {b})"),
        BinaryKind::Prelu => format!("if_negative({a}, {a} * {b})"),
        _ => decline!("the GPU has no kernel for this function"),
    })
}

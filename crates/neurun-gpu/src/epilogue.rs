//! Operations on single elements. They have no shader of their own: every shader ends with a list
//! of them.

use std::f32::consts::FRAC_1_SQRT_2;

use neurun_core::EpilogueOp;
use nncc_core::op::{BinaryKind, Unary};
use nncc_core::{Op, Shape};

use crate::Result;
use crate::tensor::DeviceTensor;

/// Each operand in it has the shape of the result.
pub(crate) type Epilogue = neurun_core::Epilogue<DeviceTensor>;

/// Where a shader's results go, and what is done to them on the way.
#[derive(Clone)]
pub(crate) struct Output {
    pub(crate) epilogue: Epilogue,
    pub(crate) value: DeviceTensor,
}

impl From<DeviceTensor> for Output {
    fn from(value: DeviceTensor) -> Self {
        Self {
            epilogue: Epilogue::default(),
            value,
        }
    }
}

impl Output {
    /// The same with these operations first.
    pub(crate) fn after(self, mut first: Epilogue) -> Self {
        first.extend(self.epilogue);
        Self {
            epilogue: first,
            value: self.value,
        }
    }
}

/// Whether the operator can be an epilogue on its input number `flowing`.
pub(crate) fn accepts(op: &Op, flowing: usize) -> bool {
    matches!(
        (op, flowing),
        (Op::Binary(_), _) | (Op::Unary(_) | Op::Affine(_), 0)
    )
}

/// Such an operator as an epilogue, given its other inputs and the shape of its result.
pub(crate) fn of(
    op: &Op,
    flowing: usize,
    others: &[DeviceTensor],
    shape: &Shape,
) -> Result<Epilogue> {
    if let Op::Affine(axis) = *op {
        let axis = shape.axis(axis)?;
        let scaled = Epilogue::default().then_with(BinaryKind::Mul, others[0].along(axis, shape));
        return Ok(scaled.then_with(BinaryKind::Add, others[1].along(axis, shape)));
    }
    Ok(Epilogue::of(op, flowing, || others[0].broadcast(shape))
        .ok_or("the GPU has no kernel for it")?)
}

/// A WGSL expression in the result so far, `v`, and the matching element of the operand, `w`.
pub(crate) fn formula(op: &EpilogueOp<DeviceTensor>) -> Result<String> {
    match *op {
        EpilogueOp::Unary(function) => unary(function),
        EpilogueOp::Binary {
            kind,
            is_reversed: false,
            ..
        } => binary(kind, 'v', 'w'),
        EpilogueOp::Binary {
            kind,
            is_reversed: true,
            ..
        } => binary(kind, 'w', 'v'),
        EpilogueOp::Cast | EpilogueOp::Quantize => decline!("the GPU computes only in float32"),
    }
}

/// An expression for exactly this float, be it infinite or NaN.
pub(crate) fn number(value: f32) -> String {
    format!("number({:#x}u)", value.to_bits())
}

/// What is missing here is what GPUs compute too roughly, as they do a sine far from zero.
fn unary(function: Unary) -> Result<String> {
    Ok(match function {
        Unary::Clamp(clamp) => format!("clamped(v, {}, {})", number(clamp.min), number(clamp.max)),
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
        Unary::Mish => "v * hyperbolic_tangent(greatest(v, V(0)) + log1p(exp(-abs(v))))".into(),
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

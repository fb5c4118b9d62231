//! Activation functions, as nodes of their own and as the attributes of others.

use nncc_compose::{Result, unsupported};
use nncc_core::op::{Clamp, Unary};

use crate::expr::Expr;
use crate::node::Node;

/// A function that is given by its name and up to two coefficients.
#[derive(Clone, Copy)]
pub(super) struct Activation {
    formula: Formula,
    coefficients: [f32; 2],
}

type Formula = fn(Expr<'_>, f32, f32) -> Expr<'_>;

/// The name, the defaults of the coefficients that it has, and the formula.
const ACTIVATIONS: &[(&str, &[f32], Formula)] = &[
    ("Affine", &[1.0, 0.0], |x, alpha, beta| x * alpha + beta),
    ("Celu", &[1.0], |x, alpha, _| {
        x.max(0) + ((x / alpha).unary(Unary::Expm1) * alpha).min(0)
    }),
    ("Clip", &[f32::MIN, f32::MAX], |x, min, max| {
        x.unary(Unary::Clamp(Clamp { min, max }))
    }),
    ("Elu", &[1.0], |x, alpha, _| x.unary(Unary::Elu { alpha })),
    ("HardSigmoid", &[0.2, 0.5], |x, slope, offset| {
        x.unary(Unary::HardSigmoid { slope, offset })
    }),
    ("HardSwish", &[], |x, _, _| x.unary(Unary::HardSwish)),
    ("LeakyRelu", &[0.01], |x, slope, _| {
        x.unary(Unary::LeakyRelu { slope })
    }),
    ("ParametricSoftplus", &[1.0, 1.0], |x, alpha, beta| {
        (x * beta).unary(Unary::Softplus) * alpha
    }),
    ("Relu", &[], |x, _, _| {
        if x.dtype().is_float() {
            x.unary(Unary::Clamp(Clamp::RELU))
        } else {
            x.max(0)
        }
    }),
    ("ScaledTanh", &[1.0, 1.0], |x, alpha, beta| {
        (x * beta).tanh() * alpha
    }),
    ("Sigmoid", &[], |x, _, _| x.sigmoid()),
    ("Softplus", &[], |x, _, _| x.unary(Unary::Softplus)),
    ("Softsign", &[], |x, _, _| x / (x.abs() + 1)),
    ("Tanh", &[], |x, _, _| x.tanh()),
    ("ThresholdedRelu", &[1.0], |x, alpha, _| {
        x.only_if(x.greater(alpha), 0)
    }),
];

impl Activation {
    /// `coefficient(n)` is asked only for those that the function has.
    pub(super) fn new(
        name: &str,
        mut coefficient: impl FnMut(usize) -> Result<Option<f32>>,
    ) -> Result<Self> {
        let known = ACTIVATIONS
            .iter()
            .find(|(known, ..)| known.eq_ignore_ascii_case(name));
        let Some(&(_, defaults, formula)) = known else {
            unsupported!("{name:?} activations")
        };
        let mut coefficients = [0.0; 2];
        for (n, &default) in defaults.iter().enumerate() {
            coefficients[n] = coefficient(n)?.unwrap_or(default);
        }
        Ok(Self {
            formula,
            coefficients,
        })
    }

    pub(super) fn apply(self, x: Expr<'_>) -> Expr<'_> {
        (self.formula)(x, self.coefficients[0], self.coefficients[1])
    }
}

/// An operator that is one of [`ACTIVATIONS`].
pub(super) fn activation<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    Ok(
        Activation::new(&node.proto.operator, |n| node.get(["alpha", "beta"][n]))?
            .apply(node.input(0)?),
    )
}

pub(super) fn gelu<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    Ok(node.input(0)?.unary(node.choice(
        "approximate",
        &[("none", Unary::Gelu), ("tanh", Unary::GeluTanh)],
    )?))
}

pub(super) fn swish<'a>(node: &Node<'a>, default: f32) -> Result<Expr<'a>> {
    let x = node.input(0)?;
    let alpha = node.get_or("alpha", default)?;
    Ok(if alpha == 1.0 {
        x.unary(Unary::Swish)
    } else {
        x * (x * alpha).sigmoid()
    })
}

pub(super) fn selu<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let alpha = node.get_or("alpha", 1.673_263_2)?;
    Ok(node
        .input(0)?
        .unary(Unary::Elu { alpha })
        .scaled(node.get_or("gamma", 1.050_701)?))
}

pub(super) fn shrink<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let x = node.input(0)?;
    let bias = node.get_or("bias", 0f32)?;
    let limit = node.get_or("lambd", 0.5f32)?;
    let wide = super::elementwise::as_float(x);
    Ok((wide + bias)
        .only_if(
            wide.less(-limit),
            (wide - bias).only_if(wide.greater(limit), 0),
        )
        .like(x))
}

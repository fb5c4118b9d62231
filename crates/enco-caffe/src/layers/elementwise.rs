//! Layers that work on each element by itself.

use nncc_compose::{Result, ensure};
use nncc_core::op::{BinaryKind, Clamp, Unary};
use nncc_core::{DType, Op};

use crate::layer::{Expr, Layer, extended};

/// The option `base` that stands for e.
const NATURAL_BASE: f32 = -1.0;

pub(super) fn unary<'a>(layer: &Layer<'a>, function: Unary) -> Result<Vec<Expr<'a>>> {
    Ok(vec![layer.bottom()?.unary(function)])
}

pub(super) fn relu<'a>(layer: &Layer<'a>) -> Result<Vec<Expr<'a>>> {
    let slope = layer.options.or("negative_slope", 0.0)?;
    unary(
        layer,
        if slope == 0.0 {
            Unary::Clamp(Clamp::RELU)
        } else {
            Unary::LeakyRelu { slope }
        },
    )
}

pub(super) fn clip<'a>(layer: &Layer<'a>) -> Result<Vec<Expr<'a>>> {
    let clamp = Clamp {
        min: layer.options.required("min")?,
        max: layer.options.required("max")?,
    };
    unary(layer, Unary::Clamp(clamp))
}

pub(super) fn prelu<'a>(layer: &Layer<'a>) -> Result<Vec<Expr<'a>>> {
    let x = layer.bottom()?;
    let channels = layer.options.or("channel_shared", false)?.then_some(1);
    let mut dims = vec![Some(1); (x.known_rank()? - x.known_axis(1)?) as usize];
    dims[0] = channels;
    Ok(vec![
        x.binary(BinaryKind::Prelu, layer.shaped_weight(0, &dims)?),
    ])
}

pub(super) fn swish<'a>(layer: &Layer<'a>) -> Result<Vec<Expr<'a>>> {
    let x = layer.bottom()?;
    Ok(vec![x * x.scaled(layer.options.or("beta", 1.0)?).sigmoid()])
}

pub(super) fn threshold<'a>(layer: &Layer<'a>) -> Result<Vec<Expr<'a>>> {
    Ok(vec![
        layer
            .bottom()?
            .greater(layer.options.or("threshold", 0f32)?)
            .cast(DType::F32),
    ])
}

/// Faster R-CNN's fork can leave the scaling to inference.
pub(super) fn dropout<'a>(layer: &Layer<'a>) -> Result<Vec<Expr<'a>>> {
    let dropped = if layer.options.or("scale_train", true)? {
        0.0
    } else {
        layer.options.or("dropout_ratio", 0.5)?
    };
    Ok(vec![layer.bottom()?.scaled(1.0 - dropped)])
}

/// The input of a power, an exponential or a logarithm.
fn argument<'a>(layer: &Layer<'a>) -> Result<Expr<'a>> {
    Ok(layer
        .bottom()?
        .scaled(layer.options.or("scale", 1.0)?)
        .shifted(layer.options.or("shift", 0.0)?))
}

fn log_of_base(layer: &Layer<'_>) -> Result<f32> {
    let base = layer.options.or("base", NATURAL_BASE)?;
    ensure!(
        base == NATURAL_BASE || base > 0.0,
        "the base {base} is not positive"
    );
    Ok(if base == NATURAL_BASE { 1.0 } else { base.ln() })
}

pub(super) fn power<'a>(layer: &Layer<'a>) -> Result<Vec<Expr<'a>>> {
    Ok(vec![argument(layer)?.pow(layer.options.or("power", 1f32)?)])
}

pub(super) fn exp<'a>(layer: &Layer<'a>) -> Result<Vec<Expr<'a>>> {
    Ok(vec![argument(layer)?.scaled(log_of_base(layer)?).exp()])
}

pub(super) fn log<'a>(layer: &Layer<'a>) -> Result<Vec<Expr<'a>>> {
    Ok(vec![
        argument(layer)?.log().scaled(log_of_base(layer)?.recip()),
    ])
}

pub(super) fn combine<'a>(layer: &Layer<'a>) -> Result<Vec<Expr<'a>>> {
    let kind = match layer
        .options
        .choice("operation", 0, &["PROD", "SUM", "MAX"])?
    {
        Some("PROD") => BinaryKind::Mul,
        Some("MAX") => BinaryKind::Max,
        _ => BinaryKind::Add,
    };
    let factors = layer.options.all::<f32>("coeff")?;
    let count = layer.bottoms.len();
    ensure!(count >= 2, "expected at least 2 bottoms, found {count}");
    let fits = factors.is_empty() || (factors.len() == count && kind == BinaryKind::Add);
    ensure!(fits, "only a sum takes coeff, one for each bottom");
    let term = |n: usize| layer.bottoms[n].scaled(factors.get(n).copied().unwrap_or(1.0));
    Ok(vec![
        (1..count).fold(term(0), |result, n| result.binary(kind, term(n))),
    ])
}

pub(super) fn scale<'a>(layer: &Layer<'a>) -> Result<Vec<Expr<'a>>> {
    let (x, factor, axis) = broadcast_operands(layer)?;
    let learns_factor = layer.bottoms.len() == 1;
    let has_bias = layer.options.or("bias_term", false)?;
    let bias = has_bias
        .then(|| layer.stored_weight(learns_factor.into()))
        .transpose()?;
    if let Some(bias) =
        bias.filter(|bias| learns_factor && [factor.rank(), bias.rank()] == [Some(1); 2])
    {
        return Ok(vec![x.apply(Op::Affine(axis), &[factor, bias])]);
    }
    let scaled = x * aligned(x, factor, axis)?;
    Ok(vec![scaled.plus(
        bias.map(|bias| aligned(x, bias, axis)).transpose()?,
    )])
}

pub(super) fn bias<'a>(layer: &Layer<'a>) -> Result<Vec<Expr<'a>>> {
    let (x, bias, axis) = broadcast_operands(layer)?;
    Ok(vec![x + aligned(x, bias, axis)?])
}

/// The input, a second one or else the first learned blob, and the axis of the input at which that
/// starts.
fn broadcast_operands<'a>(layer: &Layer<'a>) -> Result<(Expr<'a>, Expr<'a>, i64)> {
    let axis = layer.options.or("axis", 1)?;
    let [x, other] = match (layer.bottoms, layer.options.or("num_axes", 1i64)?) {
        (&[x], 0) => [x, layer.shaped_weight(0, &[])?],
        (&[x], 1) => [x, layer.shaped_weight(0, &[None])?],
        (&[x], _) => [x, layer.stored_weight(0)?],
        _ => layer.take()?,
    };
    Ok((
        x,
        other,
        if other.rank() == Some(0) {
            0
        } else {
            x.known_axis(axis)?
        },
    ))
}

/// `other` in a shape that broadcasts to `x` from `axis` on.
fn aligned<'a>(x: Expr<'a>, other: Expr<'a>, axis: i64) -> Result<Expr<'a>> {
    let rank = x.known_rank()?;
    let axes = other.known_rank()?;
    ensure!(
        axis + axes <= rank,
        "{axes} axes from axis {axis} on do not fit a blob of rank {rank}"
    );
    Ok(extended(other, rank - axis))
}

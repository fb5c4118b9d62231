//! Layers that work on each element by itself.

use nncc_core::Op;
use nncc_core::op::{BinaryKind, Clamp, Unary};

use crate::error::{Result, ensure};
use crate::node::{Blob, Node};

pub(super) fn unary(node: &Node<'_>, function: Unary) -> Result<Vec<Blob>> {
    Ok(vec![node.unary(function, node.take::<1>()?[0])?])
}

pub(super) fn relu(node: &Node<'_>) -> Result<Vec<Blob>> {
    let slope = node.options.or("negative_slope", 0.0)?;
    unary(node, if slope == 0.0 { Unary::Clamp(Clamp::RELU) } else { Unary::LeakyRelu { slope } })
}

pub(super) fn clip(node: &Node<'_>) -> Result<Vec<Blob>> {
    unary(
        node,
        Unary::Clamp(Clamp { min: node.options.required("min")?, max: node.options.required("max")? }),
    )
}

pub(super) fn prelu(node: &Node<'_>) -> Result<Vec<Blob>> {
    let ([x], shared) = (node.take()?, node.options.or("channel_shared", false)?);
    let dims = [vec![shared.then_some(1)], vec![Some(1); x.axis(1).map(|_| x.rank - 2)?]].concat();
    Ok(vec![node.binary(BinaryKind::Prelu, x, node.shaped_weight(0, &dims)?)?])
}

pub(super) fn swish(node: &Node<'_>) -> Result<Vec<Blob>> {
    let [x] = node.take()?;
    let gate = node.unary(Unary::Sigmoid, node.linear(x, node.options.or("beta", 1.0)?, 0.0)?)?;
    Ok(vec![node.binary(BinaryKind::Mul, x, gate)?])
}

pub(super) fn threshold(node: &Node<'_>) -> Result<Vec<Blob>> {
    let threshold = node.scalar(node.options.or("threshold", 0f32)?)?;
    Ok(vec![node.float(node.binary(BinaryKind::Less, threshold, node.take::<1>()?[0])?)?])
}

/// Faster R-CNN's fork can leave the scaling to inference.
pub(super) fn dropout(node: &Node<'_>) -> Result<Vec<Blob>> {
    let dropped =
        if node.options.or("scale_train", true)? { 0.0 } else { node.options.or("dropout_ratio", 0.5)? };
    Ok(vec![node.linear(node.take::<1>()?[0], 1.0 - dropped, 0.0)?])
}

/// The input of a power, an exponential or a logarithm.
fn argument(node: &Node<'_>) -> Result<Blob> {
    node.linear(node.take::<1>()?[0], node.options.or("scale", 1.0)?, node.options.or("shift", 0.0)?)
}

fn log_of_base(node: &Node<'_>) -> Result<f32> {
    let base: f32 = node.options.or("base", -1.0)?;
    ensure!(base == -1.0 || base > 0.0, "the base {base} is not positive");
    Ok(if base == -1.0 { 1.0 } else { base.ln() })
}

pub(super) fn power(node: &Node<'_>) -> Result<Vec<Blob>> {
    Ok(vec![node.binary(BinaryKind::Pow, argument(node)?, node.scalar(node.options.or("power", 1f32)?)?)?])
}

pub(super) fn exp(node: &Node<'_>) -> Result<Vec<Blob>> {
    Ok(vec![node.unary(Unary::Exp, node.linear(argument(node)?, log_of_base(node)?, 0.0)?)?])
}

pub(super) fn log(node: &Node<'_>) -> Result<Vec<Blob>> {
    Ok(vec![node.linear(node.unary(Unary::Log, argument(node)?)?, log_of_base(node)?.recip(), 0.0)?])
}

pub(super) fn combine(node: &Node<'_>) -> Result<Vec<Blob>> {
    let kind = match node.options.choice("operation", 0, &["PROD", "SUM", "MAX"])? {
        Some("PROD") => BinaryKind::Mul,
        Some("MAX") => BinaryKind::Max,
        _ => BinaryKind::Add,
    };
    let (factors, count) = (node.options.all::<f32>("coeff")?, node.bottoms.len());
    ensure!(count >= 2, "expected at least 2 bottoms, found {count}");
    ensure!(
        factors.is_empty() || (factors.len() == count && kind == BinaryKind::Add),
        "only a sum takes coeff, one for each bottom"
    );
    let term = |n: usize| node.linear(node.bottoms[n], factors.get(n).copied().unwrap_or(1.0), 0.0);
    Ok(vec![(1..count).try_fold(term(0)?, |result, n| node.binary(kind, result, term(n)?))?])
}

pub(super) fn scale(node: &Node<'_>) -> Result<Vec<Blob>> {
    let (x, factor, axis) = broadcast_operands(node)?;
    let bias =
        node.options.or("bias_term", false)?.then(|| node.weight(2 - node.bottoms.len())).transpose()?;
    let bias = bias.map(|bias| node.constant(bias.clone()));
    if let Some(bias) = bias.filter(|bias| (factor.rank, bias.rank, node.bottoms.len()) == (1, 1, 1)) {
        return Ok(vec![node.eval(Op::Affine(axis as i64), &[x, factor, bias])?]);
    }
    let scaled = along(node, BinaryKind::Mul, x, factor, axis)?;
    Ok(vec![bias.map_or(Ok(scaled), |bias| along(node, BinaryKind::Add, scaled, bias, axis))?])
}

pub(super) fn bias(node: &Node<'_>) -> Result<Vec<Blob>> {
    let (x, bias, axis) = broadcast_operands(node)?;
    Ok(vec![along(node, BinaryKind::Add, x, bias, axis)?])
}

/// The input, a second one or else the first learned blob, and the axis of the input at which that starts.
fn broadcast_operands(node: &Node<'_>) -> Result<(Blob, Blob, usize)> {
    let (axis, axes) = (node.options.or("axis", 1)?, node.options.or("num_axes", 1i64)?);
    let [x, other] = match *node.bottoms {
        [x] if axes == 0 => [x, node.shaped_weight(0, &[])?],
        [x] if axes == 1 => [x, node.shaped_weight(0, &[None])?],
        [x] => [x, node.constant(node.weight(0)?.clone())],
        _ => node.take()?,
    };
    Ok((x, other, if other.rank == 0 { 0 } else { x.axis(axis)? }))
}

fn along(node: &Node<'_>, kind: BinaryKind, x: Blob, other: Blob, axis: usize) -> Result<Blob> {
    ensure!(
        axis + other.rank <= x.rank,
        "{} axes from axis {axis} on do not fit a blob of rank {}",
        other.rank,
        x.rank
    );
    node.binary(kind, x, node.extended(other, x.rank - axis)?)
}

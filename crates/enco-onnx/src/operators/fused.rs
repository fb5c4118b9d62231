//! The operators in which ONNX Runtime's optimiser joins a few standard ones.

use nncc_compose::Result;
use nncc_core::Op;
use nncc_core::op::{ReduceKind, Unary};

use super::activation::Activation;
use super::conv::conv;
use super::linear::{gemm, transposed};
use crate::expr::Expr;
use crate::node::Node;

pub(super) fn biased<'a>(node: &Node<'a>, function: Unary) -> Result<Expr<'a>> {
    Ok(node.input(0)?.plus(node.optional(1)).unary(function))
}

fn activated<'a>(
    node: &Node<'a>,
    x: Expr<'a>,
    coefficient: impl FnMut(usize) -> Result<Option<f32>>,
) -> Result<Expr<'a>> {
    match node.get_or("activation", "")? {
        "" => Ok(x),
        name => Ok(Activation::new(name, coefficient)?.apply(x)),
    }
}

pub(super) fn fused_conv<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let coefficients = node.get_or::<&[f32]>("activation_params", &[])?;
    activated(node, conv(node)?.plus(node.optional(3)), |n| {
        Ok(coefficients.get(n).copied())
    })
}

pub(super) fn fused_gemm<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let coefficients = [node.get("activation_alpha")?, node.get("activation_beta")?];
    activated(node, gemm(node)?, |n| Ok(coefficients[n]))
}

pub(super) fn fused_matmul<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    // With `transBatch` the rows come before the batch axes.
    let factor = |n, name| {
        Ok::<_, crate::Error>(
            node.input(n)?
                .move_axis(0, if node.get_or(name, false)? { -2 } else { 0 }),
        )
    };
    let a = factor(0, "transBatchA")?;
    let b = factor(1, "transBatchB")?;
    Ok(a.combine(Op::MatMul(transposed(node)?), &[b], a.dtype())
        .scaled(node.get_or("alpha", 1.0)?))
}

/// The normalised sum, its mean, the inverse of its deviation, and the sum itself.
pub(super) fn skip_layer_norm<'a>(node: &Node<'a>, rms: bool) -> Result<Vec<Expr<'a>>> {
    let [x, skip, scale] = node.first()?;
    // Only the form with a mean has a bias after the normalisation.
    let [later_bias, bias] = if rms {
        [None, node.optional(3)]
    } else {
        node.optionals(3)
    };
    let sum = x.plus(bias) + skip;
    let factors: Vec<_> = [scale].into_iter().chain(later_bias).collect();
    let epsilon = node.get_or("epsilon", 1e-12)?;
    let y = sum.normalize(-1, epsilon, rms, &factors);
    if !node.wants(1) && !node.wants(2) {
        return Ok(vec![y, sum, sum, sum]);
    }
    let mean_of = |x: Expr<'a>| x.reduce(ReduceKind::Mean, -1, true).narrow(false);
    let mean = if rms {
        sum.filled(0.0, (sum.dims(0, -1), 1)).narrow(false)
    } else {
        mean_of(sum)
    };
    let deviation = (mean_of((sum - mean).square()) + epsilon).sqrt();
    Ok(vec![y, mean, deviation.unary(Unary::Reciprocal), sum])
}

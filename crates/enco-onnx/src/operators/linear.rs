//! Matrix products.

use nncc_core::Op;
use nncc_core::op::MatMul;

use super::elementwise::as_float;
use crate::error::{Result, ensure};
use crate::expr::Value;
use crate::node::Node;

/// A product with the transpositions that the node asks for.
pub(super) fn transposed(node: &Node<'_>) -> Result<MatMul> {
    let (transpose_a, transpose_b) = (node.get_or("transA", false)?, node.get_or("transB", false)?);
    Ok(MatMul { transpose_a, transpose_b, ..MatMul::default() })
}

/// Whether `addend` is known to have one element for each column of a product with the matrix `b`.
pub(super) fn is_bias(addend: Value<'_>, b: Value<'_>, product: &MatMul) -> bool {
    let columns = b.fixed_shape().and_then(|b| b.get(usize::from(!product.transpose_b)).copied());
    addend.fixed_shape().is_some_and(|c| matches!(*c, [n] | [1, n] if Some(n) == columns))
}

pub(super) fn gemm<'a>(node: &Node<'a>) -> Result<Value<'a>> {
    let ([a, b], product) = (node.first()?, transposed(node)?);
    ensure!([a, b].iter().all(|x| x.rank().is_none_or(|rank| rank == 2)), "expected two matrices");
    let (alpha, beta) = (node.get_or("alpha", 1f32)?, node.get_or("beta", 1f32)?);
    let widen = |x| if alpha.fract() == 0.0 && beta.fract() == 0.0 { x } else { as_float(x) };
    let c = node.optional(2).filter(|_| beta != 0.0).map(|c| widen(c).scaled(beta));
    Ok(match c {
        Some(c) if alpha == 1.0 && c.dtype() == a.dtype() && is_bias(c, b, &product) => {
            a.combine(Op::MatMul(product), &[b, c.flat()], a.dtype())
        }
        c => widen(a.combine(Op::MatMul(product), &[b], a.dtype())).scaled(alpha).plus(c).like(a),
    })
}

/// Each row times the matrices that its indices choose.
pub(super) fn grouped_matmul<'a>(node: &Node<'a>) -> Result<Value<'a>> {
    let [x, weights, groups] = node.first()?;
    let product = Op::MatMul(transposed(node)?);
    let y = x.unsqueeze([1, 2]).combine(product, &[weights.gather(0, groups)], x.dtype()).squeeze(2);
    Ok(y.plus(node.optional(3).map(|bias| bias.gather(0, groups))))
}

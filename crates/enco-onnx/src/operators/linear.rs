//! Matrix products.

use nncc_compose::{END, Result, ensure};
use nncc_core::Op;
use nncc_core::op::{MatMul, ReduceKind};

use super::blocked;
use super::elementwise::as_float;
use crate::expr::Expr;
use crate::node::Node;

/// A product with the transpositions that the node asks for.
pub(super) fn transposed(node: &Node<'_>) -> Result<MatMul> {
    let transpose_a = node.get_or("transA", false)?;
    let transpose_b = node.get_or("transB", false)?;
    Ok(MatMul {
        transpose_a,
        transpose_b,
        ..MatMul::default()
    })
}

/// Whether `addend` is known to have one element for each column of a product with the matrix `b`.
pub(super) fn is_bias(addend: Expr<'_>, b: Expr<'_>, product: &MatMul) -> bool {
    let columns = b
        .fixed_shape()
        .and_then(|b| b.get(usize::from(!product.transpose_b)).copied());
    addend
        .fixed_shape()
        .is_some_and(|c| matches!(*c, [n] | [1, n] if Some(n) == columns))
}

pub(super) fn matmul<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let [a, b] = node.first()?;
    Ok(blocked::product(node, [a, b], 0).unwrap_or_else(|| a.matmul(b)))
}

pub(super) fn gemm<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let [a, b] = node.first()?;
    let product = transposed(node)?;
    ensure!(
        b.rank().is_none_or(|rank| rank == 2),
        "the second factor is no matrix"
    );
    let alpha = node.get_or("alpha", 1f32)?;
    let beta = node.get_or("beta", 1f32)?;
    let widen = |x| {
        if alpha.fract() == 0.0 && beta.fract() == 0.0 {
            x
        } else {
            as_float(x)
        }
    };
    let c = node
        .optional(2)
        .filter(|_| beta != 0.0)
        .map(|c| widen(c).scaled(beta));
    if !product.transpose_a
        && let Some(y) = blocked::product(node, [a, b], product.transpose_b.into())
    {
        return Ok(y.scaled(alpha).plus(c));
    }
    Ok(match c {
        Some(c) if alpha == 1.0 && c.dtype() == a.dtype() && is_bias(c, b, &product) => {
            a.combine(Op::MatMul(product), &[b, c.flat()], a.dtype())
        }
        c => widen(a.combine(Op::MatMul(product), &[b], a.dtype()))
            .scaled(alpha)
            .plus(c)
            .like(a),
    })
}

/// Each row times the matrices that its indices choose.
pub(super) fn grouped_matmul<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let [x, weights, groups] = node.first()?;
    let product = Op::MatMul(transposed(node)?);
    let y = x
        .unsqueeze([1, 2])
        .combine(product, &[weights.gather(0, groups)], x.dtype())
        .squeeze(2);
    Ok(y.plus(node.optional(3).map(|bias| bias.gather(0, groups))))
}

/// Gaussian elimination with the greatest pivot of each column.
pub(super) fn det<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let x = node.input(0)?;
    let matrices = x.reshape((x.dims(0, -2).product(), x.dims(-2, END)));
    let rows = matrices.positions(1);
    let ones = x.filled(1.0, (matrices.dim(0), 1, 1));
    let results = node
        .composer
        .repeat(x.dim(-1), &[ones, matrices], |k, last| {
            let best = last[1]
                .gather(2, k.flat())
                .abs()
                .only_if(rows.at_least(k), -1)
                .reduce(ReduceKind::ArgMax, 1, true);
            let order = best.only_if(rows.equals(k), k.only_if(rows.equals(best), rows));
            let swapped = last[1].gather_elements(1, order.broadcast(matrices.shape()));
            let row = swapped.gather(1, k.flat());
            let pivot = row.gather(2, k.flat());
            let factors = (swapped.gather(2, k.flat()) / pivot)
                .only_if(rows.greater(k) & pivot.differs(0), 0);
            Ok(vec![
                last[0] * pivot.only_if(best.equals(k), -pivot),
                swapped - factors * row,
            ])
        })?;
    Ok(results[0].reshape(x.dims(0, -2)))
}

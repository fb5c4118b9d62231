//! Layers that work along whole axes.

use nncc_core::op::{ReduceKind, Softmax, TopK, Unary};
use nncc_core::{DType, Op};

use crate::error::Result;
use crate::node::{Blob, Node};

pub(super) fn softmax(node: &Node<'_>) -> Result<Vec<Blob>> {
    let softmax = Softmax { axis: node.options.or("axis", 1)?, ..Softmax::default() };
    Ok(vec![node.eval(Op::Softmax(softmax), &node.take::<1>()?)?])
}

pub(super) fn reduction(node: &Node<'_>) -> Result<Vec<Blob>> {
    let [x] = node.take()?;
    let (kind, terms) = match node.options.choice("operation", 1, &["SUM", "ASUM", "SUMSQ", "MEAN"])? {
        Some("ASUM") => (ReduceKind::Sum, node.unary(Unary::Abs, x)?),
        Some("SUMSQ") => (ReduceKind::Sum, node.unary(Unary::Square, x)?),
        Some("MEAN") => (ReduceKind::Mean, x),
        _ => (ReduceKind::Sum, x),
    };
    let axis = x.axis(node.options.or("axis", 0)?)?;
    let result = node.reshape(node.reduce(kind, terms, axis..x.rank)?, &vec![0; axis])?;
    Ok(vec![node.linear(result, node.options.or("coeff", 1.0)?, 0.0)?])
}

pub(super) fn arg_max(node: &Node<'_>) -> Result<Vec<Blob>> {
    let ([x], with_values) = (node.take()?, node.options.or("out_max_val", false)?);
    let best = |x: Blob, axis: i64| -> Result<_> {
        let inputs = [x, node.scalar(node.options.or("top_k", 1i64)?)?];
        let [values, indices] =
            node.apply(Op::TopK(TopK { axis, greatest: true }), &inputs, x.rank, [DType::F32, DType::I64])?;
        Ok([node.float(indices)?, values])
    };
    if let Some(axis) = node.options.get("axis")? {
        return Ok(vec![best(x, axis)?[usize::from(with_values)]]);
    }
    let both = best(node.reshape(x, &[0, 1, -1])?, 2)?;
    Ok(vec![node.extended(node.eval(Op::Concat(1), &both[..=usize::from(with_values)])?, x.rank)?])
}

//! Layers that work along whole axes.

use nncc_compose::Result;
use nncc_core::DType;
use nncc_core::op::ReduceKind;

use crate::layer::{Expr, Layer, extended};

pub(super) fn softmax<'a>(layer: &Layer<'a>) -> Result<Vec<Expr<'a>>> {
    Ok(vec![
        layer.bottom()?.softmax(layer.options.or("axis", 1)?, false),
    ])
}

pub(super) fn reduction<'a>(layer: &Layer<'a>) -> Result<Vec<Expr<'a>>> {
    let x = layer.bottom()?;
    let (kind, terms) =
        match layer
            .options
            .choice("operation", 1, &["SUM", "ASUM", "SUMSQ", "MEAN"])?
        {
            Some("ASUM") => (ReduceKind::Sum, x.abs()),
            Some("SUMSQ") => (ReduceKind::Sum, x.square()),
            Some("MEAN") => (ReduceKind::Mean, x),
            _ => (ReduceKind::Sum, x),
        };
    let axes = layer.axis(x, 0)?..x.known_rank()?;
    Ok(vec![
        terms
            .reduce(kind, axes, false)
            .scaled(layer.options.or("coeff", 1.0)?),
    ])
}

pub(super) fn arg_max<'a>(layer: &Layer<'a>) -> Result<Vec<Expr<'a>>> {
    let x = layer.bottom()?;
    let with_values = layer.options.or("out_max_val", false)?;
    let count = layer.options.or("top_k", 1i64)?;
    if let Some(axis) = layer.options.get("axis")? {
        let [values, indices] = x.top(count, axis, true);
        return Ok(vec![if with_values {
            values
        } else {
            indices.cast(DType::F32)
        }]);
    }
    let [values, indices] = x.regroup([0, 1, -1]).top(count, 2, true);
    let best = indices
        .cast(DType::F32)
        .concat(1, with_values.then_some(values).as_slice());
    Ok(vec![extended(best, x.known_rank()?)])
}

//! Operators that work along whole axes.

use nncc_compose::Result;
use nncc_core::op::{BinaryKind, Cumulate, Reduce, ReduceKind};
use nncc_core::{DType, Op};

use super::elementwise::as_float;
use crate::expr::Expr;
use crate::node::Node;

/// Reduces `x` over the axes that the node gives.
fn over<'a>(node: &Node<'a>, x: Expr<'a>, kind: ReduceKind, keep_dims: bool) -> Result<Expr<'a>> {
    let axes = match node.parameter(1, "axes")? {
        axes if node.get_or("noop_with_empty_axes", false)? => {
            Some(axes.unwrap_or(node.composer.list([])))
        }
        Some(axes) if axes.fixed_count().is_none() => {
            let is_empty = axes.count().equals(0).cast(DType::I64);
            Some(
                node.composer
                    .list((axes, node.composer.range(x.shape().dim(0) * is_empty))),
            )
        }
        axes => axes.filter(|axes| axes.fixed_count() != Some(0)),
    };
    Ok(x.apply(Op::Reduce(Reduce { kind, keep_dims }), axes.as_slice()))
}

pub(super) fn reduce<'a>(node: &Node<'a>, kind: ReduceKind) -> Result<Expr<'a>> {
    over(node, node.input(0)?, kind, node.get_or("keepdims", true)?)
}

/// The sum of a function of the elements.
pub(super) fn sum_of<'a>(node: &Node<'a>, function: fn(Expr<'a>) -> Expr<'a>) -> Result<Expr<'a>> {
    over(
        node,
        function(node.input(0)?),
        ReduceKind::Sum,
        node.get_or("keepdims", true)?,
    )
}

pub(super) fn reduce_l2<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    Ok(sum_of(node, |x| as_float(x).square())?
        .sqrt()
        .like(node.input(0)?))
}

pub(super) fn reduce_log_sum<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    Ok(sum_of(node, as_float)?.log().like(node.input(0)?))
}

pub(super) fn reduce_log_sum_exp<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let x = as_float(node.input(0)?);
    let peak = over(node, x, ReduceKind::Max, true)?;
    let shift = peak.only_if(peak.abs().less(f64::INFINITY), 0);
    let sum = over(
        node,
        (x - shift).exp(),
        ReduceKind::Sum,
        node.get_or("keepdims", true)?,
    )?;
    Ok((sum.log() + shift.reshape(sum.shape())).like(node.input(0)?))
}

pub(super) fn arg_best<'a>(node: &Node<'a>, kind: ReduceKind) -> Result<Expr<'a>> {
    let x = node.input(0)?;
    let axis = node.axis(0)?;
    let keep_dims = node.get_or("keepdims", true)?;
    Ok(if node.get_or("select_last_index", false)? {
        x.dim(axis).scalar() - 1 - x.flip(axis).reduce(kind, axis, keep_dims)
    } else {
        x.reduce(kind, axis, keep_dims)
    })
}

pub(super) fn cumulate<'a>(node: &Node<'a>, kind: BinaryKind) -> Result<Expr<'a>> {
    let exclusive = node.get_or("exclusive", false)?;
    let reverse = node.get_or("reverse", false)?;
    let axis = if kind == BinaryKind::LogAddExp {
        node.composer.list(node.axis(0)?)
    } else {
        node.input(1)?
    };
    Ok(node.input(0)?.apply(
        Op::Cumulate(Cumulate {
            kind,
            exclusive,
            reverse,
        }),
        &[axis],
    ))
}

pub(super) fn top_k<'a>(node: &Node<'a>) -> Result<Vec<Expr<'a>>> {
    // Results that need not be sorted may be.
    node.ignore(&["sorted"]);
    let k = if node.opset() < 10 {
        node.composer.list(node.need::<i64>("k")?)
    } else {
        node.input(1)?
    };
    Ok(node
        .input(0)?
        .top(k, node.axis(-1)?, node.get_or("largest", true)?)
        .into())
}

/// The axis of a softmax or a hardmax.
fn softmax_axis(node: &Node<'_>) -> Result<i64> {
    node.axis(if node.opset() < 13 { 1 } else { -1 })
}

pub(super) fn softmax<'a>(node: &Node<'a>, log: bool) -> Result<Expr<'a>> {
    Ok(normalised(
        node.opset(),
        node.input(0)?,
        softmax_axis(node)?,
        |x, axis| x.softmax(axis, log),
    ))
}

pub(super) fn hardmax<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    Ok(normalised(
        node.opset(),
        node.input(0)?,
        softmax_axis(node)?,
        |x, axis| {
            let best = x.reduce(ReduceKind::ArgMax, axis, true).cast(DType::I32);
            best.equals(x.positions(axis).cast(DType::I32)).like(x)
        },
    ))
}

/// Applies `function` along `axis`. Before opset 13 all later axes count as part of that one.
pub(super) fn normalised<'a>(
    opset: i64,
    x: Expr<'a>,
    axis: i64,
    function: impl FnOnce(Expr<'a>, i64) -> Expr<'a>,
) -> Expr<'a> {
    if axis == -1 || x.rank().is_some_and(|rank| rank as i64 == axis + 1) {
        function(x, -1)
    } else if opset < 13 {
        function(x.matrix(axis), -1).reshape(x.shape())
    } else {
        function(x, axis)
    }
}

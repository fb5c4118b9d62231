//! Pooling.

use nncc_compose::{END, Result, ensure, unsupported};
use nncc_core::Op;
use nncc_core::op::{FeatureLayout, Pool, PoolKind, ReduceKind};

use super::window::{Taps, lengths, window};
use crate::expr::Expr;
use crate::node::Node;

pub(super) fn whole(kind: PoolKind) -> Pool {
    Pool {
        kind,
        layout: FeatureLayout::ChannelsFirst,
        ..Pool::default()
    }
}

fn sliding(node: &Node<'_>, kind: PoolKind) -> Result<Pool> {
    let size = lengths(node, "kernel_shape")?;
    ensure!(!size.is_empty(), "the attribute kernel_shape is missing");
    Ok(Pool {
        size,
        window: window(node)?,
        ceil: node.get_or("ceil_mode", false)?,
        ..whole(kind)
    })
}

pub(super) fn average(node: &Node<'_>) -> Result<Pool> {
    let padded = node.get_or("count_include_pad", false)?;
    let pool = sliding(
        node,
        if padded {
            PoolKind::PaddedAverage
        } else {
            PoolKind::Average
        },
    )?;
    // Taps that overhang the padding count in ONNX's reference, but not in ONNX Runtime. Without
    // dilation PyTorch settles it, since it is where such nodes come from. With dilation nothing
    // does.
    let is_dilated = pool.window.dilations.iter().any(|&dilation| dilation > 1);
    if padded && is_dilated && may_overhang(&pool, node.input(0)?) {
        unsupported!(
            "dilated averages with count_include_pad whose last window may overhang the padding, \
             on which engines disagree,"
        );
    }
    Ok(pool)
}

/// Whether rounding up may add a window. With strides of 1 there is nothing to round.
fn may_overhang(pool: &Pool, x: Expr<'_>) -> bool {
    let floored = Pool {
        ceil: false,
        ..pool.clone()
    };
    let is_strided = pool.window.strides.iter().any(|&stride| stride > 1);
    let differs = |shape| pool.axes(&shape).ok() != floored.axes(&shape).ok();
    pool.ceil && is_strided && x.fixed_shape().is_none_or(differs)
}

pub(super) fn pool<'a>(node: &Node<'a>, pool: Pool) -> Result<Expr<'a>> {
    Ok(node.input(0)?.apply(Op::Pool(pool), &[]))
}

fn taps<'a>(node: &Node<'a>, pool: &Pool, x: Expr<'a>, y: Expr<'a>) -> Result<Taps<'a>> {
    let kernel = node.composer.list(node.need::<&[i64]>("kernel_shape")?);
    Taps::new(
        &pool.window,
        pool.size.len(),
        [kernel, x.dims(2, END), y.dims(2, END)],
    )
}

pub(super) fn max_pool<'a>(node: &Node<'a>) -> Result<Vec<Expr<'a>>> {
    let x = node.input(0)?;
    let pool = sliding(node, PoolKind::Max)?;
    let y = x.apply(Op::Pool(pool.clone()), &[]);
    let by_columns = node.get_or("storage_order", false)?;
    if !node.wants(1) {
        return Ok(vec![y]);
    }
    let taps = taps(node, &pool, x, y)?;
    let maps = x.regroup([0, 0, -1]);
    let hits = maps.gather(2, taps.places).equals(y.regroup([0, 0, 1, -1])) & taps.inside;
    let first = hits
        .cast(nncc_core::DType::U8)
        .reduce(ReduceKind::ArgMax, 2, false);
    let mut places = taps
        .places
        .flat()
        .gather(0, first * first.dim(2) + first.positions(2));
    if by_columns {
        let renumbered = node
            .composer
            .range(maps.dim(2))
            .reshape(x.dims(2, END).flip(0))
            .apply(Op::Transpose, &[]);
        places = renumbered.flat().gather(0, places);
    }
    let starts = (maps.positions(0) * maps.dim(1) + maps.positions(1)) * maps.dim(2);
    Ok(vec![y, (starts + places).reshape(y.shape())])
}

pub(super) fn max_unpool<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let [x, indices] = node.first()?;
    let list = |name, default: &'a [i64]| {
        node.get_or(name, default)
            .map(|list| node.composer.list(list))
    };
    let kernel = node.composer.list(node.need::<&[i64]>("kernel_shape")?);
    let pads = list("pads", &[0, 0])?;
    let map = (x.dims(2, END) - 1) * list("strides", &[1])? + kernel - pads.reshape([2, -1]).sum(0);
    let shape = node
        .optional(2)
        .unwrap_or_else(|| node.composer.list((x.dims(0, 2), map)));
    Ok(x.filled(0.0, shape)
        .flat()
        .scatter(indices, x, None)
        .reshape(shape))
}

pub(super) fn lp_pool<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let x = node.input(0)?;
    let pool = sliding(node, PoolKind::Average)?;
    let p = node.count("p", Some(2))?;
    let mean = x.abs().pow(p).apply(Op::Pool(pool.clone()), &[]);
    let counts = taps(node, &pool, x, mean)?
        .inside
        .like(x)
        .sum(0)
        .reshape(mean.dims(2, END));
    Ok((mean * counts).pow(1.0 / p as f64))
}

pub(super) fn global_lp_pool<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let x = node.input(0)?;
    let p = node.count("p", Some(2))?;
    Ok(x.abs()
        .pow(p)
        .reduce(ReduceKind::Sum, x.axes().slice(0, 2, END), true)
        .pow(1.0 / p as f64))
}

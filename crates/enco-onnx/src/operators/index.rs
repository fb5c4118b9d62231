//! Operators that read and write by index.

use nncc_compose::operators::reverse_sequences;
use nncc_compose::{Result, ensure};
use nncc_core::op::{BinaryKind, Indexing, Scatter};
use nncc_core::{DType, MAX_RANK, Op};

use crate::expr::Expr;
use crate::node::Node;

pub(super) fn gather_nd<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let [x, indices] = node.first()?;
    let batch = node.get_or("batch_dims", 0)?;
    ensure!(
        (0..=MAX_RANK as i64).contains(&batch),
        "there cannot be {batch} batch axes"
    );
    Ok(x.apply(
        Op::Gather(Indexing::Coordinates {
            batch: batch as usize,
        }),
        &[indices],
    ))
}

pub(super) fn scatter<'a>(node: &Node<'a>, indexing: Indexing) -> Result<Expr<'a>> {
    use BinaryKind::{Add, FloorDiv, Max, Min, Mul};
    let [x, indices, updates] = node.first()?;
    let scatter = |x: Expr<'a>, updates, combine| {
        x.apply(
            Op::Scatter(Scatter { indexing, combine }),
            &[indices, updates],
        )
    };
    if node.get("reduction")? == Some("mean") {
        let wide = x.cast(if x.dtype().is_float() {
            DType::F64
        } else {
            DType::I64
        });
        let counts = scatter(
            wide.filled(1.0, x.shape()),
            wide.filled(1.0, updates.shape()),
            Some(Add),
        );
        let sums = scatter(wide, updates.like(wide), Some(Add));
        return Ok(if x.dtype().is_float() {
            sums / counts
        } else {
            sums.binary(FloorDiv, counts)
        }
        .like(x));
    }
    let kinds = [
        ("none", None),
        ("add", Some(Add)),
        ("mul", Some(Mul)),
        ("max", Some(Max)),
        ("min", Some(Min)),
    ];
    Ok(scatter(x, updates, node.choice("reduction", &kinds)?))
}

pub(super) fn scatter_elements<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    scatter(node, Indexing::Elements(node.axis(0)?))
}

pub(super) fn tensor_scatter<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let [cache, update] = node.first()?;
    let axis = node.axis(-2)?;
    let mut places = update
        .positions(axis)
        .plus(node.optional(2).map(|starts| update.along(0, starts)));
    if node.choice("mode", &[("linear", false), ("circular", true)])? {
        places = places % cache.dim(axis);
    }
    Ok(cache.scatter_elements(axis, places.broadcast(update.shape()), update))
}

pub(super) fn reverse_sequence<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let [x, lengths] = node.first()?;
    Ok(reverse_sequences(
        x,
        lengths,
        node.get_or("time_axis", 0)?,
        node.get_or("batch_axis", 1)?,
    ))
}

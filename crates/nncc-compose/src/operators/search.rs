//! Operators whose indices are computed from values.

use nncc_core::op::ReduceKind;
use nncc_core::{Build, DType};

use crate::Expr;

/// The indices at which a vector of booleans holds.
pub fn true_indices<B: Build>(holds: Expr<'_, B>) -> Expr<'_, B> {
    let ones = holds.cast(DType::I64);
    let all = holds.composer.range(holds.dim(0));
    // The others all go to the last place, which the slice drops if there are any.
    let places = ones.cumulate(0, true).only_if(holds, -1);
    all.scatter(places, all, None)
        .slice(0, 0, ones.total(ReduceKind::Sum))
}

/// The coordinates in `x`, as `[axes, count]`, of these indices into its elements.
pub fn coordinates<'c, B: Build>(x: Expr<'c, B>, indices: Expr<'c, B>) -> Expr<'c, B> {
    indices / x.strides().unsqueeze(1) % x.shape().unsqueeze(1)
}

/// `x` with the first `lengths` steps of each member of the batch in reverse order.
pub fn reverse_sequences<'c, B: Build>(
    x: Expr<'c, B>,
    lengths: Expr<'c, B>,
    time_axis: i64,
    batch_axis: i64,
) -> Expr<'c, B> {
    let steps = x.positions(time_axis);
    let lengths = x.along(batch_axis, lengths.cast(DType::I64));
    let sources = (lengths - 1 - steps).only_if(steps.less(lengths), steps);
    x.gather_elements(time_axis, sources.broadcast(x.shape()))
}

//! Operators whose indices are computed from values.

use nncc_core::{Build, DType, ElementType, Op};

use crate::Expr;

/// The coordinates of the elements that are not zero, as `[axes, count]`.
pub fn non_zero<B: Build>(x: Expr<'_, B>) -> Expr<'_, B> {
    let elements = [DType::I64; 2].map(ElementType::from);
    let [coordinates, count] = x
        .composer
        .apply(Op::NonZero, &[x.cast(DType::Bool)], elements);
    coordinates.slice(1, 0, count)
}

/// The indices at which a vector of booleans holds.
pub fn true_indices<B: Build>(holds: Expr<'_, B>) -> Expr<'_, B> {
    non_zero(holds).squeeze(0)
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

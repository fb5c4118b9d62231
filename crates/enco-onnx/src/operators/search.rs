//! Operators that find some elements, so that the length of their result depends on values.
//!
//! Each works on tensors of the greatest length that could be needed, and ends with a slice to the
//! real one.

use nncc_compose::operators::{self, true_indices};
use nncc_compose::{END, Result};
use nncc_core::op::{Indexing, ReduceKind, Suppress};
use nncc_core::{DType, Op};

use crate::expr::Expr;
use crate::node::Node;

pub(super) fn non_zero<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    Ok(operators::non_zero(node.input(0)?))
}

/// The input and the axis to work along, or the flattened input if the node has no axis.
fn along_axis<'a>(node: &Node<'a>) -> Result<(Expr<'a>, i64)> {
    let x = node.input(0)?;
    Ok((
        if node.get::<i64>("axis")?.is_some() {
            x
        } else {
            x.flat()
        },
        node.axis(0)?,
    ))
}

pub(super) fn compress<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let (x, axis) = along_axis(node)?;
    Ok(x.gather(axis, true_indices(node.input(1)?.slice(0, 0, x.dim(axis)))))
}

pub(super) fn non_max_suppression<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let [mut boxes, scores] = node.first()?;
    if node.get_or("center_point_box", false)? {
        let [centres, sizes] = boxes.parts(2);
        boxes = (centres - sizes / 2).concat(2, &[centres + sizes / 2]);
    }
    let [limit, overlap, threshold] = node.optionals(2);
    let suppress = Op::Suppress(Suppress {
        inclusive: threshold.is_none(),
        candidates: None,
    });
    let limit = limit.unwrap_or(node.composer.list(0));
    let overlap = overlap.unwrap_or(scores.same_type(0));
    let threshold = threshold.unwrap_or(scores.same_type(f64::NEG_INFINITY));
    let taken = boxes.apply_as(suppress, &[scores, limit, overlap, threshold], DType::I64);
    let places = operators::non_zero(taken.at_least(0)).transpose([1, 0]);
    let indices = taken.apply(Op::Gather(Indexing::Coordinates { batch: 0 }), &[places]);
    Ok(places.slice(1, 0, 2).concat(1, &[indices.unsqueeze(1)]))
}

/// The order that sorts a vector, in which equal elements keep theirs.
fn ranking(x: Expr<'_>) -> Expr<'_> {
    x.top(x.dim(0), 0, false)[1]
}

pub(super) fn unique<'a>(node: &Node<'a>) -> Result<Vec<Expr<'a>>> {
    let (x, axis) = along_axis(node)?;
    let rows = x.move_axis(axis, 0).matrix(1);
    let all = node.composer.range(x.dim(axis));
    // Stable sorts by each column, from the last to the first, put the rows in lexical order.
    let order = node.composer.repeat(rows.dim(1), &[all], |step, order| {
        Ok(vec![order[0].gather(
            0,
            ranking(rows.gather(1, -step - 1).gather(0, order[0])),
        )])
    })?[0];
    let changes = rows
        .gather(0, order)
        .differs(rows.gather(0, order.gather(0, all - 1)));
    let is_first = changes.reduce(ReduceKind::Max, 1, false) | all.equals(0);
    let starts = true_indices(is_first);
    let mut firsts = order.gather(0, starts);
    let mut counts = starts.concat(0, &[all.dim(0)]).slice(0, 1, END) - starts;
    let mut groups = all.scatter(
        order,
        is_first.cast(DType::I64).cumulate(0, false) - 1,
        None,
    );
    if !node.get_or("sorted", true)? {
        let order = ranking(firsts);
        firsts = firsts.gather(0, order);
        counts = counts.gather(0, order);
        groups = ranking(order).gather(0, groups);
    }
    Ok(vec![x.gather(axis, firsts), firsts, groups, counts])
}

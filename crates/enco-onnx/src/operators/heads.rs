//! What all forms of attention share. Tensors here are `[batch, heads, sequence, width]`.

use nncc_compose::{END, Result};

use crate::expr::Expr;
use crate::node::Node;

/// From `[batch, sequence, heads * width]`.
pub(super) fn split_heads(x: Expr<'_>, heads: i64) -> Expr<'_> {
    x.reshape((x.dims(0, 2), heads, x.dim(2) / heads))
        .transpose([0, 2, 1, 3])
}

/// The inverse of [`split_heads`].
pub(super) fn join_heads(x: Expr<'_>) -> Expr<'_> {
    x.transpose([0, 2, 1, 3])
        .reshape((x.dim(0), x.dim(2), x.dim(1) * x.dim(3)))
}

/// Repeats each head of `x` for as many neighbours as make `heads` in all.
pub(super) fn shared<'a>(x: Expr<'a>, heads: Expr<'a>) -> Expr<'a> {
    let rest = x.dims(2, END);
    x.unsqueeze(2)
        .broadcast((x.dims(0, 2), heads / x.dim(1), rest))
        .reshape((x.dim(0), heads, rest))
}

/// `x` after what is cached, if anything is.
pub(super) fn appended<'a>(past: Option<Expr<'a>>, x: Expr<'a>) -> Expr<'a> {
    past.map_or(x, |past| past.concat(2, &[x]))
}

/// The product of each query with each key, times `scale` or else over the root of their width.
pub(super) fn scores<'a>(q: Expr<'a>, k: Expr<'a>, scale: Option<f32>) -> Expr<'a> {
    let scale = scale.map_or_else(
        || q.same_type(1) / q.dim(3).like(q).sqrt(),
        |scale| q.same_type(scale),
    );
    q.project(k, None) * scale
}

/// Bends scores so that they stay below `cap`, if that is positive.
pub(super) fn capped(scores: Expr<'_>, cap: f32) -> Expr<'_> {
    if cap > 0.0 {
        (scores / cap).tanh() * cap
    } else {
        scores
    }
}

/// How far each key lies ahead of each query, if `offset` keys come before the first query.
pub(super) fn lead<'a>(scores: Expr<'a>, offset: Expr<'a>) -> Expr<'a> {
    scores.positions(3) - scores.positions(2) - offset
}

/// What to add to `scores` so that only the `allowed` ones count.
pub(super) fn penalty<'a>(scores: Expr<'a>, allowed: Expr<'a>, amount: f32) -> Expr<'a> {
    scores.same_type(0).only_if(allowed, amount)
}

/// A table of cosines or sines, in a shape that exists only if it suits the node's
/// `rotary_embedding_dim`.
pub(super) fn rotary_table<'a>(node: &Node<'a>, table: Expr<'a>) -> Result<Expr<'a>> {
    Ok(match node.get_or::<i64>("rotary_embedding_dim", 0)? {
        0 => table,
        _ => table.reshape((
            table.dims(0, -1),
            node.count("rotary_embedding_dim", None)? / 2,
        )),
    })
}

/// Turns pairs of elements by the angles whose `[batch, sequence, pairs]` cosines and sines are
/// given. Elements beyond the pairs stay.
pub(super) fn rotate<'a>(x: Expr<'a>, angles: [Expr<'a>; 2], interleaved: bool) -> Expr<'a> {
    let [cos, sin] = angles.map(|part| part.unsqueeze(1));
    let pairs = angles[0].dim(-1);
    let turning = x.slice(3, 0, pairs * 2);
    let turned = if interleaved {
        let [a, b] = [0, 1].map(|n| turning.reshape((x.dims(0, 3), pairs, 2)).gather(4, n));
        let pairs = (a * cos - b * sin).stack(4, &[a * sin + b * cos]);
        pairs.reshape(turning.shape())
    } else {
        // As exporters spell it, which backends know.
        let swapped = (-turning.slice(3, pairs, END)).concat(3, &[turning.slice(3, 0, pairs)]);
        turning * cos.concat(3, &[cos]) + swapped * sin.concat(3, &[sin])
    };
    turned.concat(3, &[x.slice(3, pairs * 2, END)])
}

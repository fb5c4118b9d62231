//! What all forms of attention share. Tensors here are `[batch, heads, sequence, width]`.

use crate::error::Result;
use crate::expr::{END, Value};
use crate::node::Node;

/// From `[batch, sequence, heads * width]`.
pub(super) fn split_heads(x: Value<'_>, heads: i64) -> Value<'_> {
    x.reshape((x.dims(0, 2), heads, x.dim(2) / heads)).transpose([0, 2, 1, 3])
}

/// The inverse of [`split_heads`].
pub(super) fn join_heads(x: Value<'_>) -> Value<'_> {
    x.transpose([0, 2, 1, 3]).reshape((x.dim(0), x.dim(2), x.dim(1) * x.dim(3)))
}

/// Repeats each head of `x` for as many neighbours as make `heads` in all.
pub(super) fn shared<'a>(x: Value<'a>, heads: Value<'a>) -> Value<'a> {
    let rest = x.dims(2, END);
    x.unsqueeze(2).broadcast((x.dims(0, 2), heads / x.dim(1), rest)).reshape((x.dim(0), heads, rest))
}

/// `x` after what is cached, if anything is.
pub(super) fn appended<'a>(past: Option<Value<'a>>, x: Value<'a>) -> Value<'a> {
    past.map_or(x, |past| past.concat(2, &[x]))
}

/// The product of each query with each key, times `scale` or else over the root of their width.
pub(super) fn scores<'a>(q: Value<'a>, k: Value<'a>, scale: Option<f32>) -> Value<'a> {
    let scale = scale.map_or_else(|| q.peer(1) / q.dim(3).like(q).sqrt(), |scale| q.peer(scale));
    q.project(k, None) * scale
}

/// Bends scores so that they stay below `cap`, if that is positive.
pub(super) fn capped(scores: Value<'_>, cap: f32) -> Value<'_> {
    if cap > 0.0 { (scores / cap).tanh() * cap } else { scores }
}

/// How far each key lies ahead of each query, if `offset` keys come before the first query.
pub(super) fn lead<'a>(scores: Value<'a>, offset: Value<'a>) -> Value<'a> {
    scores.positions(3) - scores.positions(2) - offset
}

/// What to add to `scores` so that only the `allowed` ones count.
pub(super) fn penalty<'a>(scores: Value<'a>, allowed: Value<'a>, amount: f32) -> Value<'a> {
    scores.peer(0).only_if(allowed, amount)
}

/// A table of cosines or sines, in a shape that exists only if it suits the node's `rotary_embedding_dim`.
pub(super) fn rotary_table<'a>(node: &Node<'a>, table: Value<'a>) -> Result<Value<'a>> {
    Ok(match node.get_or::<i64>("rotary_embedding_dim", 0)? {
        0 => table,
        _ => table.reshape((table.dims(0, -1), node.count("rotary_embedding_dim", None)? / 2)),
    })
}

/// Turns pairs of elements by the angles whose `[batch, sequence, pairs]` cosines and sines are given. Elements
/// beyond the pairs stay.
pub(super) fn rotate<'a>(x: Value<'a>, angles: [Value<'a>; 2], interleaved: bool) -> Value<'a> {
    let ([cos, sin], pairs) = (angles.map(|part| part.unsqueeze(1)), angles[0].dim(-1));
    let (turning, axis) = (x.slice(3, 0, pairs * 2), if interleaved { 4 } else { 3 });
    let lengths = if interleaved { x.graph.list((pairs, 2)) } else { x.graph.list((2, pairs)) };
    let [a, b] = [0, 1].map(|n| turning.reshape((x.dims(0, 3), lengths)).gather(axis, n));
    let turned = (a * cos - b * sin).stack(axis, &[a * sin + b * cos]).reshape(turning.shape());
    turned.concat(3, &[x.slice(3, pairs * 2, END)])
}

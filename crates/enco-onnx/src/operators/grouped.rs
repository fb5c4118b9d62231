//! ONNX Runtime's attention for decoders, whose query heads share keys and values and which keeps a
//! cache.

use nncc_compose::{END, Result, ensure, invalid};
use nncc_core::op::ReduceKind;
use nncc_core::{DType, Op};

use super::heads::{capped, join_heads, penalty, rotate, scores, shared, split_heads};
use super::transformer::scale;
use crate::expr::{Expr, Handle};
use crate::node::Node;

/// The queries, keys and values, which may all lie in the first input.
fn grouped_heads<'a>(node: &Node<'a>, first: Expr<'a>) -> Result<[Expr<'a>; 3]> {
    let heads = node.count("num_heads", None)?;
    let kv_heads = node.count("kv_num_heads", None)?;
    if node.optional(1).is_some() {
        let [_, k, v] = node.first()?;
        return Ok([
            split_heads(first, heads),
            split_heads(k, kv_heads),
            split_heads(v, kv_heads),
        ]);
    }
    let packed = split_heads(first, heads + 2 * kv_heads);
    let first_value = heads + kv_heads;
    Ok([(0, heads), (heads, first_value), (first_value, END)]
        .map(|(start, end)| packed.slice(1, start, end)))
}

/// The cache has room for at least the total length. Each sequence's new keys, which may be none,
/// go in after its old ones.
pub(super) fn group_query_attention<'a>(node: &Node<'a>) -> Result<Vec<Expr<'a>>> {
    node.refuse_flags(&[
        "smooth_softmax",
        "qk_output",
        "kv_cache_bit_width",
        "sliding_window_cache",
    ])?;
    for name in ["k_quant_type", "v_quant_type"] {
        node.choice(name, &[("NONE", ())])?;
    }
    // They go with inputs that are refused.
    node.ignore(&["qk_norm_epsilon", "q_norm_epsilon", "k_norm_epsilon"]);

    let places = Places::of(node)?;
    let expr = |handle| node.composer.expr(handle);
    let total = expr(places.total);
    let first = node.input(0)?;
    let first = first.reshape((first.dim(0), expr(places.queries), first.dim(2)));
    let [mut q, mut k, v] = grouped_heads(node, first)?;
    // Only keys of their own can be fewer than the queries.
    let keys = node.optional(1).map(|_| k.dim(2));

    let interleaved = node.get_or("rotary_interleaved", false)?;
    if let Some(angles) = places.angles.map(|angles| angles.map(expr)) {
        q = rotate(q, angles, interleaved);
        k = rotate(
            k,
            angles.map(|angles| keys.map_or(angles, |keys| angles.slice(1, 0, keys))),
            interleaved,
        );
    }

    let [past_k, past_v] = node.optionals(3);
    let starts = keys.map_or(expr(places.starts), |keys| {
        start(expr(places.ends), total, keys)
    });
    let presents = [(k, past_k), (v, past_v)].map(|(new, past)| {
        let past = past.unwrap_or_else(|| new.slice(2, 0, 0));
        past.apply(Op::Splice(2), &[new, starts, past.dim(2).max(total)])
    });
    let heads = q.dim(1);
    let [k, v] = presents.map(|cache| shared(cache.slice(2, 0, total), heads));

    let raw = capped(scores(q, k, scale(node)?), node.get_or("softcap", 0.0)?);
    let bias = node
        .optional(10)
        .map(|bias| bias.fitted(3, raw.dim(3), 0.0));
    let weights = (raw + expr(places.mask).plus(bias)).softmax(-1, false);
    let mut y = weights.matmul(v);
    if let Some(sees_a_key) = places.sees_a_key {
        y = y.only_if(expr(sees_a_key), 0);
    }
    Ok([join_heads(y)].into_iter().chain(presents).collect())
}

/// The place of the first of `count` new tokens in each sequence. A first prompt starts at 0, even if
/// it is padded.
fn start<'a>(ends: Expr<'a>, total: Expr<'a>, count: Expr<'a>) -> Expr<'a> {
    (ends - count).only_if(total.differs(count), 0).unsqueeze(1)
}

/// All that follows from where the new tokens lie. The layers of a decoder share it, so they must
/// have equally many queries.
#[derive(Clone, Copy)]
pub(crate) struct Places {
    queries: Handle,
    ends: Handle,
    total: Handle,
    starts: Handle,
    /// The cosines and the sines.
    angles: Option<[Handle; 2]>,
    /// What to add to the scores.
    mask: Handle,
    /// For each query, if its window may hold none.
    sees_a_key: Option<Handle>,
}

/// What nodes must agree on to share their [`Places`].
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct PlacesKey {
    /// From the lengths of the sequences to the positions.
    inputs: Vec<Vec<u8>>,
    fixed_queries: Option<usize>,
    dtype: DType,
    rotates: bool,
    is_causal: bool,
    window: i64,
}

impl Places {
    fn of(node: &Node<'_>) -> Result<Self> {
        let first = node.input(0)?;
        let key = PlacesKey {
            inputs: node
                .proto
                .inputs
                .iter()
                .take(10)
                .skip(5)
                .map(|name| name.to_vec())
                .collect(),
            fixed_queries: first.fixed_shape().and_then(|shape| shape.get(1).copied()),
            dtype: first.dtype(),
            rotates: node.get_or("do_rotary", false)?,
            is_causal: node.get_or("causal", true)?,
            window: node.get_or("local_window_size", -1)?,
        };
        // Asking for them marks them as used.
        let [lengths, total] = [node.input(5)?, node.input(6)?];
        let rotary = node.optionals(7);
        if let Some(&known) = node.scope.places.borrow().get(&key) {
            return Ok(known);
        }
        let places = Self::new(&key, first, [lengths, total], rotary)?;
        node.scope.places.borrow_mut().insert(key, places);
        Ok(places)
    }

    fn new<'a>(
        key: &PlacesKey,
        first: Expr<'a>,
        [lengths, total]: [Expr<'a>; 2],
        [cos, sin, position_ids]: [Option<Expr<'a>>; 3],
    ) -> Result<Self> {
        let queries = first.dim(1);
        let ends = lengths.cast(DType::I64).flat() + 1;
        let total = total.cast(DType::I64).flat();
        let starts = start(ends, total, queries);
        let counted = first.composer.range(queries);
        let places = starts + counted;

        let angles = match (key.rotates, cos, sin) {
            (false, ..) => None,
            (true, Some(cos), Some(sin)) => {
                // The first prompts of all sequences count on from the very first id.
                let given = |ids: Expr<'a>| {
                    ids.only_if(total.differs(queries), ids.flat().slice(0, 0, 1) + counted)
                };
                let positions = position_ids.map_or(places, given);
                Some([cos, sin].map(|table| table.gather(0, positions).handle()))
            }
            _ => return Err(invalid!("the cosines and sines are missing")),
        };

        let keys = first.composer.range(total);
        let own = places.unsqueeze([1, 3]);
        let last = (ends - 1).unsqueeze([1, 2, 3]);
        let mut allowed = keys.at_most(if key.is_causal { own.min(last) } else { last });
        let has_window = key.window >= 0;
        if has_window {
            ensure!(
                key.is_causal,
                "only causal attention can have a local_window_size"
            );
            allowed = allowed & keys.greater(own - key.window);
        }
        Ok(Self {
            queries: queries.handle(),
            ends: ends.handle(),
            total: total.handle(),
            starts: starts.handle(),
            angles,
            mask: penalty(first, allowed, f32::NEG_INFINITY).handle(),
            sees_a_key: has_window.then(|| allowed.reduce(ReduceKind::Max, -1, true).handle()),
        })
    }
}

//! The attention operators that ONNX Runtime's transformer optimiser writes.

use nncc_core::op::{MatMul, ReduceKind};
use nncc_core::{DType, Op};

use super::heads::{appended, capped, join_heads, lead, penalty, rotate, scores, shared, split_heads};
use super::integer::Product;
use super::quantize::Scaling;
use crate::error::{Result, ensure, unsupported};
use crate::expr::{END, Value};
use crate::node::Node;

/// Refuses the variants that these attributes turn on, and the inputs from `first_input` on.
fn refuse(node: &Node<'_>, attributes: &[&str], first_input: usize) -> Result<()> {
    for name in attributes {
        if node.get_or::<i64>(name, 0)? > 0 {
            unsupported!("such nodes with {name}");
        }
    }
    match (first_input..node.inputs.len()).find(|&n| node.optional(n).is_some()) {
        Some(n) => unsupported!("such nodes with an input {n}"),
        None => Ok(()),
    }
}

fn scale(node: &Node<'_>) -> Result<Option<f32>> {
    Ok(node.get("scale")?.filter(|&scale| scale != 0.0))
}

/// Attention with the heads joined again. `cached` keys come before the first query.
fn attend<'a>(
    node: &Node<'a>,
    [q, k, v]: [Value<'a>; 3],
    [mask, bias, cached]: [Option<Value<'a>>; 3],
) -> Result<Value<'a>> {
    let mut scores = scores(q, k, scale(node)?).plus(bias);
    if let Some(mask) = mask {
        scores =
            scores + penalty(scores, allowed(mask, scores)?, node.get_or("mask_filter_value", -10000.0)?);
    }
    if node.get_or("unidirectional", false)? {
        // The last query sees all keys, however many there are.
        let earlier = lead(scores, cached.map_or(node.graph.list(0), |past| past.dim(2))).at_most(0);
        scores =
            scores + penalty(scores, earlier | scores.positions(2).equals(q.dim(2) - 1), f32::NEG_INFINITY);
    }
    Ok(join_heads(scores.softmax(-1, false).matmul(v)))
}

/// Which scores a mask lets through. A vector has the end of each sequence, and then perhaps the starts.
fn allowed<'a>(mask: Value<'a>, scores: Value<'a>) -> Result<Value<'a>> {
    Ok(match mask.known_rank()? {
        1 => {
            let bounds = mask.cast(DType::I64).fitted(0, scores.dim(0) * 2, 0.0).reshape([2, -1, 1, 1, 1]);
            scores.positions(3).less(bounds.gather(0, 0)) & scores.positions(3).at_least(bounds.gather(0, 1))
        }
        2 => mask.greater(0).unsqueeze([1, 2]),
        3 => mask.greater(0).unsqueeze(1),
        rank => unsupported!("masks of rank {rank}"),
    })
}

/// Attention on the queries, keys and values that lie side by side in `projected`.
fn self_attention<'a>(
    node: &Node<'a>,
    projected: Value<'a>,
    extras: [Option<Value<'a>>; 3],
) -> Result<Vec<Value<'a>>> {
    let ([mask, bias, past], heads) = (extras, node.count("num_heads", None)?);
    let sizes = node.get::<&[i64]>("qkv_hidden_sizes")?.map(|sizes| node.graph.list(sizes));
    let part = |index| projected.apply(Op::Part { axis: 2, index, count: 3 }, sizes.as_slice());
    let [q, k, v] = [0, 1, 2].map(|index| split_heads(part(index), heads));
    let [past_k, past_v] = [0, 1].map(|n| past.map(|past| past.gather(0, n)));
    let (k, v) = (appended(past_k, k), appended(past_v, v));
    let y = attend(node, [q, k, v], [mask, bias, past_k])?;
    Ok([y].into_iter().chain(node.wants(1).then(|| k.stack(0, &[v]))).collect())
}

pub(super) fn fused_attention<'a>(node: &Node<'a>) -> Result<Vec<Value<'a>>> {
    refuse(node, &["do_rotary", "past_present_share_buffer"], 6)?;
    let projected = node.input(0)?.matmul(node.input(1)?).plus(node.optional(2));
    self_attention(node, projected, [3, 5, 4].map(|n| node.optional(n)))
}

pub(super) fn quantised_attention<'a>(node: &Node<'a>) -> Result<Vec<Value<'a>>> {
    refuse(node, &["do_rotary", "past_present_share_buffer"], 9)?;
    let [x, w, bias, x_scale, w_scale] = node.first()?;
    let [x_scaling, w_scaling] =
        [(x_scale, 6), (w_scale, 7)].map(|(scale, n)| Scaling { scale, zero: node.optional(n) });
    let [sums, scale] = Product::matmul(node, x, w, MatMul::default()).real(x_scaling, w_scaling, None)?;
    self_attention(node, sums * scale + bias, [node.optional(5), None, node.optional(8)])
}

pub(super) fn multi_head_attention<'a>(node: &Node<'a>) -> Result<Vec<Value<'a>>> {
    refuse(node, &[], 8)?;
    if node.optional(2).is_none() {
        unsupported!("packed queries, keys and values");
    }
    let ([q, k, v], heads) = (node.first()?, node.count("num_heads", None)?);
    let width = q.dim(2);
    let prepare = |x: Value<'a>, start: Value<'a>, end: Value<'a>| match x.known_rank()? {
        3 => Ok::<_, crate::Error>(split_heads(
            x.plus(node.optional(3).map(|bias| bias.slice(0, start, end))),
            heads,
        )),
        _ => Ok(x),
    };
    let k = appended(node.optional(6), prepare(k, width, width * 2)?);
    let v = appended(node.optional(7), prepare(v, width * 2, width.peer(END))?);
    let q = prepare(q, width.peer(0), width)?;
    Ok(vec![attend(node, [q, k, v], [4, 5, 6].map(|n| node.optional(n)))?, k, v])
}

/// The cache has room for at least the total length. Each sequence's new keys go in after its old ones.
pub(super) fn group_query_attention<'a>(node: &Node<'a>) -> Result<Vec<Value<'a>>> {
    refuse(node, &["smooth_softmax", "qk_output", "kv_cache_bit_width"], 11)?;
    let (heads, kv_heads) = (node.count("num_heads", None)?, node.count("kv_num_heads", None)?);
    let [mut q, mut k, v] = match node.first() {
        Ok([q, k, v]) => [split_heads(q, heads), split_heads(k, kv_heads), split_heads(v, kv_heads)],
        Err(_) => {
            let (packed, middle) = (split_heads(node.input(0)?, heads + 2 * kv_heads), heads + kv_heads);
            [(0, heads), (heads, middle), (middle, END)].map(|(start, end)| packed.slice(1, start, end))
        }
    };
    let (ends, total) = (node.input(5)?.cast(DType::I64).flat() + 1, node.input(6)?.cast(DType::I64).flat());
    // A first prompt starts at 0, even where it is padded at the end.
    let cached = (ends - q.dim(2)).only_if(total.differs(q.dim(2)), 0).unsqueeze(1);
    let places = cached + node.graph.range(q.dim(2));
    if node.get_or("do_rotary", false)? {
        let angles =
            [node.input(7)?, node.input(8)?].map(|table| table.gather(0, node.optional(9).unwrap_or(places)));
        let interleaved = node.get_or("rotary_interleaved", false)?;
        [q, k] = [q, k].map(|x| rotate(x, angles, interleaved));
    }
    let [k, v] = [(k, 3), (v, 4)].map(|(x, n)| {
        let past = node.optional(n).unwrap_or(x.slice(2, 0, 0));
        let room = past.fitted(2, past.dim(2).max(total), 0.0);
        let kept = room.only_if(room.positions(2).less(cached.unsqueeze([2, 3])), 0);
        kept.scatter_elements(2, places.unsqueeze([1, 3]).broadcast(x.shape()), x)
    });
    let raw = capped(scores(q, shared(k, q.dim(1)), scale(node)?), node.get_or("softcap", 0.0)?);
    let (lead, window) = (lead(raw, cached.unsqueeze([2, 3])), node.get_or::<i64>("local_window_size", -1)?);
    let allowed = if window < 0 { lead.at_most(0) } else { lead.at_most(0) & lead.greater(-window) };
    let biased = raw.plus(node.optional(10).map(|bias| bias.fitted(3, raw.dim(3), 0.0)));
    let weights = (biased + penalty(raw, allowed, f32::NEG_INFINITY)).softmax(-1, false);
    Ok(vec![join_heads(weights.matmul(shared(v, q.dim(1)))), k, v])
}

pub(super) fn fused_rotary_embedding<'a>(node: &Node<'a>) -> Result<Value<'a>> {
    refuse(node, &["is_packed_batching"], 4)?;
    let ([x, places, cos, sin], interleaved) = (node.first()?, node.get_or("interleaved", false)?);
    let heads = match (x.known_rank()?, node.get_or("num_heads", 0)?) {
        (3, 0) => x.reshape((x.dims(0, 2), -1, cos.dim(1) * 2)).transpose([0, 2, 1, 3]),
        (3, _) => split_heads(x, node.count("num_heads", None)?),
        _ => x,
    };
    // A single position is that of the first token.
    let places = if places.known_rank()? < 2 {
        (places + node.graph.range(heads.dim(2))).unsqueeze(0)
    } else {
        places
    };
    let turned = rotate(heads, [cos, sin].map(|table| table.gather(0, places)), interleaved);
    Ok(if x.rank() == Some(3) { join_heads(turned) } else { turned })
}

/// The embeddings of tokens, places and segments, summed and normalised; the masks' lengths; the sum itself.
pub(super) fn embed_layer_norm<'a>(node: &Node<'a>) -> Result<Vec<Value<'a>>> {
    let tokens = node.input(0)?;
    let places = node.optional(8).unwrap_or_else(|| node.graph.range(tokens.dim(1)));
    ensure!(
        node.optional(1).is_some() == node.optional(4).is_some(),
        "segments need both ids and embeddings"
    );
    let segments = node.optional(4).zip(node.optional(1)).map(|(table, ids)| table.gather(0, ids));
    let sum = (node.input(2)?.gather(0, tokens) + node.input(3)?.gather(0, places)).plus(segments);
    let y = sum.normalize(-1, node.get_or("epsilon", 1e-12)?, false, &[node.input(5)?, node.input(6)?]);
    let counted = node.optional(7).map_or_else(|| tokens.filled(0.0, tokens.shape()), |mask| mask.equals(1));
    Ok(vec![y, counted.cast(DType::I32).reduce(ReduceKind::Sum, 1, false), sum])
}

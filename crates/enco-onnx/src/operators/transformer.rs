//! The attention operators that ONNX Runtime's transformer optimiser writes.

use nncc_compose::{END, Result, ensure, invalid, unsupported};
use nncc_core::op::{MatMul, ReduceKind};
use nncc_core::{DType, Op};

use super::heads::{
    appended, capped, join_heads, lead, penalty, rotary_table, rotate, scores, shared, split_heads,
};
use super::integer::IntegerProduct;
use super::quantize::Scaling;
use crate::expr::Expr;
use crate::node::Node;

fn scale(node: &Node<'_>) -> Result<Option<f32>> {
    Ok(node.get("scale")?.filter(|&scale| scale != 0.0))
}

/// Attention with the heads joined again. `cached` keys come before the first query.
fn attend<'a>(
    node: &Node<'a>,
    [q, k, v]: [Expr<'a>; 3],
    [mask, bias, cached]: [Option<Expr<'a>>; 3],
) -> Result<Expr<'a>> {
    let mut scores = scores(q, k, scale(node)?).plus(bias);
    let masked = node.get_or("mask_filter_value", -10000.0)?;
    if let Some(mask) = mask {
        scores = scores + penalty(scores, allowed(mask, scores)?, masked);
    }
    if node.get_or("unidirectional", false)? {
        // The last query sees all keys, however many there are.
        let earlier = lead(scores, cached.map_or(node.composer.list(0), |past| past.dim(2))).at_most(0);
        scores =
            scores + penalty(scores, earlier | scores.positions(2).equals(q.dim(2) - 1), f32::NEG_INFINITY);
    }
    Ok(join_heads(scores.softmax(-1, false).matmul(v)))
}

/// Which scores a mask lets through. A vector has the end of each sequence. If it is twice as long as the batch,
/// the starts follow. What follows in a longer one is for kernels that leave the padding out.
fn allowed<'a>(mask: Expr<'a>, scores: Expr<'a>) -> Result<Expr<'a>> {
    Ok(match mask.known_rank()? {
        1 => {
            let batch = scores.dim(0);
            let used = (batch * 2).only_if(mask.dim(0).equals(batch * 2), batch);
            let bounds =
                mask.cast(DType::I64).slice(0, 0, used).fitted(0, batch * 2, 0.0).reshape([2, -1, 1, 1, 1]);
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
    projected: Expr<'a>,
    extras: [Option<Expr<'a>>; 3],
) -> Result<Vec<Expr<'a>>> {
    node.refuse_flags(&["do_rotary", "past_present_share_buffer"])?;
    node.ignore(&["rotary_embedding_dim"]);
    let [mask, bias, past] = extras;
    let heads = node.count("num_heads", None)?;
    let sizes = node.get::<&[i64]>("qkv_hidden_sizes")?.map(|sizes| node.composer.list(sizes));
    let part = |index| projected.apply(Op::Part { axis: 2, index, count: 3 }, sizes.as_slice());
    let [q, k, v] = [0, 1, 2].map(|index| split_heads(part(index), heads));
    let [past_k, past_v] = [0, 1].map(|n| past.map(|past| past.gather(0, n)));
    let k = appended(past_k, k);
    let v = appended(past_v, v);
    let y = attend(node, [q, k, v], [mask, bias, past_k])?;
    Ok([y].into_iter().chain(node.wants(1).then(|| k.stack(0, &[v]))).collect())
}

pub(super) fn fused_attention<'a>(node: &Node<'a>) -> Result<Vec<Expr<'a>>> {
    let projected = node.input(0)?.matmul(node.input(1)?).plus(node.optional(2));
    self_attention(node, projected, [3, 5, 4].map(|n| node.optional(n)))
}

pub(super) fn quantised_attention<'a>(node: &Node<'a>) -> Result<Vec<Expr<'a>>> {
    let [x, w, bias, x_scale, w_scale] = node.first()?;
    let [x_scaling, w_scaling] =
        [(x_scale, 6), (w_scale, 7)].map(|(scale, n)| Scaling { scale, zero: node.optional(n) });
    let [sums, scale] =
        IntegerProduct::matmul(node, x, w, MatMul::default()).real(x_scaling, w_scaling, None)?;
    self_attention(node, sums * scale + bias, [node.optional(5), None, node.optional(8)])
}

pub(super) fn multi_head_attention<'a>(node: &Node<'a>) -> Result<Vec<Expr<'a>>> {
    if node.optional(2).is_none() {
        unsupported!("packed queries, keys and values");
    }
    let [q, k, v] = node.first()?;
    let heads = node.count("num_heads", None)?;
    let bias = node.optional(3);
    let width = q.dim(2);
    let prepare = |x: Expr<'a>, start: Expr<'a>, end: Expr<'a>| match x.known_rank()? {
        3 => Ok::<_, crate::Error>(split_heads(x.plus(bias.map(|bias| bias.slice(0, start, end))), heads)),
        _ => Ok(x),
    };
    let k = appended(node.optional(6), prepare(k, width, width * 2)?);
    let v = appended(node.optional(7), prepare(v, width * 2, width.same_type(END))?);
    let q = prepare(q, width.same_type(0), width)?;
    Ok(vec![attend(node, [q, k, v], [4, 5, 6].map(|n| node.optional(n)))?, k, v])
}

/// The queries, keys and values, which may all lie in the first input.
fn grouped_heads<'a>(node: &Node<'a>) -> Result<[Expr<'a>; 3]> {
    let heads = node.count("num_heads", None)?;
    let kv_heads = node.count("kv_num_heads", None)?;
    if node.optional(1).is_some() {
        let [q, k, v] = node.first()?;
        return Ok([split_heads(q, heads), split_heads(k, kv_heads), split_heads(v, kv_heads)]);
    }
    let packed = split_heads(node.input(0)?, heads + 2 * kv_heads);
    let first_value = heads + kv_heads;
    Ok([(0, heads), (heads, first_value), (first_value, END)].map(|(start, end)| packed.slice(1, start, end)))
}

/// The cache has room for at least the total length. Each sequence's new keys, which may be none, go in after its
/// old ones.
pub(super) fn group_query_attention<'a>(node: &Node<'a>) -> Result<Vec<Expr<'a>>> {
    node.refuse_flags(&["smooth_softmax", "qk_output", "kv_cache_bit_width", "sliding_window_cache"])?;
    for name in ["k_quant_type", "v_quant_type"] {
        node.choice(name, &[("NONE", ())])?;
    }
    // They go with inputs that are refused.
    node.ignore(&["qk_norm_epsilon", "q_norm_epsilon", "k_norm_epsilon"]);

    let [mut q, mut k, v] = grouped_heads(node)?;
    let ends = node.input(5)?.cast(DType::I64).flat() + 1;
    let total = node.input(6)?.cast(DType::I64).flat();
    // The place of the first token of `x` in each sequence. A first prompt starts at 0, even if it is padded.
    let start = |x: Expr<'a>| (ends - x.dim(2)).only_if(total.differs(x.dim(2)), 0).unsqueeze(1);
    let places = |x: Expr<'a>| start(x) + node.composer.range(x.dim(2));

    let [cos, sin, position_ids] = [7, 8, 9].map(|n| node.optional(n));
    let interleaved = node.get_or("rotary_interleaved", false)?;
    if node.get_or("do_rotary", false)? {
        let (Some(cos), Some(sin)) = (cos, sin) else {
            return Err(invalid!("the cosines and sines are missing"));
        };
        let positions = position_ids.map_or(places(q), |ids| {
            // The first prompts of all sequences count on from the very first id.
            let counted = ids.flat().slice(0, 0, 1) + node.composer.range(q.dim(2));
            ids.only_if(total.differs(q.dim(2)), counted)
        });
        let angles = [cos, sin].map(|table| table.gather(0, positions));
        q = rotate(q, angles, interleaved);
        k = rotate(k, angles.map(|angles| angles.slice(1, 0, k.dim(2))), interleaved);
    }

    let [k, v] = [(k, 3), (v, 4)].map(|(new, n)| {
        let past = node.optional(n).unwrap_or(new.slice(2, 0, 0));
        let room = past.fitted(2, past.dim(2).max(total), 0.0);
        let kept = room.only_if(room.positions(2).less(start(new).unsqueeze([2, 3])), 0);
        kept.scatter_elements(2, places(new).unsqueeze([1, 3]).broadcast(new.shape()), new)
    });

    let raw = capped(scores(q, shared(k, q.dim(1)), scale(node)?), node.get_or("softcap", 0.0)?);
    let lead = lead(raw, start(q).unsqueeze([2, 3]));
    let mut allowed = raw.positions(3).less(ends.unsqueeze([1, 2, 3]));
    let is_causal = node.get_or("causal", true)?;
    if is_causal {
        allowed = allowed & lead.at_most(0);
    }
    let window = node.get_or::<i64>("local_window_size", -1)?;
    if window >= 0 {
        ensure!(is_causal, "only causal attention can have a local_window_size");
        allowed = allowed & lead.greater(-window);
    }
    let biased = raw.plus(node.optional(10).map(|bias| bias.fitted(3, raw.dim(3), 0.0)));
    let weights = (biased + penalty(raw, allowed, f32::NEG_INFINITY)).softmax(-1, false);
    let mut y = weights.matmul(shared(v, q.dim(1)));
    if window >= 0 {
        // A query whose window holds no key gets zeros.
        y = y.only_if(allowed.reduce(ReduceKind::Max, -1, true), 0);
    }
    Ok(vec![join_heads(y), k, v])
}

pub(super) fn fused_rotary_embedding<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    node.refuse_flags(&["is_packed_batching"])?;
    // ONNX Runtime, which defines the operator, makes no use of it.
    node.ignore(&["scale"]);
    let [x, places, cos, sin] = node.first()?;
    let interleaved = node.get_or("interleaved", false)?;
    let heads = match (x.known_rank()?, node.get_or("num_heads", 0)?) {
        (3, 0) => x.reshape((x.dims(0, 2), -1, cos.dim(1) * 2)).transpose([0, 2, 1, 3]),
        (3, _) => split_heads(x, node.count("num_heads", None)?),
        _ => x,
    };
    // A single position is that of the first token.
    let places = if places.known_rank()? < 2 {
        (places + node.composer.range(heads.dim(2))).unsqueeze(0)
    } else {
        places
    };
    let tables = [rotary_table(node, cos)?, rotary_table(node, sin)?];
    let turned = rotate(heads, tables.map(|table| table.gather(0, places)), interleaved);
    Ok(if x.rank() == Some(3) { join_heads(turned) } else { turned })
}

/// The embeddings of tokens, places and segments, summed and normalised; the masks' lengths; the sum itself.
pub(super) fn embed_layer_norm<'a>(node: &Node<'a>) -> Result<Vec<Expr<'a>>> {
    let tokens = node.input(0)?;
    let places = node.optional(8).unwrap_or_else(|| node.composer.range(tokens.dim(1)));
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

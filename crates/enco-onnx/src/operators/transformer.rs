//! The attention operators that ONNX Runtime's transformer optimiser writes.

use nncc_compose::{END, Result, ensure, unsupported};
use nncc_core::op::{MatMul, ReduceKind};
use nncc_core::{DType, Op};

use super::heads::{
    appended, join_heads, lead, penalty, rotary_table, rotate, scores, split_heads,
};
use super::integer::IntegerProduct;
use super::quantize::Scaling;
use crate::expr::Expr;
use crate::node::Node;

/// One of 0 stands for the default.
pub(super) fn scale(node: &Node<'_>) -> Result<Option<f32>> {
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
        let earlier = lead(
            scores,
            cached.map_or(node.composer.list(0), |past| past.dim(2)),
        )
        .at_most(0);
        scores = scores
            + penalty(
                scores,
                earlier | scores.positions(2).equals(q.dim(2) - 1),
                f32::NEG_INFINITY,
            );
    }
    Ok(join_heads(scores.softmax(-1, false).matmul(v)))
}

/// Which scores a mask lets through. A vector has the end of each sequence. If it is twice as long
/// as the batch, the starts follow. What follows in a longer one is for kernels that leave the
/// padding out.
fn allowed<'a>(mask: Expr<'a>, scores: Expr<'a>) -> Result<Expr<'a>> {
    Ok(match mask.known_rank()? {
        1 => {
            let batch = scores.dim(0);
            let used = (batch * 2).only_if(mask.dim(0).equals(batch * 2), batch);
            let bounds = mask
                .cast(DType::I64)
                .slice(0, 0, used)
                .fitted(0, batch * 2, 0.0)
                .reshape([2, -1, 1, 1, 1]);
            scores.positions(3).less(bounds.gather(0, 0))
                & scores.positions(3).at_least(bounds.gather(0, 1))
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
    let sizes = node
        .get::<&[i64]>("qkv_hidden_sizes")?
        .map(|sizes| node.composer.list(sizes));
    let part = |index| {
        projected.apply(
            Op::Part {
                axis: 2,
                index,
                count: 3,
            },
            sizes.as_slice(),
        )
    };
    let [q, k, v] = [0, 1, 2].map(|index| split_heads(part(index), heads));
    let [past_k, past_v] = [0, 1].map(|n| past.map(|past| past.gather(0, n)));
    let k = appended(past_k, k);
    let v = appended(past_v, v);
    let y = attend(node, [q, k, v], [mask, bias, past_k])?;
    Ok([y]
        .into_iter()
        .chain(node.wants(1).then(|| k.stack(0, &[v])))
        .collect())
}

pub(super) fn fused_attention<'a>(node: &Node<'a>) -> Result<Vec<Expr<'a>>> {
    let [x, weights] = node.first()?;
    let [bias, mask, past, attention_bias] = node.optionals(2);
    self_attention(
        node,
        x.matmul(weights).plus(bias),
        [mask, attention_bias, past],
    )
}

pub(super) fn quantised_attention<'a>(node: &Node<'a>) -> Result<Vec<Expr<'a>>> {
    let [x, w, bias, x_scale, w_scale] = node.first()?;
    let [mask, x_zero, w_zero, past] = node.optionals(5);
    let x_scaling = Scaling {
        scale: x_scale,
        zero: x_zero,
    };
    let w_scaling = Scaling {
        scale: w_scale,
        zero: w_zero,
    };
    let [sums, scale] =
        IntegerProduct::matmul(node, x, w, MatMul::default()).real(x_scaling, w_scaling, None)?;
    self_attention(node, sums * scale + bias, [mask, None, past])
}

pub(super) fn multi_head_attention<'a>(node: &Node<'a>) -> Result<Vec<Expr<'a>>> {
    if node.optional(2).is_none() {
        unsupported!("packed queries, keys and values");
    }
    let [q, k, v] = node.first()?;
    let heads = node.count("num_heads", None)?;
    let [bias, mask, attention_bias, past_k, past_v] = node.optionals(3);
    let width = q.dim(2);
    let prepare = |x: Expr<'a>, start: Expr<'a>, end: Expr<'a>| match x.known_rank()? {
        3 => Ok::<_, crate::Error>(split_heads(
            x.plus(bias.map(|bias| bias.slice(0, start, end))),
            heads,
        )),
        _ => Ok(x),
    };
    let k = appended(past_k, prepare(k, width, width * 2)?);
    let v = appended(past_v, prepare(v, width * 2, width.same_type(END))?);
    let q = prepare(q, width.same_type(0), width)?;
    Ok(vec![
        attend(node, [q, k, v], [mask, attention_bias, past_k])?,
        k,
        v,
    ])
}

pub(super) fn fused_rotary_embedding<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    node.refuse_flags(&["is_packed_batching"])?;
    // ONNX Runtime, which defines the operator, makes no use of it.
    node.ignore(&["scale"]);
    let [x, places, cos, sin] = node.first()?;
    let interleaved = node.get_or("interleaved", false)?;
    let heads = match (x.known_rank()?, node.get_or("num_heads", 0)?) {
        (3, 0) => x
            .reshape((x.dims(0, 2), -1, cos.dim(1) * 2))
            .transpose([0, 2, 1, 3]),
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
    let turned = rotate(
        heads,
        tables.map(|table| table.gather(0, places)),
        interleaved,
    );
    Ok(if x.rank() == Some(3) {
        join_heads(turned)
    } else {
        turned
    })
}

/// The embeddings of tokens, places and segments, summed and normalised; the masks' lengths; the
/// sum itself.
pub(super) fn embed_layer_norm<'a>(node: &Node<'a>) -> Result<Vec<Expr<'a>>> {
    let tokens = node.input(0)?;
    let segment_ids = node.optional(1);
    let token_table = node.input(2)?;
    let place_table = node.input(3)?;
    let segment_table = node.optional(4);
    let scale_and_bias = [node.input(5)?, node.input(6)?];
    let [mask, places] = node.optionals(7);
    ensure!(
        segment_ids.is_some() == segment_table.is_some(),
        "segments need both ids and embeddings"
    );

    let places = places.unwrap_or_else(|| node.composer.range(tokens.dim(1)));
    let segments = segment_table
        .zip(segment_ids)
        .map(|(table, ids)| table.gather(0, ids));
    let sum = (token_table.gather(0, tokens) + place_table.gather(0, places)).plus(segments);
    let y = sum.normalize(-1, node.get_or("epsilon", 1e-12)?, false, &scale_and_bias);
    let counted = mask.map_or_else(|| tokens.filled(0.0, tokens.shape()), |mask| mask.equals(1));
    Ok(vec![
        y,
        counted.cast(DType::I32).reduce(ReduceKind::Sum, 1, false),
        sum,
    ])
}

//! ONNX Runtime's attention for decoders, whose query heads share keys and values and which keeps a
//! cache.

use nncc_compose::{END, Result, ensure, invalid};
use nncc_core::op::ReduceKind;
use nncc_core::{DType, Op};

use super::heads::{capped, join_heads, penalty, rotate, scores, shared, split_heads};
use super::transformer::scale;
use crate::expr::Expr;
use crate::node::Node;

/// The queries, keys and values, which may all lie in the first input.
fn grouped_heads<'a>(node: &Node<'a>) -> Result<[Expr<'a>; 3]> {
    let heads = node.count("num_heads", None)?;
    let kv_heads = node.count("kv_num_heads", None)?;
    if node.optional(1).is_some() {
        let [q, k, v] = node.first()?;
        return Ok([
            split_heads(q, heads),
            split_heads(k, kv_heads),
            split_heads(v, kv_heads),
        ]);
    }
    let packed = split_heads(node.input(0)?, heads + 2 * kv_heads);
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

    let [mut q, mut k, v] = grouped_heads(node)?;
    let [past_k, past_v] = node.optionals(3);
    let [cos, sin, position_ids, bias] = node.optionals(7);
    let ends = node.input(5)?.cast(DType::I64).flat() + 1;
    let total = node.input(6)?.cast(DType::I64).flat();
    // The place of the first token of `x` in each sequence. A first prompt starts at 0, even if it
    // is padded.
    let start = |x: Expr<'a>| {
        (ends - x.dim(2))
            .only_if(total.differs(x.dim(2)), 0)
            .unsqueeze(1)
    };
    let places = |x: Expr<'a>| start(x) + node.composer.range(x.dim(2));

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
        k = rotate(
            k,
            angles.map(|angles| angles.slice(1, 0, k.dim(2))),
            interleaved,
        );
    }

    let presents = [(k, past_k), (v, past_v)].map(|(new, past)| {
        let past = past.unwrap_or(new.slice(2, 0, 0));
        past.apply(Op::Splice(2), &[new, start(new), past.dim(2).max(total)])
    });
    let [k, v] = presents.map(|cache| shared(cache.slice(2, 0, total), q.dim(1)));

    let raw = capped(scores(q, k, scale(node)?), node.get_or("softcap", 0.0)?);
    let keys = raw.positions(3);
    let own = places(q).unsqueeze([1, 3]);
    let last = (ends - 1).unsqueeze([1, 2, 3]);
    let is_causal = node.get_or("causal", true)?;
    let mut allowed = keys.at_most(if is_causal { own.min(last) } else { last });
    let window = node.get_or::<i64>("local_window_size", -1)?;
    if window >= 0 {
        ensure!(
            is_causal,
            "only causal attention can have a local_window_size"
        );
        allowed = allowed & keys.greater(own - window);
    }
    let bias = bias.map(|bias| bias.fitted(3, raw.dim(3), 0.0));
    let weights = (raw + penalty(raw, allowed, f32::NEG_INFINITY).plus(bias)).softmax(-1, false);
    let mut y = weights.matmul(v);
    if window >= 0 {
        // A query whose window holds no key gets zeros.
        y = y.only_if(allowed.reduce(ReduceKind::Max, -1, true), 0);
    }
    Ok([join_heads(y)].into_iter().chain(presents).collect())
}

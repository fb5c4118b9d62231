//! The standard operators of attention.

use nncc_compose::{Result, ensure, invalid};
use nncc_core::DType;
use nncc_core::op::ReduceKind;

use super::heads::{
    appended, capped, join_heads, lead, penalty, rotary_table, rotate, scores, shared, split_heads,
};
use crate::expr::Expr;
use crate::node::Node;

pub(super) fn attention<'a>(node: &Node<'a>) -> Result<Vec<Expr<'a>>> {
    let [mut q, mut k, mut v] = node.first()?;
    let is_packed = q
        .rank()
        .map_or(node.get::<i64>("q_num_heads")?.is_some(), |rank| rank == 3);
    node.ignore(&["kv_num_heads"]);
    if is_packed {
        q = split_heads(q, node.count("q_num_heads", None)?);
        let heads = node.count("kv_num_heads", None)?;
        [k, v] = [k, v].map(|x| split_heads(x, heads));
    }
    let [mask, past_k, past_v, lengths] = node.optionals(3);
    let k = appended(past_k, k);
    let v = appended(past_v, v);
    let raw = scores(q, shared(k, q.dim(1)), node.get("scale")?);
    let bent = capped(raw, node.get_or("softcap", 0.0)?);
    let bias = bias(node, raw, [mask, past_k, lengths])?;
    let biased = bent.plus(bias);
    let mut weights = biased.softmax(-1, false);
    // A query that may see no key gets zeros.
    if let Some(bias) = bias {
        weights = weights.only_if(
            bias.reduce(ReduceKind::Max, -1, true)
                .differs(f64::NEG_INFINITY),
            0,
        );
    }
    let y = weights.matmul(shared(v, q.dim(1)).like(q));
    let mode = node.get_or::<i64>("qk_matmul_output_mode", 0)?;
    let stage = [raw, bent, biased, weights].get(mode as usize).copied();
    let stage = stage.ok_or_else(|| invalid!("there is no output mode {mode}"))?;
    Ok(vec![if is_packed { join_heads(y) } else { y }, k, v, stage])
}

/// What the mask, the lengths and the window add to the scores.
fn bias<'a>(
    node: &Node<'a>,
    scores: Expr<'a>,
    [mask, past, lengths]: [Option<Expr<'a>>; 3],
) -> Result<Option<Expr<'a>>> {
    let lengths = lengths.map(|lengths| lengths.unsqueeze([1, 2, 3]));
    let cached = past
        .map(|past| past.dim(2))
        .or(lengths.map(|lengths| lengths - scores.dim(2)));
    let lead = lead(scores, cached.unwrap_or(node.composer.list(0)));
    let left = node.get_or::<i64>("left_window_size", -1)?;
    let right = node.get_or("right_window_size", -1)?;
    let right = if node.get_or("is_causal", false)? {
        0
    } else {
        right
    };
    let limits = [
        (left >= 0).then(|| lead.at_least(-left)),
        (right >= 0).then(|| lead.at_most(right)),
        lengths.map(|lengths| scores.positions(3).less(lengths)),
    ];
    let allowed = limits.into_iter().flatten().reduce(|a, b| a & b);
    let mask = mask.map(|mask| {
        let mask = if mask.dtype() == DType::Bool {
            penalty(scores, mask, f32::NEG_INFINITY)
        } else {
            mask
        };
        mask.like(scores)
            .fitted(-1, scores.dim(3), f64::NEG_INFINITY)
    });
    Ok(allowed
        .map(|allowed| penalty(scores, allowed, f32::NEG_INFINITY).plus(mask))
        .or(mask))
}

pub(super) fn rotary_embedding<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let [x, cos, sin] = node.first()?;
    let tables = [rotary_table(node, cos)?, rotary_table(node, sin)?];
    let angles = tables.map(|table| {
        node.optional(3)
            .map_or(table, |places| table.gather(0, places))
    });
    let interleaved = node.get_or("interleaved", false)?;
    Ok(match x.known_rank()? {
        3 => join_heads(rotate(
            split_heads(x, node.count("num_heads", None)?),
            angles,
            interleaved,
        )),
        _ => {
            node.ignore(&["num_heads"]);
            rotate(x, angles, interleaved)
        }
    })
}

/// Each head keeps a matrix from keys to values, which every token updates.
pub(super) fn linear_attention<'a>(node: &Node<'a>) -> Result<Vec<Expr<'a>>> {
    let [q, k, v] = node.first()?;
    let composer = node.composer;
    let q_heads = node.count("q_num_heads", None)?;
    let k_heads = node.count("kv_num_heads", None)?;
    let heads = if node.get_or("v_num_heads", 0)? == 0 {
        k_heads
    } else {
        node.count("v_num_heads", None)?
    };
    let rules = [
        ("gated_delta", [true; 2]),
        ("gated", [true, false]),
        ("delta", [false, true]),
        ("linear", [false; 2]),
    ];
    let [past, decay, rate] = node.optionals(3);
    let expected = node.choice("update_rule", &rules)?;
    ensure!(
        [decay, rate].map(|input| input.is_some()) == expected,
        "the inputs do not suit the update rule"
    );

    let q = shared(split_heads(q, q_heads), composer.list([heads.max(q_heads)]));
    let k = shared(split_heads(k, k_heads), composer.list([heads]));
    let v = split_heads(v, heads);
    let decay = decay.map(|decay| split_heads(decay.exp(), heads));
    let rate = rate.map(|rate| rate.transpose([0, 2, 1]).unsqueeze(3));
    let first = past.unwrap_or_else(|| k.filled(0.0, (k.dims(0, 2), k.dim(3), v.dim(3))));
    let results = composer.repeat(q.dim(2), &[first], |t, last| {
        let row = |x: Expr<'a>| x.gather(2, t).unsqueeze(2);
        let column = |x: Expr<'a>| x.gather(2, t).unsqueeze(3);
        let state = decay.map_or(last[0], |decay| last[0] * column(decay));
        let update = rate.map_or(row(v), |rate| row(rate) * (row(v) - row(k).matmul(state)));
        let state = state + column(k) * update;
        let y = q
            .gather(2, t)
            .reshape((q.dim(0), heads, -1, q.dim(3)))
            .matmul(state)
            .regroup([0, -1]);
        Ok([state, y]
            .into_iter()
            .chain(node.wants(2).then_some(state))
            .collect())
    })?;
    let scale = match node.get_or("scale", 0f32)? {
        0.0 => q.same_type(1) / q.dim(3).like(q).sqrt(),
        scale => q.same_type(scale),
    };
    let states = results
        .get(2)
        .map(|states| states.transpose([1, 0, 2, 3, 4]));
    Ok([results[1].transpose([1, 0, 2]) * scale, results[0]]
        .into_iter()
        .chain(states)
        .collect())
}

//! Attention in its several spellings.

use nncc_core::Tensor;

use crate::net::*;
use crate::proto::Attribute;

/// Zero queries weigh all keys alike, so that each output is the mean of the values that it may
/// see.
fn uniform(opset: i64) -> Net {
    let zeros = floats(&[1, 3, 2], &[0.0; 6]);
    Net::new(opset)
        .input("q", zeros)
        .input("k", noise(&[1, 3, 1], 0))
        .input("v", floats(&[1, 3, 1], &[3.0, 5.0, 10.0]))
}

#[test]
fn heads_share_keys_within_a_causal_window() {
    let heads = || {
        [
            int("q_num_heads", 2),
            int("kv_num_heads", 1),
            int("is_causal", 1),
        ]
    };
    let net = uniform(25).node("y = Attention q k v", heads());
    net.check(&[floats(&[1, 3, 2], &[3.0, 3.0, 4.0, 4.0, 6.0, 6.0])]);
    let net = uniform(25).node(
        "y = Attention q k v",
        heads().into_iter().chain([int("left_window_size", 1)]),
    );
    net.check(&[floats(&[1, 3, 2], &[3.0, 3.0, 4.0, 4.0, 7.5, 7.5])]);
}

#[test]
fn a_query_without_keys_gives_zeros() {
    let attributes = [
        int("q_num_heads", 2),
        int("kv_num_heads", 1),
        int("is_causal", 1),
    ];
    let net = uniform(24)
        .input("n", list(&[2]))
        .node("y = Attention q k v _ _ _ n", attributes);
    net.check(&[floats(&[1, 3, 2], &[0.0, 0.0, 3.0, 3.0, 4.0, 4.0])]);
}

#[test]
fn the_fused_forms_agree_with_the_standard_one() {
    let net = Net::new(24)
        .input("x", noise(&[2, 3, 4], 0))
        .constant("w", noise(&[4, 12], 1))
        .constant("b", noise(&[12], 2));
    let net = net
        .input("ends", tensor(&[2], &[2i32, 3]))
        .node("n = Cast ends", [int("to", 7)]);
    let net = net
        .node("p = MatMul x w", [])
        .node("all = Add p b", [])
        .node("q k v = Split all", [int("axis", 2)]);
    let expected = net
        .clone()
        .node(
            "y = Attention q k v _ _ _ n",
            [int("q_num_heads", 2), int("kv_num_heads", 2)],
        )
        .run();
    net.clone()
        .node(
            "y = com.microsoft.Attention x w b ends",
            [int("num_heads", 2)],
        )
        .check(&expected);
    net.node(
        "y = com.microsoft.MultiHeadAttention q k v _ ends",
        [int("num_heads", 2)],
    )
    .check(&expected);
}

#[test]
fn a_rotation_pairs_neighbours_or_halves() {
    for (interleaved, expected) in [
        (0, [-2.0, 1.0, 0.0, 3.0, 4.0]),
        (1, [-1.0, 0.0, 2.0, 3.0, 4.0]),
    ] {
        let net = Net::new(23).input("x", counting(&[1, 1, 1, 5]));
        let net = net
            .constant("cos", floats(&[1, 1, 2], &[0.0, 1.0]))
            .constant("sin", floats(&[1, 1, 2], &[1.0, 0.0]));
        net.node(
            "y = RotaryEmbedding x cos sin",
            [int("interleaved", interleaved)],
        )
        .check(&[floats(&[1, 1, 1, 5], &expected)]);
    }
}

#[test]
fn a_softcap_below_zero_is_none() {
    let net = Net::new(23).input("x", noise(&[1, 1, 3, 2], 0));
    let expected = net.clone().node("y = Attention x x x", []).run();
    net.node("y = Attention x x x", [float("softcap", -0.1)])
        .check(&expected);
}

#[test]
fn only_a_mask_of_twice_the_batch_has_starts() {
    let attend = |mask: &[i32]| {
        let net = uniform(21).input("mask", tensor(&[mask.len()], mask));
        let net = net
            .constant("zero", scalar(0f32))
            .node("queries = Mul k zero", []);
        net.node(
            "y = com.microsoft.MultiHeadAttention queries k v _ mask",
            [int("num_heads", 1)],
        )
    };
    attend(&[2, 1]).check(&[floats(&[1, 3, 1], &[5.0; 3])]);
    attend(&[2, 1, 3, 0, 3]).check(&[floats(&[1, 3, 1], &[4.0; 3])]);
}

/// Three queries of zeros attend to the first `length` of `past` and `new` values, which are three
/// in all.
fn grouped(past: &[f32], new: &[f32], length: i32, options: Vec<Attribute>) -> Tensor {
    let net = Net::new(21).input("q", floats(&[1, 3, 1], &[0.0; 3]));
    let net = net
        .input("new", floats(&[1, new.len(), 1], new))
        .input("past", floats(&[1, 1, past.len(), 1], past));
    let net = net
        .input("last", tensor(&[1], &[length - 1]))
        .input("total", scalar(3i32));
    let attributes = [int("num_heads", 1), int("kv_num_heads", 1)]
        .into_iter()
        .chain(options);
    net.node(
        "y = com.microsoft.GroupQueryAttention q new new past past last total",
        attributes,
    )
    .run()
    .remove(0)
}

#[test]
fn grouped_queries_see_the_keys_that_their_options_allow() {
    let values = [4.0, 8.0, 12.0];
    let check = |found: Tensor, expected: [f32; 3]| {
        let close = found
            .numbers()
            .iter()
            .zip(expected)
            .all(|(&a, b)| (a - f64::from(b)).abs() < 1e-5);
        assert!(close, "found {:?}, expected {expected:?}", found.numbers());
    };
    check(grouped(&[], &values, 3, vec![]), [4.0, 6.0, 8.0]);
    check(grouped(&[], &values, 3, vec![int("causal", 0)]), [8.0; 3]);
    // The padding of a prompt is no key.
    check(grouped(&[], &values, 2, vec![]), [4.0, 6.0, 6.0]);
    check(
        grouped(&[], &values, 2, vec![int("local_window_size", 1)]),
        [4.0, 8.0, 0.0],
    );
    check(
        grouped(&[], &values, 3, vec![int("local_window_size", 0)]),
        [0.0; 3],
    );
    check(grouped(&values, &[], 3, vec![]), [4.0, 6.0, 8.0]);
}

#[test]
fn a_prompt_counts_its_positions_from_the_first_id() {
    let net = Net::new(21).input("x", floats(&[1, 2, 2], &[1.0, 0.0, 1.0, 0.0]));
    let net = net
        .input("last", tensor(&[1], &[1i32]))
        .input("total", scalar(2i32));
    let net = net
        .constant("cos", counting(&[8, 1]))
        .constant("sin", floats(&[8, 1], &[0.0; 8]));
    let attributes = [
        int("num_heads", 1),
        int("kv_num_heads", 1),
        int("do_rotary", 1),
    ];
    let net = net.input("ids", tensor(&[1, 2], &[5i64, 1]));
    let net = net.node(
        "_ keys = com.microsoft.GroupQueryAttention x x x _ _ last total cos sin ids",
        attributes,
    );
    net.check(&[floats(&[1, 1, 2, 2], &[5.0, 0.0, 6.0, 0.0])]);
}

//! Attention in its several spellings.

use crate::net::*;

/// Zero queries weigh all keys alike, so that each output is the mean of the values that it may see.
fn uniform(opset: i64) -> Net {
    let zeros = floats(&[1, 3, 2], &[0.0; 6]);
    Net::new(opset)
        .input("q", zeros)
        .input("k", noise(&[1, 3, 1], 0))
        .input("v", floats(&[1, 3, 1], &[3.0, 5.0, 10.0]))
}

#[test]
fn heads_share_keys_within_a_causal_window() {
    let heads = || [int("q_num_heads", 2), int("kv_num_heads", 1), int("is_causal", 1)];
    let net = uniform(25).node("y = Attention q k v", heads());
    net.check(&[floats(&[1, 3, 2], &[3.0, 3.0, 4.0, 4.0, 6.0, 6.0])]);
    let net =
        uniform(25).node("y = Attention q k v", heads().into_iter().chain([int("left_window_size", 1)]));
    net.check(&[floats(&[1, 3, 2], &[3.0, 3.0, 4.0, 4.0, 7.5, 7.5])]);
}

#[test]
fn a_query_without_keys_gives_zeros() {
    let attributes = [int("q_num_heads", 2), int("kv_num_heads", 1), int("is_causal", 1)];
    let net = uniform(24).input("n", list(&[2])).node("y = Attention q k v _ _ _ n", attributes);
    net.check(&[floats(&[1, 3, 2], &[0.0, 0.0, 3.0, 3.0, 4.0, 4.0])]);
}

#[test]
fn the_fused_forms_agree_with_the_standard_one() {
    let net = Net::new(24)
        .input("x", noise(&[2, 3, 4], 0))
        .constant("w", noise(&[4, 12], 1))
        .constant("b", noise(&[12], 2));
    let net = net.input("ends", tensor(&[2], &[2i32, 3])).node("n = Cast ends", [int("to", 7)]);
    let net =
        net.node("p = MatMul x w", []).node("all = Add p b", []).node("q k v = Split all", [int("axis", 2)]);
    let expected = net
        .clone()
        .node("y = Attention q k v _ _ _ n", [int("q_num_heads", 2), int("kv_num_heads", 2)])
        .run();
    net.clone().node("y = com.microsoft.Attention x w b ends", [int("num_heads", 2)]).check(&expected);
    net.node("y = com.microsoft.MultiHeadAttention q k v _ ends", [int("num_heads", 2)]).check(&expected);
}

#[test]
fn a_rotation_pairs_neighbours_or_halves() {
    for (interleaved, expected) in [(0, [-2.0, 1.0, 0.0, 3.0, 4.0]), (1, [-1.0, 0.0, 2.0, 3.0, 4.0])] {
        let net = Net::new(23).input("x", counting(&[1, 1, 1, 5]));
        let net = net
            .constant("cos", floats(&[1, 1, 2], &[0.0, 1.0]))
            .constant("sin", floats(&[1, 1, 2], &[1.0, 0.0]));
        net.node("y = RotaryEmbedding x cos sin", [int("interleaved", interleaved)])
            .check(&[floats(&[1, 1, 1, 5], &expected)]);
    }
}

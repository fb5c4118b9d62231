//! Attention recognition, and the segments around attention.

use coco_ir::Code;
use enco_passes::{
    AttentionRecognition, Body, ConstantFolding, CopyElimination, DeadCodeElimination, NoEvaluator,
    Pipeline, Segments, ViewLowering,
};
use insta::assert_snapshot;

use crate::after_all;

fn recognised(text: &str) -> String {
    let pipeline = Pipeline::default()
        .then(ConstantFolding(&NoEvaluator))
        .then(ViewLowering)
        .then(CopyElimination);
    after_all(
        pipeline
            .then(AttentionRecognition)
            .then(DeadCodeElimination),
        text,
    )
}

const ENCODER: &str = "
    input %x: float32[1, 5, 2, 3]
    input %mask: float32[1, 1, 1, 5]
    const %front: int64[4] = [0, 2, 1, 3]
    const %back: int64[4] = [0, 2, 3, 1]
    const %root: float32[] = 2
    %q = Transpose %x, %front
    %k = Transpose %x, %back
    %products = MatMul() %q, %k @score
    %scores = Binary(kind: Div) %products, %root
    %logits = Binary(kind: Add) %mask, %scores
    %weights = Softmax(axis: -1, beta: 1.0) %logits @softmax
    %mixed = MatMul() %weights, %q @mix
    %y = Transpose %mixed, %front
    output %y
";

#[test]
fn heads_are_read_and_written_where_they_lie() {
    assert_snapshot!(recognised(ENCODER));
}

#[test]
fn repeated_heads_are_read_once() {
    assert_snapshot!(recognised(
        "
        input %q: float32[1, 4, 1, 3]
        input %cache: float32[1, 2, 1, 5, 3]
        input %keys: float32[1, 2, 1, 5, 3]
        const %wide: int64[5] = [1, 2, 2, 5, 3]
        const %heads: int64[4] = [1, 4, 5, 3]
        const %swap: int64[4] = [0, 1, 3, 2]
        const %half: float32[] = 0.5
        const %zero: float32[] = 0
        %repeated = Broadcast %cache, %wide
        %v = Reshape(To) %repeated, %heads
        %repeated_keys = Broadcast %keys, %wide
        %all_keys = Reshape(To) %repeated_keys, %heads
        %k = Transpose %all_keys, %swap
        %small_q = Binary(kind: Mul) %q, %half
        %small_k = Binary(kind: Mul) %k, %half
        %scores = MatMul() %small_q, %small_k
        %raw = Softmax(axis: -1, beta: 1.0) %scores
        %is_nan: bool = Binary(kind: NotEqual) %raw, %raw
        %weights: float32 = Select %is_nan, %zero, %raw
        %y = MatMul() %weights, %v
        output %y
    "
    ));
}

#[test]
fn attention_stays_in_parts_where_they_are_seen_or_differ() {
    let variants = [
        format!("{ENCODER}output %weights"),
        format!("{ENCODER}output %scores"),
        format!("{ENCODER}%whole = Unary(Floor) %y\noutput %whole"),
        ENCODER.replace("axis: -1", "axis: 2"),
        ENCODER.replace("= 2\n", "= 1e-30\n"),
    ];
    for text in variants {
        let code = recognised(&text);
        assert!(
            code.contains("Softmax") && !code.contains("Attention"),
            "{code}"
        );
    }
}

fn segments(text: &str) -> String {
    let code: Code = text.parse().unwrap();
    let Segments { segments, outputs } = Segments::of(&code).unwrap();
    let describe = |segment: &enco_passes::Segment| {
        let arguments = segment
            .arguments
            .iter()
            .map(|x| format!("{}{}", x.value, if x.is_frozen { " frozen" } else { "" }));
        let body = match &segment.body {
            Body::Code(code) => code.verify().map(|()| code.to_string()).unwrap(),
            Body::Twin(_, first) => format!("as segment {first}\n"),
            Body::Branches(_) => "branches\n".to_owned(),
        };
        format!("on {}:\n{body}\n", arguments.collect::<Vec<_>>().join(", "))
    };
    format!(
        "{}outputs {outputs:?}",
        segments.iter().map(describe).collect::<String>()
    )
}

#[test]
fn attentions_over_caches_are_apart_from_the_layers_and_alike() {
    let layer = |n: usize| {
        format!(
            "
            const %w{n}: float32[2, 2] = {n}
            %q{n} = MatMul() %x{n}, %w{n}
            %present{n} = Concat(0) %past{n}, %q{n}
            %scores{n} = MatMul(transpose_b: true) %q{n}, %present{n}
            %weights{n} = Softmax(axis: -1, beta: 1.0) %scores{n}
            %x{} = MatMul() %weights{n}, %present{n}",
            n + 1
        )
    };
    let inputs =
        ["x1", "past1", "past2"].map(|name| format!("input %{name}: float32 dims [n, 2]\n"));
    assert_snapshot!(segments(&format!(
        "{}{}{}\noutput %x3\noutput %present1\noutput %present2",
        inputs.concat(),
        layer(1),
        layer(2)
    )));
}

#[test]
fn a_segment_starts_where_a_shape_depends_on_a_value() {
    assert_snapshot!(segments(
        "
        input %x: int64 dims [n]
        const %zero: int64[] = 0
        const %one: int64[] = 1
        %total = Reduce(kind: Sum, keep_dims: false) %x
        %y = Range %zero, %total, %one
        output %y
        output %x
    "
    ));
}

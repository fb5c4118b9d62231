//! Attention recognition, and the segments around attention.

use coco_ir::Code;
use enco_passes::{AttentionRecognition, Body, DeadCodeElimination, Pipeline, Segments};
use insta::assert_snapshot;

use crate::after_all;

fn recognised(text: &str) -> String {
    after_all(
        Pipeline::default()
            .then(AttentionRecognition)
            .then(DeadCodeElimination),
        text,
    )
}

const ENCODER: &str = "
    input %x: float32 dims [1, n, 2, 3]
    input %mask: float32 dims [1, 1, 1, n]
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
fn it_is_found_at_open_lengths() {
    assert_snapshot!(recognised(ENCODER));
}

#[test]
fn two_scales_and_a_guard_against_nans_are_taken_in() {
    assert_snapshot!(recognised(
        "
        input %q: float32[1, 4, 1, 3]
        input %k: float32[1, 4, 3, 5]
        input %v: float32[1, 4, 5, 3]
        const %half: float32[] = 0.5
        const %zero: float32[] = 0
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
    let Segments { segments, outputs } = Segments::of(code);
    let describe = |segment: &enco_passes::Segment| {
        let arguments = segment.arguments.iter().map(usize::to_string);
        let body = match &segment.body {
            Body::Straight(code) => code.verify().map(|()| code.to_string()).unwrap(),
            Body::Twin(first) => format!("as segment {first}\n"),
            Body::Branches(_) => "branches\n".to_owned(),
            Body::Loop(host) => format!("a loop with {:?}\n{}", host.appends, host.body),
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

#[test]
fn a_loop_s_body_gives_only_the_piece_of_what_nothing_else_reads() {
    assert_snapshot!(segments(
        "
        input %trips: int64[]
        input %yes: bool[]
        input %x: float32 dims [n]
        %y: float32, %z: float32 = loop 2 %trips, %yes, %x, %x {
            input %trip: int64
            input %go: bool
            input %log: float32
            input %read: float32
            %peak = Reduce(kind: Max, keep_dims: true) %read
            %longer_log = Concat(0) %log, %peak
            %longer_read = Concat(0) %read, %peak
            output %go
            output %longer_log
            output %longer_read
        }
        output %y
        output %z
    "
    ));
}

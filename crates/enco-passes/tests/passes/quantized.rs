//! Float operators between dequantising and quantising ones.

use enco_passes::{
    DeadChannelElimination, DequantizationCloning, LayerQuantization, MovementQuantization,
    Pipeline, RealLayerQuantization, SumQuantization,
};
use insta::assert_snapshot;

use crate::interpreter::Tiny;
use crate::{after, after_all, assert_unchanged};

const CONV: &str = "
    input %x: uint8(0.5, 3)
    const %w: int8(axis 0, [0.5, 0.25], [0, 0])[2, 2, 1, 2] = [1, 2, 3, 4, 5, 6, 7, 8]
    const %b: int32(axis 0, [0.25, 0.125], [0, 0])[2] = [100, -100]
    %xf: float32 = Requantize(HalfEven) %x
    %wf: float32[2, 2, 1, 2] layout nchw = Requantize(HalfEven) %w
    %bf: float32[2] = Requantize(HalfEven) %b
    %sums = Conv(layout: ChannelsFirst) %xf, %wf, %bf @conv
    %clipped = Unary(Clamp(min: 0.0, max: 5.0)) %sums @clip
    %y: uint8(2.0, 0) = Requantize(HalfEven) %clipped @quantize
    output %y
";

#[test]
fn a_convolution_keeps_its_integer_weights() {
    assert_snapshot!(after_all(Pipeline::prepare(&Tiny), CONV), @r"
    input %x: uint8(0.5, 3)
    const %0: int32(axis 0, [0.25, 0.125], [0, 0])[2] = [100, -100]
    const %w: int8(axis 0, [0.5, 0.25], [0, 0])[2, 1, 2, 2] = [1, 3, 2, 4, 5, 7, 6, 8]
    %y: uint8(2.0, 0) = Conv(layout: ChannelsFirst, clamp: (min: 0.0, max: 4.0), rounding: HalfEven) %x, %w, %0 @conv @clip @quantize
    output %y
    ");
}

#[test]
fn scales_follow_a_transposition_and_a_float_bias_is_rounded() {
    let text = "
        input %x: int8(0.5, 0)
        const %w: int8(axis 0, [0.5, 0.25], [0, 0])[2, 3] = [1, 2, 3, 4, 5, 6]
        const %b: float32[2] = [0.55, 1]
        %xf: float32 = Requantize(HalfEven) %x
        %wf: float32[2, 3] = Requantize(HalfEven) %w
        %turned = Transpose %wf
        %product = MatMul() %xf, %turned @product
        %sums = Binary(kind: Add) %product, %b @add
        %y: int8(2.0, 0) = Requantize(HalfEven) %sums
        output %y
    ";
    assert_snapshot!(after_all(Pipeline::prepare(&Tiny), text), @r"
    input %x: int8(0.5, 0)
    const %0: int8(axis 1, [0.5, 0.25], [0, 0])[3, 2] = [1, 4, 2, 5, 3, 6]
    const %1: int32(axis 0, [0.25, 0.125], [0, 0])[2] = [2, 8]
    %y: int8(2.0, 0) = MatMul(rounding: HalfEven) %x, %0, %1 @product @add
    output %y
    ");
}

#[test]
fn other_layers_stay_in_floats() {
    let plain = CONV
        .replace(
            "Requantize(HalfEven) %clipped",
            "Requantize(HalfEven) %sums",
        )
        .replace("%clipped =", "// ");
    assert_ne!(
        after(LayerQuantization, &plain),
        after_all(Pipeline::default(), &plain)
    );
    for text in [
        plain.replace("0.125", "0.126"),
        plain.replace("int8(axis 0", "int8(axis 1"),
        plain.replace("Requantize(HalfEven) %sums", "Requantize(FixedPoint) %sums"),
        plain.clone() + "output %sums",
    ] {
        assert_unchanged(LayerQuantization, &text);
    }
}

const SHUFFLE: &str = "
    input %a: uint8(0.5, 0)
    input %b: uint8(0.25, 0)
    %af: float32 = Requantize(HalfEven) %a
    %bf: float32 = Requantize(HalfEven) %b
    %joined = Concat(1) %af, %bf @concat
    %turned = Transpose %joined @transpose
    %pooled = Pool(kind: Max) %turned @pool
    %q: uint8(0.5, 0) = Requantize(HalfEven) %pooled
    %again: float32 = Requantize(HalfEven) %q
    %y: uint8(0.5, 0) = Requantize(HalfEven) %again
    output %y
";

#[test]
fn bytes_are_moved_without_becoming_floats() {
    assert_snapshot!(after(MovementQuantization, SHUFFLE), @r"
    input %a: uint8(0.5, 0)
    input %b: uint8(0.25, 0)
    %0: uint8(0.5, 0) = Requantize(HalfEven) %b @concat
    %1: uint8(0.5, 0) = Concat(1) %a, %0 @concat
    %2: uint8(0.5, 0) = Transpose %1 @transpose
    %3: uint8(0.5, 0) = Pool(kind: Max, size: []) %2 @pool
    view %y: uint8(0.5, 0) = %3
    output %y
    ");
}

#[test]
fn floats_that_are_computed_or_seen_stay() {
    let once = SHUFFLE.replace(
        "%y: uint8(0.5, 0) = Requantize(HalfEven)",
        "%y = Unary(Exp)",
    );
    for text in [
        once.replace("kind: Max", "kind: Average"),
        once.replace("Transpose", "Unary(Abs)"),
        once + "output %joined",
    ] {
        assert_unchanged(MovementQuantization, &text);
    }
}

#[test]
fn a_sum_of_bytes_of_one_type_stays_in_bytes() {
    let text = "
        input %a: uint8(0.5, 3)
        input %b: uint8(0.25, 7)
        %af: float32 = Requantize(HalfEven) %a
        %bf: float32 = Requantize(HalfEven) %b
        %sum = Binary(kind: Add, clamp: (min: 0.0, max: 5.0)) %af, %bf @add
        %y: uint8(2.0, 0) = Requantize(HalfEven) %sum
        output %y
    ";
    assert_snapshot!(after(SumQuantization, text), @r"
    input %a: uint8(0.5, 3)
    input %b: uint8(0.25, 7)
    %y: uint8(2.0, 0) = Binary(kind: FusedAdd, clamp: (min: 0.0, max: 4.0)) %a, %b @add
    output %y
    ");
    assert_unchanged(SumQuantization, &text.replace("%b: uint8", "%b: int8"));
    assert_unchanged(SumQuantization, &text.replace("kind: Add", "kind: Sub"));
}

const DEPTHWISE: &str = "
    input %x: uint8(axis 1, [0.5, 2.0], [3, 9])[1, 2, 4, 4]
    const %w: int8(axis 0, [0.5, 0.25], [0, 0])[2, 1, 1, 2] = [1, 2, 3, 4]
    const %b: float32[2] = [1, -1]
    %xf: float32[1, 2, 4, 4] = Requantize(HalfEven) %x
    %wf: float32[2, 1, 1, 2] layout nchw = Requantize(HalfEven) %w
    %sums: float32[1, 2, 4, 3] = Conv(layout: ChannelsFirst, clamp: (min: 0.0)) %xf, %wf, %b @conv
    %y: int8(axis 1, [1.0, 4.0], [0, -5])[1, 2, 4, 3] = Requantize(HalfEven) %sums @quantize
    output %y
";

#[test]
fn a_depthwise_convolution_takes_scales_for_each_channel() {
    assert_snapshot!(after(LayerQuantization, DEPTHWISE));
}

#[test]
fn a_dense_convolution_cannot_sum_channels_of_different_scales() {
    let dense = DEPTHWISE
        .replace("[2, 1, 1, 2]", "[2, 2, 1, 1]")
        .replace("4, 3]", "4, 4]");
    assert_unchanged(LayerQuantization, &dense);
    assert_unchanged(RealLayerQuantization, &dense);
}

#[test]
fn a_layer_with_a_real_result_sums_integers() {
    assert_snapshot!(after(
        RealLayerQuantization,
        &DEPTHWISE.replace("output %y", "output %sums")
    ));
}

#[test]
fn a_max_pool_keeps_bytes_for_the_next_layer() {
    let text = "
        input %x: uint8(0.5, 3)
        %xf: float32 = Requantize(HalfEven) %x
        %y = Pool(kind: Max, size: [3], window: (padding: Explicit([(1, 1)]))) %xf @pool
        output %y
    ";
    assert_snapshot!(after(MovementQuantization, text));
    assert_unchanged(MovementQuantization, &text.replace("(1, 1)", "(3, 1)"));
}

#[test]
fn each_elementwise_reader_dequantises_for_itself() {
    let text = "
        input %x: uint8(0.5, 3)
        %xf: float32 = Requantize(HalfEven) %x @dequantize
        %mean = Reduce(kind: Mean) %xf @mean
        %gate = Unary(Sigmoid) %mean @gate
        %y = Binary(kind: Mul) %xf, %gate @scale
        output %y
    ";
    assert_snapshot!(after(DequantizationCloning, text));
}

/// Three layers with 12 channels between them, of which the last reads 1 and 10.
fn with_dead_channels() -> String {
    let numbers = (1..=12).collect::<Vec<_>>();
    let scales: Vec<_> = numbers.iter().map(|&n| f64::from(n) / 2.0).collect();
    format!(
        "
        input %x: int8(0.5, 0)[1, 5, 1]
        const %expand: int8(axis 0, {scales:?}, {:?})[12, 1, 1] = {numbers:?}
        const %bias: int32[12] = {numbers:?}
        const %taps: int8(0.5, 0)[12, 1, 1] = {numbers:?}
        const %project: int8(0.5, 7)[1, 1, 12] = [7, 1, 7, 7, 7, 7, 7, 7, 7, 7, 0, 7]
        %wide: int8(1.0, 0) = Conv() %x, %expand, %bias @expand
        %mixed: int8(1.0, 0) = Conv() %wide, %taps @depthwise
        %y: int8(1.0, 0) = Conv() %mixed, %project @project
        output %y
        ",
        [0; 12]
    )
}

#[test]
fn channels_that_no_filter_reads_are_not_computed() {
    let pipeline = Pipeline::default()
        .then(DeadChannelElimination)
        .then(enco_passes::DeadCodeElimination);
    assert_snapshot!(after_all(pipeline, &with_dead_channels()));
}

#[test]
fn channels_that_are_seen_stay() {
    assert_unchanged(
        DeadChannelElimination,
        &(with_dead_channels() + "output %wide"),
    );
}

#[test]
fn ports_become_the_bytes_behind_them() {
    let text = "
        input %x: float32[2]
        input %shared: float32[2]
        %turned = Transpose %x
        %xq: int8(0.5, 3)[2] = Requantize(HalfEven) %turned
        %sq: int8(0.5, 3) = Requantize(HalfEven) %shared
        %sum: int8(1.0, 0) = Binary(kind: FusedAdd) %xq, %sq
        %y: float32 = Requantize(HalfEven) %sum
        %z = Unary(Abs) %shared
        output %y
        output %z
    ";
    assert_snapshot!(after(enco_passes::PortQuantization, text), @r"
    input %0: int8(0.5, 3)[2] as x
    input %shared: float32[2]
    %1: int8(0.5, 3)[2] = Transpose %0
    %sq: int8(0.5, 3) = Requantize(HalfEven) %shared
    view %xq: int8(0.5, 3)[2] = %1
    %sum: int8(1.0, 0) = Binary(kind: FusedAdd) %xq, %sq
    %z: float32[2] = Unary(Abs) %shared
    output %sum as y
    output %z
    ");
}

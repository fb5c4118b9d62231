//! The code that models become, where passes rely on its form.

use insta::assert_snapshot;
use nncc_core::f16;

use crate::net::*;

#[test]
fn a_convolution_keeps_the_layouts_of_the_file() {
    let net = Net::new(13)
        .declared("x", &[1, 2, 4, 4], counting(&[1, 2, 4, 4]))
        .constant("w", counting(&[1, 2, 1, 1]))
        .node(
            "c = Conv x w",
            [ints("pads", &[0, 1, 2, 3]), ints("strides", &[2, 1])],
        )
        .node("y = Relu c", []);
    assert_snapshot!(net.import().unwrap(), @r"
    input %x: float32[1, 2, 4, 4]
    const %w: float32[1, 2, 1, 1] = [0.0, 1.0]
    view %w#1: float32[1, 2, 1, 1] layout nchw = %w
    %c: float32[1, 1, 3, 8] = Conv(window: (strides: [2, 1], padding: Explicit([(0, 2), (1, 3)])), layout: ChannelsFirst) %x, %w#1 @c
    %y: float32[1, 1, 3, 8] = Unary(Clamp(min: 0.0, max: inf)) %c @y
    output %y dims [1, 1, 3, 8]
    ");
}

#[test]
fn a_linear_layer_is_one_product() {
    let net = Net::new(13)
        .input("x", counting(&[1, 2]))
        .constant("w", counting(&[3, 2]))
        .constant("b", counting(&[3]))
        .node("y = Gemm x w b", [int("transB", 1)]);
    assert_snapshot!(net.import().unwrap(), @r"
    input %x: float32 dims [?, ?]
    const %w: float32[3, 2] = [0.0, 1.0, 2.0, 3.0, 4.0, 5.0]
    const %b: float32[3] = [0.0, 1.0, 2.0]
    %y: float32 = MatMul(transpose_b: true) %x, %w, %b @y
    output %y
    ");
}

#[test]
fn an_old_softmax_on_the_last_axis_needs_no_reshape_though_lengths_are_open() {
    let net = Net::new(11)
        .input("x", counting(&[2, 6]))
        .constant("heads", list(&[2, -1]))
        .constant("first", list(&[0]))
        .node("shape = Shape x", [])
        .node("batch = Gather shape first", [])
        .node("target = Concat batch heads", [int("axis", 0)])
        .node("split = Reshape x target", [])
        .node("y = Softmax split", [int("axis", 2)]);
    assert_snapshot!(net.import().unwrap(), @r"
    input %x: float32 dims [?, ?]
    const %first: int64[1] = 0
    const %heads: int64[2] = [2, -1]
    %shape: int64 = Shape %x @shape
    %batch: int64 = Gather(Slices(axis: 0, batch: 0)) %shape, %first @batch
    %target: int64 = Concat(0) %batch, %heads @target
    %split: float32 = Reshape(ToOrCopy) %x, %target @split
    %y: float32 = Softmax(axis: -1, beta: 1.0) %split @y
    output %y
    ");
}

#[test]
fn half_floats_are_converted_only_at_the_edges() {
    let half = |x| tensor(&[1], &[f16::from_f32(x)]);
    let net = Net::new(13)
        .input("x", half(2048.0))
        .constant("one", half(1.0));
    let net = net.node("a = Add x one", []).node("y = Add a one", []);
    assert_snapshot!(net.import().unwrap(), @r"
    input %x: float16 dims [?]
    const %one: float32[1] = 1.0
    %0: float32 = Cast %x @x
    %a: float32 = Binary(kind: Add) %0, %one @a
    %y: float32 = Binary(kind: Add) %a, %one @y
    %1: float16 = Cast %y @y
    output %1 as y
    ");
    net.check(&[half(2050.0)]);
}

#[test]
fn quantised_tensors_are_plain_integers_to_other_operators() {
    let net = Net::new(13)
        .input("x", counting(&[2]))
        .constant("scale", scalar(0.5f32))
        .constant("zero", scalar(3u8))
        .node("q = QuantizeLinear x scale zero", [])
        .node("real = DequantizeLinear q scale zero", [])
        .node("stored = Cast q", [int("to", 1)])
        .outputs("real stored");
    assert_snapshot!(net.import().unwrap(), @r"
    input %x: float32 dims [?]
    const %scale: float32[] = 0.5
    const %zero: uint8[] = 3
    %q: uint8(0.5, 3) = Requantize(HalfEven) %x @q
    view %q#1: uint8(0.5, 3) = %q
    %real: float32 = Requantize(HalfEven) %q#1 @real
    view %q#2: uint8 = %q
    %stored: float32 = Cast %q#2 @stored
    output %real
    output %stored
    ");
    net.check(&[floats(&[2], &[0.0, 1.0]), floats(&[2], &[3.0, 5.0])]);
}

#[test]
fn operators_are_listed_once_each_and_in_order() {
    let names = enco_onnx::operators();
    assert!(names.is_sorted_by(|a, b| a < b));
    assert!(names.contains(&"Conv") && names.contains(&"com.microsoft.QGemm"));
}

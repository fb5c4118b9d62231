//! Padding folding and activation folding.

use enco_passes::{ActivationFolding, PaddingFolding};
use insta::assert_snapshot;

use crate::{after, assert_unchanged};

const SPATIAL: &str = "0, 0, 1, 1, 0, 1, 0, 0";
const FLOAT: &str = "float32[1, 4, 4, 1]";
const CONV: &str = "Conv() %padded, %w";
const MAX: &str = "Pool(kind: Max, size: [2, 2]) %padded";
const AVERAGE: &str = "Pool(kind: Average, size: [2, 2]) %padded";

/// Pads an input of the type `ty` with `fill`, or with the default if that is empty, for `reader`.
fn padded(ty: &str, amounts: &str, fill: &str, reader: &str) -> String {
    let element = ty.split('[').next().unwrap();
    let (constant, operand) = match fill {
        "" => (String::new(), ""),
        _ => (format!("const %fill: {element}[] = {fill}"), ", %fill"),
    };
    format!(
        "input %x: {ty}
         const %amounts: int32[4, 2] = [{amounts}]
         const %w: {element}[1, 2, 2, 1] = 1
         {constant}
         %padded = Pad(Constant) %x, %amounts{operand} @pad
         %y = {reader} @reader
         output %y"
    )
}

#[test]
fn zeros_fold_into_a_convolution_before_shapes_are_known() {
    assert_snapshot!(after(PaddingFolding, &padded("float32", SPATIAL, "", CONV)), @r"
    input %x: float32
    const %w: float32[1, 2, 2, 1] = 1.0
    %y: float32 = Conv(window: (padding: Explicit([(1, 1), (0, 1)]))) %x, %w @pad @reader
    output %y
    ");
}

#[test]
fn a_pad_that_is_read_elsewhere_stays() {
    assert_snapshot!(after(PaddingFolding, &(padded(FLOAT, SPATIAL, "0", CONV) + "\noutput %padded")), @r"
    input %x: float32[1, 4, 4, 1]
    const %amounts: int32[4, 2] = [0, 0, 1, 1, 0, 1, 0, 0]
    const %w: float32[1, 2, 2, 1] = 1.0
    const %fill: float32[] = 0.0
    %padded: float32[1, 6, 5, 1] = Pad(Constant) %x, %amounts, %fill @pad
    %y: float32[1, 5, 4, 1] = Conv(window: (padding: Explicit([(1, 1), (0, 1)]))) %x, %w @pad @reader
    output %y
    output %padded
    ");
}

#[test]
fn exact_padding_folds() {
    let first =
        "Conv(window: (padding: Explicit([(1, 1), (2, 2)])), layout: ChannelsFirst) %padded, %w";
    let readers = [
        padded("float32[1, 1, 4, 4]", "0, 0, 0, 0, 1, 0, 0, 1", "", first),
        padded("int8(0.5, 7)[1, 4, 4, 1]", SPATIAL, "7", CONV),
        padded(FLOAT, SPATIAL, "-inf", MAX),
        padded("int8(0.5, -128)[1, 4, 4, 1]", SPATIAL, "", MAX),
        padded(FLOAT, SPATIAL, "", AVERAGE),
    ]
    .map(|text| {
        after(PaddingFolding, &text)
            .lines()
            .nth_back(1)
            .unwrap()
            .to_owned()
    });
    assert_snapshot!(readers.join("\n"), @r"
    %y: float32[1, 1, 6, 8] = Conv(window: (padding: Explicit([(2, 1), (2, 3)])), layout: ChannelsFirst) %x, %w @pad @reader
    %y: int8(0.5, 7)[1, 5, 4, 1] = Conv(window: (padding: Explicit([(1, 1), (0, 1)]))) %x, %w @pad @reader
    %y: float32[1, 5, 4, 1] = Pool(kind: Max, size: [2, 2], window: (padding: Explicit([(1, 1), (0, 1)]))) %x @pad @reader
    %y: int8(0.5, -128)[1, 5, 4, 1] = Pool(kind: Max, size: [2, 2], window: (padding: Explicit([(1, 1), (0, 1)]))) %x @pad @reader
    %y: float32[1, 5, 4, 1] = Pool(kind: PaddedAverage, size: [2, 2], window: (padding: Explicit([(1, 1), (0, 1)]))) %x @pad @reader
    ");
}

#[test]
fn other_padding_stays() {
    let own_padding =
        "Pool(kind: Average, size: [2, 2], window: (padding: Explicit([(1, 0), (0, 0)]))) %padded";
    let overhanging =
        "Pool(kind: Max, size: [3, 3], window: (strides: [2, 2]), ceil: true) %padded";
    let quantised = "int8(0.5, 7)[1, 4, 4, 1]";
    for text in [
        padded(FLOAT, SPATIAL, "1", CONV),
        padded(quantised, SPATIAL, "0", CONV),
        padded(quantised, SPATIAL, "", CONV).replace("%padded =", "%padded: int8(0.25, 7) ="),
        padded(FLOAT, "1, 0, 1, 1, 1, 1, 0, 0", "", CONV),
        padded(FLOAT, "0, 0, -1, 1, 1, 1, 0, 0", "", CONV),
        padded(
            FLOAT,
            SPATIAL,
            "",
            "Conv(window: (padding: SameUpper)) %padded, %w",
        ),
        padded(FLOAT, SPATIAL, "", CONV).replace("input %x", "state %x"),
        padded(FLOAT, SPATIAL, "", MAX),
        padded(FLOAT, SPATIAL, "-3.4028235e38", MAX),
        padded(FLOAT, "0, 0, 2, 0, 0, 0, 0, 0", "-inf", MAX),
        padded(FLOAT, "0, 0, 0, 2, 0, 0, 0, 0", "-inf", MAX),
        padded(FLOAT, "0, 0, 0, 2, 0, 0, 0, 0", "-inf", overhanging),
        padded(FLOAT, SPATIAL, "", "Pool(kind: Average) %padded"),
        padded(FLOAT, SPATIAL, "", own_padding),
        padded(quantised, SPATIAL, "", AVERAGE),
    ] {
        assert_unchanged(PaddingFolding, &text);
    }
}

#[test]
fn clamps_fold_one_after_another() {
    let text = "
        input %x: int8(0.5, 0)[2]
        %sum = Binary(kind: Add) %x, %x @add
        %relu = Unary(Clamp(min: 0.0)) %sum @relu
        %y = Unary(Clamp(min: -1.0, max: 6.0)) %relu @clip
        output %y
    ";
    assert_snapshot!(after(ActivationFolding, text), @r"
    input %x: int8(0.5, 0)[2]
    %y: int8(0.5, 0)[2] = Binary(kind: Add, clamp: (min: 0.0, max: 6.0)) %x, %x @add @relu @clip
    output %y
    ");
}

#[test]
fn other_clamps_stay() {
    let add = "Binary(kind: Add) %x, %x";
    let relu = "Unary(Clamp(min: 0.0)) %between";
    for text in [
        format!("input %x: float32[2]\n%between = {add}\n%y = {relu}\noutput %between"),
        format!("input %x: float32[2]\n%between = {add}\n%y = {relu}\n%z = Unary(Tanh) %between"),
        format!("input %x: float32[2]\n%between = Unary(Tanh) %x\n%y = {relu}"),
        format!("input %x: int8(0.5, 0)[2]\n%between = {add}\n%y: int8(0.25, 0)[2] = {relu}"),
        format!("input %x: int32[2]\n%between = {add}\n%y = {relu}"),
    ] {
        assert_unchanged(ActivationFolding, &text);
    }
}

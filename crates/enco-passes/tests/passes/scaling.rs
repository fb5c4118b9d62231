//! Scale folding.

use enco_passes::ScaleFolding;
use insta::assert_snapshot;

use crate::{after, assert_unchanged};

const CONV: &str = "
    input %x: float32
    const %w: float32[2, 1, 1, 2] = [1, 2, 3, 4]
    const %b: float32[2] = [10, 20]
    const %scale: float32[2] = [2, -1]
    const %planes: float32[2, 1, 1] = [1, 2]
    const %four: float32[] = 4
    %sums = Conv(layout: ChannelsFirst) %x, %w, %b @conv
";

#[test]
fn a_chain_folds_into_a_convolution_before_shapes_are_known() {
    let chain = "
        %normal = Affine(1) %sums, %scale, %b @norm
        %less = Binary(kind: Sub) %planes, %normal @sub
        %y = Binary(kind: Div, clamp: (min: 0.0)) %less, %four @div
        output %y
    ";
    assert_snapshot!(after(ScaleFolding, &format!("{CONV}{chain}")), @r"
    input %x: float32
    const %w: float32[2, 1, 1, 2] = [-0.5, -1.0, 0.75, 1.0]
    const %b: float32[2] = [-7.25, 0.5]
    %y: float32 = Conv(layout: ChannelsFirst, clamp: (min: 0.0, max: inf)) %x, %w, %b @conv @norm @sub @div
    output %y
    ");
}

#[test]
fn shared_weights_take_only_additions() {
    let chain = "
        %other = Conv(layout: ChannelsFirst) %x, %w
        %more = Binary(kind: Add) %sums, %planes @add
        %y = Binary(kind: Mul) %more, %four @mul
        output %y
    ";
    assert_snapshot!(after(ScaleFolding, &format!("{CONV}{chain}")), @r"
    input %x: float32
    const %w: float32[2, 1, 1, 2] = [1.0, 2.0, 3.0, 4.0]
    const %scale: float32[2] = [2.0, -1.0]
    const %four: float32[] = 4.0
    const %b: float32[2] = [11.0, 22.0]
    %other: float32 = Conv(layout: ChannelsFirst) %x, %w
    %more: float32 = Conv(layout: ChannelsFirst) %x, %w, %b @conv @add
    %y: float32 = Binary(kind: Mul) %more, %four @mul
    output %y
    ");
}

#[test]
fn products_and_affines_take_what_follows() {
    let text = "
        input %x: float32 dims [batch, 2]
        const %w: float32[2, 2] = [1, 2, 3, 4]
        const %v: float32[2, 2] = [1, 2, 3, 4]
        const %b: float32[2] = [10, 20]
        %columns = MatMul() %x, %w
        %biased = Binary(kind: Add) %b, %columns
        %first = Affine(1) %biased, %b, %b
        %rows = MatMul(transpose_b: true) %x, %v
        %second = Binary(kind: Mul) %rows, %b
        %once = Affine(-1) %x, %b, %b
        %third = Affine(1) %once, %b, %b
    ";
    assert_snapshot!(after(ScaleFolding, text), @r"
    input %x: float32 dims [batch, 2]
    const %w: float32[2, 2] = [10.0, 40.0, 30.0, 80.0]
    const %0: float32[2] = [110.0, 420.0]
    const %v: float32[2, 2] = [10.0, 20.0, 60.0, 80.0]
    const %1: float32[2] = 0.0
    const %b: float32[2] = [100.0, 400.0]
    const %b#1: float32[2] = [110.0, 420.0]
    %first: float32 = MatMul() %x, %w, %0
    %second: float32 = MatMul(transpose_b: true) %x, %v, %1
    %third: float32 = Affine(-1) %x, %b, %b#1
    ");
}

#[test]
fn other_arithmetic_stays() {
    for rest in [
        "%y = Binary(kind: Add) %sums, %b",
        "%y = Affine(2) %sums, %b, %b",
        "%y = Binary(kind: Div) %four, %sums",
        "%y = Binary(kind: Add) %sums, %four\noutput %sums",
        "const %deep: float32[1, 1, 1, 1, 1] = 2\n%y = Binary(kind: Add) %sums, %deep",
        "const %mask: float32[] = -3e38\n%y = Binary(kind: Mul) %sums, %mask",
        "const %zero: float32[] = 0\n%y = Binary(kind: Div) %sums, %zero",
        "%relu = Conv(clamp: (min: 0.0)) %x, %w\n%y = Binary(kind: Add) %relu, %four",
    ] {
        assert_unchanged(ScaleFolding, &format!("{CONV}{rest}"));
    }
}

#[test]
fn nothing_folds_where_the_last_bit_counts() {
    let third = "const %three: float32[] = 3\n%third = Binary(kind: Div) %sums, %three\n";
    for rest in [
        "%y = Unary(Floor) %third",
        "%flat = Transpose %third\n%y: uint8 = Cast %flat",
        "%most = Binary(kind: Max) %third, %x\n%y = Binary(kind: Less) %most, %x",
        "%y = Binary(kind: Div) %x, %third",
    ] {
        assert_unchanged(ScaleFolding, &format!("{CONV}{third}{rest}"));
    }
    assert_unchanged(
        ScaleFolding,
        &format!("{CONV}const %large: float32[] = 12582912\n%y = Binary(kind: Add) %sums, %large"),
    );
}

#[test]
fn trained_weights_fold_before_a_ranking_or_another_layer() {
    let text = "
        input %x: float32 dims [batch, 1]
        const %w: float32[1, 1] = 0.1
        const %v: float32[1, 1] = 0.3
        const %two: float32[] = 2
        %first = MatMul() %x, %w
        %doubled = Binary(kind: Mul) %first, %two
        %best: int64 = Reduce(kind: ArgMax) %doubled
        %second = MatMul() %doubled, %v
        %y = Unary(Floor) %second
    ";
    assert_snapshot!(after(ScaleFolding, text), @r"
    input %x: float32 dims [batch, 1]
    const %v: float32[1, 1] = 0.3
    const %w: float32[1, 1] = 0.2
    const %0: float32[1] = 0.0
    %doubled: float32 = MatMul() %x, %w, %0
    %best: int64 = Reduce(kind: ArgMax) %doubled
    %second: float32 = MatMul() %doubled, %v
    %y: float32 = Unary(Floor) %second
    ");
}

//! Algebraic simplification, subexpression elimination and transposition folding.

use enco_passes::{
    AlgebraicSimplification, DeadCodeElimination, Pipeline, SubexpressionElimination,
    TranspositionFolding,
};
use insta::assert_snapshot;

use crate::{after, after_all, assert_unchanged};

#[test]
fn what_changes_nothing_goes_and_powers_get_cheaper() {
    let text = "
        input %x: float32
        const %one: float32[] = 1
        const %two: float32[] = 2
        const %half: float32[] = 0.5
        const %none: int64[4] = 0
        %a: float32 = Cast %x
        %b = Binary(kind: Mul) %one, %a
        %c = Pad(Edge) %b, %none
        %d = Binary(kind: Pow) %c, %two @square
        %e = Binary(kind: Pow) %d, %half @root
        %f = Binary(kind: Div) %one, %e @inverse
        %y = Binary(kind: Div) %f, %two @halve
        output %y
    ";
    assert_snapshot!(after(AlgebraicSimplification, text), @r"
    input %x: float32
    const %0: float32[] = 0.5
    view %c: float32 = %x
    %d: float32 = Unary(Square) %c @square
    %f: float32 = Unary(Rsqrt) %d @root @inverse
    %y: float32 = Binary(kind: Mul) %f, %0 @halve
    output %y
    ");
}

#[test]
fn what_changes_a_bit_or_a_shape_stays() {
    for (constant, line) in [
        ("float32[] = 3", "Binary(kind: Div) %x, %c"),
        ("float32[] = 0", "Binary(kind: Add) %x, %c"),
        ("float32[] = 0", "Binary(kind: Sub) %c, %x"),
        ("float32[1, 1] = 1", "Binary(kind: Mul) %x, %c"),
        ("float32[1, 1] = 2", "Binary(kind: Pow) %x, %c"),
        (
            "float32[] = 1",
            "Binary(kind: Mul, clamp: (min: 0.0)) %x, %c",
        ),
        ("int64[2] = [1, -1]", "Pad(Edge) %x, %c"),
    ] {
        assert_unchanged(
            AlgebraicSimplification,
            &format!("input %x: float32[3]\nconst %c: {constant}\n%y = {line}"),
        );
    }
}

#[test]
fn equal_operators_on_equal_inputs_are_one() {
    let text = "
        input %x: float32
        state %s: float32[1]
        const %i: int64[] = 0
        const %j: int64[] = 0
        const %k: int64[] = 1
        %a: int64 = Shape %x
        %b: int64 = Shape %x
        %narrow: int32 = Shape %x
        %ai = Gather(Slices(axis: 0, batch: 0)) %a, %i
        %bj = Gather(Slices(axis: 0, batch: 0)) %b, %j
        %bk = Gather(Slices(axis: 0, batch: 0)) %b, %k
        %before = Unary(Exp) %s
        %s = copy %before
        %after = Unary(Exp) %s
        output %ai
        output %bj
    ";
    assert_snapshot!(after(SubexpressionElimination, text), @r"
    input %x: float32
    state %s: float32[1]
    const %i: int64[] = 0
    const %k: int64[] = 1
    %a: int64 = Shape %x
    %narrow: int32 = Shape %x
    %ai: int64 = Gather(Slices(axis: 0, batch: 0)) %a, %i
    view %b: int64 = %a
    %bk: int64 = Gather(Slices(axis: 0, batch: 0)) %b, %k
    %before: float32[1] = Unary(Exp) %s
    %s = copy %before
    %after: float32[1] = Unary(Exp) %s
    output %ai
    view %bj: int64 = %ai
    output %bj
    ");
}

#[test]
fn products_transpose_their_own_operands() {
    let text = "
        input %a: float32[2, 4, 3]
        input %keys: float32[5, 2, 4]
        view %turned: float32[2, 3, 4] = %a offset 0 strides [12, 1, 3]
        view %heads: float32[2, 4, 5] = %keys offset 0 strides [4, 1, 8]
        %left = copy %turned @first
        %right = copy %heads @second
        %y = MatMul() %left, %right @product
        output %y
    ";
    assert_snapshot!(after_all(Pipeline::default().then(TranspositionFolding).then(DeadCodeElimination), text), @r"
    input %a: float32[2, 4, 3]
    input %keys: float32[5, 2, 4]
    view %0: float32[2, 5, 4] = %keys offset 0 strides [4, 8, 1]
    %right: float32[2, 5, 4] = copy %0 @second
    view %left: float32[2, 4, 3] = %a
    %y: float32[2, 3, 5] = MatMul(transpose_a: true, transpose_b: true) %left, %right @first @product
    output %y
    ");
    assert_unchanged(
        TranspositionFolding,
        &format!("{text}output %left\noutput %right"),
    );
}

//! View lowering, copy elimination and dead code elimination.

use enco_passes::{CopyElimination, DeadCodeElimination, Pipeline, ViewLowering};
use insta::assert_snapshot;

use crate::{after, after_all, assert_unchanged};

fn cleaned(text: &str) -> String {
    after_all(
        Pipeline::default()
            .then(ViewLowering)
            .then(CopyElimination)
            .then(DeadCodeElimination),
        text,
    )
}

#[test]
fn reshapes_become_objects_and_other_views_copies() {
    let text = "
        input %x: float32[2, 4]
        input %open: float32
        state %s: float32[2]
        %row = Reshape(Flatten(0)) %x @flatten
        %half = Part(axis: 1, index: 1, count: 2) %row @split
        %turned = Transpose %x @turn
        %later = Transpose %open
        %snapshot = Reshape(Flatten(0)) %s
        output %row
    ";
    assert_snapshot!(after(ViewLowering, text), @r"
    input %x: float32[2, 4]
    input %open: float32
    state %s: float32[2]
    view %0: float32[1, 4] = %x offset 4 strides [8, 1]
    %half: float32[1, 4] = copy %0 @split
    view %1: float32[4, 2] = %x offset 0 strides [1, 4]
    %turned: float32[4, 2] = copy %1 @turn
    %later: float32 = Transpose %open
    view %2: float32[1, 2] = %s offset 0 strides [2, 1]
    %snapshot: float32[1, 2] = copy %2
    view %row: float32[1, 8] = %x
    output %row
    ");
}

#[test]
fn inverse_transposes_cancel_and_labels_stay() {
    let text = "
        input %x: int8(0.5, 0)[2, 3]
        %a: int8(axis 0, [1, 2, 3], [0, 0, 0])[3, 2] = Transpose %x
        %b: int8(0.25, 1)[2, 3] = Transpose %a
        %y = Unary(Tanh) %b
        output %y
        output %b
    ";
    assert_snapshot!(cleaned(text), @r"
    input %x: int8(0.5, 0)[2, 3]
    view %b: int8(0.25, 1)[2, 3] = %x
    %y: int8(0.25, 1)[2, 3] = Unary(Tanh) %b
    output %y
    output %b
    ");
}

#[test]
fn chains_become_one_copy_even_across_a_reshape() {
    let text = "
        input %x: float32[2, 3, 4]
        %turned = Transpose %x @turn
        %flat = Reshape(Flatten(1)) %turned
        %y = Part(axis: 0, index: 1, count: 2) %flat @half
        output %y
    ";
    assert_snapshot!(cleaned(text), @r"
    input %x: float32[2, 3, 4]
    view %0: float32[2, 3, 2] = %x offset 2 strides [1, 4, 12]
    %1: float32[2, 3, 2] = copy %0 @turn @half
    view %y: float32[2, 6] = %1
    output %y
    ");
}

#[test]
fn copies_that_no_single_view_expresses_stay() {
    let text = "
        input %x: float32[2, 3]
        view %across: float32[3, 2] = %x offset 0 strides [1, 3]
        %turned = copy %across
        view %middle: float32[3] = %turned offset 1 strides [1]
        %y = copy %middle
        output %y
    ";
    assert_unchanged(CopyElimination, text);
}

#[test]
fn a_read_of_state_is_not_moved_past_an_update() {
    let text = "
        input %x: float32[2]
        state %s: float32[2]
        %early = copy %s
        %old = copy %s
        %sum = Binary(kind: Add) %early, %x
        %new = copy %sum
        %s = copy %new
        %y = Binary(kind: Add) %old, %s
        output %y
    ";
    assert_snapshot!(after(CopyElimination, text), @r"
    input %x: float32[2]
    state %s: float32[2]
    %old: float32[2] = copy %s
    view %early: float32[2] = %s
    %sum: float32[2] = Binary(kind: Add) %early, %x
    view %new: float32[2] = %sum
    %s = copy %new
    %y: float32[2] = Binary(kind: Add) %old, %s
    output %y
    ");
}

#[test]
fn dead_code_goes_but_updates_of_state_stay() {
    let text = "
        input %x: float32[2]
        input %c: bool[]
        const %unread: float32[2] = 1
        const %step: float32[2] = 2
        state %s: float32[2] = 3
        state %forgotten: float32[2] = 4
        %a = Binary(kind: Add) %x, %unread
        %b = Binary(kind: Add) %a, %forgotten
        %pure = if %c {
          output %unread
        } else {
          output %step
        }
        if %c {
          %idle = Unary(Tanh) %unread
          %next = Binary(kind: Add) %s, %step
          %s = copy %next
        } else {
        }
        output %x
    ";
    assert_snapshot!(after(DeadCodeElimination, text), @r"
    input %x: float32[2]
    input %c: bool[]
    const %step: float32[2] = 2.0
    state %s: float32[2] = 3.0
    state %forgotten: float32[2] = 4.0
    if %c {
      %next: float32[2] = Binary(kind: Add) %s, %step
      %s = copy %next
    } else {
    }
    output %x
    ");
}

//! What the verifier says, and where.

use coco_ir::{Code, Fault, Place};
use insta::assert_snapshot;

fn faults(text: &str) -> String {
    text.parse::<Code>().unwrap_err().to_string()
}

#[test]
fn shapes_are_inferred_through_filter_labels() {
    let conv = |layout| {
        format!(
            "input %x: float32[1, 5, 5, 3]
             const %w: float32[8, 3, 2, 2] layout {layout} = 0
             %y: float32[1, 4, 4, 8] = Conv() %x, %w @conv"
        )
    };
    assert!(conv("nchw").parse::<Code>().is_ok());
    assert_snapshot!(faults(&conv("nhwc")), @r#"Conv "conv": the filter [8, 3, 2, 2] does not suit an input with 3 channels"#);
    assert_snapshot!(faults(&conv("generic(0, 0, 2, 3)")), @r#"Conv "conv": the layout generic(0, 0, 2, 3) does not name each axis once"#);
}

#[test]
fn every_faulty_instruction_is_named() {
    let text = r#"
        input %x: float32[2, 3]
        input %narrow: float32[4] dims [5]
        const %missing: float32[1]
        const %c: float32[2, 3] = 0
        state %s: float32[2, 3]
        view %turned: float32[3, 2] = %x offset 0 strides [1, 3]
        view %outside: float32[3] = %x offset 4 strides [1]
        view %short: float32[5] = %x
        view %punned: int32[6] = %x
        view %flat: float32[6] = %s
        %a: float32[3, 2] = Unary(Tanh) %x @"wrong\nshape" @fused
        %b = Unary(Tanh) %turned @strided
        %d = copy %outside
        %e = copy %short
        %f = copy %punned
        %g = copy %missing
        %h: int8[2, 3] = copy %x
        %i: int8(1.0, 300)[2, 3] = Requantize(HalfEven) %x
        %j = copy %x @once
        %j = copy %x @twice
        %c = copy %x
        %s = Unary(Tanh) %x
        %s = copy %flat
        output %turned
    "#;
    assert_snapshot!(faults(text), @r#"
    input "narrow": the shape [4] contradicts its declared axes
    Tanh "wrong\nshape" + "fused": "a" has the shape [3, 2], but gets [2, 3]
    Tanh "strided": "turned" is strided, but no copy's source
    the Copy that writes "d": a view reaches outside its 6 elements
    the Copy that writes "e": "short" is float32[5] on a bag of the shape [2, 3]
    the Copy that writes "f": "punned" is int32 on a bag of float32
    the Copy that writes "g": the constant "missing" has no value
    the Copy that writes "h": cannot copy float32 to int8
    the Requantize that writes "i": the zero point 300 does not fit int8
    Copy "once": "j" is written 2 times
    Copy "twice": "j" is written 2 times
    the Copy that writes "c": "c" cannot be written
    the Tanh that writes "s": only a copy may update the state "s"
    the Copy that writes "s": it copies "s" onto itself
    output "turned": "turned" is strided, but no copy's source
    "#);
}

#[test]
fn regions_are_closed_and_match_their_instruction() {
    let text = "
        input %c: bool[]
        input %n: int64[]
        input %x: float32[2]
        %y = if %c {
          %t = Unary(Tanh) %x @inner
          output %t
        } else {
          output %x
        }
        if %x @float_condition {
        } else {
        }
        %grown: float32 = loop 1 %n, %c, %x @growing {
          input %i: int64[]
          input %go: bool[]
          input %v: float32[2]
          %twice = Concat(0) %v, %v
          output %go
          output %twice
        }
        output %t
    ";
    assert_snapshot!(faults(text), @r#"
    Tanh "inner": "x" belongs to another region
    output "x": "x" belongs to another region
    If "float_condition": the condition "x" is not one bool
    Loop "growing": the input "v" has the shape [2], but "twice" has [4]
    output "t": "t" belongs to another region
    "#);
}

#[test]
fn a_move_past_a_reader_is_caught() {
    let mut code: Code = "input %x: float32[2]\n%a = copy %x\n%b = copy %a @reader"
        .parse()
        .unwrap();
    let [writer, reader] = code.module.all_instrs().try_into().unwrap();
    code.module.move_instr(writer, Place::After(reader));
    let place = r#"Copy "reader""#.into();
    let cause = r#""a" is read before it is written"#.into();
    assert_eq!(
        code.verify().unwrap_err().0,
        [Fault {
            instr: Some(reader),
            place,
            cause
        }]
    );
}

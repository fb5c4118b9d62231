//! Split, and the boundaries of its subnets.

use coco_ir::{BagId, Code, InstrId};
use enco_passes::{Pipeline, Split, subnets};
use insta::assert_snapshot;

/// Keeps every `Tanh` on the host.
fn split(text: &str) -> String {
    let mut code: Code = text.parse().unwrap();
    let accepts = |code: &Code, instr: InstrId| code.module[instr].kind().name() != "Tanh";
    Pipeline::default()
        .then(Split(accepts))
        .run(&mut code)
        .unwrap();
    let names = |bags: &[BagId]| {
        Vec::from_iter(bags.iter().map(|&bag| code.module.home(bag).name())).join(", ")
    };
    let boundaries = subnets(&code.module).into_iter();
    boundaries.fold(code.to_string(), |text, subnet| {
        format!(
            "{text}// subnet ({}) -> ({})\n",
            names(&subnet.inputs),
            names(&subnet.outputs)
        )
    })
}

#[test]
fn subnet_host_subnet() {
    let text = "
        input %x: float32[2]
        const %c: float32[2] = 1
        %inner = Binary(kind: Add) %x, %c
        %shown = Binary(kind: Mul) %inner, %inner
        %hosted = Unary(Tanh) %shown
        %skipping = Binary(kind: Sub) %x, %c
        %joined = Binary(kind: Add) %hosted, %skipping
        %y = Binary(kind: Mul) %joined, %shown
        output %shown
        output %y
    ";
    assert_snapshot!(split(text), @r"
    input %x: float32[2]
    const %c: float32[2] = 1.0
    subnet {
      %inner: float32[2] = Binary(kind: Add) %x, %c
      %shown: float32[2] = Binary(kind: Mul) %inner, %inner
      %skipping: float32[2] = Binary(kind: Sub) %x, %c
    }
    host {
      %hosted: float32[2] = Unary(Tanh) %shown
    }
    subnet {
      %joined: float32[2] = Binary(kind: Add) %hosted, %skipping
      %y: float32[2] = Binary(kind: Mul) %joined, %shown
    }
    output %shown
    output %y
    // subnet (x) -> (shown, skipping)
    // subnet (hosted, skipping, shown) -> (y)
    ");
}

#[test]
fn the_first_instruction_does_not_decide_the_first_block() {
    let text = "
        input %x: float32[2]
        %a = Unary(Sigmoid) %x
        %b = Unary(Tanh) %x
        %y = Binary(kind: Add) %a, %b
        output %y
    ";
    assert_snapshot!(split(text), @r"
    input %x: float32[2]
    host {
      %b: float32[2] = Unary(Tanh) %x
    }
    subnet {
      %a: float32[2] = Unary(Sigmoid) %x
      %y: float32[2] = Binary(kind: Add) %a, %b
    }
    output %y
    // subnet (x, b) -> (y)
    ");
}

#[test]
fn an_update_of_state_waits_for_its_earlier_readers() {
    let text = "
        input %x: float32[2]
        input %c: bool[]
        state %s: float32[2]
        %a = Binary(kind: Add) %x, %s
        %b = Unary(Tanh) %a
        %old = Binary(kind: Add) %b, %s
        if %c, %x {
          input %new: float32[2]
          %s = copy %new
        } else {
          input %ignored: float32[2]
        }
        %y = Unary(Tanh) %s
        output %old
        output %y
    ";
    assert_snapshot!(split(text), @r"
    input %x: float32[2]
    input %c: bool[]
    state %s: float32[2]
    subnet {
      %a: float32[2] = Binary(kind: Add) %x, %s
    }
    host {
      %b: float32[2] = Unary(Tanh) %a
    }
    subnet {
      %old: float32[2] = Binary(kind: Add) %b, %s
      if %c, %x {
        input %new: float32[2]
        subnet {
          %s = copy %new
        }
      } else {
        input %ignored: float32[2]
      }
    }
    host {
      %y: float32[2] = Unary(Tanh) %s
    }
    output %old
    output %y
    // subnet (x, s) -> (a)
    // subnet (b, s, c, x) -> (old, s)
    // subnet (new) -> (s)
    ");
}

//! Specialising, freezing and inlining branches and loops.

use coco_ir::{Code, MAX_NESTING};
use enco_passes::{ConstantFolding, Pipeline, Specialization, freeze, prepare};
use insta::assert_snapshot;
use nncc_core::Tensor;

use crate::interpreter::Tiny;
use crate::{after, after_all, shape};

const BRANCHES: &str = "
    input %x: float32
    input %fast: bool[]
    const %pair: int64[2] = [2, -1]
    %y, %count = if %fast, %x, %pair @choose {
      input %a: float32
      input %to: int64
      %folded = Reshape(To) %a, %to @fold
      %tanh = Unary(Tanh) %folded
      %rows: int64 = Shape %a
      output %tanh
      output %rows
    } else {
      input %b: float32
      input %unused: int64
      %columns: int64 = Shape %b
      output %b
      output %columns
    }
    output %y
    output %count
";

#[test]
fn an_if_has_the_shapes_that_its_branches_agree_on() {
    assert_snapshot!(after_all(Pipeline::specialize(&[shape(&[6]), shape(&[])], &Tiny), BRANCHES), @r"
    input %x: float32[6] dims any
    input %fast: bool[]
    const %pair: int64[2] = [2, -1]
    const %rows: int64[1] = 6
    const %columns: int64[1] = 6
    host {
      %y: float32, %count: int64[1] = if %fast, %x, %pair @choose {
        input %a: float32[6] dims any
        input %to: int64[2] dims any
        subnet {
          view %folded: float32[2, 3] = %a
          %tanh: float32[2, 3] = Unary(Tanh) %folded
        }
        output %tanh
        output %rows
      } else {
        input %b: float32[6] dims any
        input %unused: int64[2] dims any
        output %b
        output %columns
      }
    }
    output %y
    output %count
    ");
}

#[test]
fn a_branch_that_cannot_run_is_left_alone() {
    let shapes = [shape(&[5]), shape(&[])];
    assert_snapshot!(after(Specialization { shapes: &shapes, evaluator: &Tiny }, BRANCHES), @r"
    input %x: float32[5] dims any
    input %fast: bool[]
    const %pair: int64[2] = [2, -1]
    const %unused: int64[2] = [2, -1]
    const %columns: int64[1] = 5
    %y: float32, %count: int64 = if %fast, %x, %pair @choose {
      input %a: float32
      input %to: int64
      %folded: float32 = Reshape(To) %a, %to @fold
      %tanh: float32 = Unary(Tanh) %folded
      %rows: int64 = Shape %a
      output %tanh
      output %rows
    } else {
      input %b: float32[5] dims any
      input %unused#1: int64[2] dims any
      output %b
      output %columns
    }
    output %y
    output %count
    ");
}

#[test]
fn freezing_a_condition_inlines_its_branch() {
    let mut code: Code = BRANCHES.parse().unwrap();
    let byte = Tensor::scalar(1u8).unwrap();
    let errors =
        ["slow", "fast"].map(|name| freeze(&mut code, name, &byte).unwrap_err().to_string());
    assert_snapshot!(errors.join("\n"), @r#"
    input "slow": the model has no such input, only ["x", "fast"]
    input "fast": expected bool elements, found uint8
    "#);
    let yes = byte
        .with_type(
            code.module[code.module.inputs()[1].object]
                .ty()
                .unwrap()
                .clone(),
        )
        .unwrap();
    freeze(&mut code, "fast", &yes).unwrap();
    prepare(&mut code, &Tiny).unwrap();
    let specialized = |length| {
        after_all(
            Pipeline::specialize(&[shape(&[length])], &Tiny),
            &code.to_string(),
        )
    };
    assert_snapshot!(specialized(6), @r"
    input %x: float32[6] dims any
    const %rows: int64[1] = 6
    subnet {
      view %folded: float32[2, 3] = %x
      %tanh: float32[2, 3] = Unary(Tanh) %folded
    }
    view %y: float32[2, 3] = %tanh
    output %y
    view %count: int64[1] = %rows
    output %count
    ");
    assert_snapshot!(specialized(5), @r#"error: Reshape "fold": cannot reshape [5] to [2, -1]"#);
}

fn repeated(step: &str) -> String {
    let text = format!(
        "input %x: float32
         const %n: int64[] = 3
         const %yes: bool[] = 1
         %last, %shapes = loop 1 %n, %yes, %x {{
           input %i: int64
           input %go: bool
           input %v: float32
           %shape: int64 = Shape %v
           %next = {step} %v, %v
           output %go
           output %next
           output %shape
         }}
         output %last
         output %shapes"
    );
    after_all(Pipeline::specialize(&[shape(&[2])], &Tiny), &text)
}

#[test]
fn a_loop_that_keeps_its_shapes_is_specialised() {
    assert_snapshot!(repeated("Binary(kind: Add)"), @r"
    input %x: float32[2] dims any
    const %n: int64[] = 3
    const %yes: bool[] = 1
    const %shape: int64[1] = 2
    host {
      %last: float32[2], %shapes: int64[3, 1] = loop 1 %n, %yes, %x {
        input %i: int64[] dims any
        input %go: bool[] dims any
        input %v: float32[2] dims any
        subnet {
          %next: float32[2] = Binary(kind: Add) %v, %v
        }
        output %go
        output %next
        output %shape
      }
    }
    output %last
    output %shapes
    ");
}

#[test]
fn a_loop_that_grows_folds_nothing_from_its_first_trip() {
    assert_snapshot!(repeated("Concat(0)"), @r"
    input %x: float32[2] dims any
    const %n: int64[] = 3
    const %yes: bool[] = 1
    host {
      %last: float32, %shapes: int64 = loop 1 %n, %yes, %x {
        input %i: int64[] dims any
        input %go: bool[] dims any
        input %v: float32
        host {
          %shape: int64 = Shape %v
          %next: float32 = Concat(0) %v, %v
        }
        output %go
        output %next
        output %shape
      }
    }
    output %last
    output %shapes
    ");
}

#[test]
fn deeply_nested_growing_loops_are_not_walked_over_and_over() {
    let mut text =
        String::from("const %n: int64[] = 3\nconst %yes: bool[] = 1\nconst %c: float32[1] = 0\n");
    for depth in 0..MAX_NESTING {
        text += &format!(
            "%last{depth} = loop 1 %n, %yes, %c {{\ninput %i{depth}: int64\ninput %go{depth}: bool\ninput %v{depth}: float32\n"
        );
    }
    for depth in (0..MAX_NESTING).rev() {
        text +=
            &format!("%w{depth} = Concat(0) %v{depth}, %c\noutput %yes\noutput %w{depth}\n}}\n");
    }
    assert_eq!(
        after(ConstantFolding(&Tiny), &text)
            .matches(": float32 = Concat")
            .count(),
        MAX_NESTING
    );
}

//! Constant folding, specialisation and freezing.

use coco_ir::{Code, MAX_NESTING};
use enco_passes::{ConstantFolding, Evaluator, NoEvaluator, Pipeline, Specialization, freeze, prepare};
use insta::assert_snapshot;
use nncc_core::{Op, Tensor, TensorType};

use crate::interpreter::Tiny;
use crate::{after, after_all, assert_unchanged, shape};

#[test]
fn chains_of_constants_fold_and_free_their_inputs() {
    let text = "
        const %half: float16[2] = [1.5, -2]
        %wide: float32[2] = Cast %half
        view %backwards: float32[2] = %wide offset 1 strides [-1]
        %reversed = copy %backwards
        %relu = Unary(Clamp(min: 0.0)) %reversed
        %unknown = Unary(Tanh) %relu
        output %unknown
    ";
    assert_snapshot!(after(ConstantFolding(&Tiny), text), @r"
    const %relu: float32[2] = [0.0, 1.5]
    %unknown: float32[2] = Unary(Tanh) %relu
    output %unknown
    ");
}

#[test]
fn reshapes_share_their_bytes_and_need_no_evaluator() {
    let mut code: Code =
        "const %c: int8[2] = [1, 2]\n%y = Reshape(Flatten(0)) %c\noutput %y".parse().unwrap();
    let bytes = |code: &Code| Vec::from_iter(code.data.iter().map(|(_, value)| value.bytes().key()));
    let before = bytes(&code);
    prepare(&mut code, &NoEvaluator).unwrap();
    assert!(code.module.all_instrs().is_empty());
    assert_eq!(bytes(&code), before);
}

#[test]
fn state_custom_operators_labelled_filters_and_blow_ups_stay() {
    let text = r#"
        const %c: float32[1, 1, 1, 1] layout nchw = 1
        state %s: float32[1, 1, 1, 1] = 2
        %read = copy %s
        %s = copy %c
        %custom: float32[] = Custom(name: "noise", outputs: [(F32, [])]) %c
        %conv = Conv() %c, %c
        %huge = View(offset: 0, dims: [1000000], strides: [0]) %c
    "#;
    struct Never;
    impl Evaluator for Never {
        fn evaluate(&self, op: &Op, _: &[Tensor], _: &[TensorType]) -> Result<Option<Vec<Tensor>>, String> {
            Err(format!("asked for {op}"))
        }
    }
    assert_unchanged(ConstantFolding(&Never), text);
}

#[test]
fn an_evaluator_error_names_the_node() {
    assert_snapshot!(after(ConstantFolding(&Tiny), "const %c: float32[] = 1\n%y = Unary(Sigmoid) %c @gate"), @r#"error: Sigmoid "gate": no sigmoid today"#);
}

const FLATTEN: &str = "
    input %x: float32 dims [batch, 3, 4]
    const %zero: int64[1] = 0
    const %one: int64[1] = 1
    const %rest: int64[1] = -1
    %shape: int64 = Shape %x
    %batch = Slice %shape, %zero, %one
    %target = Concat(0) %batch, %rest
    %flat = Reshape(To) %x, %target @flatten
    %y = Unary(Tanh) %flat
    output %y
";

#[test]
fn shape_arithmetic_folds_away() {
    assert_snapshot!(after_all(Pipeline::specialize(&[shape(&[5, 3, 4])], &Tiny), FLATTEN), @r"
    input %x: float32[5, 3, 4] dims [batch, 3, 4]
    subnet {
      view %flat: float32[5, 12] = %x
      %y: float32[5, 12] = Unary(Tanh) %flat
    }
    output %y
    ");
}

#[test]
fn wrong_shapes_are_refused() {
    let errors = [&[][..], &[shape(&[5, 3, 5])], &[shape(&[3, 4])]]
        .map(|shapes| after(Specialization { shapes, evaluator: &Tiny }, FLATTEN));
    let sum = "input %a: float32\ninput %b: float32\n%y = Binary(kind: Add) %a, %b @sum";
    let clash = after_all(Pipeline::specialize(&[shape(&[2]), shape(&[3])], &Tiny), sum);
    let scales = after(
        Specialization { shapes: &[shape(&[3])], evaluator: &Tiny },
        "input %q: int8(axis 0, [1, 2], [0, 0])",
    );
    assert_snapshot!([errors.join("\n"), clash, scales].join("\n"), @r#"
    error: the model takes 1 inputs, but 0 are given
    error: input "x": expected the shape [batch, 3, 4], found [5, 3, 5]
    error: input "x": expected the shape [batch, 3, 4], found [3, 4]
    error: Add "sum": the shapes [2] and [3] do not broadcast
    error: input "q": 2 scales along axis 0 do not fit the shape [3]
    "#);
}

#[test]
fn shapes_that_depend_on_values_stay_unknown_on_the_host() {
    let text = "
        input %x: float32
        input %target: int64[2]
        %a = Unary(Tanh) %x
        %b = Reshape(To) %a, %target
        %y = Unary(Tanh) %b
        output %y
    ";
    assert_snapshot!(after_all(Pipeline::specialize(&[shape(&[6]), shape(&[2])], &Tiny), text), @r"
    input %x: float32[6] dims any
    input %target: int64[2]
    subnet {
      %a: float32[6] = Unary(Tanh) %x
    }
    host {
      %b: float32 = Reshape(To) %a, %target
      %y: float32 = Unary(Tanh) %b
    }
    output %y
    ");
}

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
    let errors = ["slow", "fast"].map(|name| freeze(&mut code, name, &byte).unwrap_err().to_string());
    assert_snapshot!(errors.join("\n"), @r#"
    input "slow": the model has no such input, only ["x", "fast"]
    input "fast": expected bool elements, found uint8
    "#);
    let yes = byte.with_type(code.module[code.module.inputs()[1].object].ty().unwrap().clone()).unwrap();
    freeze(&mut code, "fast", &yes).unwrap();
    prepare(&mut code, &Tiny).unwrap();
    let specialized = |length| after_all(Pipeline::specialize(&[shape(&[length])], &Tiny), &code.to_string());
    assert_snapshot!(specialized(6), @r"
    input %x: float32[6] dims any
    const %count: int64[1] = 6
    subnet {
      view %folded: float32[2, 3] = %x
      %tanh: float32[2, 3] = Unary(Tanh) %folded
    }
    view %y: float32[2, 3] = %tanh
    output %y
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
    let mut text = String::from("const %n: int64[] = 3\nconst %yes: bool[] = 1\nconst %c: float32[1] = 0\n");
    for depth in 0..MAX_NESTING {
        text += &format!(
            "%last{depth} = loop 1 %n, %yes, %c {{\ninput %i{depth}: int64\ninput %go{depth}: bool\ninput %v{depth}: float32\n"
        );
    }
    for depth in (0..MAX_NESTING).rev() {
        text += &format!("%w{depth} = Concat(0) %v{depth}, %c\noutput %yes\noutput %w{depth}\n}}\n");
    }
    assert_eq!(after(ConstantFolding(&Tiny), &text).matches(": float32 = Concat").count(), MAX_NESTING);
}

//! Constant folding and specialisation of straight code.

use std::cell::Cell;

use coco_ir::Code;
use enco_passes::{ConstantFolding, Evaluator, NoEvaluator, Pipeline, Specialization, prepare};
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
    let mut code: Code = "const %c: int8[2] = [1, 2]\n%y = Reshape(Flatten(0)) %c\noutput %y"
        .parse()
        .unwrap();
    let bytes =
        |code: &Code| Vec::from_iter(code.data.iter().map(|(_, value)| value.bytes().key()));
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
        fn evaluate(
            &self,
            op: &Op,
            _: &[Tensor],
            _: &[TensorType],
        ) -> Result<Option<Vec<Tensor>>, String> {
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
    let errors = [&[][..], &[shape(&[5, 3, 5])], &[shape(&[3, 4])]].map(|shapes| {
        after(
            Specialization {
                shapes,
                evaluator: &Tiny,
            },
            FLATTEN,
        )
    });
    let sum = "input %a: float32\ninput %b: float32\n%y = Binary(kind: Add) %a, %b @sum";
    let clash = after_all(
        Pipeline::specialize(&[shape(&[2]), shape(&[3])], &Tiny),
        sum,
    );
    let scales = after(
        Specialization {
            shapes: &[shape(&[3])],
            evaluator: &Tiny,
        },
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

#[test]
fn equal_small_calls_are_evaluated_once() {
    struct Counting(Cell<usize>);
    impl Evaluator for Counting {
        fn evaluate(
            &self,
            op: &Op,
            inputs: &[Tensor],
            outputs: &[TensorType],
        ) -> Result<Option<Vec<Tensor>>, String> {
            self.0.set(self.0.get() + 1);
            Tiny.evaluate(op, inputs, outputs)
        }
    }
    let text = "
        const %a: int64[1] = 3
        const %b: int64[1] = 3
        %first = Binary(kind: Add) %a, %a
        %second = Binary(kind: Add) %b, %b
        %y = Binary(kind: Add) %first, %second
        output %y
    ";
    let counting = Counting(Cell::new(0));
    assert!(after(ConstantFolding(&counting), text).contains("const %y: int64[1] = 12"));
    assert_eq!(counting.0.get(), 2);
}

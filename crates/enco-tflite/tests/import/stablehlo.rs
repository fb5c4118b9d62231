//! What the operators of StableHLO compute.

use crate::flatbuffer::{Field, Table};
use crate::model::*;
use crate::values::on_count;

const PAD: Builtin = Builtin(195, 10);
const REDUCE_WINDOW: Builtin = Builtin(198, 13);
const GATHER: Builtin = Builtin(201, 16);
const SCATTER: Builtin = Builtin(190, 7);
const SUM: Builtin = Builtin(163, 0);
const PRODUCT: Builtin = Builtin(165, 0);
const MAXIMUM: Builtin = Builtin(166, 0);

/// Options whose first fields, from `start` on, are these lists.
fn lists(start: usize, lists: &[&[i64]]) -> Table {
    (start..)
        .zip(lists.iter().map(|list| Field::vector(list)))
        .collect()
}

/// Their options are in the second union.
fn apply(model: &mut Model, builtin: Builtin, inputs: &[i32], options: Table) -> i32 {
    let y = model.apply(builtin, inputs, &[]);
    let operator = model.operators.last_mut().unwrap();
    operator.extend([(11, Field::Number(builtin.1)), (12, Field::Table(options))]);
    y
}

/// A model whose subgraph 1 applies `function` to two scalars, or gives the second.
fn with_body(function: Option<Builtin>) -> Model {
    let mut model = Model::default();
    let inputs = [model.input(FLOAT32, &[]), model.input(FLOAT32, &[])];
    let result = function.map_or(inputs[1], |function| model.apply(function, &inputs, &[]));
    model.end_subgraph(&[result]);
    model
}

#[test]
fn padding_goes_between_elements_and_may_crop() {
    let pad = |shape: &[i32], amounts: &[&[i64]]| {
        on_count(shape, |model, x| {
            let fill = model.floats(&[], &[9.0]);
            apply(model, PAD, &[x, fill], lists(0, amounts))
        })
    };
    assert_eq!(pad(&[3], &[&[1], &[-1], &[2]]), "[7] 9 0 9 9 1 9 9");
    assert_eq!(pad(&[2], &[&[-3], &[2], &[0]]), "[1] 9");
    assert_eq!(
        pad(&[2, 2], &[&[0, -1], &[0, 1], &[1, 0]]),
        "[3, 2] 1 9 9 9 3 9"
    );
}

fn windows(function: Builtin, first: f32, shape: &[i32], window: &[&[i64]]) -> (Model, i32) {
    let mut model = with_body(Some(function));
    let inputs = [model.input(FLOAT32, shape), model.floats(&[], &[first])];
    let mut options = lists(0, window);
    options.push((5, Field::Number(1)));
    let y = apply(&mut model, REDUCE_WINDOW, &inputs, options);
    (model, y)
}

#[test]
fn windows_are_reduced_by_their_body() {
    let reduce = |function, first, shape: &[i32], window: &[&[i64]]| {
        let (model, y) = windows(function, first, shape, window);
        let x: Vec<_> = (1..=shape.iter().product())
            .map(|n: i32| n as f32)
            .collect();
        model.runs(&[y], &x, 1)
    };
    let dilated: [&[i64]; 5] = [&[2, 2], &[1, 2], &[], &[1, 2], &[0, 0, 1, 1]];
    assert_eq!(reduce(SUM, 0.0, &[2, 5], &dilated), "[1, 3] 9 22 13");
    assert_eq!(reduce(MAXIMUM, 8.0, &[2, 5], &dilated), "[1, 3] 8 9 9");
    let spread: [&[i64]; 3] = [&[3], &[1], &[2]];
    assert_eq!(reduce(PRODUCT, 1.0, &[3], &spread), "[3] 2 2 6");
    let running: [&[i64]; 5] = [&[10], &[3], &[], &[], &[9, 0]];
    assert_eq!(reduce(SUM, 0.0, &[10], &running), "[4] 1 10 28 55");
}

#[test]
fn a_body_whose_order_matters_is_refused() {
    let (model, y) = windows(Builtin(41, 28), 0.0, &[2], &[&[2]]);
    insta::assert_snapshot!(model.refusal(&[y]), @r#"operator 0 (STABLEHLO_REDUCE_WINDOW "t2"): bodies that apply SUB are not supported"#);
}

#[test]
fn gathered_slices_are_kept_inside() {
    let gathered = on_count(&[3, 4], |model, x| {
        // The vectors are columns, and name the second axis first.
        let starts = model.constant(INT32, &[2, 2], &[1, 7, -1, 2]);
        let mut options = lists(0, &[&[0], &[0], &[1, 0]]);
        options.extend(lists(4, &[&[1, 2]]));
        apply(model, GATHER, &[x, starts], options)
    });
    assert_eq!(gathered, "[2, 2] 1 10 2 11");
}

#[test]
fn scattered_updates_that_lie_outside_are_left_out() {
    let scatter = |function| {
        let mut model = with_body(function);
        let inputs = [
            model.input(FLOAT32, &[3, 2]),
            model.integers(&[2, -1, 0, 2, 3]),
            model.floats(&[5, 1], &[10.0, 20.0, 30.0, 40.0, 50.0]),
        ];
        let mut options = lists(1, &[&[1], &[0], &[0]]);
        options.extend([(4, Field::Number(1)), (6, Field::Number(1))]);
        let y = apply(&mut model, SCATTER, &inputs, options);
        model.runs(&[y], &[1.0; 6], 1)
    };
    assert_eq!(scatter(None), "[3, 2] 30 1 1 1 40 1");
    assert_eq!(scatter(Some(SUM)), "[3, 2] 31 1 1 1 51 1");
}

#[test]
fn elements_are_combined() {
    let combine = |code| {
        on_count(&[3], |model, x| {
            let [a, y] = [INT32; 2].map(|dtype| model.tensor(dtype));
            model.operator(Builtin(53, 0), &[x], &[a], Table::new());
            let b = model.integers(&[3, 3, 1]);
            model.operator(Builtin(code, 0), &[a, b], &[y], Table::new());
            y
        })
    };
    let found = [163, 165, 166, 181, 176, 183, 207].map(combine);
    let expected = [
        "3 4 3", "0 3 2", "3 3 2", "0 1 1", "0 1 0", "3 3 3", "0 8 4",
    ];
    assert_eq!(found, expected.map(|values| format!("[3] {values}")));
}

//! What is refused, and in which words.

use insta::assert_snapshot;

use crate::flatbuffer::{Field, numbers};
use crate::model::*;

#[test]
fn unsupported_operators_are_listed_together() {
    let mut model = Model::default();
    let mut x = model.input(FLOAT32, &[2]);
    for code in [32, 30, 19, 30, 173, 999, 15] {
        x = model.apply(Builtin(code, 0), &[x], &[]);
    }
    model.codes[0].push((1, Field::bytes("Mine\u{1b}[2J")));
    // The last code is now listed, but not used.
    model.operators.pop();
    assert_snapshot!(
        model.refusal(&[x]),
        @r#"unsupported operators: SKIP_GRAM (2), STABLEHLO_CUSTOM_CALL (1), builtin code 999 (1), custom "Mine\u{1b}[2J" (1)"#
    );
}

/// Why a float layer is refused once `edit` has changed its input and weights.
fn layer(options: &[i64], edit: impl FnOnce(&mut Model, [i32; 2]) -> i32) -> String {
    let mut model = Model::default();
    let inputs = [
        model.input(FLOAT32, &[1, 2]),
        model.constant(FLOAT32, &[2, 2], &[0f32; 4]),
    ];
    let y = model.apply(FULLY_CONNECTED, &inputs, options);
    edit(&mut model, inputs);
    model.refusal(&[y])
}

#[test]
fn features_that_are_lacking() {
    let refusals = [
        layer(&[], |model, [_, weights]| {
            model.set(weights, 1, Field::Number(18))
        }),
        layer(&[], |model, [x, _]| model.set(x, 1, Field::Number(17))),
        layer(&[], |model, [_, weights]| {
            model.set(weights, 10, Field::Number(1))
        }),
        layer(&[], |model, [x, _]| model.set(x, 1, Field::Number(5))),
        layer(&[0, 1], |_, [x, _]| x),
        layer(&[5], |_, [x, _]| x),
    ];
    assert_snapshot!(refusals.join("\n"));
}

#[test]
fn tensors_that_make_no_sense() {
    let refusals = [
        layer(&[], |model, [_, weights]| {
            model.set(weights, 0, Field::vector(&[2, 3]))
        }),
        layer(&[], |model, [_, weights]| {
            model.set(weights, 0, Field::vector(&[4]))
        }),
        layer(&[], |model, [_, weights]| {
            model.set(weights, 2, Field::Number(0))
        }),
        layer(&[], |model, [_, weights]| {
            model.set(weights, 2, Field::Number(9))
        }),
        layer(&[], |model, [x, _]| model.set(x, 0, Field::vector(&[3]))),
        layer(&[], |model, [x, _]| model.retype(x, INT8, 0.5, 0)),
        layer(&[], |model, [x, _]| model.retype(x, INT8, 0.5, 200)),
        layer(&[], |model, [x, _]| model.retype(x, INT8, f32::NAN, 0)),
    ];
    assert_snapshot!(refusals.join("\n"));
}

#[test]
fn operators_that_make_no_sense() {
    // Tensor 0 is the input, 1 holds the axis -1, and 2 and 3 are free.
    let refusal = |builtin, inputs: &[i32], outputs: &[i32], options: &[i64]| {
        let mut model = Model::default();
        let _ = [model.input(FLOAT32, &[1, 3, 3, 3]), model.integers(&[-1])];
        let _ = [model.tensor(FLOAT32), model.tensor(FLOAT32)];
        model.operator(builtin, inputs, outputs, numbers(options));
        model.refusal(&[2])
    };
    let refusals = [
        refusal(ADD, &[0], &[2], &[]),
        refusal(ADD, &[0, 4], &[2], &[]),
        refusal(ADD, &[0, 2], &[2], &[]),
        refusal(RELU, &[0], &[0], &[]),
        refusal(RELU, &[0], &[], &[]),
        refusal(RELU, &[0], &[2, 3], &[]),
        refusal(CONV_2D, &[0, 0], &[2], &[]),
        refusal(AVERAGE_POOL_2D, &[0], &[2], &[0, 1, 1, -2, 2]),
        refusal(SPLIT, &[1, 0], &[2, 3], &[2]),
        refusal(SPLIT, &[0, 0], &[2, 3], &[2]),
    ];
    assert_snapshot!(refusals.join("\n"));
}

#[test]
fn parts_that_would_need_rescaling() {
    let mut model = Model::default();
    let parts = [0.5, 0.25].map(|scale| {
        let part = model.input(INT8, &[2]);
        model.retype(part, INT8, scale, 0)
    });
    let joined = model.apply(CONCATENATION, &parts, &[]);
    model.retype(joined, INT8, 0.5, 0);
    assert_snapshot!(
        model.refusal(&[joined]),
        @r#"operator 0 (CONCATENATION "t2"): parts that are quantised differently from the output are not supported"#
    );
}

#[test]
fn fields_that_could_change_a_result_are_not_passed_over() {
    let with_option = |position, field| {
        layer(&[], |model, [x, _]| {
            model.operators[0].extend([
                (3, Field::Number(8)),
                (4, Field::Table(vec![(position, field)])),
            ]);
            x
        })
    };
    let refusals = [
        with_option(5, Field::bytes("spec")),
        with_option(6, Field::Number(1)),
        layer(&[], |model, [x, _]| {
            model.operators[0].push((14, Field::Number(1)));
            x
        }),
        layer(&[], |model, [_, weights]| {
            model.set(weights, 11, Field::Number(1))
        }),
        layer(&[], |model, [x, _]| {
            model.set(x, 1, Field::Number(INT8));
            model.set(x, 4, Field::Table(vec![(7, Field::Number(1))]))
        }),
        layer(&[], |model, [_, weights]| {
            model.buffers[0] = vec![(0, Field::bytes([1; 4]))];
            model.retype(weights, INT8, 0.5, 3)
        }),
        layer(&[], |model, [_, weights]| {
            model.buffers[0] = vec![(0, Field::bytes([1; 16]))];
            model.set(weights, 5, Field::Number(1))
        }),
    ];
    assert_snapshot!(refusals.join("\n"), @r#"
    operator 0 (FULLY_CONNECTED "t2"): layers with a quant_spec are not supported
    operator 0 (FULLY_CONNECTED "t2"): options with the unknown field 6 are not supported
    operator 0 (FULLY_CONNECTED "t2"): operators with the unknown field 14 are not supported
    operator 0 (FULLY_CONNECTED "t2"): tensor "t1": tensors with the unknown field 11 are not supported
    tensor "t0": quantisations with the unknown field 7 are not supported
    operator 0 (FULLY_CONNECTED "t2"): float32 inputs with weights that have zero points, or a scale for each input, are not supported
    operator 0 (FULLY_CONNECTED "t2"): tensor "t1": variable tensors that have first values are not supported
    "#);
}

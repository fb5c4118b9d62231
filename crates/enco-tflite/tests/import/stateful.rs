//! State and control flow, over several runs.

use crate::flatbuffer::{Field, numbers};
use crate::model::*;

const BOOL: i64 = 6;
const RESOURCE: i64 = 13;

impl Model {
    fn variable(&mut self, shape: &[i32]) -> i32 {
        let tensor = self.tensor(FLOAT32);
        self.set(tensor, 0, Field::vector(shape));
        self.set(tensor, 5, Field::Number(1))
    }

    fn handle(&mut self) -> i32 {
        let handle = self.tensor(RESOURCE);
        self.operator(
            Builtin(142, 111),
            &[],
            &[handle],
            vec![(1, Field::bytes("total"))],
        );
        handle
    }

    fn is_below(&mut self, x: i32, limit: f32) -> i32 {
        let limit = self.floats(&[], &[limit]);
        let holds = self.apply(Builtin(58, 0), &[x, limit], &[]);
        self.set(holds, 1, Field::Number(BOOL))
    }
}

#[test]
fn a_variable_starts_from_a_constant_or_from_a_computation() {
    for computed in [false, true] {
        let mut model = Model::default();
        let handle = model.handle();
        let first = model.floats(&[1], &[10.0]);
        let first = if computed {
            model.apply(RELU, &[first], &[])
        } else {
            first
        };
        model.operator(Builtin(144, 0), &[handle, first], &[], vec![]);
        model.end_subgraph(&[]);

        model.operator(Builtin(129, 103), &[], &[], numbers(&[1]));
        let x = model.input(FLOAT32, &[1]);
        let handle = model.handle();
        let old = model.apply(Builtin(143, 0), &[handle], &[]);
        let new = model.apply(ADD, &[old, x], &[]);
        model.operator(Builtin(144, 0), &[handle, new], &[], vec![]);
        assert_eq!(model.runs(&[old], &[2.0], 3), "[1] 10; [1] 12; [1] 14");
        assert_eq!(model.text(&[old]).to_lowercase().contains("if "), computed);
    }
}

#[test]
fn loops_and_branches() {
    let mut model = Model::default();
    for builtin in [None, Some(ADD), Some(Builtin(18, 21))] {
        let inputs = [(); 2].map(|()| model.input(FLOAT32, &[1]));
        match builtin.map(|builtin| model.apply(builtin, &inputs, &[])) {
            Some(y) => model.end_subgraph(&[y, inputs[1]]),
            None => {
                let holds = model.is_below(inputs[0], 10.0);
                model.end_subgraph(&[holds]);
            }
        }
    }
    let x = model.input(FLOAT32, &[1]);
    let step = model.floats(&[1], &[3.0]);
    let outputs = [(); 4].map(|()| model.tensor(FLOAT32));
    let is_small = model.is_below(x, 5.0);
    model.operator(
        Builtin(119, 93),
        &[x, step],
        &outputs[..2],
        numbers(&[1, 2]),
    );
    model.operator(
        Builtin(118, 92),
        &[is_small, x, step],
        &outputs[2..],
        numbers(&[2, 3]),
    );
    assert_eq!(
        model.runs(&outputs, &[2.0], 1),
        "[1] 11; [1] 3; [1] 5; [1] 3"
    );
    assert_eq!(
        model.runs(&outputs, &[20.0], 1),
        "[1] 20; [1] 3; [1] 60; [1] 3"
    );
}

#[test]
fn a_subgraph_cannot_call_itself_for_ever() {
    let mut model = Model::default();
    let x = model.input(FLOAT32, &[1]);
    let y = model.apply(Builtin(119, 93), &[x], &[0, 0]);
    assert!(
        model
            .refusal(&[y])
            .ends_with("subgraphs are nested over the limit of 32 levels")
    );
}

/// Gates without weights are half open, and with no activation the cell adds half its input to half
/// itself.
#[test]
fn a_sequence_lstm_keeps_its_state() {
    let mut model = Model::default();
    let x = model.input(FLOAT32, &[1, 2, 1]);
    let zero = model.floats(&[1, 1], &[0.0]);
    let one = model.floats(&[1, 1], &[1.0]);
    let bias = model.floats(&[1], &[0.0]);
    let states = [(); 2].map(|()| model.variable(&[1, 1]));
    let inputs = [
        &[x, zero, zero, one, zero, zero, zero, one, zero][..],
        &[-1; 3],
        &[bias; 4],
        &[-1; 2],
        &states,
    ]
    .concat();
    let y = model.apply(Builtin(44, 71), &inputs, &[]);
    assert_eq!(
        model.runs(&[y], &[64.0, 128.0], 2),
        "[1, 2, 1] 16 44; [1, 2, 1] 49 68.75"
    );
}

#[test]
fn svdf_weighs_each_filter_by_age() {
    let mut model = Model::default();
    let x = model.input(FLOAT32, &[1, 1]);
    let weights = model.floats(&[4, 1], &[1.0, 2.0, 3.0, 4.0]);
    let by_age = model.floats(
        &[4, 2],
        &[100.0, 1.0, 1000.0, 10.0, 100.0, 1.0, 1000.0, 10.0],
    );
    let state = model.variable(&[1, 8]);
    let y = model.apply(Builtin(27, 6), &[x, weights, by_age, -1, state], &[2]);
    let expected = "[1, 2] 21 43; [1, 8] 0 1 0 2 0 3 0 4; [1, 2] 2121 4343; [1, 8] 1 1 2 2 3 3 4 4";
    assert_eq!(model.runs(&[y, state], &[1.0], 2), expected);
}

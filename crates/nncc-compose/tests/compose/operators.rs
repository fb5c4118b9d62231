//! What the composite operators compute, on the runtime's graphs.

use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};
use neurun_core::{GraphBuilder, Plan, Program, Workspace};
use neurun_cpu::Cpu;
use nncc_compose::operators::*;
use nncc_compose::{Budget, Composer};
use nncc_core::op::{Clamp, FeatureLayout};
use nncc_core::{DType, ElementType, Quant, Shape, Tensor};

type Expr<'c> = nncc_compose::Expr<'c, GraphBuilder>;

/// The shape and the values of `formula` on these floats.
fn run(
    dims: &[usize],
    values: &[f32],
    formula: impl Fn(Expr<'_>) -> Expr<'_>,
) -> (Vec<usize>, Vec<f32>) {
    let composer = Composer::new(GraphBuilder::new(), Budget::unlimited());
    let y = formula(composer.input("x", DType::F32.into(), Some(Shape::new(dims).unwrap())));
    let output = y.id().unwrap();
    let shape = y.fixed_shape().unwrap();
    let mut builder = composer.finish().unwrap();
    builder.output(output);
    let plan = Plan::new(builder.finish().unwrap(), vec![Arc::new(Cpu::default())]);
    let program = Program::from_plan(plan.compile().unwrap()).unwrap();
    let mut results = vec![0f32; shape.count()];
    program
        .run(
            &mut Workspace::new(&program).unwrap(),
            [cast_slice(values)],
            [cast_slice_mut(&mut results)],
        )
        .unwrap();
    (shape.to_vec(), results)
}

/// The same on the numbers from 0, for a formula that only moves them.
fn moved(dims: &[usize], formula: impl Fn(Expr<'_>) -> Expr<'_>) -> (Vec<usize>, Vec<u8>) {
    let counting: Vec<_> = (0..dims.iter().product())
        .map(|n: usize| n as f32)
        .collect();
    let (shape, values) = run(dims, &counting, formula);
    (shape, values.into_iter().map(|value| value as u8).collect())
}

#[track_caller]
fn assert_near(found: &[f32], expected: &[f32], tolerance: f32) {
    let is_near = found.len() == expected.len()
        && found
            .iter()
            .zip(expected)
            .all(|(a, b)| (a - b).abs() <= tolerance);
    assert!(is_near, "found {found:?}, expected {expected:?}");
}

#[test]
fn blocks_go_into_channels_in_either_order_and_back() {
    use FeatureLayout::{ChannelsFirst, ChannelsLast};
    for (layout, channel_major, shape, expected) in [
        (ChannelsFirst, false, [1, 8, 1, 1], [0, 4, 1, 5, 2, 6, 3, 7]),
        (ChannelsFirst, true, [1, 8, 1, 1], [0, 1, 2, 3, 4, 5, 6, 7]),
        (ChannelsLast, false, [1, 1, 1, 8], [0, 1, 2, 3, 4, 5, 6, 7]),
        (ChannelsLast, true, [1, 1, 1, 8], [0, 2, 4, 6, 1, 3, 5, 7]),
    ] {
        let blocks = Blocks {
            side: 2,
            layout,
            channel_major,
        };
        assert_eq!(
            moved(&[1, 2, 2, 2], |x| blocks.space_to_depth(x)),
            (shape.to_vec(), expected.to_vec())
        );
        let there_and_back = moved(&[2, 4, 6, 2], |x| {
            blocks.depth_to_space(blocks.space_to_depth(x))
        });
        assert_eq!(there_and_back, (vec![2, 4, 6, 2], (0..96).collect()));
    }
}

#[test]
fn each_place_in_a_block_becomes_an_image() {
    let to_batch = moved(&[1, 4, 1], |x| space_to_batch(x, &[x.composer.list([2])]));
    assert_eq!(to_batch, (vec![2, 2, 1], vec![0, 2, 1, 3]));
    let to_space = moved(&[3, 2, 1], |x| batch_to_space(x, &[x.composer.list([3])]));
    assert_eq!(to_space, (vec![1, 6, 1], vec![0, 2, 4, 1, 3, 5]));
}

#[test]
fn a_shuffle_takes_from_each_group_in_turn() {
    assert_eq!(
        moved(&[1, 6], |x| channel_shuffle(x, 1, 2)).1,
        [0, 3, 1, 4, 2, 5]
    );
}

#[test]
fn a_local_response_divides_by_the_energy_of_the_neighbours() {
    let response = LocalResponse::within_radius(1, 1.0, 1.0, 1.0);
    let expected = [1.0 / 6.0, 2.0 / 15.0, 3.0 / 14.0];
    for (layout, dims) in [
        (FeatureLayout::ChannelsFirst, [1, 3, 1]),
        (FeatureLayout::ChannelsLast, [1, 1, 3]),
    ] {
        assert_near(
            &run(&dims, &[1.0, 2.0, 3.0], |x| {
                response.across_channels(x, layout)
            })
            .1,
            &expected,
            1e-6,
        );
    }
    // The square window has three times the taps, of which the other rows' are padding.
    let square = LocalResponse {
        alpha: 3.0 * response.alpha,
        ..response
    };
    assert_near(
        &run(&[1, 1, 1, 3], &[1.0, 2.0, 3.0], |x| {
            square.within_channels(x)
        })
        .1,
        &expected,
        1e-6,
    );
}

#[test]
fn rows_get_a_length_of_1_unless_they_are_zeros() {
    let rows = run(&[2, 2], &[3.0, 4.0, 0.0, 0.0], |x| {
        l2_normalize(x, None, DType::F32.into())
    });
    assert_near(&rows.1, &[0.6, 0.8, 0.0, 0.0], 1e-6);
}

fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + (-x).exp())
}

#[test]
fn a_float_cell_follows_its_formula_with_either_gate_coupled() {
    let last = 0.7;
    let peephole = 0.3;
    let sums = [0.1, -0.4, 0.9, 0.2];
    let [input, forget] = [0, 1].map(|n| sigmoid(sums[n] + peephole * last));
    for (coupled, input, forget) in [
        (None, input, forget),
        (Some(GateRole::Input), 1.0 - forget, forget),
        (Some(GateRole::Forget), input, 1.0 - input),
    ] {
        let (_, found) = run(&[1, 4], &sums, |x| {
            let lstm = FloatLstm {
                gate: &|role| Gate {
                    peephole: (role != GateRole::Candidate).then(|| x.same_type(peephole)),
                    ..Gate::new(x.parts::<4>(1)[role as usize])
                },
                coupled,
                gate_activation: &Expr::sigmoid,
                candidate_activation: &Expr::tanh,
                cell_activation: &Expr::tanh,
                cell_clamp: Clamp::NONE,
            };
            let step = lstm.step(x.same_type(last));
            step.hidden.concat(1, &[step.cell])
        });
        let cell = forget * last + input * sums[2].tanh();
        assert_near(
            &found,
            &[sigmoid(sums[3] + peephole * cell) * cell.tanh(), cell],
            1e-6,
        );
    }
}

fn quantised(dtype: DType, scale: f32) -> ElementType {
    ElementType {
        dtype,
        quant: Some(Quant::per_tensor(scale, 0).unwrap()),
    }
}

#[test]
fn an_integer_cell_is_within_a_step_of_the_real_one() {
    let steps = [32i8, -16, 64, 8];
    let weight_scale = 1.0 / 64.0;
    let output_scale = 1.0 / 128.0;
    let (_, found) = run(&[1, 1], &[1.0], |x| {
        let composer = x.composer;
        let weight = |step: i8| {
            composer
                .constant(Tensor::from_slice([1, 1], &[step]))
                .relabel(quantised(DType::I8, weight_scale))
        };
        let gate = |step| IntegerGate {
            input: weight(step),
            recurrent: weight(0),
            bias: composer.vector(&[0i32]),
            peephole: None,
            norm: None,
        };
        let lstm = IntegerLstm {
            gates: steps.map(gate).into(),
            projection: None,
            projection_bias: None,
            hidden: quantised(DType::I8, output_scale),
            cell_clip: 0.0,
            projection_clip: 0.0,
        };
        let output = (x * 0.0).requantized(quantised(DType::I8, output_scale));
        let cell = x.requantized(quantised(DType::I16, 1.0 / 2048.0));
        let (sums, step) = lstm
            .prepare(x.requantized(quantised(DType::I8, 0.125)), [output, cell])
            .unwrap();
        let [output, cell] = step.run(sums, [output, cell]).unwrap();
        output.real().concat(1, &[cell.real()])
    });
    let [input, forget, candidate, output] = steps.map(|step| f32::from(step) * weight_scale);
    let cell = sigmoid(forget) + sigmoid(input) * candidate.tanh();
    assert_near(&found, &[sigmoid(output) * cell.tanh(), cell], output_scale);
}

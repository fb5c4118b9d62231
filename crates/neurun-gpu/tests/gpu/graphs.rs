//! Random graphs, with their operations dealt out to the backends at random.

use std::sync::Arc;

use neurun_core::{OperandId, Pins};
use proptest::prelude::*;

use crate::harness::{Net, cpu, for_all};

/// Adds an operation on `x`, which is `[1, channels, 4, 4]` as its result and `other` are.
fn grow(net: &mut Net, kind: usize, x: OperandId, other: OperandId) -> OperandId {
    const CONV: &str = "Conv(layout: ChannelsFirst, window: (padding: SameUpper))";
    let dims = net.dims(x);
    let channels = dims[1];
    let (op, second) = match kind {
        0 => (CONV, Some(net.weights(&[channels, 1, 2, channels]))),
        1 => (CONV, Some(net.weights(&[channels, 2, 2, 1]))),
        2 => (
            "Pool(size: [2, 2], layout: ChannelsFirst, window: (padding: SameUpper))",
            None,
        ),
        3 => ("Unary(Tanh)", None),
        // The GPU has no sine, whatever the pin says.
        4 => ("Unary(Sin)", None),
        5 => ("Binary(kind: Sub)", Some(other)),
        6 => ("Binary(kind: Mul)", Some(net.weights(&[channels, 1, 1]))),
        7 => ("MatMul()", Some(other)),
        8 => ("Softmax(axis: 1)", None),
        9 => ("Transpose", Some(net.integers(&[0, 1, 3, 2]))),
        10 => (
            "Pad(Constant)",
            Some(net.integers(&[0, 0, 0, 0, 1, -1, -1, 1])),
        ),
        11 => {
            let axes = net.integers(&[2, 3]);
            (
                "Binary(kind: Add)",
                Some(net.apply("Reduce(kind: Mean, keep_dims: true)", &[other, axes])),
            )
        }
        _ => {
            let [flat, back] = [&[-1, 8][..], &[1, -1, 4, 4]].map(|lengths| net.integers(lengths));
            let rows = net.apply("Reshape(To)", &[x, flat]);
            let rows = net.apply("Unary(Sigmoid)", &[rows]);
            return net.apply("Reshape(To)", &[rows, back]);
        }
    };
    net.apply(op, &[x].into_iter().chain(second).collect::<Vec<_>>())
}

#[test]
fn any_placement_gives_the_results_of_the_cpu() {
    let gpu = gpu!();
    let operations = prop::collection::vec(
        (0..13usize, 0..2usize, 0..6usize, prop::bool::weighted(0.2)),
        1..12,
    );
    let pins = prop::collection::vec(prop::option::weighted(0.8, prop::bool::weighted(0.35)), 36);
    for_all(
        16,
        (3..5usize, operations, pins),
        |(channels, operations, pins)| {
            let mut net = Net::default();
            let mut values = vec![net.input(&[1, channels, 4, 4])];
            for (kind, back, further, wanted) in operations {
                let [x, other] =
                    [back, further].map(|back| values[(values.len() - 1).saturating_sub(back)]);
                let y = grow(&mut net, kind, x, other);
                values.push(y);
                if wanted {
                    net.output(y);
                }
            }
            net.output(values[values.len() - 1]);
            let pins = Pins::new(move |operation| {
                Some(usize::from(pins[operation.name.parse::<usize>().unwrap()]?).into())
            });
            net.check(&net.plan(vec![Arc::new(gpu.clone()), cpu()], pins).unwrap());
        },
    );
}

#[test]
fn a_plan_shows_its_transfers_and_its_dispatches() {
    let gpu = gpu!();
    let mut net = Net::default();
    let x = net.input(&[1, 3, 4, 4]);
    // Convolutions, with a lone tanh between two sines.
    let y = [0, 5, 3, 1, 4, 3, 4, 0, 5]
        .into_iter()
        .fold(x, |y, kind| grow(&mut net, kind, y, x));
    net.output(y);
    let program = net
        .plan(vec![Arc::new(gpu), cpu()], Pins::default())
        .unwrap();
    net.check(&program);
    let lines = program.steps().flat_map(|step| {
        let parts = step
            .action
            .offload()
            .into_iter()
            .flat_map(|run| run.parts())
            .map(|part| format!("    {part}"));
        [format!("{} {:?}", step.action.name(), step.name)]
            .into_iter()
            .chain(parts)
    });
    insta::assert_snapshot!(lines.collect::<Vec<_>>().join("\n"));
}

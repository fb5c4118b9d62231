//! Convolutions that skip the zeros which a ReLU has left.

use std::num::NonZeroUsize;

use neurun_core::{Graph, GraphBuilder};
use neurun_cpu::{Cpu, Isa, Target};
use nncc_core::op::{BinaryKind, Clamp, Conv, Unary};
use nncc_core::{DType, Op, Tensor};
use proptest::prelude::*;

use crate::harness::*;
use crate::linear::{Geometry, square, sums};

/// `conv(relu(x)) + addend`
fn layer(conv: &Conv, [x, addend]: &[Tensor; 2], weights: &[Tensor; 2]) -> Graph {
    let mut builder = GraphBuilder::new();
    let [x, addend] = [x, addend].map(|x| builder.input("x", x.ty().clone()));
    let [filter, bias] = weights.clone().map(|value| builder.constant("w", value));
    let mut apply = |op, inputs: &[_]| builder.apply("y", op, inputs, DType::F32.into()).unwrap();
    let rectified = apply(Op::Unary(Unary::Clamp(Clamp::RELU)), &[x]);
    let sums = apply(Op::Conv(conv.clone()), &[rectified, filter, bias]);
    let y = apply(Op::Binary(BinaryKind::Add.into()), &[sums, addend]);
    builder.output(y);
    builder.finish().unwrap()
}

fn skips_zeros(graph: &Graph) -> bool {
    program(graph, Cpu::for_target(Target::Avx512))
        .to_string()
        .contains("SparseConv")
}

properties! { 12;
    #[test]
    fn any_share_of_zeros_gives_the_dense_result(
        (side, kernel, stride) in prop::sample::select(vec![(5, 1, 1), (9, 1, 2), (4, 2, 1), (7, 3, 2)]),
        depth in 64..110usize,
        filters in prop::sample::select(vec![96, 128, 150, 200]),
        zeros in 0.3..1.0f64,
        seed: u64,
    ) {
        let mut noise = Noise(seed);
        let Geometry { x, filter, window } = square(side, kernel, stride, (1, depth, filters));
        let conv = Conv { window, ..Conv::default() };
        let x = noise.tensor(DType::F32, &x, -zeros, 1.0 - zeros);
        let weights = [noise.floats(&filter), noise.floats(&[filters])];
        let axes = conv.axes(x.shape(), weights[0].shape()).unwrap();
        let rectified = tensor(DType::F32, x.shape(), &x.numbers().iter().map(|x| x.max(0.0)).collect::<Vec<_>>());
        let inputs = [x, noise.floats(&[1, axes[0].output, axes[1].output, filters])];
        let sums = sums(&rectified, &weights[0], &weights[1], &axes, false);
        let graph = layer(&conv, &inputs, &weights);
        prop_assert!(skips_zeros(&graph));
        check_graph(&graph, &inputs, &[nearly(1e-4, sums.iter().zip(inputs[1].numbers()).map(|(sum, addend)| sum + addend))]);

        let [sparse, dense] = [false, true].map(|plain| {
            run(&program(&graph, Cpu::new(Isa::best(), NonZeroUsize::MIN).plain(plain)), &inputs).unwrap()[0].numbers()
        });
        prop_assert_eq!(sparse, dense);
    }
}

#[test]
fn nan_is_not_skipped_and_neither_is_zero_times_infinity() {
    let mut x = vec![0.0; 16 * 64];
    x[5 * 64] = f64::NAN;
    let inputs = [
        tensor(DType::F32, &[1, 4, 4, 64], &x),
        tensor(DType::F32, &[1, 4, 4, 128], &[0.0; 16 * 128]),
    ];
    for first in [1.0, f64::INFINITY] {
        let mut filter = vec![1.0; 128 * 64];
        filter[0] = first;
        let weights = [
            tensor(DType::F32, &[128, 1, 1, 64], &filter),
            tensor(DType::F32, &[128], &[0.0; 128]),
        ];
        let graph = layer(&Conv::default(), &inputs, &weights);
        assert_eq!(skips_zeros(&graph), first.is_finite());
        let result = |n: usize| {
            if n / 128 == 5 || n.is_multiple_of(128) && !first.is_finite() {
                f64::NAN
            } else {
                0.0
            }
        };
        check_graph(
            &graph,
            &inputs,
            &[exactly(DType::F32, (0..16 * 128).map(result))],
        );
    }
}

//! Frugal plans, which roll rows through their layers, against plans that compute each layer whole.

use std::num::NonZeroUsize;

use neurun_core::Graph;
use neurun_cpu::{Cpu, Isa, Target};
use nncc_core::op::BinaryKind;
use nncc_core::{DType, Op, Shape, Tensor, TensorType, View};
use proptest::prelude::*;

use crate::harness::*;
use crate::network::{Network, assert_alike, same};

fn cpu(isa: Isa, frugal: bool) -> Cpu {
    Cpu::new(isa, NonZeroUsize::MIN).frugal(frugal)
}

/// Returns the size of the arena, whole and then rolled, for the portable kernels.
fn compare(graph: &Graph, inputs: &[Tensor]) -> [usize; 2] {
    let whole = program(graph, cpu(Isa::PORTABLE, false));
    let expected = run(&whole, inputs).unwrap();
    for isa in [
        Isa::PORTABLE,
        Isa::best(),
        Isa::detect(Target::Scalar).unwrap(),
    ] {
        assert_alike(graph, &program(graph, cpu(isa, true)), inputs, &expected);
    }
    [
        whole.arena_bytes(),
        program(graph, cpu(Isa::PORTABLE, true)).arena_bytes(),
    ]
}

properties! { 110;
    #[test]
    fn rolling_keeps_the_results(
        dtype in prop::sample::select(vec![DType::F32, DType::I8, DType::U8]),
        (rows, columns, layers) in (2..40usize, 1..7usize, 1..9usize),
        items in prop::sample::select(vec![1, 1, 1, 3]),
        seed: u64,
    ) {
        let (graph, inputs) = Network::new(dtype, [items, rows, columns, 3], seed).grown(layers);
        compare(&graph, &inputs);
    }
}

#[test]
fn the_early_layers_of_a_mobile_network_never_exist_whole() {
    let mut network = Network::new(DType::I8, [1, 64, 16, 3], 1);
    network.conv(network.last(), [8, 3, 3, 3], same(1));
    for (depth, stride) in [(8, 1), (16, 2), (32, 2)] {
        network.conv(network.last(), [depth, 3, 3, 1], same(stride));
        network.conv(network.last(), [2 * depth, 1, 1, depth], same(1));
    }
    let output = network.last();
    let (graph, inputs) = network.finish(&[output]);
    let [_, rolled] = compare(&graph, &inputs);
    assert!(rolled < 64 * 16 * 8, "{rolled}");
}

#[test]
fn a_layer_is_written_over_its_input() {
    let mut network = Network::new(DType::F32, [1, 24, 4, 8], 1);
    // Reversed rows cannot be rolled, so the tensor at each end exists whole.
    let reversed = |network: &mut Network| {
        let view = View {
            offset: 23 * 32,
            dims: vec![1, 24, 4, 8],
            strides: vec![0, -32, 8, 1],
        };
        network.apply(Op::View(view), &[network.last()]);
    };
    reversed(&mut network);
    network.conv(network.last(), [8, 3, 3, 1], same(1));
    reversed(&mut network);
    let output = network.last();
    let (graph, inputs) = network.finish(&[output]);
    let tensor = TensorType::new(DType::F32, Shape::new([24, 4, 8]).unwrap()).bytes();
    let [whole, rolled] = compare(&graph, &inputs);
    assert!(
        whole >= 2 * tensor && rolled < tensor * 5 / 4,
        "{whole} and {rolled}"
    );
}

#[test]
fn a_rolled_residual_block() {
    let mut network = Network::new(DType::F32, [1, 6, 4, 1], 1);
    network.conv(network.last(), [16, 1, 1, 1], same(1));
    let block = network.last();
    network.conv(block, [16, 3, 3, 1], same(1));
    network.apply(Op::Binary(BinaryKind::Add.into()), &[network.last(), block]);
    network.conv(network.last(), [1, 1, 1, 16], same(1));
    let output = network.last();
    let (graph, inputs) = network.finish(&[output]);
    compare(&graph, &inputs);
    insta::assert_snapshot!(program(&graph, Cpu::for_target(Target::Avx2).frugal(true)));
}

/// A convolution, and then one of the layers that add all its rows up.
fn summed(
    dtype: DType,
    [rows, columns, channels]: [usize; 3],
    ending: usize,
    seed: u64,
) -> (Graph, [Tensor; 1]) {
    let mut network = Network::new(dtype, [1, rows, columns, 3], seed);
    network.conv(network.last(), [channels, 3, 3, 3], same(1));
    network.total(ending);
    let output = network.last();
    network.finish(&[output])
}

properties! { 40;
    #[test]
    fn sums_in_parts_keep_the_results(
        dtype in prop::sample::select(vec![DType::I8, DType::U8]),
        shape in [2..40usize, 1..7usize, 1..120usize],
        ending in 0..Network::TOTALS,
        seed: u64,
    ) {
        let (graph, inputs) = summed(dtype, shape, ending, seed);
        compare(&graph, &inputs);
    }
}

#[test]
fn rows_roll_into_fully_connected_layers_and_global_pools() {
    for ending in 0..Network::TOTALS {
        let (graph, inputs) = summed(DType::I8, [32, 16, 16], ending, 1);
        let [whole, rolled] = compare(&graph, &inputs);
        assert!(3 * rolled < whole, "{ending}: {rolled} of {whole}");
    }
}

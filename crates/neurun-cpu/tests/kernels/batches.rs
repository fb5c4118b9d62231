//! Plans that take a batch a few items at a time, against plans that compute each layer whole.

use neurun_core::{Backend, Cause, Graph, OperationId, Steps};
use neurun_cpu::{Cpu, Target};
use nncc_core::op::BinaryKind;
use nncc_core::{DType, Op, Operand, TensorType};
use proptest::prelude::*;

use crate::harness::*;
use crate::network::{Network, assert_alike, same};

/// The CPU with a cache of another size, or none.
struct Cached(Cpu, Option<usize>);

impl Backend for Cached {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn supports(
        &self,
        op: &Op,
        inputs: &[Operand<'_>],
        outputs: &[&TensorType],
    ) -> Result<(), Cause> {
        self.0.supports(op, inputs, outputs)
    }

    fn claim(
        &self,
        graph: &Graph,
        first: OperationId,
        free: &dyn Fn(OperationId) -> bool,
    ) -> Vec<OperationId> {
        self.0.claim(graph, first, free)
    }

    fn cache_bytes(&self) -> Option<usize> {
        self.1
    }

    fn compile(
        &self,
        graph: &Graph,
        group: &[OperationId],
        steps: &mut Steps,
    ) -> Result<(), Cause> {
        self.0.compile(graph, group, steps)
    }
}

properties! { 200;
    #[test]
    fn turns_keep_the_results(
        dtype in prop::sample::select(vec![DType::F32, DType::I8, DType::U8]),
        (items, rows, columns, layers) in (2..8usize, 2..20usize, 1..12usize, 2..10usize),
        cache_bits in 0..14usize,
        seed: u64,
    ) {
        let (graph, inputs) = Network::new(dtype, [items, rows, columns, 3], seed).grown(layers);
        let expected = run(&program(&graph, Cached(Cpu::default(), None)), &inputs).unwrap();
        let by_turns = program(&graph, Cached(Cpu::default(), Some(1usize << cache_bits)));
        assert_alike(&graph, &by_turns, &inputs, &expected);
    }
}

#[test]
fn early_layers_take_turns_and_those_with_many_weights_do_not() {
    let mut network = Network::new(DType::F32, [3, 16, 16, 1], 1);
    network.conv(network.last(), [16, 1, 1, 1], same(1));
    let block = network.last();
    network.conv(block, [16, 3, 3, 1], same(1));
    network.apply(Op::Binary(BinaryKind::Add.into()), &[network.last(), block]);
    network.conv(network.last(), [16, 1, 1, 16], same(8));
    network.conv(network.last(), [512, 1, 1, 16], same(2));
    network.conv(network.last(), [64, 1, 1, 512], same(1));
    let output = network.last();
    let (graph, _) = network.finish(&[output]);
    insta::assert_snapshot!(program(
        &graph,
        Cached(Cpu::for_target(Target::Avx2), Some(40_000))
    ));
}

//! Graphs whose fused plans are held to their operations one by one.

use std::num::NonZeroUsize;

use neurun_core::{GraphBuilder, OperandId};
use neurun_cpu::{Cpu, Isa};
use nncc_core::op::Binary;
use nncc_core::{DType, ElementType, Op, Tensor};

use crate::harness::*;

#[derive(Default)]
pub(crate) struct Chain {
    builder: GraphBuilder,
    inputs: Vec<Tensor>,
    results: Vec<OperandId>,
}

impl Chain {
    pub(crate) fn input(&mut self, value: Tensor) -> OperandId {
        self.inputs.push(value.clone());
        self.builder.input("x", value.ty().clone())
    }

    pub(crate) fn constant(&mut self, value: Tensor) -> OperandId {
        self.builder.constant("c", value)
    }

    pub(crate) fn apply(
        &mut self,
        op: Op,
        inputs: &[OperandId],
        element: impl Into<ElementType>,
    ) -> OperandId {
        *self
            .results
            .push_mut(self.builder.apply("y", op, inputs, element.into()).unwrap())
    }

    pub(crate) fn binary(
        &mut self,
        binary: impl Into<Binary>,
        a: OperandId,
        b: OperandId,
    ) -> OperandId {
        self.apply(Op::Binary(binary.into()), &[a, b], DType::F32)
    }

    /// Nothing can be fused if every result is an output. Returns the steps of the fused graph.
    pub(crate) fn check(self) -> usize {
        self.check_within(1e-4)
    }

    /// The same to this tolerance.
    pub(crate) fn check_within(mut self, tolerance: f64) -> usize {
        let mut apart = self.builder.clone();
        let cpu = || Cpu::new(Isa::PORTABLE, NonZeroUsize::MIN);
        self.results
            .iter()
            .rev()
            .for_each(|&result| apart.output(result));
        let expected = run(
            &program(&apart.finish().unwrap(), cpu().frugal(true)),
            &self.inputs,
        )
        .unwrap()[0]
            .numbers();
        self.builder.output(*self.results.last().unwrap());
        let fused = self.builder.finish().unwrap();
        check_graph(&fused, &self.inputs, &[nearly(tolerance, expected)]);
        program(&fused, cpu()).steps().count()
    }
}

//! A backend that runs each operation alone.

use std::sync::Arc;

use neurun_core::{Backend, Cause, Graph, OperationId, Steps};
use nncc_core::{Op, Operand, TensorType};

/// Hands on everything but [`Backend::claim`].
pub(crate) struct Unfused(pub(crate) Arc<dyn Backend>);

impl Backend for Unfused {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn supports(&self, op: &Op, inputs: &[Operand<'_>], outputs: &[&TensorType]) -> Result<(), Cause> {
        self.0.supports(op, inputs, outputs)
    }

    fn compile(&self, graph: &Graph, group: &[OperationId], steps: &mut Steps) -> Result<(), Cause> {
        self.0.compile(graph, group, steps)
    }
}

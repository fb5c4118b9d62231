//! The backends that code is planned for, which also do the arithmetic of constant folding.

use std::sync::Arc;

use enco_passes::Evaluator;
use neurun_core::{
    Backend, Error, Graph, GraphBuilder, Operation, Pins, Plan, Program, Template, Workspace,
};
use nncc_core::op::Attention;
use nncc_core::{Buffer, DType, Op, Tensor, TensorType, Transposed};

/// The working memory that folding an operation may take, and how much more for each element of its
/// operands. Padding or a dilation can make it vast beside them.
const BASE_ARENA_BYTES: u64 = 16 << 20;
const ARENA_BYTES_PER_ELEMENT: u64 = 64;

/// Backends in order of preference.
#[derive(Clone)]
pub struct Backends {
    list: Vec<Arc<dyn Backend>>,
    pins: Pins,
}

impl Backends {
    /// Each operation goes to the first of `backends` that supports it.
    pub fn new(backends: Vec<Arc<dyn Backend>>) -> Self {
        Self {
            list: backends,
            pins: Pins::default(),
        }
    }

    /// The same with some operations' backends chosen by the caller.
    pub fn pinned(self, pins: Pins) -> Self {
        Self { pins, ..self }
    }

    /// Whether any computes in memory of its own.
    pub fn has_remote(&self) -> bool {
        self.list.iter().any(|backend| backend.is_remote())
    }

    /// Whether the backend that is asked first has a kernel for attention. Others get its parts.
    pub(crate) fn prefer_attention(&self) -> bool {
        let op = Op::Attention(Attention::default());
        let Ok(x) = Tensor::from_slice([1, 1], &[1f32]) else {
            return false;
        };
        let first = self.list.first();
        first.is_some_and(|backend| backend.supports(&op, &[(&x).into(); 4], &[x.ty()]).is_ok())
    }

    pub(crate) fn take_templates(&self) -> bool {
        self.list.iter().all(|backend| backend.checks_groups())
    }

    pub(crate) fn template(&self, graph: Graph) -> Result<Template, Error> {
        Template::new(graph, &self.list, &self.pins)
    }

    /// A plan for `graph`, in its first state.
    pub fn plan(&self, graph: Graph) -> Plan {
        Plan::new(graph, self.list.clone()).pinned(self.pins.clone())
    }

    fn run_one(
        &self,
        op: &Op,
        inputs: &[Tensor],
        outputs: &[TensorType],
    ) -> Result<Option<Vec<Tensor>>, Error> {
        let mut builder = GraphBuilder::new();
        let operation = Operation {
            name: op.name(),
            op: op.clone(),
            inputs: inputs
                .iter()
                .map(|value| builder.constant("", value.clone()))
                .collect(),
            outputs: outputs
                .iter()
                .map(|ty| builder.operand("", ty.clone()))
                .collect(),
        };
        operation.outputs.iter().for_each(|&y| builder.output(y));
        builder.operation(operation);
        let program = Program::from_plan(self.plan(builder.finish()?).compile()?)?;
        let operands = inputs
            .iter()
            .map(Tensor::ty)
            .chain(outputs)
            .map(|ty| ty.shape.count() as u64);
        if program.arena_bytes() as u64
            > BASE_ARENA_BYTES + ARENA_BYTES_PER_ELEMENT * operands.sum::<u64>()
        {
            return Ok(None);
        }
        let buffers = outputs.iter().map(|ty| Buffer::zeroed(ty.bytes()));
        let mut buffers = buffers.collect::<Result<Vec<_>, _>>()?;
        program.run(
            &mut Workspace::default(),
            [],
            buffers.iter_mut().map(|y| &mut **y),
        )?;
        let values = outputs
            .iter()
            .zip(buffers)
            .map(|(ty, bytes)| Tensor::new(ty.clone(), bytes.into()));
        Ok(Some(values.collect::<Result<_, _>>()?))
    }
}

impl Evaluator for Backends {
    fn evaluate(
        &self,
        op: &Op,
        inputs: &[Tensor],
        outputs: &[TensorType],
    ) -> Result<Option<Vec<Tensor>>, String> {
        if let Some(filter) = lazily_transposed(op, inputs, outputs) {
            return Ok(Some(vec![filter]));
        }
        if let ([backend], [output]) = (&self.list[..], outputs)
            && let Some(value) = backend.evaluate(op, inputs, output)
        {
            return Ok(Some(vec![value]));
        }
        match self.run_one(op, inputs, outputs) {
            Ok(values) => Ok(values),
            // Planning lists it later, together with all others.
            Err(Error::Unsupported(_)) => Ok(None),
            Err(Error::Operation { cause, .. }) => Err(cause),
            Err(other) => Err(other.to_string()),
        }
    }
}

/// A large filter is [transposed](Tensor::transposed) only when it is read, and can then stand for
/// its source.
fn lazily_transposed(op: &Op, inputs: &[Tensor], outputs: &[TensorType]) -> Option<Tensor> {
    const LEAST_BYTES: usize = 16 << 10;
    let (Op::Transpose, [x, order], [y]) = (op, inputs, outputs) else {
        return None;
    };
    let is_filter = x.dtype() == DType::F32 && y.dtype == DType::F32 && x.shape().rank() > 2;
    let is_stored = x.bytes().encoding::<Transposed>().is_none();
    (is_filter && is_stored && y.bytes() >= LEAST_BYTES).then_some(())?;
    let order = order
        .integers()
        .ok()?
        .into_iter()
        .map(|axis| x.shape().axis(axis).ok());
    x.transposed(&order.collect::<Option<Vec<_>>>()?, y.clone())
        .ok()
}

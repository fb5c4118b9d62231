//! Operations that run as one step.

use neurun_core::{Cause, Graph, OperandId, OperationId};
use nncc_core::op::{Binary, BinaryKind, Clamp};
use nncc_core::{DType, Op};

use crate::select::{Epilogue, Selector, Value};

/// A float convolution or product takes in the addition that follows it.
pub(crate) fn claim(
    graph: &Graph,
    first: OperationId,
    free: &dyn Fn(OperationId) -> bool,
) -> Vec<OperationId> {
    let operation = &graph[first];
    let unclamped = match &operation.op {
        Op::Conv(conv) => conv.clamp == Clamp::NONE,
        Op::MatMul(product) => product.clamp == Clamp::NONE,
        _ => false,
    };
    let sum = operation.outputs.first().filter(|&&y| unclamped && graph[y].ty.dtype == DType::F32);
    let adds = |&next: &OperationId| {
        let is_add = matches!(graph[next].op, Op::Binary(Binary { kind: BinaryKind::Add, .. }));
        let alike = graph[next].inputs.iter().all(|&x| graph[x].ty == graph[operation.outputs[0]].ty);
        is_add && alike && free(next)
    };
    sum.and_then(|&y| graph.sole_use(y)).filter(adds).into_iter().collect()
}

/// Selects the kernels for a group that [`claim`] has made.
pub(crate) fn select(selector: &mut Selector<'_>, graph: &Graph, group: &[OperationId]) -> Result<(), Cause> {
    let values = |operands: &[OperandId]| operands.iter().map(|&x| Value::of(graph, x)).collect::<Vec<_>>();
    let (first, inputs) = (&graph[group[0]], values(&graph[group[0]].inputs));
    let Some(add) = group.get(1).map(|&id| &graph[id]) else {
        return selector.select(&first.op, &inputs, &values(&first.outputs));
    };
    let Op::Binary(Binary { clamp, .. }) = add.op else { unreachable!("only an addition is claimed") };
    let addend = add.inputs.iter().find(|&&x| x != first.outputs[0]).map(|&x| Value::of(graph, x));
    selector.linear(&first.op, &inputs, &Value::of(graph, add.outputs[0]), Epilogue { addend, clamp })
}

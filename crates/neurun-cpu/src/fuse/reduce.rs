//! A sum or a mean that squares or dequantises its terms as it reads them.

use neurun_core::{Cause, Graph, OperationId};
use nncc_core::op::{ReduceKind, Unary};
use nncc_core::{DType, Op};

use super::{Free, next, values};
use crate::select::{HostTensor, Selector};

/// So many bytes may not fit the 32 bits of their sum.
const TOO_MANY_BYTES: usize = 1 << 23;

pub(super) fn claim(graph: &Graph, first: OperationId, free: Free<'_>) -> Option<Vec<OperationId>> {
    let terms = *graph[first].outputs.first()?;
    let x = &graph[*graph[first].inputs.first()?].ty;
    let is_readable = match graph[first].op {
        Op::Unary(Unary::Square) => x.dtype == DType::F32,
        Op::Requantize(_) => {
            x.dtype.size() == 1
                && x.quant.as_ref()?.axis().is_none()
                && x.shape.count() < TOO_MANY_BYTES
        }
        _ => false,
    };
    (is_readable && x.shape.count() > 0).then_some(())?;
    let sum = next(graph, terms, free)?;
    let Op::Reduce(reduce) = graph[sum].op else {
        return None;
    };
    let is_sum = matches!(
        reduce.kind,
        ReduceKind::Sum | ReduceKind::Mean | ReduceKind::MeanOrZero
    );
    let is_float = [terms, graph[sum].outputs[0]]
        .iter()
        .all(|&y| graph[y].ty.dtype == DType::F32);
    (is_sum && is_float && graph[sum].inputs[0] == terms).then(|| vec![first, sum])
}

pub(super) fn select(
    selector: &mut Selector<'_>,
    graph: &Graph,
    group: &[OperationId],
) -> Option<Result<(), Cause>> {
    (claim(graph, group[0], &|id| group.contains(&id))? == group).then_some(())?;
    let sum = &graph[group[1]];
    let Op::Reduce(reduce) = &sum.op else {
        return None;
    };
    let mut inputs = values(graph, &sum.inputs);
    inputs[0] = HostTensor::of(graph, graph[group[0]].inputs[0]);
    Some(selector.sum_of_terms(reduce, &inputs, &HostTensor::of(graph, sum.outputs[0])))
}

//! A mean or a softmax between dequantising and quantising, which then stays in integers.

use neurun_core::{Cause, Graph, OperationId};
use nncc_core::op::{Rounding, Softmax};
use nncc_core::{DType, Op, TensorType};

use super::{Free, next, values};
use crate::select::{HostTensor, Selector, Total};

pub(super) enum Requantized {
    Total(Total),
    Softmax { beta: f32, x: HostTensor },
}

/// The three operations from `first` on, what they compute, and their result.
pub(super) fn find(
    graph: &Graph,
    first: OperationId,
    free: Free<'_>,
) -> Option<([OperationId; 3], Requantized, HostTensor)> {
    let is_bytes = |ty: &TensorType| {
        ty.dtype.size() == 1
            && ty
                .quant
                .as_ref()
                .is_some_and(|quant| quant.axis().is_none())
    };
    let (Op::Requantize(_), &[bytes], &[reals]) = (
        &graph[first].op,
        &graph[first].inputs[..],
        &graph[first].outputs[..],
    ) else {
        return None;
    };
    (is_bytes(&graph[bytes].ty) && graph[reals].ty.dtype == DType::F32).then_some(())?;
    let middle = next(graph, reals, free).filter(|&id| graph[id].inputs[0] == reals)?;
    let last = next(graph, *graph[middle].outputs.first()?, free)?;
    let result = *graph[last].outputs.first()?;
    (graph[last].op == Op::Requantize(Rounding::HalfEven) && is_bytes(&graph[result].ty))
        .then_some(())?;
    let mut inputs = values(graph, &graph[middle].inputs);
    inputs[0] = HostTensor::of(graph, bytes);
    let y = HostTensor::of(graph, result);
    let shape = &graph[bytes].ty.shape;
    let found = match graph[middle].op {
        Op::Softmax(Softmax {
            axis,
            beta,
            log: false,
        }) => {
            let is_last = shape.axis(axis).ok()? + 1 == shape.rank();
            let is_usual = (1e-9..1.0).contains(&graph[result].ty.quant.as_ref()?.scales()[0]);
            (is_last && is_usual && beta > 0.0 && beta.is_finite() && shape.count() > 0)
                .then_some(())?;
            Requantized::Softmax {
                beta,
                x: inputs.swap_remove(0),
            }
        }
        ref op => Requantized::Total(Total::requantized(op, &inputs, &y)?),
    };
    Some(([first, middle, last], found, y))
}

pub(super) fn claim(graph: &Graph, first: OperationId, free: Free<'_>) -> Option<Vec<OperationId>> {
    find(graph, first, free).map(|(members, ..)| members.to_vec())
}

pub(super) fn select(
    selector: &mut Selector<'_>,
    graph: &Graph,
    group: &[OperationId],
) -> Option<Result<(), Cause>> {
    let (members, found, y) = find(graph, group[0], &|id| group.contains(&id))?;
    (members == group).then(|| match found {
        Requantized::Total(total) => selector.total(&total, &y),
        Requantized::Softmax { beta, x } => selector.requantized_softmax(beta, &x, &y),
    })
}

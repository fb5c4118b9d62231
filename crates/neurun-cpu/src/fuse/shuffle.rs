//! A concatenation of two halves and the shuffle of its channels, as in ShuffleNet.

use neurun_core::{Cause, Graph, OperationId};
use nncc_core::{Op, View};

use super::{Free, next};
use crate::select::{HostTensor, Selector};

pub(super) fn claim(graph: &Graph, first: OperationId, free: Free<'_>) -> Option<Vec<OperationId>> {
    let concat = &graph[first];
    let Op::Concat(axis) = concat.op else {
        return None;
    };
    let [a, b] = concat.inputs[..].try_into().ok()?;
    let joined = concat.outputs[0];
    let half = &graph[a].ty;
    let is_pair = *half == graph[b].ty && half.element() == graph[joined].ty.element();
    let joins_channels = half.shape.axis(axis) == Ok(half.shape.rank() - 1);
    let has_kernel = half.shape.count() > 0 && matches!(half.dtype.size(), 1 | 4);
    if !(is_pair && joins_channels && has_kernel) {
        return None;
    }

    let shuffle = next(graph, joined, free)?;
    let view = graph[shuffle]
        .op
        .view(&graph.describe(&graph[shuffle].inputs))
        .ok()??;
    let channels = *half.shape.last()?;
    let dims = vec![half.shape.count() / channels, channels, 2];
    let in_turn = View {
        offset: 0,
        dims,
        strides: vec![2 * channels as isize, 1, channels as isize],
    };
    (view.simplified() == in_turn.simplified()).then(|| vec![first, shuffle])
}

pub(super) fn select(
    selector: &mut Selector<'_>,
    graph: &Graph,
    group: &[OperationId],
) -> Option<Result<(), Cause>> {
    claim(graph, group[0], &|id| group.contains(&id)).filter(|members| members == group)?;
    let [a, b] = [0, 1].map(|n| HostTensor::of(graph, graph[group[0]].inputs[n]));
    Some(selector.interleave(&a, &b, &HostTensor::of(graph, graph[group[1]].outputs[0])))
}

//! Attention with the copies that split, repeat and join its heads.

use neurun_core::{Cause, Graph, OperationId};
use nncc_core::Op;
use nncc_core::op::Attention;

use super::{Free, views};
use crate::select::{HostTensor, Selector, Viewed};

pub(super) fn claim(graph: &Graph, first: OperationId, free: Free<'_>) -> Option<Vec<OperationId>> {
    let id = views::leading_to(graph, first, views::REACH + 1, |op| {
        matches!(op, Op::Attention(_))
    })?;
    let members = Group::around(graph, id, free)?.members;
    members.contains(&first).then_some(members)
}

pub(super) fn select(
    selector: &mut Selector<'_>,
    graph: &Graph,
    group: &[OperationId],
) -> Option<Result<(), Cause>> {
    let free = &|id| group.contains(&id);
    let found = group
        .iter()
        .find_map(|&id| Group::around(graph, id, free))?;
    (found.members.len() == group.len()).then_some(())?;
    Some(selector.viewed_attention(found.attention, &found.inputs, &found.y))
}

struct Group {
    members: Vec<OperationId>,
    attention: Attention,
    inputs: Vec<Viewed>,
    y: Viewed,
}

impl Group {
    fn around(graph: &Graph, id: OperationId, free: Free<'_>) -> Option<Self> {
        let operation = &graph[id];
        let Op::Attention(attention) = operation.op else {
            return None;
        };
        let y = operation.outputs[0];
        let shapes: Vec<_> = operation
            .inputs
            .iter()
            .map(|&x| &graph[x].ty.shape)
            .collect();
        (free(id) && Selector::has_attention_kernel(&shapes, &graph[y].ty.shape, attention))
            .then_some(())?;

        let mut members = vec![id];
        let input = |(position, &x)| match position {
            1 => views::source(graph, x, !attention.transpose_k, free, &mut members),
            3 => HostTensor::of(graph, x).into(),
            _ => views::source(graph, x, false, free, &mut members),
        };
        let inputs = operation.inputs.iter().enumerate().map(input).collect();
        let y = views::target(graph, y, free, &mut members);
        Some(Self {
            members,
            attention,
            inputs,
            y,
        })
    }
}

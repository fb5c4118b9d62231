//! The copies around an operation that its kernel makes needless, by following their views.

use neurun_core::{Graph, OperandId, OperationId};
use nncc_core::{Op, View};

use super::{Free, next};
use crate::select::{HostTensor, Viewed};

/// The most operations in a row that are looked through.
pub(super) const REACH: usize = 4;

/// The view of an operation that only moves elements.
pub(super) fn view_of(graph: &Graph, id: OperationId) -> Option<View> {
    let operation = &graph[id];
    operation.op.view(&graph.describe(&operation.inputs)).ok()?
}

/// An input, as far back as its [matrices](Viewed::matrices) can be read. The operations that this
/// skips join `members`.
pub(super) fn source(
    graph: &Graph,
    mut x: OperandId,
    is_transposed: bool,
    free: Free<'_>,
    members: &mut Vec<OperationId>,
) -> Viewed {
    let mut best = Viewed::from(HostTensor::of(graph, x));
    let mut view = best.view.clone();
    let mut passed = Vec::new();
    let mut moves = false;
    for _ in 0..REACH {
        let id = graph
            .definition(x)
            .filter(|&id| free(id) && graph.sole_use(x).is_some());
        let Some((id, both)) = id.and_then(|id| Some((id, view_of(graph, id)?.then(&view)?)))
        else {
            break;
        };
        view = both;
        x = graph[id].inputs[0];
        passed.push(id);
        moves |= !graph.is_alias(id);
        let further = Viewed {
            tensor: HostTensor::of(graph, x),
            view: view.clone(),
            shape: best.shape.clone(),
        };
        if moves && further.matrices(is_transposed).is_some() {
            best = further;
            members.append(&mut passed);
            moves = false;
        }
    }
    best
}

/// A result, where it ends up after a transposition that keeps its rows whole. The operations that
/// this skips join `members`.
pub(super) fn target(
    graph: &Graph,
    y: OperandId,
    free: Free<'_>,
    members: &mut Vec<OperationId>,
) -> Viewed {
    let moved = || {
        let mut passed = vec![next(graph, y, free)?];
        while graph.is_alias(passed[passed.len() - 1]) && passed.len() < REACH {
            passed.push(next(
                graph,
                graph[passed[passed.len() - 1]].outputs[0],
                free,
            )?);
        }
        let last = passed[passed.len() - 1];
        let shape = graph[y].ty.shape.clone();
        let viewed = Viewed {
            view: inverse(&view_of(graph, last)?, shape.count())?,
            tensor: HostTensor::of(graph, graph[last].outputs[0]),
            shape,
        };
        viewed.matrices(false).map(|_| (viewed, passed))
    };
    match moved() {
        Some((viewed, passed)) => {
            members.extend(passed);
            viewed
        }
        None => HostTensor::of(graph, y).into(),
    }
}

/// The view that undoes a transposition of `count` elements.
fn inverse(view: &View, count: usize) -> Option<View> {
    let view = view.simplified();
    let mut order: Vec<_> = (0..view.dims.len()).collect();
    order.sort_by_key(|&axis| -view.strides[axis]);
    let result = nncc_core::Shape::new(&view.dims).ok()?;
    view.permuted(&order)
        .is_whole(count)
        .then(|| View::dense(&result).permuted(&order))
}

/// The first operation that `is_end` among `first` and those that alone read on from it.
pub(super) fn leading_to(
    graph: &Graph,
    first: OperationId,
    reach: usize,
    is_end: impl Fn(&Op) -> bool,
) -> Option<OperationId> {
    let reader = |&id: &OperationId| graph.sole_use(*graph[id].outputs.first()?);
    std::iter::successors(Some(first), reader)
        .take(reach)
        .find(|&id| is_end(&graph[id].op))
}

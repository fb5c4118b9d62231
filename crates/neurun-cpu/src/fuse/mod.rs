//! Operations that run as one step. Each kind of group is recognised twice: to be claimed, and to
//! be selected for.

mod attention;
mod formula;
mod gates;
mod linear;
mod logits;
mod reduce;
mod requantized;
mod rotary;
mod shuffle;
mod table;
mod views;

use std::ops::Range;

use neurun_core::{Cause, Graph, OperandId, OperationId};
use neurun_kernels::Target;
use nncc_core::Op;
use nncc_core::op::{Binary, BinaryKind, Clamp};

use self::requantized::Requantized;
use crate::select::{HostTensor, Selector, Total, has_formulas};

/// Tells which operations a group may take.
type Free<'a> = &'a dyn Fn(OperationId) -> bool;

pub(crate) fn claim(
    graph: &Graph,
    first: OperationId,
    free: Free<'_>,
    is_frugal: bool,
    target: Target,
) -> Vec<OperationId> {
    let free = &|id| id == first || free(id);
    // The kernels for little memory have no place for a gate, a second quantisation or a formula.
    let is_roomy = has_formulas(target, is_frugal);
    let members = linear::claim(graph, first, free, is_roomy)
        .or_else(|| attention::claim(graph, first, free))
        .or_else(|| rotary::claim(graph, first, free))
        .or_else(|| logits::claim(graph, first, free))
        .or_else(|| gates::claim(graph, first, free))
        // The tiler cannot cut that group into bands.
        .or_else(|| shuffle::claim(graph, first, free).filter(|_| !is_frugal))
        .or_else(|| requantized::claim(graph, first, free))
        .or_else(|| table::claim(graph, first, free))
        .or_else(|| reduce::claim(graph, first, free).filter(|_| is_roomy))
        .or_else(|| is_roomy.then(|| formula::claim(graph, first, free))?);
    members
        .into_iter()
        .flatten()
        .filter(|&id| id != first)
        .collect()
}

/// Selects the kernels for a group that [`claim`] has made.
pub(crate) fn select(
    selector: &mut Selector<'_>,
    graph: &Graph,
    group: &[OperationId],
) -> Result<(), Cause> {
    if let &[only] = group {
        if table::is_quicker(graph, only, selector.target())
            && let Some(selected) = table::select(selector, graph, group)
        {
            return selected;
        }
        return selector.select(
            &graph[only].op,
            &values(graph, &graph[only].inputs),
            &values(graph, &graph[only].outputs),
        );
    }
    let selected = linear::select(selector, graph, group)
        .or_else(|| attention::select(selector, graph, group))
        .or_else(|| rotary::select(selector, graph, group))
        .or_else(|| logits::select(selector, graph, group))
        .or_else(|| gates::select(selector, graph, group))
        .or_else(|| shuffle::select(selector, graph, group))
        .or_else(|| requantized::select(selector, graph, group))
        .or_else(|| table::select(selector, graph, group))
        .or_else(|| reduce::select(selector, graph, group))
        .or_else(|| formula::select(selector, graph, group));
    // The planner may offer the same group on a band of rows or for other lengths, in shapes that
    // no longer show the pattern.
    selected.unwrap_or_else(|| decline!("these operations do not run as one step in these shapes"))
}

/// The same for these bytes of the input, if the group adds all of that up.
pub(crate) fn select_part(
    selector: &mut Selector<'_>,
    graph: &Graph,
    group: &[OperationId],
    bytes: &Range<usize>,
) -> Result<(), Cause> {
    if let Some((_, Requantized::Total(total), y)) =
        requantized::find(graph, group[0], &|id| group.contains(&id))
    {
        return selector.total_part(&total, bytes, &y);
    }
    let operation = &graph[group[0]];
    let inputs = values(graph, &operation.inputs);
    match (group, &operation.op, &values(graph, &operation.outputs)[..]) {
        ([_], Op::MatMul(product), [y]) => selector.product_part(product, &inputs, bytes, y),
        ([_], op, [y]) if let Some(total) = Total::of(op, &inputs, y) => {
            selector.total_part(&total, bytes, y)
        }
        _ => decline!("it is not taken in parts"),
    }
}

fn values(graph: &Graph, operands: &[OperandId]) -> Vec<HostTensor> {
    operands.iter().map(|&x| HostTensor::of(graph, x)).collect()
}

/// The operation that alone reads `x`.
fn next(graph: &Graph, x: OperandId, free: Free<'_>) -> Option<OperationId> {
    graph.sole_use(x).filter(|&id| free(id))
}

/// The same if it is of this kind and keeps the type of `x`, with its other operand and its clamp.
fn binary(
    graph: &Graph,
    x: OperandId,
    kind: BinaryKind,
    free: Free<'_>,
) -> Option<(OperationId, OperandId, Clamp)> {
    let id = next(graph, x, free)?;
    let Op::Binary(Binary { kind: found, clamp }) = graph[id].op else {
        return None;
    };
    let other = *graph[id].inputs.iter().find(|&&other| other != x)?;
    (found == kind && graph[graph[id].outputs[0]].ty == graph[x].ty).then_some((id, other, clamp))
}

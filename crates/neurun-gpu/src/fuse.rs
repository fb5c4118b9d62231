//! Finds the chains of operations that one shader computes.
//!
//! A chain is any operation, then operations on single elements and aliases, and perhaps a
//! transposition that the shader makes as it stores. A product also reads its operands through
//! their views. So attention takes three dispatches: a product with the scale and the mask, a
//! softmax and another product.

use std::collections::{HashMap, HashSet};

use neurun_core::{Graph, OperandId, OperationId};
use nncc_core::op::PadMode;
use nncc_core::{Op, Shape, View};

use crate::epilogue;

/// Keeps a shader's text short.
const MAX_CHAIN: usize = 16;

pub(crate) enum Chain {
    /// An operation that needs no shader: its readers go through this view of its input's buffer.
    Viewed(OperationId, View),
    Computed {
        head: OperationId,
        /// Each with the position of the input that the chain gives it.
        rest: Vec<(OperationId, usize)>,
        /// Where each result goes, if the last operation is a transposition.
        places: Option<View>,
    },
}

/// The chains of a run, in an order in which they can be computed. Fusion may add `spare_bindings`
/// to a shader.
pub(crate) fn chains(graph: &Graph, run: &[OperationId], spare_bindings: usize) -> Vec<Chain> {
    let members: HashSet<_> = run.iter().copied().collect();
    // A chain is computed when its last operation is due, and is kept there.
    let mut chains: Vec<Option<Chain>> = Vec::new();
    // For the result of each chain that can go on: where the chain is, and its spare bindings.
    let mut open = HashMap::<OperandId, (usize, usize)>::new();
    for &id in run {
        let operation = &graph[id];
        let y = graph[id].outputs[0];
        let view = operation
            .op
            .view(&graph.describe(&operation.inputs))
            .ok()
            .flatten();
        let alias = graph.is_alias(id);
        let shape = &graph[y].ty.shape;
        let feeds_product = graph.sole_use(y).is_some_and(|user| {
            let factors = graph[user].inputs.iter().take(2);
            members.contains(&user)
                && matches!(graph[user].op, Op::MatMul(_))
                && factors.copied().any(|x| x == y)
        });
        let places = view.as_ref().filter(|_| !alias && !feeds_product);
        let places =
            places.and_then(|view| inverse(view, graph[operation.inputs[0]].ty.shape.count()));
        let needed = if view.is_some() {
            0
        } else {
            operation.inputs.len() - 1
        };
        let continues = |(n, &x): (usize, &OperandId)| {
            let (at, spare) = *open.get(&x).filter(|_| graph.sole_use(x).is_some())?;
            let pointwise =
                epilogue::accepts(&operation.op, n) && graph[x].ty.shape.count() == shape.count();
            (alias || places.is_some() || pointwise).then_some((at, n, spare.checked_sub(needed)?))
        };
        let chain = match (
            operation
                .inputs
                .iter()
                .enumerate()
                .filter_map(continues)
                .max(),
            view,
        ) {
            (Some((at, n, spare)), _) => {
                let Some(Chain::Computed { head, mut rest, .. }) = chains[at].take() else {
                    unreachable!("an open chain is computed, and has one reader");
                };
                rest.push((id, n));
                if places.is_none() && rest.len() < MAX_CHAIN {
                    open.insert(y, (chains.len(), spare));
                }
                Chain::Computed { head, rest, places }
            }
            (None, Some(_)) if alias => Chain::Viewed(id, View::dense(shape)),
            (None, Some(view)) if feeds_product => Chain::Viewed(id, view),
            (None, _) => {
                // These write their result in parts.
                if !matches!(operation.op, Op::Concat(_) | Op::Pad(PadMode::Constant)) {
                    open.insert(y, (chains.len(), spare_bindings));
                }
                Chain::Computed {
                    head: id,
                    rest: Vec::new(),
                    places: None,
                }
            }
        };
        chains.push(Some(chain));
    }
    chains.into_iter().flatten().collect()
}

/// If `view` only reorders `count` elements: the place in its result of each of them.
fn inverse(view: &View, count: usize) -> Option<View> {
    let mut order: Vec<_> = (0..view.dims.len()).collect();
    order.sort_by_key(|&axis| std::cmp::Reverse(view.strides[axis]));
    let places = View::dense(&Shape::new(view.dims.clone()).ok()?).permuted(&order);
    view.permuted(&order).is_whole(count).then_some(places)
}

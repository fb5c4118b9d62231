//! Finds the operations that are not worth sending to a device.
//!
//! One that does little arithmetic for each element is done on the host in less time than its
//! tensors take to travel. So it goes only with a convolution or a product that it is joined to on
//! the device.

use nncc_core::Op;
use typed_index_collections::{TiSlice, TiVec};

use super::form::Choice;
use crate::{BackendId, Graph, OperationId};

/// The operations on a device that are joined, within their run, to none that is costly or pinned
/// there.
pub(super) fn find(
    graph: &Graph,
    choices: &[Choice],
    pins: &TiSlice<OperationId, Option<BackendId>>,
) -> Vec<OperationId> {
    let remote = || choices.iter().filter(|choice| choice.site.run.is_some());
    // A graph that is all on one device is where the caller asked for it.
    if remote().next().is_none()
        || choices
            .iter()
            .all(|x| x.site.run == Some(0) || x.site.backend.is_none())
    {
        return Vec::new();
    }
    let mut unreached: TiVec<OperationId, _> = vec![None; graph.operations().len()].into();
    remote().for_each(|choice| unreached[choice.id] = choice.site.memory());
    let earns_the_trip = |choice: &&Choice| {
        pins[choice.id] == choice.site.backend
            || matches!(
                choice.form.op,
                Op::Conv(_) | Op::ConvTranspose(_) | Op::MatMul(_) | Op::Custom(_)
            )
    };
    let mut pending: Vec<_> = remote()
        .filter(earns_the_trip)
        .map(|choice| choice.id)
        .collect();
    while let Some(id) = pending.pop() {
        let Some(run) = unreached[id].take() else {
            continue;
        };
        let sources = graph[id].inputs.iter().filter_map(|&x| graph.definition(x));
        let users = graph[id]
            .outputs
            .iter()
            .flat_map(|&y| graph.uses(y))
            .copied();
        pending.extend(
            sources
                .chain(users)
                .filter(|&neighbour| unreached[neighbour] == Some(run)),
        );
    }
    unreached
        .keys()
        .filter(|&id| unreached[id].is_some())
        .collect()
}

//! Rolling rows: less memory than any placement of whole tensors could reach.
//!
//! Consecutive layers form a *cascade*, in which they take turns to compute a band of rows each. Of a tensor between
//! them only a window exists, with the rows that are still to be read. A cascade's output may also be written over
//! the rows of its input that are done with, which for one layer is all that there is to gain. No row is computed
//! twice, and the kernels are the ordinary ones, so the results are the same.

mod cascade;
mod check;
mod choose;
mod emit;

use typed_index_collections::TiVec;

use self::cascade::Cascade;
use super::band::Layer;
use super::write::{Roots, Script, Written};
use crate::{Graph, OperandId, Result, Slot};

/// The steps of all groups, with those of [frugal](crate::Backend::is_frugal) backends rolled where that pays.
pub(super) fn write(graph: &Graph, groups: &[Written<'_>], roots: &Roots) -> Result<Script> {
    let tensors = Tensors::new(graph, groups, roots);
    let layers: Vec<_> = groups
        .iter()
        .map(|group| group.backend.is_frugal().then(|| Layer::new(graph, roots, group))?)
        .collect();
    let mut script = Script::default();
    for choice in choose::choose(graph, (groups, roots), &layers, &tensors)? {
        let members: Vec<_> = layers[choice.groups.clone()].iter().flatten().collect();
        let cascade = choice.bands.map(|bands| Cascade::new(&members, bands, choice.groups.end, &tensors));
        // The search has compiled only some of the bands.
        match cascade
            .filter(|cascade| cascade.turns.iter().all(|turn| members[turn.layer].band(&turn.rows).is_ok()))
        {
            Some(cascade) => emit::write(&cascade, graph, &tensors, &mut script)?,
            None => groups[choice.groups].iter().for_each(|group| script.append(&group.steps)),
        }
    }
    Ok(script)
}

/// The sizes and lives of the tensors, if every group runs whole. Times are numbers of groups.
struct Tensors {
    /// In the arena, so none for the caller's tensors and for constants.
    bytes: TiVec<OperandId, usize>,
    last: TiVec<OperandId, usize>,
    /// The bytes that are alive when each group starts.
    alive: Vec<usize>,
    /// The bytes that each group writes.
    born: Vec<usize>,
}

impl Tensors {
    fn new(graph: &Graph, groups: &[Written<'_>], roots: &Roots) -> Self {
        let mut bytes: TiVec<OperandId, usize> = vec![0; roots.len()].into();
        let (mut first, mut last) = (bytes.clone(), bytes.clone());
        for (time, group) in groups.iter().enumerate() {
            for slot in group.steps.steps.iter().flat_map(|step| &step.outputs) {
                if let &Slot::Operand(y) = slot {
                    (bytes[y], first[y], last[y]) = (graph[y].ty.bytes(), time, time);
                }
            }
            group.operations.iter().flat_map(|&id| &graph[id].inputs).for_each(|&x| last[roots[x]] = time);
        }
        graph.outputs().iter().for_each(|&y| (bytes[roots[y]], last[roots[y]]) = (0, groups.len()));
        let (mut born, mut dying) = (vec![0; groups.len() + 1], vec![0; groups.len() + 1]);
        for (x, &size) in bytes.iter_enumerated() {
            born[first[x]] += size;
            dying[last[x]] += size;
        }
        let alive = born
            .iter()
            .zip(dying)
            .scan(0, |alive, (born, dying)| Some(std::mem::replace(alive, *alive + born - dying)));
        Self { alive: alive.collect(), bytes, last, born }
    }

    fn dies_before(&self, tensor: OperandId, time: usize) -> bool {
        self.last[tensor] < time
    }
}

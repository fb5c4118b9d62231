//! How large each tensor is and how long it lives, for the choice of which groups take turns.

use typed_index_collections::TiVec;

use crate::plan::schedule::{Aliases, CompiledGroup};
use crate::{Graph, OperandId, Slot};

/// The sizes and lives of the tensors, if every group runs whole. Times are numbers of groups.
pub(super) struct Tensors {
    /// In the arena, so none for the caller's tensors and for constants.
    pub(super) bytes: TiVec<OperandId, usize>,
    last: TiVec<OperandId, usize>,
    /// The bytes that are alive when each group starts.
    pub(super) alive: Vec<usize>,
    /// The bytes that each group writes.
    pub(super) born: Vec<usize>,
}

impl Tensors {
    pub(super) fn new(graph: &Graph, groups: &[CompiledGroup<'_>], aliases: &Aliases) -> Self {
        let mut bytes: TiVec<OperandId, usize> = vec![0; aliases.len()].into();
        let mut first = bytes.clone();
        let mut last = bytes.clone();
        for (time, group) in groups.iter().enumerate() {
            for buffer in group.steps.steps.iter().flat_map(|step| &step.outputs) {
                if let Slot::Operand(y) = buffer.slot {
                    bytes[y] = graph[y].ty.bytes();
                    first[y] = time;
                    last[y] = time;
                }
            }
            group
                .operations
                .iter()
                .flat_map(|&id| &graph[id].inputs)
                .for_each(|&x| last[aliases[x]] = time);
        }
        graph
            .outputs()
            .iter()
            .for_each(|&y| (bytes[aliases[y]], last[aliases[y]]) = (0, groups.len()));
        let mut born = vec![0; groups.len() + 1];
        let mut dying = vec![0; groups.len() + 1];
        for (x, &size) in bytes.iter_enumerated() {
            born[first[x]] += size;
            dying[last[x]] += size;
        }
        let alive = born.iter().zip(dying).scan(0, |alive, (born, dying)| {
            Some(std::mem::replace(alive, *alive + born - dying))
        });
        Self {
            alive: alive.collect(),
            bytes,
            last,
            born,
        }
    }

    pub(super) fn dies_before(&self, tensor: OperandId, time: usize) -> bool {
        self.last[tensor] < time
    }
}

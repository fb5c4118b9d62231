//! Asks each backend for its groups' steps, and collects all steps in the order in which they run.

use std::ops::Range;

use typed_index_collections::TiVec;

use crate::linearize::Group;
use crate::steps::{Extent, GroupSteps, Label};
use crate::{Backend, Error, Graph, Linearized, OperandId, OperationId, Result, Slot, Step, Steps};

/// Some bytes of a slot.
#[derive(Clone)]
pub(super) struct Buffer {
    pub(super) slot: Slot,
    pub(super) bytes: Range<usize>,
    /// If the slot holds different things in turn: the slot whose bytes these stand for, and from
    /// which of them on.
    pub(super) stands_for: Option<(Slot, usize)>,
}

impl Buffer {
    pub(super) fn new(slot: Slot, bytes: Range<usize>) -> Self {
        Self {
            slot,
            bytes,
            stands_for: None,
        }
    }

    /// Some of its bytes, counted from its start.
    pub(super) fn part(&self, bytes: &Range<usize>) -> Self {
        assert!(bytes.end <= self.bytes.len());
        Self {
            slot: self.slot.clone(),
            bytes: self.bytes.start + bytes.start..self.bytes.start + bytes.end,
            stands_for: self
                .stands_for
                .clone()
                .map(|(slot, offset)| (slot, offset + bytes.start)),
        }
    }
}

/// The steps of a plan, before their buffers have places.
#[derive(Default)]
pub(super) struct Schedule {
    pub(super) steps: Vec<Step<Buffer>>,
    /// The size of each [`Slot::Temporary`].
    pub(super) temporaries: Vec<usize>,
}

impl Schedule {
    pub(super) fn temporary(&mut self, bytes: usize) -> Slot {
        self.temporaries.push(bytes);
        Slot::Temporary(self.temporaries.len() - 1)
    }

    /// Appends the steps of a group that runs whole.
    pub(super) fn append(&mut self, group: &GroupSteps) {
        let base = self.temporaries.len();
        self.temporaries.extend(&group.temporaries);
        let renumber = |Extent { slot, bytes }: &Extent| match slot {
            Slot::Temporary(n) => Buffer::new(Slot::Temporary(base + n), bytes.clone()),
            _ => Buffer::new(slot.clone(), bytes.clone()),
        };
        self.steps
            .extend(group.steps.iter().map(|step| step.map(renumber)));
    }
}

/// A group that is no alias, and its steps.
pub(super) struct CompiledGroup<'a> {
    pub(super) backend: &'a dyn Backend,
    pub(super) operations: &'a [OperationId],
    pub(super) steps: &'a GroupSteps,
}

/// For each operand, the one whose bytes it shares under another shape.
pub(super) type Aliases = TiVec<OperandId, OperandId>;

/// Takes the steps of each group from `kept`, and first compiles those that it lacks.
pub(super) fn compile_groups<'a>(
    linearized: &'a Linearized,
    kept: &'a mut [Option<GroupSteps>],
) -> Result<(Vec<CompiledGroup<'a>>, Aliases)> {
    let graph = linearized.lowered.graph();
    let mut compiled = Vec::with_capacity(kept.len());
    let mut aliases: Aliases = graph.operands().keys().collect();
    for (
        Group {
            label,
            backend,
            operations,
        },
        kept,
    ) in linearized.groups.iter().zip(kept)
    {
        let Some(backend) = backend.map(|id| linearized.lowered.backend(id)) else {
            let alias = &graph[operations[0]];
            aliases[alias.outputs[0]] = aliases[alias.inputs[0]];
            continue;
        };
        let steps = match kept {
            Some(steps) => steps,
            None => kept.insert(compile_group(backend, graph, operations, label.clone())?),
        };
        compiled.push(CompiledGroup {
            backend,
            operations,
            steps,
        });
    }
    Ok((compiled, aliases))
}

pub(super) fn compile_group(
    backend: &dyn Backend,
    graph: &Graph,
    operations: &[OperationId],
    label: Label,
) -> Result<GroupSteps> {
    let mut steps = Steps::new(label, graph, operations);
    let outcome = backend.compile(graph, operations, &mut steps);
    let steps = steps.finish();
    outcome.map_err(|cause| Error::at(&steps.label.name, cause))?;
    Ok(steps)
}

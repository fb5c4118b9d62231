//! Asks a backend for the steps of one group, and collects the steps of all.

use std::ops::Range;

use typed_index_collections::TiVec;

use crate::linearize::Group;
use crate::{Backend, Error, Graph, Linearized, OperandId, OperationId, Result, Slot, Step, Steps};

/// A slot, or some bytes of it.
#[derive(Clone)]
pub(super) struct Part {
    pub(super) slot: Slot,
    pub(super) bytes: Option<Range<usize>>,
}

impl From<Slot> for Part {
    fn from(slot: Slot) -> Self {
        Self { slot, bytes: None }
    }
}

/// The steps of a plan, before their buffers have places.
#[derive(Default)]
pub(super) struct Script {
    pub(super) steps: Vec<Step<Part>>,
    /// The name and the size of each [`Slot::Temporary`].
    pub(super) temporaries: Vec<(String, usize)>,
}

impl Script {
    pub(super) fn temporary(&mut self, name: &str, bytes: usize) -> Slot {
        self.temporaries.push((name.to_owned(), bytes));
        Slot::Temporary(self.temporaries.len() - 1)
    }

    pub(super) fn append(&mut self, written: &Steps) {
        let base = self.temporaries.len();
        self.temporaries.extend(written.temporaries.iter().map(|&bytes| (written.name.clone(), bytes)));
        self.steps.extend(written.steps.iter().map(|step| {
            step.map(|slot| {
                if let Slot::Temporary(n) = slot { Slot::Temporary(base + n) } else { slot.clone() }.into()
            })
        }));
    }
}

/// A group that is no alias, and its steps.
pub(super) struct Written<'a> {
    pub(super) backend: &'a dyn Backend,
    pub(super) operations: &'a [OperationId],
    pub(super) steps: Steps,
}

/// For each operand, the one whose bytes it shares.
pub(super) type Roots = TiVec<OperandId, OperandId>;

pub(super) fn groups(linearized: &Linearized) -> Result<(Vec<Written<'_>>, Roots)> {
    let graph = linearized.lowered.graph();
    let (mut written, mut roots) = (Vec::new(), graph.operands().keys().collect::<Roots>());
    for Group { backend, operations } in &linearized.groups {
        match backend.map(|id| linearized.lowered.backend(id)) {
            Some(backend) => {
                written.push(Written { backend, operations, steps: group(backend, graph, operations)? })
            }
            None => {
                let alias = &graph[operations[0]];
                roots[alias.outputs[0]] = roots[alias.inputs[0]];
            }
        }
    }
    Ok((written, roots))
}

pub(super) fn group(backend: &dyn Backend, graph: &Graph, operations: &[OperationId]) -> Result<Steps> {
    let name = match *operations {
        // A run may be a whole model.
        [first, .., last] if backend.is_remote() => format!("{} to {}", graph[first].name, graph[last].name),
        _ => operations.iter().map(|&id| &*graph[id].name).collect::<Vec<_>>().join(" + "),
    };
    let mut steps = Steps { name, ..Steps::default() };
    backend.compile(graph, operations, &mut steps).map_err(|cause| Error::at(&steps.name, cause))?;
    Ok(steps)
}

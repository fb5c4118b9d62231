//! Lowering: a backend and a layout for each operation, and a permutation wherever neighbours
//! differ.
//!
//! The result is a graph again, whose shapes are those of the tensors as they lie in memory.
//!
//! A remote backend's operations come in numbered runs. A path that leaves the device enters only a
//! later run, so each run can be one submission. Nothing stays on the device between runs.

mod assign;
mod eliminate;
mod follow;
mod form;
mod insert;
mod isolated;
mod layout;
mod views;

use std::fmt;
use std::sync::Arc;

pub use assign::Pins;
pub(crate) use follow::Origins;
pub use layout::Layout;
use typed_index_collections::TiVec;

use crate::{Backend, BackendId, Graph, OperationId, Result};

/// A graph in which every operation has its place.
#[derive(Clone)]
pub struct Lowered {
    graph: Graph,
    assignments: TiVec<OperationId, Assignment>,
    backends: TiVec<BackendId, Arc<dyn Backend>>,
}

/// Where a tensor is and how it lies there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Site {
    /// `None` for the caller's tensors, and for aliases of them.
    pub backend: Option<BackendId>,
    /// Which of a remote backend's runs has it. Without one it is in the host's memory.
    pub run: Option<usize>,
    /// The order of its axes in memory.
    pub layout: Layout,
}

impl Site {
    const CALLER: Self = Self {
        backend: None,
        run: None,
        layout: Layout::Plain,
    };

    /// Equal for sites that share their memory.
    fn memory(self) -> Option<(BackendId, usize)> {
        self.backend.zip(self.run)
    }
}

/// What lowering decided for one operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Assignment {
    /// An operation of the model.
    Compute(Site),
    /// Brings a tensor from one site to another. The operation is the [`View`](nncc_core::View)
    /// that does so, and `by` runs it unless it moves nothing. To or from a device it is a
    /// transfer, and always moves.
    Permute {
        from: Site,
        to: Site,
        by: Option<BackendId>,
    },
}

impl Lowered {
    /// Assigns each operation to the first backend that supports it, and inserts permutations.
    pub fn new(graph: &Graph, backends: &[Arc<dyn Backend>]) -> Result<Self> {
        Self::pinned(graph, backends, &Pins::default())
    }

    /// The same, where `pins` has the first say.
    pub fn pinned(graph: &Graph, backends: &[Arc<dyn Backend>], pins: &Pins) -> Result<Self> {
        Self::with_origins(graph, backends, pins).map(|(lowered, _)| lowered)
    }

    pub(crate) fn with_origins(
        graph: &Graph,
        backends: &[Arc<dyn Backend>],
        pins: &Pins,
    ) -> Result<(Self, Origins)> {
        let backends: TiVec<BackendId, _> = backends.to_vec().into();
        let choices = assign::choose(graph, &backends, pins)?;
        insert::with_permutations(graph, choices, &backends)
    }

    /// Removes the permutations that move nothing.
    pub fn eliminate_permutations(self) -> Result<Self> {
        let (graph, assignments) = eliminate::idle_permutations(&self.graph, &self.assignments)?;
        Ok(Self {
            graph,
            assignments,
            backends: self.backends,
        })
    }

    /// The operations as their backends see them.
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// What was decided for an operation.
    pub fn assignment(&self, id: OperationId) -> Assignment {
        self.assignments[id]
    }

    /// The graph in the DOT language, with backends, layouts and permutations, and a box around
    /// each run.
    pub fn dot(&self) -> String {
        let run = |id| {
            self.run(id)
                .map(|(backend, run)| format!("{} run {run}", self.backends[backend].name()))
        };
        self.graph.labelled_dot(|id| self.title(id), run)
    }

    /// The remote backend and the run that the operation is part of.
    fn run(&self, id: OperationId) -> Option<(BackendId, usize)> {
        match self.assignments[id] {
            Assignment::Compute(site) => site.memory(),
            Assignment::Permute { from, to, .. } => from.memory().or(to.memory()),
        }
    }

    /// The backend that must compile the operation; an alias in the host's memory has none.
    pub(crate) fn runner(&self, id: OperationId) -> Option<BackendId> {
        if let Some((backend, _)) = self.run(id) {
            return Some(backend);
        }
        match self.assignments[id] {
            Assignment::Compute(site) => site.backend.filter(|_| !self.graph.is_alias(id)),
            Assignment::Permute { by, .. } => by,
        }
    }

    /// The further operations that are compiled together with `first`.
    pub(crate) fn claim(
        &self,
        first: OperationId,
        free: &dyn Fn(OperationId) -> bool,
    ) -> Vec<OperationId> {
        let Some(backend) = self.runner(first) else {
            return Vec::new();
        };
        match self.run(first) {
            None => self.backends[backend].claim(&self.graph, first, free),
            run => self
                .graph
                .order()
                .iter()
                .copied()
                .filter(|&id| self.run(id) == run && free(id))
                .collect(),
        }
    }

    /// One of the backends that it was given.
    pub fn backend(&self, id: BackendId) -> &dyn Backend {
        &*self.backends[id]
    }

    pub(crate) fn title(&self, id: OperationId) -> String {
        let site = |site: Site| {
            let name = site.backend.map_or("caller", |id| self.backends[id].name());
            let run = site
                .run
                .map(|run| format!(" run {run}"))
                .unwrap_or_default();
            format!(
                "{name}{run}{}",
                if site.layout == Layout::Plain {
                    ""
                } else {
                    " channels-last"
                }
            )
        };
        match self.assignments[id] {
            Assignment::Compute(_) if self.graph.is_alias(id) => "Alias".to_owned(),
            Assignment::Compute(at) => format!("{} [{}]", self.graph[id].op.name(), site(at)),
            Assignment::Permute { from, to, .. } => {
                format!("Permute [{} to {}]", site(from), site(to))
            }
        }
    }
}

impl fmt::Display for Lowered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.graph.write_interface(f)?;
        for &id in self.graph.order() {
            self.graph.write_operation(f, id, &self.title(id))?;
            writeln!(f)?;
        }
        Ok(())
    }
}

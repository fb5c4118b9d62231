//! Planning once, for many sets of lengths.

use std::sync::Arc;

use crate::lower::Origins;
use crate::steps::GroupSteps;
use crate::{Backend, Change, Compiled, Error, Graph, Linearized, Lowered, Pins, Result};

/// The decisions of a plan that do not hang on lengths: each operation's backend and layout, the
/// groups and their order. Binding it to other lengths only fills in the kernels' parameters and
/// lays out the arena.
///
/// The decisions are made for one graph, and are never taken on trust. Binding checks each against
/// the new shapes, and fails if one no longer holds. Another template must then be made.
pub struct Template {
    graph: Graph,
    origins: Origins,
    linearized: Linearized,
    /// The steps of each group, while they are those for its operands.
    steps: Vec<Option<GroupSteps>>,
}

impl Template {
    /// Decides for `graph`. Every backend must [check its groups](Backend::checks_groups).
    pub fn new(graph: Graph, backends: &[Arc<dyn Backend>], pins: &Pins) -> Result<Self> {
        if let Some(backend) = backends.iter().find(|backend| !backend.checks_groups()) {
            let name = backend.name();
            return Err(Error::Malformed(format!(
                "the backend {name:?} takes no templates"
            )));
        }
        let (lowered, origins) = Lowered::with_origins(&graph, backends, pins)?;
        let linearized = Linearized::new(lowered)?;
        Ok(Self {
            graph,
            origins,
            steps: vec![None; linearized.groups.len()],
            linearized,
        })
    }

    /// The plan for its graph after these changes, which last. No tensor's rank may change.
    pub fn bind(&mut self, changes: impl IntoIterator<Item = Change>) -> Result<Compiled> {
        for change in changes {
            if let Change::Constant(x, _) = change {
                self.origins.vary(x);
            }
            self.graph.change(change)?;
        }
        self.graph.infer()?;
        let Linearized { lowered, groups } = &mut self.linearized;
        lowered.follow(&self.graph, &self.origins)?;
        let mut aliases = groups.iter().filter(|group| group.backend.is_none());
        if let Some(group) = aliases.find(|group| !lowered.graph().is_alias(group.operations[0])) {
            return Err(Error::at(
                &group.label.name,
                "it has to move elements in these shapes",
            ));
        }
        for (group, steps) in groups.iter().zip(&mut self.steps) {
            steps.take_if(|_| {
                group
                    .operations
                    .iter()
                    .any(|&id| lowered.graph().is_changed(id))
            });
        }
        lowered.settle();
        Compiled::keeping(&self.linearized, &mut self.steps)
    }
}

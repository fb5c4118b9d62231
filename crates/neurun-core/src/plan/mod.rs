//! A plan takes a graph through the states of compilation.

mod coalesce;
mod compile;
mod lifetimes;
mod schedule;
mod storage;
mod tile;

use std::fmt;
use std::sync::Arc;

pub use compile::Compiled;

use crate::{Backend, Error, Graph, Linearized, Lowered, Pins, Result};

/// One graph on its way to some backends.
pub struct Plan {
    graph: Graph,
    backends: Vec<Arc<dyn Backend>>,
    pins: Pins,
    state: PlanState,
}

/// How far a [`Plan`] has come.
pub enum PlanState {
    /// Nothing is decided.
    None,
    /// Each operation has a backend and a layout.
    Lowered(Lowered),
    /// The operations are grouped and ordered.
    Linearized(Linearized),
    /// Each step has its kernel and its memory.
    Compiled(Compiled),
    /// Compilation failed for this reason.
    NotCompiled(Error),
}

impl Plan {
    /// A plan in the state `None`. Earlier backends are preferred.
    pub fn new(graph: Graph, backends: Vec<Arc<dyn Backend>>) -> Self {
        Self {
            graph,
            backends,
            pins: Pins::default(),
            state: PlanState::None,
        }
    }

    /// The same with some operations' backends chosen by the caller.
    pub fn pinned(self, pins: Pins) -> Self {
        Self { pins, ..self }
    }

    /// The graph as it was given.
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// The present state.
    pub fn state(&self) -> &PlanState {
        &self.state
    }

    /// Moves to the next state. Returns false if the plan was already `Compiled` or `NotCompiled`.
    pub fn advance(&mut self) -> bool {
        let next = match std::mem::replace(&mut self.state, PlanState::None) {
            PlanState::None => Lowered::pinned(&self.graph, &self.backends, &self.pins)
                .and_then(Lowered::eliminate_permutations)
                .map(PlanState::Lowered),
            PlanState::Lowered(lowered) => Linearized::new(lowered).map(PlanState::Linearized),
            PlanState::Linearized(linearized) => {
                Compiled::new(&linearized).map(PlanState::Compiled)
            }
            last => {
                self.state = last;
                return false;
            }
        };
        self.state = next.unwrap_or_else(PlanState::NotCompiled);
        true
    }

    /// Advances to the end.
    pub fn compile(mut self) -> Result<Compiled> {
        loop {
            match self.state {
                PlanState::Compiled(compiled) => return Ok(compiled),
                PlanState::NotCompiled(error) => return Err(error),
                _ => self.advance(),
            };
        }
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.state {
            PlanState::None => write!(f, "None\n{}", self.graph),
            PlanState::Lowered(lowered) => write!(f, "Lowered\n{lowered}"),
            PlanState::Linearized(linearized) => write!(f, "Linearized\n{linearized}"),
            PlanState::Compiled(compiled) => write!(f, "Compiled\n{compiled}"),
            PlanState::NotCompiled(error) => writeln!(f, "NotCompiled\n{error}"),
        }
    }
}

//! Programs: plans joined by host steps, in one arena. A program is the one thing that runs or is
//! printed.

mod builder;
mod check;
mod link;
mod live_ranges;
mod run;

use std::collections::HashSet;
use std::fmt;
use std::ops::Range;

pub use builder::{ProgramBuilder, ValueId};
pub use live_ranges::LiveRange;
use nncc_core::{Blob, Tensor, TensorType};
pub use run::Workspace;

use crate::{Action, Compiled, Location, Result, Step};

/// A loop whose limit is over [`MAX_ELEMENTS`](nncc_core::MAX_ELEMENTS) has none in effect. It is
/// taken to be endless, and fails the run, if it wants more trips than this.
pub const MAX_TRIPS: i64 = 1 << 20;

/// An immutable list of stages, which threads may share. The checker has replayed it, so running it
/// is safe.
#[derive(Clone)]
pub struct Program {
    stages: Vec<Stage>,
    inputs: Vec<TensorType>,
    outputs: Vec<TensorType>,
    state: Vec<(Range<usize>, Tensor)>,
    arena_bytes: usize,
    /// The most buffers that one step has.
    widest_step: usize,
}

/// A part of a program. Its locations are the program's own.
#[derive(Clone)]
#[allow(missing_docs)]
pub enum Stage<B = Location> {
    /// The steps of a plan, or a host's copy.
    Steps(Vec<Step<B>>),
    /// Runs one of two lists, by a boolean.
    If {
        condition: B,
        then: Vec<Self>,
        otherwise: Vec<Self>,
    },
    /// Runs `body` with the int64 `counter` at 0, 1 and so on, while that is below `limit` and the
    /// boolean `condition` holds.
    Loop {
        counter: B,
        limit: B,
        condition: B,
        body: Vec<Self>,
    },
    /// Copies `row` to row number `counter` of `rows`, which fails if there is no such row.
    Stack { counter: B, row: B, rows: B },
}

impl Program {
    /// The program that runs one plan.
    pub fn from_plan(plan: Compiled) -> Result<Self> {
        let mut builder = ProgramBuilder::new();
        let inputs: Vec<_> = plan
            .inputs
            .iter()
            .map(|ty| builder.input(ty.clone()))
            .collect();
        let types = plan.outputs.clone();
        let outputs = builder.plan(plan, &inputs)?;
        builder.finish(outputs.into_iter().zip(types).collect())
    }

    /// The stages, in order.
    pub fn stages(&self) -> &[Stage] {
        &self.stages
    }

    /// Every step, those inside control flow too.
    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        let mut pending: Vec<_> = self.stages.iter().rev().collect();
        let lists = std::iter::from_fn(move || {
            match pending.pop()? {
                Stage::Steps(steps) => return Some(&steps[..]),
                Stage::If {
                    then, otherwise, ..
                } => pending.extend(then.iter().chain(otherwise).rev()),
                Stage::Loop { body, .. } => pending.extend(body.iter().rev()),
                Stage::Stack { .. } => {}
            }
            Some(&[][..])
        });
        lists.flatten()
    }

    /// The types of the buffers that the caller fills.
    pub fn inputs(&self) -> &[TensorType] {
        &self.inputs
    }

    /// The types of the buffers that the caller receives.
    pub fn outputs(&self) -> &[TensorType] {
        &self.outputs
    }

    /// Each piece of state: where it lies, and its first value.
    pub fn state(&self) -> &[(Range<usize>, Tensor)] {
        &self.state
    }

    /// The size of the state.
    pub fn state_bytes(&self) -> usize {
        self.state.last().map_or(0, |(range, _)| range.end)
    }

    /// The size of the arena.
    pub fn arena_bytes(&self) -> usize {
        self.arena_bytes
    }

    /// Whether some inputs could make a run fail.
    pub fn can_fail(&self) -> bool {
        let is_fallible =
            |step: &Step| matches!(&step.action, Action::Kernel(kernel) if kernel.can_fail());
        has_loop(&self.stages) || self.steps().any(is_fallible)
    }

    /// The constants that steps read, each once.
    pub fn constants(&self) -> impl Iterator<Item = &Blob> {
        let mut seen = HashSet::new();
        self.steps()
            .flat_map(|step| &step.inputs)
            .filter_map(move |location| match location {
                Location::Constant(bytes) if seen.insert(bytes.key()) => Some(bytes),
                _ => None,
            })
    }
}

fn has_loop(stages: &[Stage]) -> bool {
    stages.iter().any(|stage| match stage {
        Stage::Steps(_) => false,
        Stage::If {
            then, otherwise, ..
        } => has_loop(then) || has_loop(otherwise),
        Stage::Loop { .. } | Stage::Stack { .. } => true,
    })
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "arena {} bytes, state {} bytes",
            self.arena_bytes,
            self.state_bytes()
        )?;
        write_stages(f, &self.stages, "")
    }
}

fn write_stages(f: &mut fmt::Formatter<'_>, stages: &[Stage], indent: &str) -> fmt::Result {
    let inner = format!("{indent}  ");
    stages.iter().try_for_each(|stage| match stage {
        Stage::Steps(steps) => steps
            .iter()
            .try_for_each(|step| writeln!(f, "{indent}{step}")),
        Stage::If {
            condition,
            then,
            otherwise,
        } => {
            writeln!(f, "{indent}if {condition}")?;
            write_stages(f, then, &inner)?;
            writeln!(f, "{indent}else")?;
            write_stages(f, otherwise, &inner)
        }
        Stage::Loop {
            counter,
            limit,
            condition,
            body,
        } => {
            writeln!(f, "{indent}for {counter} below {limit} while {condition}")?;
            write_stages(f, body, &inner)
        }
        Stage::Stack { counter, row, rows } => {
            writeln!(f, "{indent}row {counter} of {rows} = {row}")
        }
    })
}

//! Gives every buffer of a plan's steps a location.

use std::fmt;

use nncc_core::TensorType;

use super::coalesce::coalesce;
use super::lifetimes::Lifetimes;
use super::schedule::compile_groups;
use super::storage::{RootView, Storage};
use super::tile::{self, Aim};
use crate::memory::{self, Content};
use crate::step::Placed;
use crate::steps::GroupSteps;
use crate::{Graph, Linearized, Location, OperandId, Result, Step};

/// A list of steps over one arena. It runs only as a part of a [`Program`](crate::Program), which
/// checks it.
#[derive(Clone)]
pub struct Compiled {
    /// With the copies that are idle, since the checker must know that they happen.
    pub(crate) steps: Vec<Step<Placed>>,
    pub(crate) inputs: Vec<TensorType>,
    pub(crate) outputs: Vec<TensorType>,
    pub(crate) arena_bytes: usize,
    /// The numbers of the steps' contents are below this.
    pub(crate) values: usize,
    lower_bound: usize,
}

impl Compiled {
    /// Compiles each group, tiles layers, removes copies and places what is left.
    pub fn new(linearized: &Linearized) -> Result<Self> {
        Self::keeping(linearized, &mut vec![None; linearized.groups.len()])
    }

    /// The same, where `kept` has the steps of each group that need not be compiled, and gets those
    /// of the others.
    pub(crate) fn keeping(
        linearized: &Linearized,
        kept: &mut [Option<GroupSteps>],
    ) -> Result<Self> {
        let graph = linearized.lowered.graph();
        let (groups, aliases) = compile_groups(linearized, kept)?;
        let storage = |aim| {
            Storage::new(
                graph,
                tile::schedule(graph, &groups, &aliases, aim),
                &aliases,
            )
        };
        let place = |storage: Storage| Self::place(graph, Lifetimes::of(&storage), storage);
        if !groups.iter().any(|group| group.backend.is_frugal()) {
            let mut storage = storage(Aim::Cache);
            coalesce(&mut storage);
            return Ok(place(storage));
        }

        // A view can keep a large root alive, and the tiler does not foresee the gaps that
        // placement leaves. So for the least memory each is tried with and without.
        let mut candidates = Vec::new();
        for aim in [Aim::Cache, Aim::Memory] {
            let apart = storage(aim);
            let mut joined = apart.clone();
            if coalesce(&mut joined) {
                candidates.push(place(joined));
            }
            candidates.push(place(apart));
        }
        Ok(candidates
            .into_iter()
            .min_by_key(|plan| plan.arena_bytes)
            .expect("there is one for each aim"))
    }

    fn place(
        graph: &Graph,
        Lifetimes { blocks, block_of }: Lifetimes,
        Storage { roots, steps }: Storage,
    ) -> Self {
        let arena = memory::place(&blocks);
        let locate = |RootView {
                          root,
                          bytes,
                          content,
                      }| {
            let content = content.unwrap_or(Content {
                value: root,
                offset: bytes.start,
            });
            let location = match &roots[root].fixed {
                Some(location) => location.part(&bytes),
                None => {
                    let offset = arena.offsets[block_of[root].expect("a step mentions it")];
                    Location::Arena(offset + bytes.start..offset + bytes.end)
                }
            };
            Placed { location, content }
        };
        let types =
            |operands: &[OperandId]| operands.iter().map(|&x| graph[x].ty.clone()).collect();
        Self {
            steps: steps
                .into_iter()
                .map(|step| step.into_map(locate))
                .collect(),
            inputs: types(graph.inputs()),
            outputs: types(graph.outputs()),
            arena_bytes: arena.bytes,
            values: roots.len(),
            lower_bound: memory::lower_bound(&blocks),
        }
    }

    /// Copies of the steps, in order.
    pub fn steps(&self) -> Vec<Step> {
        let busy = self.steps.iter().filter(|step| !step.is_idle());
        busy.map(|step| step.map(|buffer| buffer.location.clone()))
            .collect()
    }

    /// The memory that the steps need beside inputs, outputs and constants.
    pub fn arena_bytes(&self) -> usize {
        self.arena_bytes
    }

    /// Whether the output at one position may be given the same memory as the input at another: the
    /// input is read for the last time before the output is first written, or by a step that works
    /// in place.
    pub(crate) fn may_overwrite(&self, output: usize, input: usize) -> bool {
        let is_output =
            |buffer: &Placed| matches!(buffer.location, Location::Output(n, _) if n == output);
        let is_input =
            |buffer: &Placed| matches!(buffer.location, Location::Input(n, _) if n == input);
        let Some(time) = self
            .steps
            .iter()
            .position(|step| step.outputs.iter().any(is_output))
        else {
            return true;
        };
        let writer = &self.steps[time];
        let works_in_place = |(position, x): (usize, &Placed)| {
            let first = &writer.outputs[0];
            let is_same = is_output(first) && first.location.range() == x.location.range();
            is_same && writer.may_overwrite(position) && !writer.outputs[1..].iter().any(is_output)
        };
        let is_read_later = self.steps[time + 1..]
            .iter()
            .any(|step| step.inputs.iter().any(is_input));
        !is_read_later
            && writer
                .inputs
                .iter()
                .enumerate()
                .filter(|(_, x)| is_input(x))
                .all(works_in_place)
    }
}

impl fmt::Display for Compiled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "arena {} bytes, lower bound {}",
            self.arena_bytes, self.lower_bound
        )?;
        self.steps()
            .iter()
            .try_for_each(|step| writeln!(f, "{step}"))
    }
}

#[cfg(test)]
mod tests {
    use nncc_core::{DType, Shape};

    use super::*;
    use crate::plan::schedule::{Buffer, Schedule};
    use crate::{GraphBuilder, Program, Slot};

    /// Copies the input to two temporaries, and then each of those to half of the output.
    fn plan(falsify: impl FnOnce(&mut Lifetimes)) -> Compiled {
        let mut builder = GraphBuilder::new();
        let x = builder.input("x", TensorType::new(DType::U8, Shape::new([8]).unwrap()));
        let y = builder
            .apply("y", "Unary(Not)".parse().unwrap(), &[x], DType::U8.into())
            .unwrap();
        builder.output(y);
        let graph = builder.finish().unwrap();
        let mut schedule = Schedule::default();
        let halves = [0..4, 4..8].map(|bytes| (Buffer::new(schedule.temporary(4), 0..4), bytes));
        for (half, bytes) in halves.clone() {
            schedule.steps.push(Step::copy(
                "take",
                Buffer::new(Slot::Operand(x), bytes),
                half,
            ));
        }
        for (half, bytes) in halves {
            schedule.steps.push(Step::copy(
                "give",
                half,
                Buffer::new(Slot::Operand(y), bytes),
            ));
        }
        let storage = Storage::new(&graph, schedule, &graph.operands().keys().collect());
        let mut lifetimes = Lifetimes::of(&storage);
        falsify(&mut lifetimes);
        Compiled::place(&graph, lifetimes, storage)
    }

    #[test]
    fn the_checker_catches_a_lifetime_that_is_too_short() {
        assert!(Program::from_plan(plan(|_| ())).is_ok());
        let wrong = plan(|lifetimes| lifetimes.blocks[0].live = 0..=1);
        assert_eq!(
            Program::from_plan(wrong).err().unwrap().to_string(),
            "node \"give\": it is planned wrongly: the bytes 0..4 have not been written, or have been overwritten"
        );
    }
}

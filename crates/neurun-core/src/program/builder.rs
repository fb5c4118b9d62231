//! Joins plans into a program, and places what passes between them.

use std::ops::{Range, RangeInclusive};

use nncc_core::{ALIGN, DType, Tensor, TensorType};
use typed_index_collections::TiVec;

use super::link::{self, Draft};
use super::{Program, check};
use crate::graph::index;
use crate::memory::{self, Block};
use crate::{Compiled, Error, Location, Result};

index!(
    /// A buffer that stages of one program pass to each other.
    pub ValueId,
    "value "
);

/// A program under construction. Values are plain memory: a stage may overwrite what an earlier one
/// wrote.
#[derive(Default)]
pub struct ProgramBuilder {
    values: TiVec<ValueId, ValueInfo>,
    inputs: Vec<TensorType>,
    state: Vec<(Range<usize>, Tensor)>,
    /// The inputs and the state, which hold their values when a run starts.
    given: Vec<ValueId>,
    drafts: Vec<Draft>,
    clock: usize,
    /// When each loop that is being built began, and the values from before it that it mentions.
    open_loops: Vec<(usize, Vec<ValueId>)>,
}

struct ValueInfo {
    ty: TensorType,
    /// Unless the value is to be placed in the arena.
    location: Option<Location>,
    live: RangeInclusive<usize>,
}

impl ProgramBuilder {
    /// An empty program.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds the next input.
    pub fn input(&mut self, ty: TensorType) -> ValueId {
        self.inputs.push(ty.clone());
        let location = Location::Input(self.inputs.len() - 1, 0..ty.bytes());
        self.given_value(ty, location)
    }

    /// Adds a constant.
    pub fn constant(&mut self, value: &Tensor) -> ValueId {
        self.value(
            value.ty().clone(),
            Some(Location::Constant(value.bytes().clone())),
        )
    }

    /// Adds a piece of state. Programs that add the same pieces in the same order can share a
    /// workspace.
    pub fn state(&mut self, initial: Tensor) -> ValueId {
        let start = self
            .state
            .last()
            .map_or(0, |(range, _)| range.end.next_multiple_of(ALIGN));
        let range = start..start + initial.bytes().len();
        self.state.push((range.clone(), initial.clone()));
        self.given_value(initial.ty().clone(), Location::State(range))
    }

    /// Adds a value for later stages to write.
    pub fn variable(&mut self, ty: TensorType) -> ValueId {
        self.value(ty, None)
    }

    /// Appends a plan, and returns its outputs. Inputs may differ from the plan's in shape, but not
    /// in size.
    pub fn plan(&mut self, plan: Compiled, inputs: &[ValueId]) -> Result<Vec<ValueId>> {
        self.plan_updating(plan, inputs, &[])
    }

    /// The same, where some outputs are the next values of state. `updates` has the position of
    /// each, and its state, which is then what is returned for it. It is computed in the state's
    /// own memory if the plan is done with that.
    pub fn plan_updating(
        &mut self,
        plan: Compiled,
        inputs: &[ValueId],
        updates: &[(usize, ValueId)],
    ) -> Result<Vec<ValueId>> {
        require(
            inputs.len() == plan.inputs.len(),
            "a plan is given the wrong number of inputs",
        )?;
        for (&x, ty) in inputs.iter().zip(&plan.inputs) {
            require(
                self.holds(x, ty.dtype, ty.shape.count()),
                "a plan is given an input of the wrong type",
            )?;
        }
        let mut outputs: Vec<_> = plan
            .outputs
            .iter()
            .map(|ty| self.variable(ty.clone()))
            .collect();
        for (n, &(output, state)) in updates.iter().enumerate() {
            let is_repeated = updates[..n]
                .iter()
                .any(|earlier| earlier.0 == output || earlier.1 == state);
            let fits = plan
                .outputs
                .get(output)
                .is_some_and(|ty| self.holds(state, ty.dtype, ty.shape.count()));
            let location = self.values[state].location.clone();
            require(
                fits && !is_repeated && matches!(location, Some(Location::State(_))),
                "an update does not fit its state",
            )?;
            if (0..inputs.len())
                .filter(|&input| inputs[input] == state)
                .all(|input| plan.may_overwrite(output, input))
            {
                self.values[outputs[output]].location = location;
            }
        }
        let time = self.tick(&[inputs, &outputs].concat());
        self.drafts.push(Draft::Plan {
            plan,
            time,
            inputs: inputs.to_vec(),
            outputs: outputs.clone(),
        });
        for &(output, state) in updates {
            // For one that is there already, the copy is idle and is left out.
            self.copy(outputs[output], state)?;
            outputs[output] = state;
        }
        Ok(outputs)
    }

    /// Appends a copy into a variable or a piece of state.
    pub fn copy(&mut self, from: ValueId, into: ValueId) -> Result<()> {
        let ty = &self.values[from].ty;
        require(
            self.writable(into) && self.holds(into, ty.dtype, ty.shape.count()),
            "a copy does not fit",
        )?;
        if from != into {
            self.tick(&[from, into]);
            self.drafts.push(Draft::Copy { from, into });
        }
        Ok(())
    }

    /// Appends a [`Stage::If`](crate::Stage::If). `branch` is called with true and then with false,
    /// to append what each side does.
    pub fn branch<E: From<Error>>(
        &mut self,
        condition: ValueId,
        mut branch: impl FnMut(&mut Self, bool) -> Result<(), E>,
    ) -> Result<(), E> {
        require(
            self.holds(condition, DType::Bool, 1),
            "a condition must be one boolean",
        )?;
        self.tick(&[condition]);
        let then = self.nested(|builder| branch(builder, true))?;
        let otherwise = self.nested(|builder| branch(builder, false))?;
        self.drafts.push(Draft::If {
            condition,
            then,
            otherwise,
        });
        Ok(())
    }

    /// Appends a [`Stage::Loop`](crate::Stage::Loop), whose `body` is given the counter.
    pub fn repeat<E: From<Error>>(
        &mut self,
        limit: ValueId,
        condition: ValueId,
        body: impl FnOnce(&mut Self, ValueId) -> Result<(), E>,
    ) -> Result<(), E> {
        require(
            self.holds(condition, DType::Bool, 1),
            "a condition must be one boolean",
        )?;
        require(
            self.holds(limit, DType::I64, 1),
            "a loop's limit must be one int64",
        )?;
        let counter = self.variable(TensorType::new(DType::I64, Default::default()));
        let start = self.tick(&[counter]);
        self.open_loops
            .push((start, vec![counter, limit, condition]));
        let body = self.nested(|builder| body(builder, counter))?;
        // The next round needs them again, so nothing inside the loop may take their place.
        let outer = self
            .open_loops
            .pop()
            .map(|(_, values)| values)
            .unwrap_or_default();
        self.tick(&outer);
        self.drafts.push(Draft::Loop {
            counter,
            limit,
            condition,
            body,
        });
        Ok(())
    }

    /// Appends a [`Stage::Stack`](crate::Stage::Stack).
    pub fn stack(&mut self, counter: ValueId, row: ValueId, rows: ValueId) -> Result<()> {
        let fits = self.holds(counter, DType::I64, 1)
            && self.values[row].ty.dtype == self.values[rows].ty.dtype;
        require(
            fits && self.writable(rows) && row != rows,
            "a row does not fit its stack",
        )?;
        self.tick(&[counter, row, rows]);
        self.drafts.push(Draft::Stack { counter, row, rows });
        Ok(())
    }

    /// Ends the program with these outputs. Their types may differ from the values' in shape, but
    /// not in size.
    pub fn finish(mut self, outputs: Vec<(ValueId, TensorType)>) -> Result<Program> {
        let mut results = Vec::new();
        for (n, &(y, ref ty)) in outputs.iter().enumerate() {
            require(
                self.holds(y, ty.dtype, ty.shape.count()),
                "an output has the wrong type",
            )?;
            let location = Some(Location::Output(n, 0..ty.bytes()));
            if self.values[y].location.is_none() {
                self.values[y].location = location;
                results.push(y);
            } else {
                let into = self.value(self.values[y].ty.clone(), location);
                self.copy(y, into)?;
                results.push(into);
            }
        }
        let mut blocks: Vec<_> = (self.values.iter())
            .map(|x| Block {
                bytes: if x.location.is_none() {
                    x.ty.bytes()
                } else {
                    0
                },
                live: x.live.clone(),
            })
            .collect();
        link::add_plan_blocks(&self.drafts, &mut blocks);
        let arena = memory::place(&blocks);
        let locations: TiVec<ValueId, Location> = (self.values.iter().zip(&arena.offsets))
            .map(|(x, &offset)| {
                x.location
                    .clone()
                    .unwrap_or(Location::Arena(offset..offset + x.ty.bytes()))
            })
            .collect();
        let mut linker = link::Linker::new(&locations, &arena.offsets[locations.len()..]);
        let stages = linker.link(self.drafts);
        let mut program = Program {
            stages: Vec::new(),
            inputs: self.inputs,
            outputs: outputs.into_iter().map(|(_, ty)| ty).collect(),
            state: self.state,
            arena_bytes: arena.bytes,
            widest_step: 0,
        };
        let placed = |values: &[ValueId]| {
            values
                .iter()
                .map(|&value| linker.place(value))
                .collect::<Vec<_>>()
        };
        check::replay(&program, &placed(&self.given), &stages, &placed(&results))?;
        program.stages = link::finish(stages);
        program.widest_step = program
            .steps()
            .map(|step| step.buffers().count())
            .max()
            .unwrap_or(0);
        Ok(program)
    }

    fn value(&mut self, ty: TensorType, location: Option<Location>) -> ValueId {
        self.values.push_and_get_key(ValueInfo {
            ty,
            location,
            live: self.clock..=self.clock,
        })
    }

    fn given_value(&mut self, ty: TensorType, location: Location) -> ValueId {
        let value = self.value(ty, Some(location));
        self.given.push(value);
        value
    }

    fn holds(&self, value: ValueId, dtype: DType, count: usize) -> bool {
        self.values[value].ty.dtype == dtype && self.values[value].ty.shape.count() == count
    }

    fn writable(&self, value: ValueId) -> bool {
        !matches!(
            self.values[value].location,
            Some(Location::Input(..) | Location::Constant(_))
        )
    }

    /// Spends one step of time, during which `values` are alive.
    fn tick(&mut self, values: &[ValueId]) -> usize {
        for &id in values {
            let born = *self.values[id].live.start();
            self.values[id].live = born..=self.clock;
            if let Some((_, outer)) = self
                .open_loops
                .last_mut()
                .filter(|(start, _)| born <= *start)
            {
                outer.push(id);
            }
        }
        self.clock += 1;
        self.clock - 1
    }

    fn nested<E>(
        &mut self,
        build: impl FnOnce(&mut Self) -> Result<(), E>,
    ) -> Result<Vec<Draft>, E> {
        let outer = std::mem::take(&mut self.drafts);
        let built = build(self);
        let inner = std::mem::replace(&mut self.drafts, outer);
        built.map(|()| inner)
    }
}

fn require(holds: bool, fault: &str) -> Result<()> {
    if holds {
        Ok(())
    } else {
        Err(Error::Malformed(fault.to_owned()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_checker_catches_a_value_that_the_next_round_of_a_loop_needs() {
        let program = |falsify: bool| {
            let mut builder = ProgramBuilder::new();
            let byte = TensorType::new(DType::U8, Default::default());
            let x = builder.input(byte.clone());
            let limit = builder.input(TensorType::new(DType::I64, Default::default()));
            let condition = builder.input(TensorType::new(DType::Bool, Default::default()));
            let kept = builder.variable(byte.clone());
            let y = builder.variable(byte.clone());
            builder.copy(x, kept)?;
            let mut last_read = 0;
            builder.repeat(limit, condition, |builder, _| {
                last_read = builder.clock;
                builder.copy(kept, y)?;
                let later = builder.variable(byte.clone());
                builder.copy(x, later)
            })?;
            if falsify {
                builder.values[kept].live = 0..=last_read;
            }
            builder.finish(vec![(y, byte)]).map(drop)
        };
        assert_eq!(program(false), Ok(()));
        assert!(
            program(true)
                .unwrap_err()
                .to_string()
                .contains("overwritten")
        );
    }
}

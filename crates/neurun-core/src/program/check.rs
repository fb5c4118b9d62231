//! The checker. It replays a program's final steps, and takes no lifetimes from the planner.
//!
//! For every step it proves that
//!
//! - each buffer lies inside its memory, and suits its clause in the kernel's contract,
//! - no input of the caller's and no constant is written,
//! - an output overlaps another buffer only as the contract allows, and
//! - each byte that is read still holds what it was meant to.
//!
//! The first three make running safe. The last catches a wrong lifetime, view or band.

use smallvec::SmallVec;

use super::{Program, Stage};
use crate::memory::Replay;
use crate::region::Region;
use crate::step::Placed;
use crate::{Action, Cause, Error, Location, Result, Step};

/// `given` holds its values at the start, and `results` must at the end. `program` tells the sizes
/// of the memories.
pub(super) fn replay(
    program: &Program,
    given: &[Placed],
    stages: &[Stage<Placed>],
    results: &[Placed],
) -> Result<()> {
    let mut checker = Checker {
        program,
        replay: Replay::default(),
    };
    given.iter().for_each(|buffer| checker.write(buffer));
    checker.stages(stages, true)?;
    results
        .iter()
        .try_for_each(|buffer| checker.read(buffer))
        .map_err(wrongly("host"))
}

fn wrongly(name: &str) -> impl Fn(Cause) -> Error {
    move |cause| Error::at(name, format!("it is planned wrongly: {cause}"))
}

#[derive(Clone)]
struct Checker<'a> {
    program: &'a Program,
    replay: Replay,
}

impl Checker<'_> {
    /// A loop's second round shows what its first destroys. It takes one only if `repeats`, which
    /// keeps the time for nested loops from doubling with each.
    fn stages(&mut self, stages: &[Stage<Placed>], repeats: bool) -> Result<()> {
        let host = wrongly("host");
        for stage in stages {
            match stage {
                Stage::Steps(steps) => {
                    for step in steps {
                        self.step(step).map_err(wrongly(&step.name))?;
                    }
                }
                Stage::If {
                    condition,
                    then,
                    otherwise,
                } => {
                    self.read(condition).map_err(&host)?;
                    let mut other_side = self.clone();
                    self.stages(then, repeats)?;
                    other_side.stages(otherwise, repeats)?;
                    self.replay.join(other_side.replay);
                }
                Stage::Loop {
                    counter,
                    limit,
                    condition,
                    body,
                } => {
                    for round in 0..=usize::from(repeats) {
                        self.read(limit)
                            .and_then(|()| self.read(condition))
                            .map_err(&host)?;
                        self.write(counter);
                        self.stages(body, repeats && round == 0)?;
                    }
                }
                Stage::Stack { counter, row, rows } => {
                    // The write comes first, so that it cannot overlap what is read.
                    self.update(rows)
                        .and_then(|()| self.read(counter))
                        .and_then(|()| self.read(row))
                        .map_err(&host)?;
                }
            }
        }
        Ok(())
    }

    fn step(&mut self, step: &Step<Placed>) -> Result<(), Cause> {
        let regions = self.regions(step)?;
        if let Action::Copy = step.action
            && regions[0].run != regions[1].run
        {
            return Err("the sides of a copy differ in size".into());
        }
        check_overlaps(step, &regions)?;
        step.inputs
            .iter()
            .try_for_each(|buffer| self.read(buffer))?;
        for (position, buffer) in (step.inputs.len()..).zip(&step.outputs) {
            if matches!(buffer.location, Location::Input(..) | Location::Constant(_)) {
                return Err("it writes an input or a constant".into());
            } else if regions[position].has_gaps()
                || step
                    .clause(position)
                    .is_some_and(|clause| clause.is_updated)
            {
                self.update(buffer)?;
            } else {
                self.write(buffer);
            }
        }
        Ok(())
    }

    /// What the step touches of each buffer.
    fn regions(&self, step: &Step<Placed>) -> Result<SmallVec<[Region; 12]>, Cause> {
        let region = |(position, Placed { location, .. }): (usize, &Placed)| {
            let (size, align) = self.memory(location)?;
            let is_aligned = step
                .clause(position)
                .is_none_or(|clause| clause.bytes == 0 || clause.align <= align);
            step.region(position, &location.range())
                .filter(|_| is_aligned && location.range().end <= size)
        };
        let regions = step
            .buffers()
            .enumerate()
            .map(|buffer| region(buffer).ok_or(&buffer.1.location));
        let regions = regions.collect::<Result<_, _>>();
        regions.map_err(|location| {
            format!("{location} is out of bounds, or does not suit the contract").into()
        })
    }

    /// The size of the memory that a location is in, and the alignment that it is sure to have.
    fn memory(&self, location: &Location) -> Option<(usize, usize)> {
        let callers = |ty: &nncc_core::TensorType| (ty.bytes(), ty.dtype.size());
        match location {
            Location::Arena(_) => Some((self.program.arena_bytes, nncc_core::ALIGN)),
            Location::State(_) => Some((self.program.state_bytes(), nncc_core::ALIGN)),
            Location::Input(n, _) => self.program.inputs.get(*n).map(callers),
            Location::Output(n, _) => self.program.outputs.get(*n).map(callers),
            Location::Constant(bytes) => {
                Some((bytes.len(), 1 << bytes.as_ptr().addr().trailing_zeros()))
            }
        }
    }

    fn read(&self, Placed { location, content }: &Placed) -> Result<(), Cause> {
        let Some(memory) = location.memory() else {
            return Ok(());
        };
        Ok(self.replay.read(memory, &location.range(), *content)?)
    }

    fn write(&mut self, Placed { location, content }: &Placed) {
        if let Some(memory) = location.memory() {
            self.replay.write(memory, &location.range(), *content);
        }
    }

    fn update(&mut self, Placed { location, content }: &Placed) -> Result<(), Cause> {
        let memory = location.memory().ok_or("it writes a constant")?;
        Ok(self.replay.update(memory, &location.range(), *content)?)
    }
}

fn check_overlaps(step: &Step<Placed>, regions: &[Region]) -> Result<(), Cause> {
    if matches!(step.action, Action::Copy) || step.is_idle() {
        return Ok(());
    }
    let first_output = step.inputs.len();
    for (position, output) in (first_output..).zip(&step.outputs) {
        for (earlier, other) in step.buffers().enumerate().take(position) {
            let meet = other.location.memory() == output.location.memory()
                && regions[earlier].may_meet(&regions[position]);
            let is_in_place = position == first_output
                && regions[earlier] == regions[position]
                && step.may_overwrite(earlier);
            if meet && !is_in_place {
                return Err(
                    format!("it writes {} over {}", output.location, other.location).into(),
                );
            }
        }
    }
    Ok(())
}

//! Moves the steps of each plan to their places in the program.

use typed_index_collections::TiSlice;

use super::{Stage, ValueId};
use crate::memory::{Block, Content};
use crate::step::Placed;
use crate::{Compiled, Location, Step};

/// A stage whose values have no places yet.
pub(super) enum Draft {
    Plan {
        plan: Compiled,
        time: usize,
        inputs: Vec<ValueId>,
        outputs: Vec<ValueId>,
    },
    Copy {
        from: ValueId,
        into: ValueId,
    },
    If {
        condition: ValueId,
        then: Vec<Draft>,
        otherwise: Vec<Draft>,
    },
    Loop {
        counter: ValueId,
        limit: ValueId,
        condition: ValueId,
        body: Vec<Draft>,
    },
    Stack {
        counter: ValueId,
        row: ValueId,
        rows: ValueId,
    },
}

/// Each plan's own arena is one block of the program's.
pub(super) fn add_plan_blocks(drafts: &[Draft], blocks: &mut Vec<Block>) {
    for draft in drafts {
        match draft {
            Draft::Plan { plan, time, .. } => blocks.push(Block {
                bytes: plan.arena_bytes,
                live: *time..=*time,
            }),
            Draft::If {
                then, otherwise, ..
            } => [then, otherwise]
                .iter()
                .for_each(|side| add_plan_blocks(side, blocks)),
            Draft::Loop { body, .. } => add_plan_blocks(body, blocks),
            Draft::Copy { .. } | Draft::Stack { .. } => {}
        }
    }
}

pub(super) struct Linker<'a> {
    locations: &'a TiSlice<ValueId, Location>,
    /// The offset of each plan's arena that is still to come, in the order of [`add_plan_blocks`].
    plan_offsets: std::slice::Iter<'a, usize>,
    /// The program's values are numbered first, and then those inside each plan.
    next_value: usize,
}

impl<'a> Linker<'a> {
    pub(super) fn new(
        locations: &'a TiSlice<ValueId, Location>,
        plan_offsets: &'a [usize],
    ) -> Self {
        Self {
            locations,
            plan_offsets: plan_offsets.iter(),
            next_value: locations.len(),
        }
    }

    pub(super) fn place(&self, value: ValueId) -> Placed {
        Placed {
            location: self.locations[value].clone(),
            content: Content {
                value: value.into(),
                offset: 0,
            },
        }
    }

    pub(super) fn link(&mut self, drafts: Vec<Draft>) -> Vec<Stage<Placed>> {
        drafts.into_iter().map(|draft| self.stage(draft)).collect()
    }

    fn stage(&mut self, draft: Draft) -> Stage<Placed> {
        match draft {
            Draft::Plan {
                plan,
                inputs,
                outputs,
                ..
            } => Stage::Steps(self.plan(plan, &inputs, &outputs)),
            Draft::Copy { from, into } => {
                Stage::Steps(vec![Step::copy("host", self.place(from), self.place(into))])
            }
            Draft::If {
                condition,
                then,
                otherwise,
            } => Stage::If {
                condition: self.place(condition),
                then: self.link(then),
                otherwise: self.link(otherwise),
            },
            Draft::Loop {
                counter,
                limit,
                condition,
                body,
            } => {
                let [counter, limit, condition] =
                    [counter, limit, condition].map(|value| self.place(value));
                Stage::Loop {
                    counter,
                    limit,
                    condition,
                    body: self.link(body),
                }
            }
            Draft::Stack { counter, row, rows } => {
                let [counter, row, rows] = [counter, row, rows].map(|value| self.place(value));
                Stage::Stack { counter, row, rows }
            }
        }
    }

    fn plan(
        &mut self,
        plan: Compiled,
        inputs: &[ValueId],
        outputs: &[ValueId],
    ) -> Vec<Step<Placed>> {
        let offset = *self.plan_offsets.next().expect("every plan has a block");
        let first_value = self.next_value;
        self.next_value += plan.values;
        let relocate = |Placed { location, content }| {
            let (value, bytes) = match location {
                Location::Input(n, bytes) => (inputs[n], bytes),
                Location::Output(n, bytes) => (outputs[n], bytes),
                Location::Arena(bytes) => {
                    let location = Location::Arena(offset + bytes.start..offset + bytes.end);
                    return Placed {
                        location,
                        content: Content {
                            value: first_value + content.value,
                            ..content
                        },
                    };
                }
                Location::State(_) | Location::Constant(_) => return Placed { location, content },
            };
            Placed {
                location: self.locations[value].part(&bytes),
                content: Content {
                    value: value.into(),
                    offset: bytes.start,
                },
            }
        };
        plan.steps
            .into_iter()
            .map(|step| step.into_map(relocate))
            .collect()
    }
}

/// Drops what only the checker needs: the contents, and the copies that are idle.
pub(super) fn finish(stages: Vec<Stage<Placed>>) -> Vec<Stage> {
    let stage = |stage| match stage {
        Stage::Steps(steps) => {
            let busy = steps
                .into_iter()
                .filter(|step: &Step<Placed>| !step.is_idle());
            Stage::Steps(
                busy.map(|step| step.into_map(|buffer| buffer.location))
                    .collect(),
            )
        }
        Stage::If {
            condition,
            then,
            otherwise,
        } => Stage::If {
            condition: condition.location,
            then: finish(then),
            otherwise: finish(otherwise),
        },
        Stage::Loop {
            counter,
            limit,
            condition,
            body,
        } => Stage::Loop {
            counter: counter.location,
            limit: limit.location,
            condition: condition.location,
            body: finish(body),
        },
        Stage::Stack { counter, row, rows } => Stage::Stack {
            counter: counter.location,
            row: row.location,
            rows: rows.location,
        },
    };
    stages
        .into_iter()
        .map(stage)
        .filter(|stage| !matches!(stage, Stage::Steps(steps) if steps.is_empty()))
        .collect()
}

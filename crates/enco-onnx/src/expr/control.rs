//! Branches and loops. A region is closed, so a value from outside becomes an argument when it is first used.

use std::collections::HashMap;

use coco_ir::{InstrKind, ObjectId, RegionId};
use nncc_core::DType;

use super::{Graph, Outline, Slot, Value};
use crate::error::{Result, ensure};

/// What an open region has taken from outside.
#[derive(Default)]
pub(super) struct Region {
    arguments: Vec<Slot>,
    inputs: HashMap<ObjectId, ObjectId>,
}

impl Graph {
    /// The results of `branch(true)` if `condition` holds, else those of `branch(false)`. Both take the same
    /// arguments, so `used` has to list all that either uses from outside.
    pub(crate) fn branch<'g>(
        &'g self,
        condition: Value<'g>,
        used: &[Slot],
        branch: impl Fn(bool) -> Result<Vec<Value<'g>>>,
    ) -> Result<Vec<Value<'g>>> {
        let build = |holds| {
            self.region(|| {
                used.iter().try_for_each(|&slot| self.capture(slot).map(drop))?;
                branch(holds)
            })
        };
        let ((then, arguments, results), (otherwise, _, others)) = (build(true)?, build(false)?);
        let either = |(a, b): (&Slot, &Slot)| Slot { outline: a.outline.common(b.outline), ..*a };
        let results: Vec<_> = results.iter().zip(&others).map(either).collect();
        self.control(
            InstrKind::If { then, otherwise },
            &[&[condition.slot], &arguments[..]].concat(),
            &results,
        )
    }

    /// Runs `body` on the iteration, the condition and the carried values, as [`InstrKind::Loop`] describes.
    /// It is `steady` if the carried values keep their rank.
    pub(crate) fn repeat_while<'g>(
        &'g self,
        [limit, condition]: [Value<'g>; 2],
        carried: &[Value<'g>],
        steady: bool,
        body: impl FnOnce(&[Value<'g>]) -> Result<Vec<Value<'g>>>,
    ) -> Result<Vec<Value<'g>>> {
        let outline = |x: &Value<'_>| Outline::of_rank(x.rank().filter(|_| steady));
        let (body, invariants, results) = self.region(|| {
            let mut inputs =
                Vec::from([DType::I64, DType::Bool].map(|dtype| self.input("", dtype, Some(vec![]))));
            for x in carried {
                let object = self.input("", x.dtype(), None).slot.object;
                inputs.push(self.local(object, outline(x), x.is_narrow()));
            }
            body(&inputs)
        })?;
        ensure!(results.len() > carried.len(), "the body does not carry {} values", carried.len());
        let outlined = results[1..].iter().enumerate().map(|(n, result)| {
            let rank = result.outline.rank();
            let outline = match carried.get(n) {
                Some(first) => Outline::of_rank(rank).common(Outline::of_rank(first.rank())),
                None => Outline::of_rank(rank.map(|rank| rank + 1)),
            };
            Slot { outline, ..*result }
        });
        let inputs = [limit, condition].into_iter().chain(carried.iter().copied()).map(Value::slot);
        let kind = InstrKind::Loop { body, carried: carried.len() };
        self.control(kind, &inputs.chain(invariants).collect::<Vec<_>>(), &outlined.collect::<Vec<_>>())
    }

    /// Runs `body` on each iteration and the carried values. It gives their next values, then rows to stack.
    pub(crate) fn repeat<'g>(
        &'g self,
        trips: Value<'g>,
        carried: &[Value<'g>],
        body: impl FnOnce(Value<'g>, &[Value<'g>]) -> Result<Vec<Value<'g>>>,
    ) -> Result<Vec<Value<'g>>> {
        let always = self.number(DType::Bool, 1.0);
        self.repeat_while([trips, always], carried, true, |inputs| {
            Ok([vec![inputs[1]], body(inputs[0], &inputs[2..])?].concat())
        })
    }

    /// The object by which the current region knows `slot`.
    pub(super) fn capture(&self, slot: Slot) -> Result<ObjectId> {
        let mut regions = self.regions.borrow_mut();
        let is_outside = slot.depth.is_some_and(|depth| depth < regions.len());
        let Some(region) = regions.last_mut().filter(|_| is_outside) else { return Ok(slot.object) };
        if let Some(&input) = region.inputs.get(&slot.object) {
            return Ok(input);
        }
        // It gets no shape yet, because a region that cannot work on it is no fault unless it runs.
        let mut builder = self.builder.borrow_mut();
        let outer = builder.object(slot.object).clone();
        self.spend(size_of_val(&outer) + outer.name().len())?;
        let input = builder.input(outer.name(), outer.element(), None)?;
        region.arguments.push(slot);
        region.inputs.insert(slot.object, input);
        Ok(input)
    }

    /// Builds a region, and gives what it took from outside and its results.
    fn region<'g>(
        &'g self,
        build: impl FnOnce() -> Result<Vec<Value<'g>>>,
    ) -> Result<(RegionId, Vec<Slot>, Vec<Slot>)> {
        let node = self.node.borrow().clone();
        self.builder.borrow_mut().begin_region()?;
        self.regions.borrow_mut().push(Region::default());
        self.check()?;
        let results: Vec<_> = build()?.iter().map(|result| result.slot).collect();
        self.check()?;
        for &result in &results {
            let object = self.capture(result)?;
            self.builder.borrow_mut().output("", object, None);
        }
        self.begin_node(&node);
        let region = self.regions.borrow_mut().pop().expect("it was pushed above");
        Ok((self.builder.borrow_mut().end_region(), region.arguments, results))
    }

    fn control(&self, kind: InstrKind, inputs: &[Slot], results: &[Slot]) -> Result<Vec<Value<'_>>> {
        let inputs = inputs.iter().map(|&slot| self.capture(slot)).collect::<Result<Vec<_>>>()?;
        let names = vec![""; results.len()];
        let outputs = self.builder.borrow_mut().control(&self.node.borrow(), kind, &inputs, &names)?;
        Ok(outputs
            .into_iter()
            .zip(results)
            .map(|(y, like)| self.local(y, like.outline, like.narrow))
            .collect())
    }
}

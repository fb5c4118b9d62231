//! Constant folding, interleaved with shape inference.
//!
//! The walk only notes what it finds: shapes on bags, values in `Data`, and an entry on a trail for
//! each. That lets it try a loop's body on the guess that the carried shapes never change, and take
//! everything back if they do. Instructions are rewritten when the trail is committed, after each
//! instruction of the main region.

mod budget;
mod evaluate;
mod memo;
mod trail;

use std::collections::HashSet;

use coco_ir::{Code, InstrId, InstrKind, ObjectId, RegionId};
use nncc_core::{Shape, Tensor};

pub(crate) use self::budget::{Budget, Budgeted};
pub use self::evaluate::{Evaluator, FOLD_GROWTH, FOLD_LIMIT, NoEvaluator};
use self::memo::Memo;
use self::trail::{Finding, Trail};
use crate::edit::is_state;
use crate::{Error, Pass, Result};

/// Infers shapes in program order, and replaces each instruction whose result is then known by a
/// constant. So shape arithmetic folds away. An `If` with a constant condition is replaced by its
/// branch.
///
/// Shapes that depend on values at run time stay unknown. A region that cannot work on its
/// arguments is left as it is, since it may never run, unless that holds for both branches of an
/// `If`.
pub struct ConstantFolding<'a>(pub &'a dyn Evaluator);

impl Pass for ConstantFolding<'_> {
    fn name(&self) -> &str {
        "constant folding"
    }

    fn run(&self, code: &mut Code) -> Result<()> {
        let instrs: Vec<_> = code.module.region_instrs(code.module.main()).collect();
        let evaluator = &Memo::new(self.0);
        let mut walk = Walk {
            code,
            evaluator,
            trail: Trail::default(),
            varying: HashSet::new(),
        };
        for instr in instrs {
            walk.instr(instr)?;
            walk.trail.commit(walk.code);
        }
        Ok(())
    }
}

struct Walk<'a> {
    code: &'a mut Code,
    evaluator: &'a dyn Evaluator,
    trail: Trail,
    /// Loops whose guess has failed. Not guessing again keeps nested loops from taking exponential
    /// time.
    varying: HashSet<InstrId>,
}

impl Walk<'_> {
    fn instr(&mut self, instr: InstrId) -> Result<()> {
        match *self.code.module[instr].kind() {
            InstrKind::If { then, otherwise } => {
                let condition = self.code.value(self.code.module[instr].inputs()[0]);
                if let Some(Ok(&[holds])) = condition.as_deref().map(Tensor::values::<u8>) {
                    return self.take_branch(instr, if holds != 0 { then } else { otherwise });
                }
                let outcomes = [then, otherwise]
                    .map(|branch| self.attempt(|walk| walk.enter(instr, branch, 0)));
                if let [Err(error), Err(_)] = outcomes {
                    return Err(error);
                }
            }
            InstrKind::Loop { body, carried } => self.repeat(instr, body, carried),
            InstrKind::Eval(_) | InstrKind::Copy => {}
        }
        self.infer_and_fold(instr)
            .map_err(|cause| Error::at(&self.code.module, instr, cause))
    }

    fn infer_and_fold(&mut self, id: InstrId) -> nncc_core::Result<()> {
        let instr = &self.code.module[id];
        if let (&[source], &[target]) = (instr.inputs(), instr.outputs())
            && is_state(&self.code.module, target)
        {
            return self.code.check_copy(source, target);
        }
        let shapes = self
            .code
            .infer(instr.kind(), instr.inputs(), instr.outputs().len())?;
        for (index, shape) in shapes.into_iter().enumerate() {
            self.trail
                .note_shape(self.code, self.code.module[id].outputs()[index], shape)?;
        }
        if let Some(values) = evaluate::evaluate(self.code, id, self.evaluator)? {
            for (index, value) in values.into_iter().enumerate() {
                self.trail
                    .note_value(self.code, self.code.module[id].outputs()[index], &value)?;
            }
            self.trail.push(Finding::Folded(id));
        }
        Ok(())
    }

    fn take_branch(&mut self, instr: InstrId, branch: RegionId) -> Result<()> {
        self.enter(instr, branch, 0)?;
        for index in 0..self.code.module[instr].outputs().len() {
            let module = &self.code.module;
            self.hand_over(
                instr,
                module[branch].outputs()[index].object,
                module[instr].outputs()[index],
                true,
            )?;
        }
        self.trail.push(Finding::Taken(instr, branch));
        Ok(())
    }

    fn repeat(&mut self, instr: InstrId, body: RegionId, carried: usize) {
        if !self.varying.contains(&instr) {
            let start = self.trail.len();
            if self.enter(instr, body, carried).is_ok() && self.keeps_shapes(body, carried) {
                return;
            }
            self.trail.undo(self.code, start);
            self.varying.insert(instr);
        }
        // An error is for the run time to report, if the loop makes any trip.
        self.attempt(|walk| walk.enter(instr, body, carried)).ok();
    }

    fn keeps_shapes(&self, body: RegionId, carried: usize) -> bool {
        let module = &self.code.module;
        module[body].inputs()[2..][..carried]
            .iter()
            .zip(&module[body].outputs()[1..])
            .all(|(before, after)| {
                module[before.object]
                    .shape()
                    .is_none_or(|shape| module[after.object].shape() == Some(shape))
            })
    }

    /// Walks a region of `instr` with what is known of its arguments, of which the first `carried`
    /// change.
    fn enter(&mut self, instr: InstrId, region: RegionId, carried: usize) -> Result<()> {
        let inputs: Vec<_> = self.code.module[region]
            .inputs()
            .iter()
            .map(|port| port.object)
            .collect();
        let is_loop = matches!(self.code.module[instr].kind(), InstrKind::Loop { .. });
        let (counters, arguments) = if is_loop { (2, 2) } else { (0, 1) };
        for &counter in &inputs[..counters] {
            let scalar = self.code.module[counter]
                .shape()
                .is_none()
                .then(Shape::default);
            let noted = self.trail.note_shape(self.code, counter, scalar);
            noted.map_err(|cause| Error::at(&self.code.module, instr, cause))?;
        }
        let skipped = if self.varying.contains(&instr) {
            carried
        } else {
            0
        };
        for (index, &input) in inputs[counters..].iter().enumerate().skip(skipped) {
            self.hand_over(
                instr,
                self.code.module[instr].inputs()[arguments + index],
                input,
                index >= carried,
            )?;
        }
        for nested in self.code.module.region_instrs(region).collect::<Vec<_>>() {
            self.instr(nested)?;
        }
        self.trail.push(Finding::Entered(region));
        Ok(())
    }

    /// Gives `to` the shape of `from`, and if it is `invariant` its value too.
    fn hand_over(
        &mut self,
        instr: InstrId,
        from: ObjectId,
        to: ObjectId,
        invariant: bool,
    ) -> Result<()> {
        let shape = self.code.module[from].shape().cloned();
        let value = self
            .code
            .value(from)
            .filter(|_| invariant)
            .map(|value| value.into_owned());
        self.trail
            .note_shape(self.code, to, shape)
            .and_then(|()| {
                value.map_or(Ok(()), |value| self.trail.note_value(self.code, to, &value))
            })
            .map_err(|cause| Error::at(&self.code.module, instr, cause))
    }

    /// Forgets what `step` found if it fails.
    fn attempt(&mut self, step: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let start = self.trail.len();
        step(self).inspect_err(|_| self.trail.undo(self.code, start))
    }
}

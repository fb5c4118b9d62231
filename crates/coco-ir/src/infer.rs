//! The shapes of an instruction's outputs.

use std::borrow::Cow;

use nncc_core::{DType, Error, Op, Operand, Result, Shape, TensorType};

use crate::{Code, InstrKind, ObjectId, Port, RegionId};

impl Code {
    /// Checks the `inputs` of an instruction that has `outputs` outputs, and gives the shape of
    /// each output that follows from what is known. For control flow it goes by the shapes that the
    /// regions' ports have now.
    pub fn infer(
        &self,
        kind: &InstrKind,
        inputs: &[ObjectId],
        outputs: usize,
    ) -> Result<Vec<Option<Shape>>> {
        let shapes = match (kind, inputs) {
            (InstrKind::Eval(op), _) => {
                op.check_counts(inputs.len(), outputs)?;
                match self.with_operands(op, inputs, |operands| op.infer(operands))? {
                    Some(shapes) => shapes.into_iter().map(Some).collect(),
                    None => vec![None; outputs],
                }
            }
            (InstrKind::Copy, &[source]) => vec![self.module[source].shape().cloned()],
            (&InstrKind::If { then, otherwise }, [condition, arguments @ ..]) => {
                self.check_single("condition", *condition, DType::Bool)?;
                self.infer_if([then, otherwise], arguments)?
            }
            (&InstrKind::Loop { body, carried }, [limit, condition, arguments @ ..]) => {
                self.check_single("limit", *limit, DType::I64)?;
                self.check_single("condition", *condition, DType::Bool)?;
                self.infer_loop(body, carried, [*limit, *condition], arguments)?
            }
            _ => {
                return Err(Error::Invalid(format!(
                    "it cannot have {} inputs",
                    inputs.len()
                )));
            }
        };
        ensure!(
            shapes.len() == outputs,
            "expected {} outputs, found {outputs}",
            shapes.len()
        );
        Ok(shapes)
    }

    /// Calls `rule` with the inputs as `op` sees them: constants with their values, and a filter as
    /// if reordered. The answer is `None` while a shape is unknown, or a value that the rule needs.
    pub fn with_operands<T>(
        &self,
        op: &Op,
        inputs: &[ObjectId],
        rule: impl FnOnce(&[Operand<'_>]) -> Result<T>,
    ) -> Result<Option<T>> {
        let mut seen: Vec<(Cow<'_, TensorType>, _)> = Vec::with_capacity(inputs.len());
        for (index, &input) in inputs.iter().enumerate() {
            let Some(ty) = self.module[input].ty() else {
                return Ok(None);
            };
            seen.push(match self.module[input].layout() {
                Some(layout) if index == 1 && matches!(op, Op::Conv(_)) => {
                    (Cow::Owned(layout.reordered(ty)?), None)
                }
                _ => (Cow::Borrowed(ty), self.value(input)),
            });
        }
        let operands: Vec<_> = seen
            .iter()
            .map(|(ty, value)| Operand {
                ty,
                value: value.as_deref(),
            })
            .collect();
        match rule(&operands) {
            Err(Error::NeedsValue(_)) => Ok(None),
            answer => answer.map(Some),
        }
    }

    /// The ports from which the outputs of control flow take their element types.
    pub(crate) fn results(&self, kind: &InstrKind) -> &[Port] {
        match *kind {
            InstrKind::If { then, .. } => self.module[then].outputs(),
            InstrKind::Loop { body, .. } => {
                self.module[body].outputs().get(1..).unwrap_or_default()
            }
            InstrKind::Eval(_) | InstrKind::Copy => &[],
        }
    }

    fn infer_if(
        &self,
        branches: [RegionId; 2],
        arguments: &[ObjectId],
    ) -> Result<Vec<Option<Shape>>> {
        for branch in branches {
            self.check_handover(arguments.iter().copied(), self.module[branch].inputs())?;
        }
        let [then, otherwise] = branches.map(|branch| self.module[branch].outputs());
        ensure!(
            then.len() == otherwise.len(),
            "the branches give {} and {} results",
            then.len(),
            otherwise.len()
        );
        let shapes = then.iter().zip(otherwise).map(|(a, b)| {
            let [a, b] = [a, b].map(|port| &self.module[port.object]);
            ensure!(
                a.element() == b.element(),
                "the results {:?} and {:?} differ in type",
                a.name(),
                b.name()
            );
            Ok(a.shape().filter(|_| a.shape() == b.shape()).cloned())
        });
        shapes.collect()
    }

    fn infer_loop(
        &self,
        body: RegionId,
        carried: usize,
        [limit, condition]: [ObjectId; 2],
        arguments: &[ObjectId],
    ) -> Result<Vec<Option<Shape>>> {
        let ([iteration, running, inputs @ ..], [again, results @ ..]) =
            (self.module[body].inputs(), self.module[body].outputs())
        else {
            return Err(Error::Invalid(
                "the body lacks its iteration or a condition".into(),
            ));
        };
        self.check_single("iteration", iteration.object, DType::I64)?;
        self.check_single("body's condition", running.object, DType::Bool)?;
        self.check_single("next condition", again.object, DType::Bool)?;
        self.check_handover(arguments.iter().copied(), inputs)?;
        ensure!(
            carried <= inputs.len().min(results.len()),
            "the body does not carry {carried} values"
        );
        self.check_handover(
            results[..carried].iter().map(|port| port.object),
            &inputs[..carried],
        )?;

        let shape = |object: ObjectId| self.module[object].shape();
        let number = |object| {
            self.value(object)
                .and_then(|value| value.integers().ok()?.first().copied())
        };
        let holds = |object| number(object).is_some_and(|value| value != 0);
        let goes_on = holds(again.object)
            || self.module[again.object].bag() == self.module[running.object].bag();
        let trips = number(limit)
            .filter(|_| holds(condition) && goes_on)
            .and_then(|n| usize::try_from(n.max(0)).ok());
        let shapes = results
            .iter()
            .enumerate()
            .map(|(index, result)| match shape(result.object) {
                Some(last) if index < carried => {
                    (shape(arguments[index]) == Some(last)).then(|| last.clone())
                }
                // A huge limit stands for no limit, so it is no error that the stack would be too
                // large.
                Some(item) => {
                    trips.and_then(|trips| Shape::new([&[trips], item.dims()].concat()).ok())
                }
                None => None,
            });
        Ok(shapes.collect())
    }

    fn check_single(&self, role: &str, object: ObjectId, dtype: DType) -> Result<()> {
        let object = &self.module[object];
        let single = object.shape().is_none_or(|shape| shape.count() == 1);
        ensure!(
            object.dtype() == dtype && single,
            "the {role} {:?} is not one {dtype}",
            object.name()
        );
        Ok(())
    }

    fn check_handover(
        &self,
        given: impl ExactSizeIterator<Item = ObjectId>,
        ports: &[Port],
    ) -> Result<()> {
        ensure!(
            given.len() == ports.len(),
            "a region takes {} values, but {} are given",
            ports.len(),
            given.len()
        );
        for (given, port) in given.zip(ports) {
            let given = &self.module[given];
            let taken = &self.module[port.object];
            let from = given.name();
            let to = taken.name();
            ensure!(
                given.element() == taken.element(),
                "{from:?} and the input {to:?} differ in type"
            );
            if let Some((found, expected)) = given.shape().zip(taken.shape()) {
                ensure!(
                    found == expected,
                    "the input {to:?} has the shape {expected}, but {from:?} has {found}"
                );
            }
        }
        Ok(())
    }
}

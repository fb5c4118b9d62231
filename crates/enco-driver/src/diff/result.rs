//! What a comparison has found.

use std::collections::HashMap;
use std::fmt;

use coco_ir::{Module, ObjectId};
use serde::Serialize;

/// The differences between a model and its reference. It displays as a table.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Diff {
    /// How many sets of inputs were run.
    pub samples: usize,
    /// Inputs that had to be converted, and then each tensor that both sides have, in the order of
    /// computation.
    pub tensors: Vec<Difference>,
    /// The outputs, from runs in which nothing else was looked at.
    pub outputs: Vec<Difference>,
    /// The first that is beyond the tolerance.
    pub first_departure: Option<Difference>,
    /// The one that adds most to the error.
    pub greatest_loss: Option<Difference>,
}

/// How one tensor differs from its reference, in real numbers and over all samples.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Difference {
    /// Its name.
    pub name: String,
    /// Its type and shape.
    #[serde(rename = "type")]
    pub ty: String,
    /// The reference's shape, if that is another. The errors are then infinite.
    pub other_shape: Option<Vec<usize>>,
    /// How many elements were compared.
    pub elements: usize,
    /// How many of them differ at all.
    pub unequal: usize,
    /// The largest magnitude in the reference.
    pub largest: f64,
    /// The largest difference of one element.
    pub worst: f64,
    /// The root mean square of the differences, as a share of that of the reference.
    pub error: f64,
    /// `error`, less the greatest among the tensors that it is computed from.
    pub added: f64,
    /// The share of the reference's elements that lie outside its quantised range.
    pub saturated: f64,
    /// Whether it is beyond the tolerance.
    pub departs: bool,
    /// For an output that has the shape of scores for classes.
    pub top1: Option<Top1>,
}

/// How often both sides pick the same class.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Top1 {
    /// The rows whose greatest score is in the same place.
    pub agreed: usize,
    /// All rows of all samples.
    pub rows: usize,
}

type Rows = Vec<(ObjectId, Difference)>;

impl Diff {
    /// Each difference comes with its tensor in `module`.
    pub(super) fn new(module: &Module, samples: usize, tensors: Rows, outputs: Rows) -> Self {
        let bag = |object: ObjectId| module[object].bag();
        let measured: HashMap<_, _> = tensors
            .iter()
            .map(|(object, row)| (bag(*object), row.error))
            .collect();
        // A tensor that was not compared hands on the error that it inherits.
        let mut inherited = HashMap::new();
        for instr in module
            .region_instrs(module.main())
            .map(|instr| &module[instr])
        {
            let errors = instr
                .inputs()
                .iter()
                .filter_map(|&x| measured.get(&bag(x)).or(inherited.get(&bag(x))));
            let error = errors.copied().fold(0.0, f64::max);
            inherited.extend(instr.outputs().iter().map(|&y| (bag(y), error)));
        }
        let [tensors, outputs] = [tensors, outputs].map(|rows| {
            let added = |(object, row): (ObjectId, Difference)| {
                let before = inherited.get(&bag(object)).copied().unwrap_or(0.0);
                Difference {
                    added: if before.is_finite() {
                        row.error - before
                    } else {
                        0.0
                    },
                    ..row
                }
            };
            rows.into_iter().map(added).collect::<Vec<_>>()
        });
        let all = || tensors.iter().chain(&outputs);
        let first_departure = all().find(|row| row.departs).cloned();
        let losses = all().rev().filter(|row| row.added > 0.0);
        let greatest_loss = losses.max_by(|a, b| a.added.total_cmp(&b.added)).cloned();
        Self {
            samples,
            tensors,
            outputs,
            first_departure,
            greatest_loss,
        }
    }
}

impl fmt::Display for Diff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self
            .tensors
            .iter()
            .chain(&self.outputs)
            .map(|row| row.ty.len())
            .max()
            .unwrap_or(0);
        writeln!(
            f,
            "{:>9} {:>9} {:>9} {:>9}  {:<width$}  tensor",
            "error", "added", "saturated", "worst", "type"
        )?;
        for (rows, kind) in [(&self.tensors, ""), (&self.outputs, "output ")] {
            for Difference {
                name,
                ty,
                worst,
                error,
                added,
                saturated,
                ..
            } in rows
            {
                let [error, added, saturated] =
                    [error, added, saturated].map(|share| 100.0 * share);
                writeln!(
                    f,
                    "{error:>8.3}% {added:>+8.3}% {saturated:>8.2}% {worst:>9.2e}  {ty:<width$}  {kind}{name:?}"
                )?;
            }
        }
        Ok(())
    }
}

/// As in `"sum": 3 of 8 elements differ, by up to 5.00e-1 where the largest is 4.00e0`.
impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            name,
            ty,
            elements,
            unequal,
            largest,
            worst,
            ..
        } = self;
        match &self.other_shape {
            Some(shape) => write!(
                f,
                "{name:?}: it is {ty}, but the reference has the shape {shape:?}"
            ),
            None => write!(
                f,
                "{name:?}: {unequal} of {elements} elements differ, by up to {worst:.2e} where the largest is {largest:.2e}"
            ),
        }
    }
}

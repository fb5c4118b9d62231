//! Runs a model beside a reference, and finds the tensors in which they differ.
//!
//! Looking at a tensor keeps it from being fused away, which may hide the very fault that is
//! sought. So each side runs twice: once as it is, for the outputs, and once opened up, for the
//! tensors inside.

mod pairing;
mod result;
mod tally;

use std::ops::ControlFlow;

use enco_lower::Watch;

use self::pairing::Pair;
pub use self::result::{Diff, Difference, Top1};
use self::tally::Tally;
use crate::session::arrange;
use crate::{Error, Input, Model, Output, Result, Session, Tensor, TensorType, reals};

/// A comparison in progress, which takes any number of samples.
///
/// ```
/// use enco::{Comparison, Input, Model, Options};
///
/// let model = Model::load("../../tests/models/shapes.tflite")?;
/// let reference = model.with_options(&Options::default().unoptimized(true))?;
/// let mut comparison = Comparison::new(&reference, &model)?;
/// comparison.add(&[Input::new(&[1, 32, 32, 3], &[7i8; 3072])])?;
/// assert_eq!(comparison.diff().first_departure, None);
/// # Ok::<(), enco::Error>(())
/// ```
pub struct Comparison {
    reference: Reference,
    candidate: Probe,
    pairs: Vec<Pair>,
    /// The candidate's outputs that the reference has too.
    outputs: Vec<usize>,
    tolerance: Option<f64>,
    samples: usize,
    /// For the candidate's inputs, the pairs and the outputs.
    tallies: [Vec<Tally>; 3],
}

enum Reference {
    Model(Box<Probe>),
    Saved(Values),
}

/// The tensors of the pairs, and the outputs.
type Values = [Vec<Tensor>; 2];

struct Probe {
    whole: Session,
    opened: Session,
}

impl Comparison {
    /// Compares two models: one under different options, or two files such as a float model and its
    /// quantised version. Outputs are paired by name if all can be, and else by position. Other
    /// tensors are paired by name.
    pub fn new(reference: &Model, candidate: &Model) -> Result<Self> {
        let counts = |model: &Model| (model.inputs().len(), model.outputs().len());
        if let (theirs, ours) = (counts(reference), counts(candidate))
            && theirs != ours
        {
            return Err(Error::Argument(format!(
                "the reference has {} inputs and {} outputs, but the other model has {} and {}",
                theirs.0, theirs.1, ours.0, ours.1
            )));
        }
        let pairs = pairing::with_model(reference, candidate);
        let probe = Probe::new(reference, pairs.iter().map(|pair| &*pair.theirs))?;
        let outputs = pairing::ports(reference.outputs(), candidate.outputs());
        Self::with(Reference::Model(Box::new(probe)), candidate, pairs, outputs)
    }

    /// Compares a model with tensors from elsewhere. Each has the name of one of its
    /// [tensors](Model::tensors), or is `output_0` and so on. A quantised tensor may come as its
    /// stored integers or as floats.
    pub fn with_saved(saved: &[(String, Tensor)], candidate: &Model) -> Result<Self> {
        let (inner, outer) = pairing::with_saved(saved, candidate)?;
        let (pairs, inner) = inner.into_iter().unzip();
        let (outputs, outer) = outer.into_iter().unzip();
        Self::with(Reference::Saved([inner, outer]), candidate, pairs, outputs)
    }

    fn with(
        reference: Reference,
        model: &Model,
        pairs: Vec<Pair>,
        outputs: Vec<usize>,
    ) -> Result<Self> {
        let candidate = Probe::new(model, pairs.iter().map(|pair| &*pair.ours))?;
        let tallies = [model.inputs().len(), pairs.len(), outputs.len()]
            .map(|count| vec![Tally::default(); count]);
        Ok(Self {
            reference,
            candidate,
            pairs,
            outputs,
            tolerance: None,
            samples: 0,
            tallies,
        })
    }

    /// How far an element may be off, as a share of the largest in the reference's tensor. Unless
    /// this is set, integers must be identical, float16 may be off by 1e-2, and all else by 1e-4.
    #[must_use]
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self {
            tolerance: Some(tolerance),
            ..self
        }
    }

    /// Runs both sides from their first state on the reference's inputs, which are quantised anew
    /// where the other model takes another type.
    pub fn add(&mut self, inputs: &[Input<'_>]) -> Result<()> {
        self.add_watched(inputs, &mut |_| ControlFlow::Continue(()))
    }

    /// As [`add`](Self::add), with each run watched as by [`Session::run_watched`].
    pub fn add_watched(&mut self, inputs: &[Input<'_>], watch: &mut Watch<'_>) -> Result<()> {
        let (converted, [inner, outer]) = match &mut self.reference {
            Reference::Model(probe) => {
                let values = probe.run(inputs, watch)?;
                let from = probe.whole.model();
                let to = self.candidate.whole.model();
                (
                    Some(convert(inputs, from, to, &mut self.tallies[0])?),
                    values,
                )
            }
            Reference::Saved(values) => (None, values.clone()),
        };
        let converted: Option<Vec<_>> = converted
            .as_ref()
            .map(|tensors| tensors.iter().map(Input::from).collect());
        let inputs = converted.as_deref().unwrap_or(inputs);
        let [found, outputs] = self.candidate.run(inputs, watch)?;

        let tolerance = self.tolerance;
        let tally = |pair: &Pair, expected, found: &Tensor| {
            Tally::of(expected, &pair.typed(found), tolerance)
        };
        let mut tensors: Vec<_> = self
            .pairs
            .iter()
            .zip(&inner)
            .zip(&found)
            .map(|((pair, expected), found)| tally(pair, expected, found))
            .collect();
        let outputs: Vec<_> = self
            .outputs
            .iter()
            .zip(&outer)
            .map(|(&n, expected)| Tally::of(expected, &outputs[n], tolerance))
            .collect();
        if outputs.iter().any(Tally::departs) && !tensors.iter().any(Tally::departs) {
            // Opening the model has hidden the fault. Cut off at one tensor, all before that is
            // fused as usual.
            for ((pair, expected), slot) in self.pairs.iter().zip(&inner).zip(&mut tensors) {
                let mut cut = self
                    .candidate
                    .whole
                    .model()
                    .with_outputs(&[&pair.ours])?
                    .session();
                *slot = tally(
                    pair,
                    expected,
                    &cut.run_watched(inputs, &mut *watch)?[0].to_tensor()?,
                );
                if slot.departs() {
                    break;
                }
            }
        }
        for (totals, tallies) in self.tallies[1..].iter_mut().zip([tensors, outputs]) {
            totals
                .iter_mut()
                .zip(tallies)
                .for_each(|(total, tally)| total.merge(tally));
        }
        self.samples += 1;
        Ok(())
    }

    /// The differences over all samples so far.
    pub fn diff(&self) -> Diff {
        let model = self.candidate.whole.model();
        let [inputs, pairs, outputs] = &self.tallies;
        let module = &model.0.source.module;
        let inputs = model
            .inputs()
            .iter()
            .zip(inputs)
            .filter(|(_, tally)| !tally.is_empty());
        let inputs = inputs.filter_map(|(port, tally)| {
            let object = module
                .inputs()
                .iter()
                .find(|declared| declared.name == port.name)?
                .object;
            // Rounding an input is no departure of the model's.
            Some((
                object,
                Difference {
                    departs: false,
                    top1: None,
                    ..tally.difference(&port.name)
                },
            ))
        });
        let pairs = self.pairs.iter().zip(pairs);
        let pairs = pairs.map(|(pair, tally)| {
            (
                pair.object,
                Difference {
                    top1: None,
                    ..tally.difference(&pair.theirs)
                },
            )
        });
        let outputs = self.outputs.iter().zip(outputs);
        let outputs = outputs.map(|(&n, tally)| {
            (
                module.outputs()[n].object,
                tally.difference(&model.outputs()[n].name),
            )
        });
        Diff::new(
            module,
            self.samples,
            inputs.chain(pairs).collect(),
            outputs.collect(),
        )
    }
}

impl Probe {
    fn new<'a>(model: &Model, names: impl Iterator<Item = &'a str>) -> Result<Self> {
        Ok(Self {
            whole: model.session(),
            opened: model.with_outputs(&names.collect::<Vec<_>>())?.session(),
        })
    }

    fn run(&mut self, inputs: &[Input<'_>], watch: &mut Watch<'_>) -> Result<Values> {
        let mut run = |session: &mut Session| {
            session.reset();
            session
                .run_watched(inputs, &mut *watch)?
                .iter()
                .map(Output::to_tensor)
                .collect::<Result<_>>()
        };
        Ok([run(&mut self.opened)?, run(&mut self.whole)?])
    }
}

/// The inputs of `from` as those of `to`, in order. What that costs goes into `tallies`.
fn convert(
    inputs: &[Input<'_>],
    from: &Model,
    to: &Model,
    tallies: &mut [Tally],
) -> Result<Vec<Tensor>> {
    let mut order = Vec::new();
    arrange(from, inputs, &mut order)?;
    let sources = pairing::ports(to.inputs(), from.inputs());
    let converted = to
        .inputs()
        .iter()
        .zip(sources)
        .zip(tallies)
        .map(|((port, n), tally)| {
            let source = &from.inputs()[n];
            let given = inputs[order[n]].to_tensor()?;
            if (source.dtype, &source.quant) == (port.dtype, &port.quant) {
                return Ok(given);
            }
            let given = given.with_type(TensorType {
                quant: source.quant.clone(),
                ..given.ty().clone()
            })?;
            let converted = port.encode(given.shape().clone(), &reals::decode(&given))?;
            tally.merge(Tally::of(&given, &converted, None));
            Ok(converted)
        });
    converted.collect()
}

//! The quantised file beside the float one, on samples that were held back.

use std::time::{Duration, Instant};

use enco::{Input, Model, Output, Session, Shape, Tensor};

use crate::network::{LayerKind, Network, Value};
use crate::samples::Sample;
use crate::survey::{Sink, Survey};
use crate::workers::Workers;
use crate::{Result, Stage};

/// How long the two models take turns to be timed.
const TIMING: Duration = Duration::from_millis(300);

/// A dense layer with this many outputs scores a vocabulary, in each of its rows.
const LEAST_VOCABULARY: usize = 1000;

pub(crate) struct Outcome {
    pub(crate) error: f64,
    pub(crate) top1_agreement: Option<f64>,
}

/// The totals of one sink.
#[derive(Clone, Default)]
struct Tally {
    /// For each of the sink's energies: the squared error, and the squares of the float values.
    squares: Vec<[f64; 2]>,
    rows: usize,
    agreed: usize,
}

pub(crate) fn compare(
    network: &Network,
    survey: &Survey,
    models: [&Model; 2],
    samples: &[Sample],
    workers: &mut Workers<'_>,
) -> Result<Outcome> {
    let sinks = &survey.sinks;
    let names: Vec<_> = sinks
        .iter()
        .map(|sink| &network.operands[sink.operand].name)
        .collect();
    let mut float = models[0].with_outputs(&names)?.session();
    let mut quantised = models[1].with_outputs(&names)?.session();
    let mut tallies = vec![Tally::default(); sinks.len()];
    for (n, sample) in samples.iter().enumerate() {
        let pairs = run(&mut float, sample)?
            .iter()
            .zip(run(&mut quantised, sample)?);
        for ((tally, sink), (exact, found)) in tallies.iter_mut().zip(sinks).zip(pairs) {
            tally.add(network, sink, exact, found)?;
        }
        workers.report(Stage::Checking, n + 1, samples.len())?;
    }
    // Beside other outputs, a row of numbers is as likely to be a box.
    let scored = tallies
        .first()
        .filter(|tally| tallies.len() == 1 && tally.rows > 0);
    Ok(Outcome {
        error: tallies.iter().map(Tally::error).fold(0.0, f64::max),
        top1_agreement: scored.map(|tally| tally.agreed as f64 / tally.rows as f64),
    })
}

impl Tally {
    fn add(
        &mut self,
        network: &Network,
        sink: &Sink,
        exact: &Output,
        found: &Output,
    ) -> Result<()> {
        let found = found.reals()?;
        let exact = Value::of(exact)?;
        let channels = match sink.energies.len() {
            1 => Default::default(),
            _ => network.operands[sink.operand].channels,
        };
        self.squares.resize(channels.count, [0.0; 2]);
        let mut others = found.iter();
        exact.for_each(channels, |channel, y| {
            let difference = f64::from(y) - others.next().unwrap_or(&0.0);
            if y.is_finite() {
                self.squares[channel][0] += if difference.is_nan() {
                    f64::INFINITY
                } else {
                    difference.powi(2)
                };
                self.squares[channel][1] += f64::from(y).powi(2);
            }
        });

        if let Some(classes) = classes(network, sink, exact.dims()) {
            for (exact, found) in exact.floats().chunks(classes).zip(found.chunks(classes)) {
                self.rows += 1;
                self.agreed += usize::from(best(exact) == best(found));
            }
        }
        Ok(())
    }

    fn error(&self) -> f64 {
        let measured = self.squares.iter().filter(|[_, energy]| *energy > 0.0);
        measured
            .map(|[error, energy]| (error / energy).sqrt())
            .fold(0.0, f64::max)
    }
}

/// If the sink is an output whose channels can be scores for classes: their number.
fn classes(network: &Network, sink: &Sink, dims: &[usize]) -> Option<usize> {
    let operand = &network.operands[sink.operand];
    let layer = network
        .producer(sink.operand)
        .and_then(|node| node.layer.as_ref());
    let dense = layer.filter(|layer| matches!(layer.kind, LayerKind::Dense));
    let vocabulary = dense
        .map(|layer| layer.filters())
        .filter(|&filters| filters >= LEAST_VOCABULARY);
    let is_whole = operand.is_output && sink.energies.len() == 1;
    let classes = enco::classes(dims).or(vocabulary);
    classes.filter(|&classes| is_whole && classes == operand.channels.count)
}

/// The first of the greatest.
fn best<T: PartialOrd>(scores: &[T]) -> usize {
    (0..scores.len()).fold(0, |best, n| if scores[n] > scores[best] { n } else { best })
}

/// The least milliseconds of each model.
pub(crate) fn times(models: [&Model; 2], sample: &Sample) -> Result<[f64; 2]> {
    let mut sessions = models.map(Model::session);
    let tensors = [inputs(models[0], sample)?, inputs(models[1], sample)?];
    let mut least = [f64::MAX; 2];
    let start = Instant::now();
    // The first round packs the weights.
    for round in 0.. {
        for n in 0..2 {
            let inputs: Vec<_> = tensors[n].iter().map(Input::from).collect();
            let before = Instant::now();
            sessions[n].run(&inputs)?;
            least[n] = least[n].min(1e3 * before.elapsed().as_secs_f64());
        }
        if round > 0 && start.elapsed() > TIMING {
            break;
        }
    }
    Ok(least)
}

fn run<'a>(session: &'a mut Session, sample: &Sample) -> Result<&'a [Output]> {
    let tensors = inputs(session.model(), sample)?;
    Ok(session.run(&tensors.iter().map(Input::from).collect::<Vec<_>>())?)
}

/// The sample, quantised where the model's inputs are.
fn inputs(model: &Model, sample: &Sample) -> Result<Vec<Tensor>> {
    let convert = |(port, value): (&enco::Port, &Value)| {
        if port.quant.is_none() {
            return Ok(value.input().to_tensor()?);
        }
        let reals: Vec<_> = value.floats().iter().map(|&x| f64::from(x)).collect();
        Ok(port.encode(Shape::new(value.dims())?, &reals)?)
    };
    model.inputs().iter().zip(sample).map(convert).collect()
}

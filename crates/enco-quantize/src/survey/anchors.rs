//! Measures how far noise in some tensors really reaches.
//!
//! Carried back layer by layer, an estimate drifts: noise that has been through a layer is no longer
//! independent, and trained weights cancel much of it. So a sample goes through the network with a
//! copy for each *anchor*, in which that tensor alone is rounded.

use std::collections::HashMap;

use super::{Sink, Statistics, probe};
use crate::network::{ByOperand, Network, OperandId, Stream, run};
use crate::samples::Sample;
use crate::workers::Workers;
use crate::{Result, Stage};

/// The steps into which each channel's range is cut. On a grid, most have about as many.
const STEPS: f32 = 100.0;

/// What rounding an operand does.
pub(super) struct Anchor {
    /// Of each channel.
    pub(super) steps: Vec<f32>,
    /// The outputs' squared relative error.
    pub(super) error: f64,
}

/// For the inputs of up to `most` layers, evenly spread.
pub(super) fn measure(
    network: &Network,
    statistics: &ByOperand<Statistics>,
    sinks: &[Sink],
    samples: &[Sample],
    most: usize,
    workers: &mut Workers<'_>,
) -> Result<HashMap<OperandId, Anchor>> {
    let layers = network.nodes.iter().filter(|node| node.layer.is_some());
    let mut ids: Vec<_> = layers.map(|node| node.inputs[0]).collect();
    ids.sort_unstable();
    ids.dedup();
    let ids: Vec<_> = ids
        .iter()
        .copied()
        .step_by(ids.len().div_ceil(most))
        .collect();
    let anchor = |&id: &OperandId| {
        let steps = statistics[id]
            .channels
            .iter()
            .map(|channel| ((channel.max - channel.min) / STEPS).max(f32::MIN_POSITIVE));
        (
            id,
            Anchor {
                steps: steps.collect(),
                error: 0.0,
            },
        )
    };
    let mut anchors: HashMap<_, _> = ids.iter().map(anchor).collect();

    let copies = network.affordable_copies();
    let passes: Vec<_> = samples
        .iter()
        .flat_map(|sample| ids.chunks(copies).map(move |ids| (sample, ids)))
        .collect();
    for (number, &(sample, ids)) in passes.iter().enumerate() {
        let mut pass = Pass {
            network,
            ids,
            anchors: &anchors,
            started: Vec::new(),
        };
        let mut stream = Stream::new(network, std::slice::from_ref(sample));
        pass.start(&mut stream, &network.inputs);
        let mut errors = vec![0.0; ids.len()];
        for (id, node) in network.nodes.iter_enumerated() {
            let results = workers.run(|| run(&network.model(node)?, &stream.inputs(node)))?;
            for (y, values) in node.outputs.iter().zip(&results) {
                if let Some(sink) = sinks.iter().find(|sink| sink.operand == *y) {
                    for (error, copy) in errors.iter_mut().zip(values[1..].chunks(1)) {
                        *error +=
                            sink.error(&probe::mean_square_differences(network, *y, values, copy));
                    }
                }
            }
            stream.advance(id, results);
            pass.start(&mut stream, &node.outputs);
            workers.report(
                Stage::Weighing,
                number * network.nodes.len() + usize::from(id) + 1,
                passes.len() * network.nodes.len(),
            )?;
        }
        for (id, error) in pass.started.into_iter().zip(errors) {
            anchors
                .entry(id)
                .and_modify(|anchor| anchor.error += error / samples.len() as f64);
        }
    }
    Ok(anchors)
}

/// One sample on its way, with a copy for each of `ids` that it has come to.
struct Pass<'a> {
    network: &'a Network,
    ids: &'a [OperandId],
    anchors: &'a HashMap<OperandId, Anchor>,
    started: Vec<OperandId>,
}

impl Pass<'_> {
    fn start(&mut self, stream: &mut Stream<'_>, computed: &[OperandId]) {
        for &id in computed.iter().filter(|id| self.ids.contains(id)) {
            let channels = self.network.operands[id].channels;
            let round = |x: f32, step: f32| (x / step).round() * step;
            stream.fork(id, |value| {
                value.map(channels, &self.anchors[&id].steps, round)
            });
            self.started.push(id);
        }
    }
}

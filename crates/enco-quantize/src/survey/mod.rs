//! What the samples show of the float network.
//!
//! Rounding is taken as independent noise. The *sensitivity* of a channel is the squared relative
//! error at the outputs for a unit of variance in each of its elements. It is carried back from the
//! outputs node by node, through a layer by its squared weights and through any other node by a gain
//! that is measured. At the inputs of layers it is set right by [`anchors`].

mod anchors;
mod probe;
mod ranges;
mod sinks;
mod statistics;

use std::collections::HashMap;

use enco::Model;
use nncc_core::op::Clamp;

use self::anchors::Anchor;
use self::probe::{Carried, Gains};
pub(crate) use self::sinks::Sink;
pub(crate) use self::statistics::Statistics;
use crate::network::{ByNode, ByOperand, Network, Node, NodeId, OperandId, Value, Visit};
use crate::samples::Sample;
use crate::workers::Workers;
use crate::{Error, Result, Stage};

/// Each channel is given this share of the mean sensitivity on top of its own, since a few samples
/// may leave it idle.
const IDLE_SHARE: f64 = 0.01;

/// The most that a survey runs.
pub(crate) struct Effort {
    samples: usize,
    anchors: usize,
    anchor_samples: usize,
}

impl Effort {
    pub(crate) const FOR_ACTIVATIONS: Self = Self {
        samples: usize::MAX,
        anchors: 96,
        anchor_samples: 4,
    };

    /// Where only weights are quantised, the survey merely ranks the layers.
    pub(crate) const FOR_WEIGHTS: Self = Self {
        samples: 2,
        anchors: 16,
        anchor_samples: 1,
    };
}

pub(crate) struct Survey {
    pub(crate) statistics: ByOperand<Statistics>,
    /// Of each channel.
    pub(crate) sensitivities: ByOperand<Vec<f64>>,
    /// The part of that which goes through each node, for each of its inputs.
    pub(crate) passed: ByNode<Vec<Vec<f64>>>,
    /// Values beyond these bounds have the same effect as the bounds.
    pub(crate) relevant: ByOperand<Clamp>,
    /// For each channel of a rectified layer, the deviation of its sums. One that the samples seldom
    /// switch on may go that much further.
    least_spans: ByOperand<Vec<f32>>,
    pub(crate) carried: ByNode<Carried>,
    pub(crate) sinks: Vec<Sink>,
    /// The nodes that join tensors which cannot share a scale, and those after them.
    pub(crate) mixers: Vec<NodeId>,
}

struct Collector<'a> {
    network: &'a Network,
    statistics: ByOperand<Statistics>,
    gains: ByNode<Gains>,
    carried: ByNode<Carried>,
}

impl Visit for Collector<'_> {
    fn operand(&mut self, id: OperandId, values: &[Value]) -> Result<()> {
        let operand = &self.network.operands[id];
        let statistics = &mut self.statistics[id];
        statistics.add(values, operand.channels);
        if statistics.has_nan {
            let name = &operand.name;
            return Err(Error::Argument(format!(
                "the float model computes NaN in {name:?}; check that the samples are scaled as it expects"
            )));
        }
        Ok(())
    }

    fn node(
        &mut self,
        id: NodeId,
        model: &Model,
        inputs: &[&[Value]],
        outputs: &[Vec<Value>],
    ) -> Result<()> {
        let node = &self.network.nodes[id];
        if node.layer.is_none() {
            self.gains[id] = probe::gains(self.network, node, model, inputs, outputs);
            self.carried[id] = probe::carried(self.network, node, model, inputs);
        }
        Ok(())
    }
}

impl Survey {
    pub(crate) fn new(
        network: &Network,
        samples: &[Sample],
        effort: &Effort,
        workers: &mut Workers<'_>,
    ) -> Result<Self> {
        let first = |count: usize| &samples[..count.min(samples.len())];
        let mut collector = Collector {
            network,
            statistics: network.operands.iter().map(Statistics::new).collect(),
            gains: vec![Gains::default(); network.nodes.len()].into(),
            carried: vec![Carried::default(); network.nodes.len()].into(),
        };
        network.visit(
            first(effort.samples),
            &mut collector,
            Stage::Measuring,
            workers,
        )?;
        let Collector {
            statistics,
            gains,
            carried,
            ..
        } = collector;
        let (sinks, mixers) = sinks::find(network, &statistics);
        if sinks.is_empty() {
            return Err(Error::Argument("no float32 output of the model is other than zero on these samples, so no error can be measured".into()));
        }
        let anchors = anchors::measure(
            network,
            &statistics,
            &sinks,
            first(effort.anchor_samples),
            effort.anchors,
            workers,
        )?;
        let mut survey = Self {
            sensitivities: network
                .operands
                .iter()
                .map(|operand| vec![0.0; operand.channels.count])
                .collect(),
            passed: vec![Vec::new(); network.nodes.len()].into(),
            relevant: network.by_operand(Clamp::NONE),
            least_spans: network
                .operands
                .keys()
                .map(|id| ranges::least_spans(network, &statistics, id).unwrap_or_default())
                .collect(),
            statistics,
            carried,
            sinks,
            mixers,
        };
        survey.find_sensitivities(network, &gains, &anchors);
        survey.find_relevant_ranges(network);
        Ok(survey)
    }

    fn find_sensitivities(
        &mut self,
        network: &Network,
        gains: &ByNode<Gains>,
        anchors: &HashMap<OperandId, Anchor>,
    ) {
        for sink in &self.sinks {
            let sensitivities = &mut self.sensitivities[sink.operand];
            let count = sensitivities.len() as f64;
            for (sensitivity, energy) in sensitivities.iter_mut().zip(sink.energies.iter().cycle())
            {
                *sensitivity = 1.0 / (count * energy);
            }
        }
        for (id, node) in network.nodes.iter_enumerated().rev() {
            node.outputs
                .iter()
                .for_each(|&y| self.anchor(network, y, anchors));
            for (n, &x) in node.inputs.iter().enumerate() {
                let mut passed = vec![0.0; network.operands[x].channels.count];
                if node.layer.is_none() {
                    for (&y, gains) in node.outputs.iter().zip(&gains[id][n]) {
                        add_through_gains(&mut passed, &self.sensitivities[y], gains);
                    }
                } else if n == 0 {
                    self.add_through_layer(&mut passed, network, node);
                }
                let idle = IDLE_SHARE * passed.iter().sum::<f64>() / passed.len() as f64;
                for (total, passed) in self.sensitivities[x].iter_mut().zip(&mut passed) {
                    *passed = (*passed + idle) / (1.0 + IDLE_SHARE);
                    *total += *passed;
                }
                self.passed[id].push(passed);
            }
        }
        network
            .inputs
            .iter()
            .for_each(|&x| self.anchor(network, x, anchors));
    }

    /// Scales an operand's sensitivities to what has been measured, if anything has.
    fn anchor(&mut self, network: &Network, id: OperandId, anchors: &HashMap<OperandId, Anchor>) {
        let Some(anchor) = anchors.get(&id) else {
            return;
        };
        let ratio =
            anchor.error / self.rounding_cost(id, &self.sensitivities[id], 1.0, &anchor.steps);
        if !ratio.is_normal() {
            return;
        }
        self.sensitivities[id]
            .iter_mut()
            .for_each(|sensitivity| *sensitivity *= ratio);
        for &reader in &network.operands[id].readers {
            let paths = network.nodes[reader]
                .inputs
                .iter()
                .zip(&mut self.passed[reader]);
            paths
                .filter(|(x, _)| **x == id)
                .flat_map(|(_, passed)| passed)
                .for_each(|passed| *passed *= ratio);
        }
    }

    fn add_through_layer(&self, passed: &mut [f64], network: &Network, node: &Node) {
        let layer = node.layer.as_ref().expect("it is a layer");
        let is_by_channel = layer.tells_apart(network.operands[node.inputs[0]].channels);
        let channels: Vec<_> = (0..if is_by_channel { passed.len() } else { 1 }).collect();
        for (filter, sensitivity) in self.of_filters(node).into_iter().enumerate() {
            for (&weight, &channel) in layer
                .weights
                .row(filter)
                .iter()
                .zip(layer.along_filter(filter, &channels))
            {
                passed[channel] += sensitivity * f64::from(weight * weight);
            }
        }
        if !is_by_channel {
            passed.fill(passed[0] / passed.len() as f64);
        }
    }

    /// The sensitivity of each of a layer's sums, before its clamp.
    pub(crate) fn of_filters(&self, node: &Node) -> Vec<f64> {
        let filters = node.layer.as_ref().map_or(0, |layer| layer.filters());
        let y = node.outputs[0];
        let channels = self.sensitivities[y]
            .iter()
            .zip(&self.statistics[y].channels);
        let share = self.sensitivities[y].len() as f64 / filters as f64;
        let of_channels =
            channels.map(|(sensitivity, channel)| share * sensitivity * channel.active_share());
        of_channels.cycle().take(filters).collect()
    }

    /// What rounding an operand to steps of `scale` times its factors adds to the squared error,
    /// along the paths that have these sensitivities.
    pub(crate) fn rounding_cost(
        &self,
        id: OperandId,
        sensitivities: &[f64],
        scale: f32,
        factors: &[f32],
    ) -> f64 {
        let channels = self.statistics[id]
            .channels
            .iter()
            .zip(factors.iter().cycle());
        let variances = channels
            .map(|(channel, factor)| channel.active_share() * rounding_variance(scale * factor));
        variances
            .zip(sensitivities)
            .map(|(variance, sensitivity)| variance * sensitivity)
            .sum()
    }
}

/// That of an error which is spread evenly over a step.
pub(crate) fn rounding_variance(step: f32) -> f64 {
    f64::from(step).powi(2) / 12.0
}

/// Where a node keeps the number of channels, each is taken to reach only itself.
fn add_through_gains(passed: &mut [f64], sensitivities: &[f64], gains: &[f64]) {
    let reached = sensitivities
        .iter()
        .zip(gains)
        .map(|(sensitivity, gain)| sensitivity * gain);
    if passed.len() == sensitivities.len() {
        passed
            .iter_mut()
            .zip(reached)
            .for_each(|(passed, reached)| *passed += reached);
    } else {
        let share = reached.sum::<f64>() / passed.len() as f64;
        passed.iter_mut().for_each(|passed| *passed += share);
    }
}

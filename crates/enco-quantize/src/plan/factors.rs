//! A factor for each channel, which evens out the channels of a tensor before it is rounded.

use std::sync::Arc;

use nncc_core::op::{Clamp, Unary};
use rayon::prelude::*;

use super::classes::{Class, Classes, Restored, size};
use super::costs::weight_cost;
use super::evening::{self, Member};
use super::grids::{STEPS, range_after};
use super::{Grid, Plan};
use crate::formats::Style;
use crate::network::{ByOperand, Network, Node, NodeId, OperandId};
use crate::survey::Survey;

/// The powers to which the channels' amplitudes are raised. With 1 all channels fill the grid, which
/// may leave the next layer's weights uneven.
const STRENGTHS: [f32; 5] = [0.25, 0.5, 0.7, 0.85, 1.0];

/// No amplitude counts as less than this share of the median. That of a channel which the samples
/// use unsteadily counts as up to the median itself, since the next input may use it more.
const LEAST_OF_MEDIAN: f32 = 0.02;

/// Factors must lower their class's cost by this share.
const LEAST_GAIN: f64 = 0.1;

/// For each percent that they add to a run, they must lower the network's cost by so many.
const PRICE: f64 = 1.0;

/// A pass over an element takes about as long as so many of a layer's products.
const PRODUCTS_PER_PASS: usize = 16;

#[derive(Clone)]
pub(crate) struct Factors {
    /// The greatest magnitude is 1. Where a file needs them as a constant, a grid has them exactly.
    pub(crate) values: Arc<[f32]>,
    /// Whether the operand is computed divided. Else it is divided as it is quantised.
    pub(crate) is_folded: bool,
    pub(super) restored: Option<Restored>,
}

struct Choice {
    class: Class,
    factors: Vec<f32>,
    cost: f64,
    plain_cost: f64,
}

pub(super) fn choose(
    network: &Network,
    survey: &Survey,
    plan: &Plan,
) -> ByOperand<Option<Factors>> {
    let classes = Classes::new(network, survey, plan);
    let choices: Vec<_> = classes
        .all()
        .into_par_iter()
        .map(|class| classes.best(class))
        .collect();

    let mut factors = network.by_operand(None);
    let total: f64 = choices.iter().map(|choice| choice.cost).sum();
    let work: usize = network.nodes.iter().map(|node| work(network, node)).sum();
    for Choice {
        mut class,
        factors: values,
        cost,
        plain_cost,
    } in choices
    {
        let price = PRICE * total * class.added_work as f64 / work as f64;
        if plain_cost - cost > price.max(LEAST_GAIN * plain_cost) {
            let values: Arc<[f32]> = values.into();
            for id in class.members {
                let restored = class.restored.remove(&id);
                factors[id] = Some(Factors {
                    values: values.clone(),
                    is_folded: classes.can_fold[id],
                    restored,
                });
            }
        }
    }
    factors
}

/// Roughly what a node takes, in passes over an element.
fn work(network: &Network, node: &Node) -> usize {
    let products = node.layer.as_ref().map_or(0, |layer| layer.weights.ncols());
    size(network, node.outputs[0]) * (PRODUCTS_PER_PASS + products) / PRODUCTS_PER_PASS
}

impl Classes<'_> {
    fn best(&self, class: Class) -> Choice {
        let count = self.network.operands[class.members[0]].channels.count;
        let plain = vec![1.0; count];
        let plain_cost = self.cost(&class, &plain);
        let weights = self.greatest_weights(&class);
        let mut best = (plain_cost, plain);
        let amplitudes = self.amplitudes(&class);
        let restoring_cost = self.restoring_cost(&class);
        for strength in STRENGTHS {
            // The second also evens out the weights, as SmoothQuant does.
            for weight_strength in [0.0, 1.0 - strength] {
                let factor = |(amplitude, weight): (&f32, &f32)| {
                    (amplitude.abs().powf(strength) / weight.powf(weight_strength))
                        .copysign(*amplitude)
                };
                let factors = self.admissible(
                    &class,
                    amplitudes.iter().zip(&weights).map(factor).collect(),
                );
                let cost = self.cost(&class, &factors) + restoring_cost;
                if cost < best.0 {
                    best = (cost, factors);
                }
            }
        }
        Choice {
            class,
            factors: best.1,
            cost: best.0,
            plain_cost,
        }
    }

    /// The factors that would be best if weights were not rounded.
    fn amplitudes(&self, class: &Class) -> Vec<f32> {
        let Self {
            network, survey, ..
        } = *self;
        let member = |id: OperandId| {
            let channels = survey.sensitivities[id]
                .iter()
                .zip(&survey.statistics[id].channels);
            Member {
                ranges: survey
                    .expected_ranges(network, id)
                    .map(|range| range.map(f32::abs))
                    .collect(),
                weights: channels
                    .map(|(sensitivity, channel)| sensitivity * channel.active_share())
                    .collect(),
            }
        };
        let may_flip = |&id: &OperandId| {
            let producer = network.operands[id].producer.filter(|_| self.can_fold[id]);
            network.operands[id].constant.is_some()
                || producer.is_some_and(|id| {
                    let node = &network.nodes[id];
                    let is_spelled_out = node.function() == Some(Unary::HardSwish)
                        || network.addend_of_rows(node).is_some();
                    node.clamp() == Clamp::NONE
                        && (node.layer.is_some() || is_spelled_out || survey.carried[id].is_odd)
                })
        };
        let members: Vec<_> = self.quantised(class).map(member).collect();
        let factors = evening::factors(&members, class.members.iter().all(may_flip));
        let unsteadiness = |channel: usize| {
            let members = self
                .quantised(class)
                .map(|id| self.survey.statistics[id].channels[channel].unsteadiness());
            members.fold(1.0, f32::min)
        };
        floored(factors, unsteadiness)
    }

    /// For each channel, the greatest weight that it meets, as a share of that weight's filter.
    fn greatest_weights(&self, class: &Class) -> Vec<f32> {
        let channels: Vec<_> =
            (0..self.network.operands[class.members[0]].channels.count).collect();
        let mut greatest = vec![0f32; channels.len()];
        for layer in class
            .readers
            .iter()
            .filter_map(|&id| self.network.nodes[id].layer.as_ref())
        {
            for (filter, row) in layer.weights.rows().into_iter().enumerate() {
                let peak = row.fold(f32::MIN_POSITIVE, |peak, weight| peak.max(weight.abs()));
                for (weight, &channel) in row.iter().zip(layer.along_filter(filter, &channels)) {
                    greatest[channel] = greatest[channel].max(weight.abs() / peak);
                }
            }
        }
        floored(greatest, |_| 0.0)
    }

    /// A ceiling such as ReLU6's stays as it is, and so must not come to cut a channel short.
    fn admissible(&self, class: &Class, mut factors: Vec<f32>) -> Vec<f32> {
        let greatest = factors
            .iter()
            .map(|factor| factor.abs())
            .fold(0.0, f32::max);
        factors.iter_mut().for_each(|factor| *factor /= greatest);
        for &id in class.members.iter().filter(|&&id| self.can_fold[id]) {
            let ceiling = self
                .network
                .producer(id)
                .map_or(f32::INFINITY, |node| node.clamp().max);
            for (factor, channel) in factors
                .iter_mut()
                .zip(&self.survey.statistics[id].channels)
                .filter(|_| ceiling.is_finite())
            {
                *factor = factor
                    .max(channel.expected_range()[1].max(channel.max) / ceiling)
                    .min(1.0);
            }
        }
        if self.network.style == Style::Integer && class.added_work > 0 {
            let step = Grid::of_factors(&factors).scale;
            for factor in &mut factors {
                // The greatest is a whole number of steps already, but for rounding.
                let steps = (factor.abs() / step - 1e-3).ceil().max(1.0);
                *factor = (steps * step).copysign(*factor);
            }
        }
        factors
    }

    fn restoring_cost(&self, class: &Class) -> f64 {
        let mut cost = 0.0;
        for (&id, Restored { readers, grid }) in &class.restored {
            for &reader in readers {
                let paths = self.network.nodes[reader]
                    .inputs
                    .iter()
                    .zip(&self.survey.passed[reader]);
                let passed = paths.filter(|(x, _)| **x == id).map(|(_, passed)| passed);
                cost += passed
                    .map(|passed| self.survey.rounding_cost(id, passed, grid.scale, &[1.0]))
                    .sum::<f64>();
            }
        }
        cost
    }

    fn cost(&self, class: &Class, factors: &[f32]) -> f64 {
        let Self {
            network, survey, ..
        } = *self;
        let of_operand = |id| {
            let [low, high] = range_after(survey.expected_ranges(network, id), factors);
            survey.rounding_cost(id, &survey.sensitivities[id], (high - low) / STEPS, factors)
        };
        let of_layer = |&id: &NodeId| {
            weight_cost(
                survey,
                &network.nodes[id],
                factors,
                self.plan.precisions[id],
            )
        };
        self.quantised(class)
            .map(of_operand)
            .chain(class.readers.iter().map(of_layer))
            .sum()
    }
}

/// Raises each magnitude to its share of their median.
fn floored(mut values: Vec<f32>, share: impl Fn(usize) -> f32) -> Vec<f32> {
    let mut used: Vec<_> = values
        .iter()
        .map(|value| value.abs())
        .filter(|&value| value > 0.0)
        .collect();
    used.sort_by(f32::total_cmp);
    let median = used.get(used.len() / 2).unwrap_or(&1.0);
    for (n, value) in values.iter_mut().enumerate() {
        *value = value
            .abs()
            .max(median * share(n).max(LEAST_OF_MEDIAN))
            .copysign(*value);
    }
    values
}

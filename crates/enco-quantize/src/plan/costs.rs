//! Estimates of what each rounding adds to the outputs' squared relative error.

use std::collections::BTreeSet;

use super::{Plan, Precision};
use crate::Loss;
use crate::fit::BLOCK;
use crate::formats::{Rule, Style};
use crate::network::{ByNode, ByOperand, Network, Node, NodeId, OperandId};
use crate::survey::{Survey, rounding_variance};

/// The share of the weights' rounding noise that is left once their errors compensate each other.
const UNCOMPENSATED: f64 = 0.5;

/// After the last layers, a tensor whose rounding alone is an error of 10% has parts that cannot
/// share a scale.
const RUINOUS: f64 = 0.01;

/// With QDQ, running sums, products and pools on bytes may add this share to what the layers cost.
const ALLOWANCE: f64 = 0.3;

/// Nodes that get more bits together.
pub(crate) struct Widening {
    pub(super) nodes: Vec<NodeId>,
}

pub(crate) struct Costs {
    of_operands: ByOperand<f64>,
    /// The part of those that goes through each node.
    of_inputs: ByNode<f64>,
    of_weights: ByNode<f64>,
}

/// For a layer whose input has these factors.
pub(super) fn weight_cost(
    survey: &Survey,
    node: &Node,
    factors: &[f32],
    precision: Precision,
) -> f64 {
    let Some(layer) = &node.layer else {
        return 0.0;
    };
    let (block, levels) = match precision {
        Precision::Float => return 0.0,
        Precision::Bytes => (usize::MAX, f32::from(i8::MAX)),
        Precision::Blocks(bits) => (BLOCK, (1 << (bits - 1)) as f32),
    };
    let channels = survey.statistics[node.inputs[0]]
        .channels
        .iter()
        .zip(factors.iter().cycle());
    let inputs: Vec<_> = channels
        .map(|(channel, &factor)| (factor, channel.variance() as f32 / (factor * factor)))
        .collect();
    let of_filter = |(filter, sensitivity): (usize, f64)| {
        let row = layer.weights.row(filter);
        let mut inputs = layer.along_filter(filter, &inputs);
        let of_block = |weights: &[f32]| {
            let mut peak = 0f32;
            let mut variance = 0.0;
            for (weight, (factor, input_variance)) in weights.iter().zip(&mut inputs) {
                peak = peak.max((weight * factor).abs());
                variance += input_variance;
            }
            rounding_variance(peak / levels) * f64::from(variance)
        };
        sensitivity
            * row
                .as_slice()
                .expect("rows are in order")
                .chunks(block)
                .map(of_block)
                .sum::<f64>()
    };
    UNCOMPENSATED
        * survey
            .of_filters(node)
            .into_iter()
            .enumerate()
            .map(of_filter)
            .sum::<f64>()
}

impl Costs {
    pub(crate) fn of(network: &Network, survey: &Survey, plan: &Plan) -> Self {
        let cost = |id: OperandId, sensitivities: &[f64]| {
            let grid = plan.grids[id].filter(|_| plan.is_origin(network, id));
            grid.map_or(0.0, |grid| {
                survey.rounding_cost(id, sensitivities, grid.scale, plan.factors_of(id))
            })
        };
        let mut of_operands = network.by_operand(0.0);
        let mut of_inputs: ByNode<f64> = vec![0.0; network.nodes.len()].into();
        for (id, node) in network.nodes.iter_enumerated() {
            for (&x, passed) in node.inputs.iter().zip(&survey.passed[id]) {
                let cost = plan
                    .grid_for(network, id, x)
                    .map_or(0.0, |_| cost(x, passed));
                of_inputs[id] += cost;
                of_operands[x] += cost;
            }
        }
        for id in network
            .operands
            .keys()
            .filter(|&id| !plan.has_floats(network, id))
        {
            of_operands[id] = cost(id, &survey.sensitivities[id]);
        }
        let of_weights = network.nodes.iter_enumerated().map(|(id, node)| {
            node.inputs.first().map_or(0.0, |&x| {
                weight_cost(survey, node, plan.factors_of(x), plan.precisions[id])
            })
        });
        Self {
            of_operands,
            of_inputs,
            of_weights: of_weights.collect(),
        }
    }

    /// The nodes that get more bits without being asked.
    pub(super) fn excessive(&self, network: &Network, plan: &Plan) -> Vec<NodeId> {
        match network.style {
            Style::Qdq => self.over_the_allowance(network, plan),
            Style::Integer => {
                let feeds_layers = network.feeds_layers();
                let ruinous = network
                    .operands
                    .keys()
                    .filter(|&id| !feeds_layers[id] && self.of_operands[id] > RUINOUS);
                ruinous.flat_map(|id| plan.rounders(network, id)).collect()
            }
        }
    }

    fn over_the_allowance(&self, network: &Network, plan: &Plan) -> Vec<NodeId> {
        let is_optional =
            |&id: &NodeId| plan.is_on_bytes(id) && network.nodes[id].rule == Rule::Free;
        let (mut optional, needed): (Vec<_>, Vec<_>) = network.nodes.keys().partition(is_optional);
        let mut allowance: f64 = needed
            .iter()
            .map(|&id| ALLOWANCE * (self.of_inputs[id] + self.of_weights[id]))
            .sum();
        optional.sort_by(|&a, &b| self.of_inputs[a].total_cmp(&self.of_inputs[b]));
        optional.retain(|&id| {
            allowance -= self.of_inputs[id];
            allowance < 0.0
        });
        optional
    }

    pub(crate) fn losses(&self, network: &Network, count: usize) -> Vec<Loss> {
        let mut costs = self.of_weights.clone();
        costs
            .iter_mut()
            .zip(&self.of_inputs)
            .for_each(|(cost, of_inputs)| *cost += of_inputs);
        for (operand, cost) in network.operands.iter().zip(&self.of_operands) {
            if let Some(producer) = operand.producer.filter(|_| operand.readers.is_empty()) {
                costs[producer] += cost;
            }
        }
        let total: f64 = costs.iter().sum();
        let losses = network
            .nodes
            .iter()
            .zip(costs)
            .filter(|&(_, cost)| cost > 0.0);
        let mut losses: Vec<_> = losses
            .map(|(node, cost)| Loss {
                node: node.name.clone(),
                share: cost / total,
            })
            .collect();
        losses.sort_by(|a, b| b.share.total_cmp(&a.share));
        losses.truncate(count);
        losses
    }
}

impl Plan {
    /// Every way to be rid of some rounding, those first that gain most for each layer that they
    /// widen.
    pub(crate) fn widenings(&self, network: &Network, costs: &Costs) -> Vec<Widening> {
        let operands = network
            .operands
            .keys()
            .filter(|&id| self.is_origin(network, id));
        let of_operands = operands.map(|id| (costs.of_operands[id], self.rounders(network, id)));
        let layers = network
            .nodes
            .keys()
            .filter(|&id| network.nodes[id].layer.is_some());
        let of_layers = layers
            .filter(|&id| self.precisions[id] != Precision::Float)
            .map(|id| (0.0, vec![id]));
        let gain = |(cost, nodes): (f64, Vec<NodeId>)| {
            let layers = nodes
                .iter()
                .filter(|&&id| network.nodes[id].layer.is_some())
                .count();
            let cost = cost + nodes.iter().map(|&id| costs.of_weights[id]).sum::<f64>();
            (cost / layers.max(1) as f64, nodes)
        };
        let mut gains: Vec<_> = of_operands.chain(of_layers).map(gain).collect();
        gains.sort_by(|(a, _), (b, _)| b.total_cmp(a));

        let mut seen = BTreeSet::new();
        let widening = |(_, mut nodes): (f64, Vec<NodeId>)| {
            nodes.retain(|&id| seen.insert(id));
            (!nodes.is_empty()).then_some(Widening { nodes })
        };
        gains.into_iter().filter_map(widening).collect()
    }

    /// The nodes that must be in floats for an operand not to be rounded.
    fn rounders(&self, network: &Network, id: OperandId) -> Vec<NodeId> {
        let producer = network.operands[id]
            .producer
            .filter(|_| network.style == Style::Integer);
        let mut nodes: BTreeSet<_> = producer.into_iter().collect();
        let mut pending = network.operands[id].readers.clone();
        while let Some(reader) = pending.pop() {
            let node = &network.nodes[reader];
            if nodes.insert(reader) && node.rule == Rule::Shared {
                pending.extend(
                    node.outputs
                        .iter()
                        .flat_map(|&y| &network.operands[y].readers),
                );
            }
        }
        nodes
            .into_iter()
            .filter(|&id| self.is_on_bytes(id))
            .collect()
    }
}

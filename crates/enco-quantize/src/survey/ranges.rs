//! Where an operand's values may lie, and where they matter.

use nncc_core::Op;
use nncc_core::op::{Clamp, Unary};

use super::{Statistics, Survey};
use crate::formats::Rule;
use crate::network::{ByOperand, Network, Node, OperandId};

/// So far below the greatest input of its row, one adds nothing to a softmax in 8 bits.
const SOFTMAX_REACH: f32 = 8.0;

impl Survey {
    /// The bounds beyond which an operand's values cannot be, or do not matter.
    pub(crate) fn limits(&self, network: &Network, id: OperandId) -> [f32; 2] {
        let clamp = network.producer(id).map_or(Clamp::NONE, Node::clamp);
        let relevant = self.relevant[id];
        [
            relevant.min.max(clamp.min).min(0.0),
            relevant.max.min(clamp.max).max(0.0),
        ]
    }

    /// For each channel, where the next sample's values that matter are expected.
    pub(crate) fn expected_ranges<'a>(
        &'a self,
        network: &Network,
        id: OperandId,
    ) -> impl Iterator<Item = [f32; 2]> + use<'a> {
        let [min, max] = self.limits(network, id);
        let ranges = self.statistics[id]
            .channels
            .iter()
            .map(|channel| channel.expected_range());
        let spans = self.least_spans[id].iter().chain(std::iter::repeat(&0.0));
        ranges
            .zip(spans)
            .map(move |([low, high], span)| [low.max(min), high.max(low.max(min) + span).min(max)])
    }

    pub(super) fn find_relevant_ranges(&mut self, network: &Network) {
        for (id, operand) in network.operands.iter_enumerated().rev() {
            let ranges = operand
                .readers
                .iter()
                .map(|&reader| self.relevant_to(network, &network.nodes[reader], id));
            let widest = ranges.reduce(|a, b| Clamp {
                min: a.min.min(b.min),
                max: a.max.max(b.max),
            });
            self.relevant[id] = widest.filter(|_| !operand.is_output).unwrap_or(Clamp::NONE);
        }
    }

    pub(crate) fn relevant_to(&self, network: &Network, reader: &Node, x: OperandId) -> Clamp {
        let from = |min| Clamp { min, ..Clamp::NONE };
        if network.is_self_gated(reader) && reader.inputs[0] == x {
            let gate = network.producer(reader.inputs[1]).and_then(Node::function);
            return match gate {
                Some(Unary::Sigmoid) => saturation(Unary::Swish),
                Some(gate @ Unary::HardSigmoid { .. }) => from(saturation(gate).min),
                _ => Clamp::NONE,
            };
        }
        match reader.ops[..] {
            [Op::Unary(function)] => saturation(function),
            [Op::Softmax(softmax)] if !softmax.log && matches!(reader.rule, Rule::Fixed(_)) => {
                from(self.statistics[x].least_row_peak - SOFTMAX_REACH)
            }
            _ if reader.only_moves() && reader.outputs.len() == 1 => {
                self.relevant[reader.outputs[0]]
            }
            _ => Clamp::NONE,
        }
    }
}

pub(super) fn least_spans(
    network: &Network,
    statistics: &ByOperand<Statistics>,
    id: OperandId,
) -> Option<Vec<f32>> {
    let last = network
        .producer(id)
        .filter(|node| node.clamp().min == 0.0)?;
    let node = last
        .function()
        .map_or(Some(last), |_| network.producer(last.inputs[0]))?;
    let layer = node
        .layer
        .as_ref()
        .filter(|layer| layer.tells_apart(network.operands[node.inputs[0]].channels))?;
    let variances: Vec<_> = statistics[node.inputs[0]]
        .channels
        .iter()
        .map(|channel| channel.variance() as f32)
        .collect();
    let deviation = |filter: usize| {
        let terms = layer
            .weights
            .row(filter)
            .into_iter()
            .zip(layer.along_filter(filter, &variances));
        terms
            .map(|(weight, variance)| weight * weight * variance)
            .sum::<f32>()
            .sqrt()
    };
    Some((0..layer.filters()).map(deviation).collect())
}

/// Beyond these bounds a function is flat, to within a fraction of a step of 8 bits.
fn saturation(function: Unary) -> Clamp {
    let [min, max] = match function {
        Unary::Clamp(clamp) => return clamp,
        Unary::HardSwish => [-3.0, f32::INFINITY],
        Unary::HardSigmoid { slope, offset } if slope > 0.0 => {
            [-offset / slope, (1.0 - offset) / slope]
        }
        Unary::Sigmoid => [-6.25, 6.25],
        Unary::Tanh => [-3.5, 3.5],
        Unary::Swish | Unary::Mish => [-6.25, f32::INFINITY],
        Unary::Gelu | Unary::GeluTanh => [-3.25, f32::INFINITY],
        _ => return Clamp::NONE,
    };
    Clamp { min, max }
}

//! The tensors at which the error counts.
//!
//! They are the outputs, with two exceptions. Past a ranking or a comparison a small error changes
//! everything, so it counts just before. And an output that joins tensors in different units, such
//! as a detector's boxes and scores, counts as those parts.

use nncc_core::Op;
use nncc_core::op::Clamp;

use super::Statistics;
use crate::network::{ByOperand, Network, NodeId, OperandId};

/// Parts whose sizes differ by more are in different units.
const PARTS_APART: f32 = 8.0;

/// The same for channels, which differ more by chance.
const CHANNELS_APART: f64 = 32.0;

pub(crate) struct Sink {
    pub(crate) operand: OperandId,
    /// The mean square that its error is measured by: one for all channels, or one for each.
    pub(crate) energies: Vec<f64>,
}

impl Sink {
    /// The squared relative error, for these mean squares of the errors in its channels.
    pub(super) fn error(&self, squares: &[f64]) -> f64 {
        let shares = squares
            .iter()
            .zip(self.energies.iter().cycle())
            .map(|(square, energy)| square / energy);
        shares.sum::<f64>() / squares.len() as f64
    }
}

/// The sinks, and the nodes that join those in different units.
pub(super) fn find(
    network: &Network,
    statistics: &ByOperand<Statistics>,
) -> (Vec<Sink>, Vec<NodeId>) {
    let mut mixers = Vec::new();
    let mut parts = Vec::new();
    for end in ends(network) {
        split(network, statistics, end, &mut parts, &mut mixers);
    }
    parts.sort_unstable();
    parts.dedup();
    let sink = |operand| Sink {
        operand,
        energies: energies(network, &statistics[operand], operand),
    };
    let sinks = parts
        .into_iter()
        .filter(|&part| statistics[part].amplitude() > 0.0);
    (sinks.map(sink).collect(), mixers)
}

fn ends(network: &Network) -> Vec<OperandId> {
    let feeds_layers = network.feeds_layers();
    let mut is_ranked = network.by_operand(false);
    let mut ends = Vec::new();
    for node in network
        .nodes
        .iter()
        .filter(|node| node.outputs.iter().all(|&y| !feeds_layers[y]))
    {
        let reads_floats =
            node.ops.first() != Some(&Op::Shape) && network.floats(&node.inputs).next().is_some();
        let ranks = reads_floats && node.outputs.iter().any(|&y| !network.operands[y].is_float);
        if ranks || node.inputs.iter().any(|&x| is_ranked[x]) {
            ends.extend(network.floats(&node.inputs).filter(|&x| !is_ranked[x]));
            node.outputs.iter().for_each(|&y| is_ranked[y] = true);
        }
    }
    // An output that layers go on from, as a decoder's cache, is judged by what they make of it.
    let outputs = network
        .operands
        .iter_enumerated()
        .filter(|(_, operand)| operand.is_output && operand.is_float);
    ends.extend(
        outputs
            .map(|(id, _)| id)
            .filter(|&id| !is_ranked[id] && !feeds_layers[id]),
    );
    ends
}

/// Adds the operand to `parts`, or else what it was joined from. Returns whether it is the latter.
fn split(
    network: &Network,
    statistics: &ByOperand<Statistics>,
    mut operand: OperandId,
    parts: &mut Vec<OperandId>,
    mixers: &mut Vec<NodeId>,
) -> bool {
    let whole = operand;
    let mut path = Vec::new();
    while let Some(id) = network.operands[operand]
        .producer
        .filter(|&id| network.nodes[id].only_moves())
    {
        path.push(id);
        let inputs: Vec<_> = network.floats(&network.nodes[id].inputs).collect();
        if let [only] = inputs[..] {
            operand = only;
            continue;
        }
        let amplitudes = || inputs.iter().map(|&x| statistics[x].amplitude());
        let are_apart =
            amplitudes().fold(0.0, f32::max) > PARTS_APART * amplitudes().fold(f32::MAX, f32::min);
        let mut inner_parts = Vec::new();
        let mut is_mixed = are_apart;
        for &x in &inputs {
            is_mixed |= split(network, statistics, x, &mut inner_parts, mixers);
        }
        if is_mixed {
            parts.extend(inner_parts);
            mixers.extend(path);
            return true;
        }
        break;
    }
    parts.push(whole);
    false
}

fn energies(network: &Network, statistics: &Statistics, operand: OperandId) -> Vec<f64> {
    let energies: Vec<_> = statistics
        .channels
        .iter()
        .map(|channel| channel.mean_square())
        .collect();
    let mean = energies.iter().sum::<f64>() / energies.len() as f64;
    let least = energies.iter().copied().fold(f64::MAX, f64::min);
    let greatest = energies.iter().copied().fold(0.0, f64::max);
    // The channels of probabilities and of rectified features are in one unit, however rarely some
    // of them are used.
    let has_units = network.producer(operand).is_some_and(|node| {
        let is_arithmetic = node.layer.is_some() || matches!(node.ops[..], [Op::Binary(_)]);
        is_arithmetic && node.clamp() == Clamp::NONE && !network.is_self_gated(node)
    });
    if has_units && least > 0.0 && greatest > CHANNELS_APART.powi(2) * least {
        energies
    } else {
        vec![mean]
    }
}

//! Which nodes work on integers.

use std::collections::BTreeSet;

use nncc_core::op::Unary;

use super::Precision;
use crate::formats::{Rule, Style};
use crate::network::{ByNode, LayerKind, Network, Node, NodeId, OperandId};
use crate::survey::Survey;
use crate::{Settings, Weights};

pub(super) fn usual(settings: &Settings) -> Precision {
    match settings.weights {
        None => Precision::Bytes,
        Some(Weights::Int4) => Precision::Blocks(4),
        Some(Weights::Int8) => Precision::Blocks(8),
    }
}

pub(super) fn allows(node: &Node, precision: Precision) -> bool {
    match precision {
        Precision::Float => true,
        Precision::Bytes => !matches!(node.rule, Rule::Float | Rule::Affine),
        Precision::Blocks(_) => node
            .layer
            .as_ref()
            .is_some_and(|layer| matches!(layer.kind, LayerKind::Dense)),
    }
}

pub(super) fn choose(
    network: &Network,
    survey: &Survey,
    usual: Precision,
    wider: &BTreeSet<NodeId>,
) -> ByNode<Precision> {
    let choose = |(id, node): (NodeId, &Node)| {
        let operands = || {
            node.inputs
                .iter()
                .chain(&node.constants)
                .chain(&node.outputs)
                .copied()
        };
        let has_floats = operands().any(|x| network.operands[x].is_float);
        // No grid holds an infinite mask and the numbers that it is added to.
        let is_unbounded =
            node.rule == Rule::Free && operands().any(|x| survey.statistics[x].is_unbounded);
        let is_activation = network.style == Style::Qdq && network.is_self_gated(node);
        if !allows(node, usual)
            || !has_floats
            || is_unbounded
            || is_activation
            || survey.mixers.contains(&id)
        {
            return Precision::Float;
        }
        let is_tied = node
            .layer
            .as_ref()
            .is_some_and(|layer| layer.tied_table.is_some());
        match usual {
            // One copy in 8 bits is as small as two in 4.
            Precision::Blocks(4) if is_tied => Precision::Blocks(8),
            _ if !wider.contains(&id) => usual,
            Precision::Blocks(4) => Precision::Blocks(8),
            _ => Precision::Float,
        }
    };
    let mut precisions = network.nodes.iter_enumerated().map(choose).collect();
    if network.style == Style::Qdq {
        while drop_a_detour(network, &mut precisions) {}
    }
    precisions
}

/// With QDQ, a node that is no layer gains from bytes only on the way from one layer to another.
/// Returns whether any was found elsewhere.
fn drop_a_detour(network: &Network, precisions: &mut ByNode<Precision>) -> bool {
    let mut has_dropped = false;
    for (id, node) in network.nodes.iter_enumerated().rev() {
        if precisions[id] != Precision::Bytes || node.layer.is_some() {
            continue;
        }
        let comes_from_bytes = network
            .floats(&node.inputs)
            .any(|x| follows_bytes(network, precisions, x));
        let goes_to_bytes = node
            .outputs
            .iter()
            .all(|&y| leads_to_bytes(network, precisions, y));
        let would_copy = network
            .floats(&node.inputs)
            .any(|x| is_wanted_only_in_floats(network, precisions, x));
        if !comes_from_bytes || !goes_to_bytes || would_copy {
            precisions[id] = Precision::Float;
            has_dropped = true;
        }
    }
    has_dropped
}

/// Whether a float node reads it, and no layer on bytes.
fn is_wanted_only_in_floats(
    network: &Network,
    precisions: &ByNode<Precision>,
    id: OperandId,
) -> bool {
    let mut readers = network.operands[id].readers.iter();
    let is_byte_layer = |&reader: &NodeId| {
        precisions[reader] == Precision::Bytes && network.nodes[reader].layer.is_some()
    };
    !readers.clone().any(is_byte_layer)
        && readers.any(|&reader| precisions[reader] == Precision::Float)
}

/// Whether it is the result of a node on bytes, but for activations.
fn follows_bytes(network: &Network, precisions: &ByNode<Precision>, mut id: OperandId) -> bool {
    while let Some(producer) = network.operands[id].producer {
        let node = &network.nodes[producer];
        if precisions[producer] == Precision::Bytes {
            return true;
        }
        if node.function().is_none() && !network.is_self_gated(node) {
            break;
        }
        id = node.inputs[0];
    }
    false
}

/// Whether nodes on bytes read it, directly or through a clamp, and it is no output.
fn leads_to_bytes(network: &Network, precisions: &ByNode<Precision>, mut id: OperandId) -> bool {
    while let [reader] = network.operands[id].readers[..]
        && let Some(Unary::Clamp(_)) = network.nodes[reader].function()
    {
        id = network.nodes[reader].outputs[0];
    }
    let operand = &network.operands[id];
    !operand.is_output
        && operand
            .readers
            .iter()
            .any(|&reader| precisions[reader] == Precision::Bytes)
}

//! Which operands can have factors together.
//!
//! A *class* is a set of operands that must have the same factors, since sums, pools, rectifiers
//! and the like carry them from one to the next. The layers that write to it divide their filters by
//! the factors, and those that read from it multiply their weights, so it costs nothing in a run.
//!
//! Other ways in and out add to a run, and are taken only for a gain that is worth it. With QDQ, a
//! tensor can be divided as it is quantised. On integers alone, a node that cannot carry the factors
//! can read a copy that is multiplied back.

use std::collections::BTreeMap;

use nncc_core::op::{FeatureLayout, Unary};

use super::grids::range_after;
use super::sets::Sets;
use super::{Grid, Plan};
use crate::formats::{Rule, Style};
use crate::network::{ByNode, ByOperand, Network, NodeId, OperandId};
use crate::survey::Survey;

/// A gate that is spelled out takes so many passes, where a table would take none.
const PASSES_OF_A_GATE: usize = 3;

/// A copy of an operand that is multiplied by its factors.
#[derive(Clone)]
pub(super) struct Restored {
    pub(super) readers: Vec<NodeId>,
    pub(super) grid: Grid,
}

pub(super) struct Classes<'a> {
    pub(super) network: &'a Network,
    pub(super) survey: &'a Survey,
    pub(super) plan: &'a Plan,
    /// For each node, the inputs that are in its output's class.
    links: ByNode<Vec<OperandId>>,
    /// Whether an operand can be computed divided.
    pub(super) can_fold: ByOperand<bool>,
}

/// A class that can have factors.
pub(super) struct Class {
    pub(super) members: Vec<OperandId>,
    /// The layers that read from it.
    pub(super) readers: Vec<NodeId>,
    pub(super) restored: BTreeMap<OperandId, Restored>,
    /// The elements that factors would have a run pass over once more.
    pub(super) added_work: usize,
}

pub(super) fn size(network: &Network, id: OperandId) -> usize {
    network.operands[id].dims.iter().product()
}

impl<'a> Classes<'a> {
    pub(super) fn new(network: &'a Network, survey: &'a Survey, plan: &'a Plan) -> Self {
        let mut can_fold = network.by_operand(false);
        let mut links: ByNode<Vec<OperandId>> = vec![Vec::new(); network.nodes.len()].into();
        for (id, node) in network.nodes.iter_enumerated() {
            let y = &network.operands[node.outputs[0]];
            let has_float_reader = y.readers.iter().any(|&reader| !plan.is_on_bytes(reader));
            let is_needed_plain =
                y.is_output || has_float_reader && plan.is_quantised(network, node.outputs[0]);
            let keeps_sign =
                [0.0, f32::NEG_INFINITY].contains(&node.clamp().min) && node.clamp().max > 0.0;
            if is_needed_plain || !keeps_sign {
                continue;
            }
            let is_own_input =
                |&x: &OperandId| can_fold[x] && network.operands[x].readers.len() == 1;
            let is_spelled_out =
                network.style == Style::Integer && y.channels.layout == FeatureLayout::ChannelsLast;
            let carried = match (node.function(), network.addend_of_rows(node)) {
                (Some(Unary::HardSwish), _) if is_spelled_out => node.inputs.clone(),
                (_, Some(addend)) if is_spelled_out => node
                    .inputs
                    .iter()
                    .copied()
                    .filter(|&x| x != addend)
                    .collect(),
                _ => survey.carried[id].inputs.clone(),
            };
            if plan.is_on_bytes(id)
                || network.style == Style::Qdq && carried.iter().all(is_own_input)
            {
                links[id] = carried;
            }
            node.constants
                .iter()
                .for_each(|&constant| can_fold[constant] = true);
            let layer = node.layer.as_ref().filter(|_| plan.is_on_bytes(id));
            let has_filters = layer.is_some_and(|layer| {
                layer.filters() == y.channels.count && layer.layout() == y.channels.layout
            });
            can_fold[node.outputs[0]] = has_filters || !links[id].is_empty();
        }
        Self {
            network,
            survey,
            plan,
            links,
            can_fold,
        }
    }

    /// Those that can have factors.
    pub(super) fn all(&self) -> Vec<Class> {
        let mut sets = Sets::new(self.network);
        for (node, links) in self.network.nodes.iter().zip(&self.links) {
            links.iter().for_each(|&x| sets.join(x, node.outputs[0]));
        }
        sets.all()
            .filter_map(|members| self.class(members))
            .collect()
    }

    fn class(&self, members: Vec<OperandId>) -> Option<Class> {
        let count = self.network.operands[members[0]].channels.count;
        let mut class = Class {
            members: Vec::new(),
            readers: Vec::new(),
            restored: BTreeMap::new(),
            added_work: 0,
        };
        for &id in &members {
            let is_entry =
                self.network.style == Style::Qdq && self.plan.is_quantised(self.network, id);
            if count == 1
                || self.network.operands[id].channels.count != count
                || !(self.can_fold[id] || is_entry)
            {
                return None;
            }
            class.added_work += if self.can_fold[id] {
                0
            } else {
                size(self.network, id)
            };
            self.add_readers(&mut class, id)?;
        }
        class.members = members;
        Some(class)
            .filter(|class| !class.readers.is_empty() && self.quantised(class).next().is_some())
    }

    /// Fails if one of the operand's readers can do nothing with factors.
    fn add_readers(&self, class: &mut Class, id: OperandId) -> Option<()> {
        let Self { network, plan, .. } = *self;
        let operand = &network.operands[id];
        let can_restore = network.style == Style::Integer
            && operand.channels.layout == FeatureLayout::ChannelsLast;
        let mut restoring = Vec::new();
        let mut passes = 0;
        for &reader in &operand.readers {
            let node = &network.nodes[reader];
            let is_on_bytes = plan.is_on_bytes(reader);
            if is_on_bytes
                && node
                    .layer
                    .as_ref()
                    .is_some_and(|layer| layer.tells_apart(operand.channels))
            {
                class.readers.push(reader);
            } else if self.links[reader].contains(&id) {
                let has_gate =
                    node.function() == Some(Unary::HardSwish) || network.is_self_gated(node);
                passes += if has_gate {
                    PASSES_OF_A_GATE
                } else {
                    usize::from(network.addend_of_rows(node).is_some())
                };
            } else if is_on_bytes && can_restore && matches!(node.rule, Rule::Free | Rule::Fixed(_))
            {
                restoring.push(reader);
            } else if is_on_bytes || self.can_fold[id] {
                return None;
            }
        }
        class.added_work += passes.max(usize::from(!restoring.is_empty())) * size(network, id);
        if !restoring.is_empty() {
            class.restored.insert(id, self.restored(id, restoring));
        }
        Some(())
    }

    fn restored(&self, id: OperandId, readers: Vec<NodeId>) -> Restored {
        let Self {
            network, survey, ..
        } = *self;
        let seen = survey.statistics[id]
            .channels
            .iter()
            .map(|channel| [channel.min, channel.max]);
        let [low, high] = range_after(seen.chain(survey.expected_ranges(network, id)), &[1.0]);
        let relevant = readers
            .iter()
            .map(|&reader| survey.relevant_to(network, &network.nodes[reader], id));
        let ranges = relevant.map(|relevant| [low.max(relevant.min), high.min(relevant.max)]);
        Restored {
            grid: Grid::spanning(range_after(ranges, &[1.0])),
            readers,
        }
    }

    /// Its members that get rounded.
    pub(super) fn quantised<'c>(
        &'c self,
        class: &'c Class,
    ) -> impl Iterator<Item = OperandId> + 'c {
        class
            .members
            .iter()
            .copied()
            .filter(|&id| self.plan.is_origin(self.network, id))
    }
}

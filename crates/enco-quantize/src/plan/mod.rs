//! What becomes of each node and each operand.
//!
//! A node on bytes reads its operands rounded to their *grids*. A float node reads them unrounded
//! wherever the file has them so. An operand may also have a *factor* for each channel, by which it
//! is divided before it is rounded, so that small channels get finer steps.

mod classes;
mod costs;
mod evening;
mod factors;
pub(crate) mod gate;
mod grids;
mod histogram;
mod precision;
mod sets;

use std::borrow::Cow;
use std::collections::BTreeSet;

use rayon::prelude::*;

pub(crate) use self::costs::{Costs, Widening};
pub(crate) use self::factors::Factors;
pub(crate) use self::grids::{Grid, round_small};
use crate::formats::{Rule, Style};
use crate::network::{ByNode, ByOperand, LayerKind, Network, NodeId, OperandId, Value};
use crate::survey::Survey;
use crate::{Error, Result, Settings};

/// Widening some nodes changes what the others cost, so the plan is looked at again.
const ROUNDS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Precision {
    Float,
    /// Its inputs and its weights have 8 bits.
    Bytes,
    /// Only its weights are quantised, in blocks, to so many bits.
    Blocks(u32),
}

pub(crate) struct Plan {
    pub(crate) precisions: ByNode<Precision>,
    pub(crate) factors: ByOperand<Option<Factors>>,
    /// Of the operands that are quantised.
    pub(crate) grids: ByOperand<Option<Grid>>,
    /// What most layers have.
    pub(crate) usual: Precision,
}

impl Plan {
    /// Refuses a network in which there is nothing to quantise.
    pub(crate) fn check(network: &Network, settings: &Settings) -> Result<()> {
        let mut layers = network.nodes.iter().filter_map(|node| node.layer.as_ref());
        let wanted = match settings.weights {
            Some(_) if layers.any(|layer| matches!(layer.kind, LayerKind::Dense)) => return Ok(()),
            None if layers.next().is_some() => return Ok(()),
            Some(_) => "matrix product",
            None => "convolution or matrix product",
        };
        Err(Error::Unsuitable(format!(
            "it has no {wanted} with constant float32 weights, outside branches, loops and functions"
        )))
    }

    /// Its grids are rough until they are [chosen](Self::choose_grids).
    pub(crate) fn new(
        network: &Network,
        survey: &Survey,
        settings: &Settings,
        widenings: &[Widening],
    ) -> Self {
        let asked = widenings.iter().flat_map(|widening| &widening.nodes);
        let mut wider: BTreeSet<_> = asked.copied().collect();
        let mut plan = Self::with(network, survey, settings, &wider);
        for _ in 0..ROUNDS {
            let costly = Costs::of(network, survey, &plan).excessive(network, &plan);
            if costly.is_empty() {
                break;
            }
            wider.extend(costly);
            plan = Self::with(network, survey, settings, &wider);
        }
        plan
    }

    fn with(
        network: &Network,
        survey: &Survey,
        settings: &Settings,
        wider: &BTreeSet<NodeId>,
    ) -> Self {
        let usual = precision::usual(settings);
        let mut plan = Self {
            precisions: precision::choose(network, survey, usual, wider),
            factors: network.by_operand(None),
            grids: network.by_operand(None),
            usual,
        };
        plan.factors = factors::choose(network, survey, &plan);
        plan.grids = grids::rough(network, survey, &plan);
        plan
    }

    pub(crate) fn is_on_bytes(&self, node: NodeId) -> bool {
        self.precisions[node] == Precision::Bytes
    }

    fn is_quantised(&self, network: &Network, id: OperandId) -> bool {
        let operand = &network.operands[id];
        let is_read_so = operand
            .readers
            .iter()
            .any(|&reader| self.is_on_bytes(reader));
        operand.is_float && (is_read_so || !self.has_floats(network, id))
    }

    /// Whether the file has the operand unrounded.
    pub(crate) fn has_floats(&self, network: &Network, id: OperandId) -> bool {
        let operand = &network.operands[id];
        let is_read_so = || {
            operand
                .readers
                .iter()
                .any(|&reader| !self.is_on_bytes(reader))
        };
        match operand.producer {
            _ if network.style == Style::Qdq => true,
            Some(producer) => !self.is_on_bytes(producer),
            None => operand.readers.is_empty() || is_read_so(),
        }
    }

    /// The factor of each channel, or else one for all.
    pub(crate) fn factors_of(&self, id: OperandId) -> &[f32] {
        self.factors[id]
            .as_ref()
            .map_or(&[1.0], |factors| &factors.values)
    }

    /// If the node needs the operand multiplied by its factors again: the grid of that product.
    pub(crate) fn restored_for(&self, reader: NodeId, id: OperandId) -> Option<Grid> {
        let restored = self.factors[id].as_ref()?.restored.as_ref()?;
        restored.readers.contains(&reader).then_some(restored.grid)
    }

    /// The grid on which a node sees an operand, unless it sees it unrounded.
    fn grid_for(&self, network: &Network, reader: NodeId, id: OperandId) -> Option<Grid> {
        self.grids[id].filter(|_| self.is_on_bytes(reader) || !self.has_floats(network, id))
    }

    /// An operand's values as a node sees them, in the float model's units.
    pub(crate) fn as_read<'a>(
        &self,
        network: &Network,
        reader: NodeId,
        id: OperandId,
        values: &'a [Value],
    ) -> Cow<'a, [Value]> {
        let Some(grid) = self.grid_for(network, reader, id) else {
            return values.into();
        };
        let channels = self.factors[id]
            .as_ref()
            .map_or(Default::default(), |_| network.operands[id].channels);
        let steps: Vec<_> = self
            .factors_of(id)
            .iter()
            .map(|factor| factor * grid.scale)
            .collect();
        let round = |value: &Value| {
            let rounded = value.map(channels, &steps, |x, step| grid.nearest(x / step) * step);
            match self.restored_for(reader, id) {
                Some(grid) => rounded.map(Default::default(), &[()], |x, ()| grid.round(x)),
                None => rounded,
            }
        };
        values.par_iter().map(round).collect::<Vec<_>>().into()
    }

    pub(crate) fn quantises_a_layer(&self, network: &Network) -> bool {
        let mut nodes = network.nodes.iter().zip(&self.precisions);
        nodes.any(|(node, &precision)| node.layer.is_some() && precision != Precision::Float)
    }

    /// The nodes that a user would expect to have the usual precision, and that have more.
    pub(crate) fn wider_nodes(&self, network: &Network) -> Vec<String> {
        let nodes = network.nodes.iter().zip(&self.precisions);
        let wider = nodes.filter(|&(node, &precision)| {
            let is_expected = match network.style {
                Style::Integer => network
                    .floats(&node.inputs)
                    .chain(network.floats(&node.outputs))
                    .next()
                    .is_some(),
                Style::Qdq => {
                    matches!(node.rule, Rule::Layer { .. }) && precision::allows(node, self.usual)
                }
            };
            is_expected && precision != self.usual
        });
        wider.map(|(node, _)| node.name.clone()).collect()
    }
}

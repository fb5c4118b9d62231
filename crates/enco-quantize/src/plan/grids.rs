//! The scale and the zero point of each quantised operand.

use rayon::prelude::*;

use super::Plan;
use super::histogram::Histogram;
use super::sets::Sets;
use crate::formats::Rule;
use crate::network::{ByOperand, Network, Node, OperandId, Value, Visit};
use crate::samples::Sample;
use crate::survey::Survey;
use crate::workers::Workers;
use crate::{Result, Stage};

/// From the least int8 to the greatest.
pub(super) const STEPS: f32 = 255.0;

/// An int8 `q` stands for `scale * (q - zero_point)`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Grid {
    pub(crate) scale: f32,
    pub(crate) zero_point: i8,
}

impl Grid {
    /// For bounds on either side of zero, which is always exact.
    pub(crate) fn spanning([low, high]: [f32; 2]) -> Self {
        let scale = (high - low) / STEPS;
        let scale = if scale.is_normal() {
            scale
        } else {
            1.0 / STEPS
        };
        Self {
            scale,
            zero_point: (f32::from(i8::MIN) - low / scale).round() as i8,
        }
    }

    /// One that has the greatest magnitude of these exactly.
    pub(crate) fn of_factors(factors: &[f32]) -> Self {
        let greatest = factors
            .iter()
            .map(|factor| factor.abs())
            .fold(0.0, f32::max);
        match factors.iter().any(|&factor| factor < 0.0) {
            true => Self {
                scale: greatest / f32::from(i8::MAX),
                zero_point: 0,
            },
            false => Self::spanning([0.0, greatest]),
        }
    }

    /// The nearest whole number of steps from zero that it has.
    #[inline]
    pub(super) fn nearest(self, steps: f32) -> f32 {
        let [least, most] =
            [i8::MIN, i8::MAX].map(|end| f32::from(end) - f32::from(self.zero_point));
        round_small(steps.clamp(least, most))
    }

    #[inline]
    pub(super) fn round(self, x: f32) -> f32 {
        self.nearest(x / self.scale) * self.scale
    }

    /// One for the products of its values with any of these.
    pub(crate) fn times(self, multipliers: &[f32]) -> Self {
        let range = [f32::MIN, f32::MAX].map(|end| self.round(end));
        Self::spanning(range_after(
            multipliers
                .iter()
                .map(|multiplier| range.map(|end| end * multiplier)),
            &[1.0],
        ))
    }

    pub(crate) fn quantise(self, x: f32) -> i8 {
        (self.nearest(x / self.scale) + f32::from(self.zero_point)) as i8
    }
}

/// Rounds a number below 2²² to even. Unlike the library's function, it vectorises on every target.
#[inline]
pub(crate) fn round_small(x: f32) -> f32 {
    const LEAVES_NO_FRACTION: f32 = (3 << 22) as f32;
    x + LEAVES_NO_FRACTION - LEAVES_NO_FRACTION
}

/// The bounds of all these ranges, once each is divided by its factor.
pub(super) fn range_after(ranges: impl Iterator<Item = [f32; 2]>, factors: &[f32]) -> [f32; 2] {
    let divided = ranges
        .zip(factors.iter().cycle())
        .map(|(range, factor)| range.map(|end| end / factor));
    divided
        .flatten()
        .fold([0.0; 2], |[min, max], end| [min.min(end), max.max(end)])
}

/// Operands that have one grid, since nodes merely move elements between them.
struct Group {
    members: Vec<OperandId>,
    /// Those where the rounding happens.
    origins: Vec<OperandId>,
    /// If the format prescribes it.
    fixed: Option<Grid>,
}

impl Plan {
    /// Whether a node on bytes gives its one input's grid to its outputs.
    fn keeps_grid(&self, network: &Network, node: &Node) -> bool {
        let is_divided = node.outputs.iter().any(|&y| {
            self.factors[y]
                .as_ref()
                .is_some_and(|factors| !factors.is_folded)
        });
        let has_table = node.constants.iter().any(|&id| is_table(network, id));
        node.rule == Rule::Shared
            && network.floats(&node.inputs).count() == 1
            && !is_divided
            && !has_table
    }

    /// Whether it is computed, and gets rounded to a grid that it does not lie on already.
    pub(super) fn is_origin(&self, network: &Network, id: OperandId) -> bool {
        let operand = &network.operands[id];
        let inherits = operand.producer.is_some_and(|node| {
            self.is_on_bytes(node) && self.keeps_grid(network, &network.nodes[node])
        });
        self.is_quantised(network, id) && operand.constant.is_none() && !inherits
    }

    fn fixed_grid(&self, network: &Network, id: OperandId) -> Option<Grid> {
        let producer = network.operands[id]
            .producer
            .filter(|&node| self.is_on_bytes(node))?;
        match network.nodes[producer].rule {
            Rule::Fixed(grid) => Some(grid),
            _ => None,
        }
    }

    fn groups(&self, network: &Network) -> Vec<Group> {
        let mut sets = Sets::new(network);
        for (id, node) in network.nodes.iter_enumerated() {
            let mut outputs = network.floats(&node.outputs);
            let Some(y) = outputs
                .next()
                .filter(|_| self.is_on_bytes(id) && node.rule == Rule::Shared)
            else {
                continue;
            };
            outputs
                .chain(node.constants.iter().copied())
                .for_each(|other| sets.join(y, other));
            for x in network.floats(&node.inputs) {
                // Of several inputs, one that has other uses keeps its own grid, and is converted.
                let is_free = network.operands[x].readers.len() == 1
                    && self.fixed_grid(network, sets.first(x)).is_none()
                    && self.factors[y]
                        .as_ref()
                        .is_none_or(|factors| factors.is_folded);
                if is_free || self.keeps_grid(network, node) {
                    sets.join(x, y);
                }
            }
        }
        let group = |mut members: Vec<OperandId>| {
            members.retain(|&id| self.is_quantised(network, id));
            Group {
                origins: members
                    .iter()
                    .copied()
                    .filter(|&id| self.is_origin(network, id))
                    .collect(),
                fixed: members.iter().find_map(|&id| self.fixed_grid(network, id)),
                members,
            }
        };
        sets.all()
            .map(group)
            .filter(|group| !group.members.is_empty())
            .collect()
    }

    /// Gives each group the range that costs least, in rounding and in clipping.
    pub(crate) fn choose_grids(
        &mut self,
        network: &Network,
        survey: &Survey,
        samples: &[Sample],
        workers: &mut Workers<'_>,
    ) -> Result<()> {
        let mut groups = self.groups(network);
        groups.retain(|group| group.fixed.is_none() && !group.origins.is_empty());
        if groups.is_empty() {
            return Ok(());
        }
        let mut ranger = Ranger {
            network,
            survey,
            plan: self,
            group_of: network.by_operand(None),
            histograms: Vec::new(),
        };
        for (n, group) in groups.iter().enumerate() {
            group
                .origins
                .iter()
                .for_each(|&id| ranger.group_of[id] = Some(n));
            ranger
                .histograms
                .push(Histogram::new(group.extremes(survey, self)));
        }
        network.visit(samples, &mut ranger, Stage::Ranging, workers)?;
        for (group, histogram) in groups.iter().zip(ranger.histograms) {
            let best = histogram.best_range(group.limits(network, survey, self));
            let held = group
                .must_hold_all(network)
                .then(|| group.extremes(survey, self));
            let grid = Grid::spanning(range_after(held.into_iter().chain([best]), &[1.0]));
            group
                .members
                .iter()
                .for_each(|&id| self.grids[id] = Some(grid));
        }
        Ok(())
    }
}

/// A constant of one element is the value of a padding.
fn is_table(network: &Network, id: OperandId) -> bool {
    network.operands[id]
        .constant
        .as_ref()
        .is_some_and(|value| value.shape().count() > 1)
}

/// Grids that hold all that the survey has seen.
pub(super) fn rough(network: &Network, survey: &Survey, plan: &Plan) -> ByOperand<Option<Grid>> {
    let mut grids = network.by_operand(None);
    for group in plan.groups(network) {
        let grid = group
            .fixed
            .unwrap_or_else(|| Grid::spanning(group.extremes(survey, plan)));
        group.members.iter().for_each(|&id| grids[id] = Some(grid));
    }
    grids
}

impl Group {
    /// The extremes of a port or a table are no outliers: they are the best scores, or rows that the
    /// samples did not pick.
    fn must_hold_all(&self, network: &Network) -> bool {
        let is_exact = |&id: &OperandId| {
            network.operands[id].is_output || network.inputs.contains(&id) || is_table(network, id)
        };
        self.members.iter().any(is_exact)
    }

    /// A clamp is on the values as they are computed, which may be divided already.
    fn limits(&self, network: &Network, survey: &Survey, plan: &Plan) -> [f32; 2] {
        let of_origin = |&id: &OperandId| {
            let factors = plan.factors_of(id);
            let [low, high] =
                range_after(factors.iter().map(|_| survey.limits(network, id)), factors);
            let is_folded = plan.factors[id]
                .as_ref()
                .is_some_and(|factors| factors.is_folded);
            let ceiling = network
                .producer(id)
                .filter(|_| is_folded)
                .map_or(high, |node| node.clamp().max);
            [low, high.min(ceiling)]
        };
        range_after(self.origins.iter().map(of_origin), &[1.0])
    }

    fn extremes(&self, survey: &Survey, plan: &Plan) -> [f32; 2] {
        let of_member = |&id: &OperandId| {
            let relevant = survey.relevant[id];
            let channels = survey.statistics[id].channels.iter();
            let ranges = channels
                .map(|channel| [channel.min.max(relevant.min), channel.max.min(relevant.max)]);
            range_after(ranges, plan.factors_of(id))
        };
        range_after(self.members.iter().map(of_member), &[1.0])
    }
}

/// Fills the groups' histograms.
struct Ranger<'a> {
    network: &'a Network,
    survey: &'a Survey,
    plan: &'a Plan,
    group_of: ByOperand<Option<usize>>,
    histograms: Vec<Histogram>,
}

impl Visit for Ranger<'_> {
    fn operand(&mut self, id: OperandId, values: &[Value]) -> Result<()> {
        let Some(group) = self.group_of[id] else {
            return Ok(());
        };
        let total = &mut self.histograms[group];
        let relevant = self.survey.relevant[id];
        let channels = self.survey.sensitivities[id]
            .iter()
            .zip(self.plan.factors_of(id).iter().cycle());
        let terms: Vec<_> = channels
            .map(|(sensitivity, &factor)| (1.0 / factor, sensitivity * f64::from(factor * factor)))
            .collect();
        let of_sample = |value: &Value| {
            let mut histogram = total.emptied();
            let share = terms.len() as f64 / value.floats().len() as f64;
            value.for_each(self.network.operands[id].channels, |channel, x| {
                let (inverse, weight) = terms[channel];
                let weight = if x == 0.0 { 0.0 } else { share * weight };
                histogram.add(x.max(relevant.min).min(relevant.max) * inverse, weight);
            });
            histogram
        };
        let histograms: Vec<_> = values.par_iter().map(of_sample).collect();
        histograms
            .iter()
            .for_each(|histogram| total.merge(histogram));
        Ok(())
    }
}

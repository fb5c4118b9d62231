//! Cuts the order into cascades and groups that run whole: first for the least memory, then for the fewest steps.

use std::ops::Range;

use super::cascade::Cascade;
use crate::plan::band::{Layer, working_memory};
use crate::plan::tensors::Tensors;
use crate::plan::write::{Roots, Written};
use crate::{Graph, Result, Slot};

/// Into how many bands a layer may be cut. More would save little and cost code.
const BANDS: [usize; 11] = [2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64];

/// The most layers in a cascade, whose windows would otherwise add up to more than they save.
const LONGEST: usize = 32;

/// The search takes time in proportion to the layers times the square of a cascade's length, and this bounds that.
const EFFORT: usize = 1 << 17;

/// One part in this many of the RAM is given up where that saves steps.
const SLACK: usize = 24;

#[derive(Clone)]
pub(super) struct Choice {
    pub(super) groups: Range<usize>,
    /// `None` for one group that runs whole.
    pub(super) bands: Option<usize>,
    bytes: usize,
    steps: usize,
}

pub(super) fn choose(
    graph: &Graph,
    (groups, roots): (&[Written<'_>], &Roots),
    layers: &[Option<Layer<'_>>],
    tensors: &Tensors,
) -> Result<Vec<Choice>> {
    let longest = (EFFORT / layers.iter().flatten().count().max(1)).isqrt().clamp(1, LONGEST);
    let mut choices = Vec::new();
    for (start, group) in groups.iter().enumerate() {
        let bytes = tensors.alive[start] + whole_bytes(group, start, roots, tensors)?;
        choices.push(Choice { groups: start..start + 1, bands: None, bytes, steps: group.steps.steps.len() });
        let run: Vec<_> = layers[start..].iter().map_while(Option::as_ref).take(longest).collect();
        for members in (1..=run.len()).map(|len| &run[..len]) {
            let (end, mut least) = (start + members.len(), usize::MAX);
            let rows = members.iter().map(|layer| layer.rows).max().unwrap_or(0);
            for bands in BANDS.into_iter().take(1 + BANDS.partition_point(|&bands| bands < rows)) {
                let cascade = Cascade::new(members, bands, end, tensors);
                // A backend may decline a shape that a band happens to have.
                let Ok(bytes) = cascade.bytes(bands, tensors.alive[start], tensors) else { continue };
                if bytes < least {
                    choices.push(Choice {
                        groups: start..end,
                        bands: Some(bands),
                        bytes,
                        steps: cascade.turns.len(),
                    });
                    least = bytes;
                }
            }
        }
    }
    let peak = |path: &[Choice]| path.iter().map(|choice| choice.bytes).max().unwrap_or(0);
    let least = peak(&cheapest(&choices, groups.len(), |cost, choice| cost.max(choice.bytes)));
    let callers: usize = graph.inputs().iter().chain(graph.outputs()).map(|&x| graph[x].ty.bytes()).sum();
    choices.retain(|choice| choice.bytes <= least + (least + callers) / SLACK);
    Ok(cheapest(&choices, groups.len(), |cost, choice| cost + choice.steps))
}

/// The way through all groups that costs least. `choices` are in the order of their starts.
fn cheapest(choices: &[Choice], groups: usize, extend: impl Fn(usize, &Choice) -> usize) -> Vec<Choice> {
    let mut best = vec![None::<(usize, Option<&Choice>)>; groups + 1];
    best[0] = Some((0, None));
    for choice in choices {
        let Some(cost) = best[choice.groups.start].map(|(cost, _)| extend(cost, choice)) else { continue };
        if best[choice.groups.end].is_none_or(|(other, _)| cost < other) {
            best[choice.groups.end] = Some((cost, Some(choice)));
        }
    }
    let last = |end: usize| best[end]?.1;
    let mut path: Vec<_> =
        std::iter::successors(last(groups), |choice| last(choice.groups.start)).cloned().collect();
    path.reverse();
    path
}

/// What group number `n` adds to the tensors that are alive at its start, if it runs whole.
fn whole_bytes(group: &Written<'_>, n: usize, roots: &Roots, tensors: &Tensors) -> Result<usize> {
    let size = |slot: &Slot| if let Slot::Operand(x) = slot { tensors.bytes[roots[*x]] } else { 0 };
    let dies = |slot: &Slot| matches!(slot, Slot::Operand(x) if tensors.dies_before(roots[*x], n + 1));
    let in_place = group.steps.steps.last().and_then(|step| {
        let (output, mut inputs) =
            (size(step.outputs.first()?), step.reusable.iter().filter_map(|&n| step.inputs.get(n)));
        inputs.any(|input| dies(input) && size(input) == output).then_some(output)
    });
    Ok((tensors.born[n] + working_memory(&group.steps)?.bytes).saturating_sub(in_place.unwrap_or(0)))
}

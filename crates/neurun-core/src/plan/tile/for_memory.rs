//! Tiling for the least RAM, which can be less than any placement of whole tensors could reach.
//!
//! It cuts the order into cascades and groups that run whole: first for the least memory, then for
//! the fewest steps.

use std::ops::Range;

use super::cascade::Cascade;
use super::layer::{Layer, working_memory};
use super::tensors::Tensors;
use super::{Aim, Choice};
use crate::plan::schedule::{Aliases, CompiledGroup};
use crate::steps::Extent;
use crate::{Graph, Slot};

/// Into how many bands a layer may be cut. More would save little and cost code.
const BANDS: [usize; 11] = [2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64];

/// The most layers in a cascade, whose windows would otherwise add up to more than they save.
const LONGEST: usize = 32;

/// The search takes time in proportion to the layers times the square of a cascade's length, and
/// this bounds that.
const EFFORT: usize = 1 << 17;

/// One part in this many of the RAM is given up where that saves steps.
const SLACK: usize = 24;

#[derive(Clone)]
struct Candidate {
    groups: Range<usize>,
    /// `None` for one group that runs whole.
    bands: Option<usize>,
    bytes: usize,
    steps: usize,
}

pub(super) fn choose(
    graph: &Graph,
    groups: &[CompiledGroup<'_>],
    aliases: &Aliases,
    layers: &[Option<Layer<'_>>],
    tensors: &Tensors,
) -> Vec<Choice> {
    let longest = (EFFORT / layers.iter().flatten().count().max(1))
        .isqrt()
        .clamp(1, LONGEST);
    let mut candidates = Vec::new();
    for (start, group) in groups.iter().enumerate() {
        let bytes = tensors.alive[start] + whole_bytes(group, start, aliases, tensors);
        candidates.push(Candidate {
            groups: start..start + 1,
            bands: None,
            bytes,
            steps: group.steps.steps.len(),
        });
        let run: Vec<_> = layers[start..]
            .iter()
            .map_while(Option::as_ref)
            .take(longest)
            .collect();
        for members in (1..=run.len()).map(|len| &run[..len]) {
            if members[..members.len() - 1]
                .iter()
                .any(|layer| layer.accumulates())
            {
                break;
            }
            let end = start + members.len();
            let mut least = usize::MAX;
            let rows = members.iter().map(|layer| layer.rows).max().unwrap_or(0);
            for bands in BANDS
                .into_iter()
                .take(1 + BANDS.partition_point(|&bands| bands < rows))
            {
                let cascade = Cascade::new(members, Aim::Memory, bands, end, tensors);
                // A backend may decline a shape that a band happens to have.
                let Ok(bytes) = cascade.bytes(bands, tensors.alive[start], tensors) else {
                    continue;
                };
                if bytes < least {
                    candidates.push(Candidate {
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
    let peak = |path: &[Candidate]| {
        path.iter()
            .map(|candidate| candidate.bytes)
            .max()
            .unwrap_or(0)
    };
    let least = peak(&cheapest(&candidates, groups.len(), |cost, candidate| {
        cost.max(candidate.bytes)
    }));
    let callers: usize = graph
        .inputs()
        .iter()
        .chain(graph.outputs())
        .map(|&x| graph[x].ty.bytes())
        .sum();
    candidates.retain(|candidate| candidate.bytes <= least + (least + callers) / SLACK);
    let path = cheapest(&candidates, groups.len(), |cost, candidate| {
        cost + candidate.steps
    });
    path.into_iter()
        .filter_map(|Candidate { groups, bands, .. }| {
            Some(Choice {
                groups,
                bands: bands?,
            })
        })
        .collect()
}

/// The way through all groups that costs least. `candidates` are in the order of their starts.
fn cheapest(
    candidates: &[Candidate],
    groups: usize,
    extend: impl Fn(usize, &Candidate) -> usize,
) -> Vec<Candidate> {
    let mut best = vec![None::<(usize, Option<&Candidate>)>; groups + 1];
    best[0] = Some((0, None));
    for candidate in candidates {
        let Some(cost) = best[candidate.groups.start].map(|(cost, _)| extend(cost, candidate))
        else {
            continue;
        };
        if best[candidate.groups.end].is_none_or(|(other, _)| cost < other) {
            best[candidate.groups.end] = Some((cost, Some(candidate)));
        }
    }
    let last = |end: usize| best[end]?.1;
    let mut path: Vec<_> =
        std::iter::successors(last(groups), |candidate| last(candidate.groups.start))
            .cloned()
            .collect();
    path.reverse();
    path
}

/// What group number `n` adds to the tensors that are alive at its start, if it runs whole.
fn whole_bytes(group: &CompiledGroup<'_>, n: usize, aliases: &Aliases, tensors: &Tensors) -> usize {
    let tensor = |buffer: &Extent| {
        if let Slot::Operand(x) = buffer.slot {
            Some(aliases[x])
        } else {
            None
        }
    };
    let in_place = group.steps.steps.last().and_then(|step| {
        let output = tensors.bytes[tensor(step.outputs.first()?)?];
        let overwritable = step
            .inputs
            .iter()
            .enumerate()
            .filter(|&(position, _)| step.may_overwrite(position));
        let mut inputs = overwritable.filter_map(|(_, buffer)| tensor(buffer));
        inputs
            .any(|x| tensors.dies_before(x, n + 1) && tensors.bytes[x] == output)
            .then_some(output)
    });
    (tensors.born[n] + working_memory(group.steps).bytes).saturating_sub(in_place.unwrap_or(0))
}

//! Tiling for the cache: batches, a few items at a time.
//!
//! The early layers of a network have large activations and few weights. Given a whole batch, each
//! would push what the next one reads out of the cache. So a cascade of such layers takes a few
//! items all the way through before it starts on the next few. Later layers keep the whole batch,
//! over which they share the cost of reading their weights.

use std::collections::HashMap;
use std::ops::Range;

use super::Choice;
use super::layer::Layer;
use crate::plan::schedule::CompiledGroup;
use crate::{Graph, OperandId, Slot};

/// A byte of activations that leaves the cache costs as much time as this many bytes of weights,
/// which are only read, and in an order that the processor foresees.
const SPILL_COST: i128 = 6;

/// Cascades take more items at a time where a plan would otherwise have more groups than this.
const MAX_GROUPS: usize = 1 << 16;

/// Whether the group's rows are the items of a batch, and its backend has a cache.
pub(super) fn works_on_a_batch(graph: &Graph, group: &CompiledGroup<'_>) -> bool {
    let is_batch = |&y: &OperandId| graph[y].ty.shape.rank() > 2 && graph[y].ty.shape[0] > 1;
    group.backend.cache_bytes().is_some()
        && group
            .operations
            .iter()
            .flat_map(|&id| &graph[id].outputs)
            .all(is_batch)
}

pub(super) fn choose(groups: &[CompiledGroup<'_>], layers: &[Option<Layer<'_>>]) -> Vec<Choice> {
    stretches(layers)
        .into_iter()
        .filter_map(|stretch| best_part(groups, layers, stretch))
        .collect()
}

/// The longest ranges of layers in which an item is made only from the same item of the earlier
/// ones.
fn stretches(layers: &[Option<Layer<'_>>]) -> Vec<Range<usize>> {
    let mut stretches = Vec::<Range<usize>>::new();
    let mut writers = HashMap::<_, &Layer<'_>>::new();
    for (n, layer) in layers
        .iter()
        .enumerate()
        .filter_map(|(n, layer)| Some((n, layer.as_ref()?)))
    {
        // What an item reads moves by even steps, so the first and the last tell of all.
        let in_step = [0..1, layer.rows - 1..layer.rows].iter().all(|item| {
            layer.reads.iter().all(|read| {
                writers.get(&read.tensor).is_none_or(|writer| {
                    let made = writer.bytes(item);
                    let read = read.bytes(item);
                    made.start <= read.start && read.end <= made.end
                })
            })
        });
        let follows = n > 0
            && layers[n - 1]
                .as_ref()
                .is_some_and(|before| before.rows == layer.rows);
        match stretches.last_mut().filter(|_| follows && in_step) {
            Some(stretch) => stretch.end += 1,
            None => {
                stretches.push(n..n + 1);
                writers = HashMap::new();
            }
        }
        writers.insert(layer.output, layer);
    }
    stretches
}

/// The part of a stretch that gains most, if any gains.
fn best_part(
    groups: &[CompiledGroup<'_>],
    layers: &[Option<Layer<'_>>],
    stretch: Range<usize>,
) -> Option<Choice> {
    let cache = groups[stretch.start].backend.cache_bytes()?;
    let items = layers[stretch.start].as_ref()?.rows;
    let item_bytes = |n: usize| {
        layers[n]
            .as_ref()
            .map_or(0, |layer| layer.bytes(&(0..1)).len())
    };
    let largest = stretch.clone().map(item_bytes).max()?;
    let at_once = (cache / largest).max(items.saturating_mul(groups.len()).div_ceil(MAX_GROUPS));
    let bands = Some(items.div_ceil(at_once)).filter(|&bands| bands > 1)?;

    // Each layer gains by not spilling its output, and loses by reading its weights once for each
    // band. This is Kadane's search for the range with the greatest sum. The last layer's output is
    // spilt in any case.
    let mut best = None;
    let mut best_gain = 0;
    let mut start = stretch.start;
    let mut gain = 0;
    for n in stretch {
        if gain <= 0 {
            start = n;
            gain = 0;
        }
        gain -= (bands as i128 - 1) * weight_bytes(&groups[n]) as i128;
        if gain > best_gain {
            best = Some(Choice {
                groups: start..n + 1,
                bands,
            });
            best_gain = gain;
        }
        gain += SPILL_COST * (items * item_bytes(n)).saturating_sub(cache) as i128;
    }
    best
}

fn weight_bytes(group: &CompiledGroup<'_>) -> usize {
    let inputs = group.steps.steps.iter().flat_map(|step| &step.inputs);
    inputs
        .filter(|input| matches!(input.slot, Slot::Constant(_)))
        .map(|input| input.bytes.len())
        .sum()
}

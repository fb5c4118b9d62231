//! Batches, a few items at a time.
//!
//! The early layers of a network have large activations and few weights. Given a whole batch, each would push what
//! the next one reads out of the cache. So a *run* of such layers takes a few items all the way through before it
//! starts on the next few. Later layers keep the whole batch, over which they share the cost of reading their weights.

use std::cell::LazyCell;
use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use super::band::{Band, Layer};
use super::tensors::Tensors;
use super::write::{Part, Roots, Script, Written};
use crate::{Graph, OperandId, Slot};

/// A byte of activations that leaves the cache costs as much time as this many bytes of weights, which are only
/// read, and in an order that the processor foresees.
const SPILL_COST: i128 = 6;

/// Runs take more items at a time where a plan would otherwise have more groups than this.
const MAX_GROUPS: usize = 1 << 16;

/// The steps of all groups, with runs among those of backends that have a [cache](crate::Backend::cache_bytes).
pub(super) fn write(graph: &Graph, groups: &[Written<'_>], roots: &Roots) -> Script {
    let layers: Vec<_> = groups.iter().map(|group| itemwise(graph, roots, group)).collect();
    let tensors = LazyCell::new(|| Tensors::new(graph, groups, roots));
    let (mut script, mut written) = (Script::default(), 0);
    for stretch in stretches(&layers) {
        let members: Vec<_> = layers[stretch.clone()].iter().flatten().collect();
        let Some(run) = Run::best(&members, &groups[stretch.clone()], groups.len()) else { continue };
        let [start, end] = [run.first, run.first + run.layers.len()].map(|n| stretch.start + n);
        groups[written..start].iter().for_each(|group| script.append(&group.steps));
        run.write(graph, |y| tensors.dies_before(y, end), &mut script);
        written = end;
    }
    groups[written..].iter().for_each(|group| script.append(&group.steps));
    script
}

/// The group as a layer whose rows are items, if it works on a batch and its backend has a cache.
fn itemwise<'a>(graph: &'a Graph, roots: &Roots, group: &Written<'a>) -> Option<Layer<'a>> {
    group.backend.cache_bytes()?;
    let is_batch = |&y: &OperandId| graph[y].ty.shape.rank() > 2 && graph[y].ty.shape[0] > 1;
    group.operations.iter().flat_map(|&id| &graph[id].outputs).all(is_batch).then_some(())?;
    Layer::new(graph, roots, group)
}

/// The longest ranges of layers in which an item is made only from the same item of the earlier ones.
fn stretches(layers: &[Option<Layer<'_>>]) -> Vec<Range<usize>> {
    let (mut stretches, mut writers) = (Vec::<Range<usize>>::new(), HashMap::<_, &Layer<'_>>::new());
    for (n, layer) in layers.iter().enumerate().filter_map(|(n, layer)| Some((n, layer.as_ref()?))) {
        // What an item reads moves by even steps, so the first and the last tell of all.
        let in_step = [0..1, layer.rows - 1..layer.rows].iter().all(|item| {
            layer.reads.iter().all(|read| {
                writers.get(&read.tensor).is_none_or(|writer| {
                    let (made, read) = (writer.bytes(item), read.bytes(item));
                    made.start <= read.start && read.end <= made.end
                })
            })
        });
        let follows = n > 0 && layers[n - 1].as_ref().is_some_and(|before| before.rows == layer.rows);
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

struct Run<'a> {
    /// The position of its first layer in its stretch.
    first: usize,
    layers: &'a [&'a Layer<'a>],
    /// The items of each turn, and each layer's steps for them.
    turns: Vec<(Range<usize>, Vec<Rc<Band>>)>,
}

impl<'a> Run<'a> {
    /// The part of a stretch that gains most, if any gains.
    fn best(layers: &'a [&'a Layer<'a>], groups: &[Written<'_>], all_groups: usize) -> Option<Self> {
        let (items, cache) = (layers[0].rows, groups[0].backend.cache_bytes()?);
        let item_bytes = |n: usize| layers[n].bytes(&(0..1)).len();
        let largest = (0..layers.len()).map(item_bytes).max()?;
        let at_once = (cache / largest).max(items.saturating_mul(all_groups).div_ceil(MAX_GROUPS));
        let turns = Some(items.div_ceil(at_once)).filter(|&turns| turns > 1)?;

        // The sum is that of the best run to end at each layer. The last layer's output is spilt in any case.
        let (mut best, mut start, mut sum) = ((0, 0..0), 0, 0);
        for (n, group) in groups.iter().enumerate() {
            if sum <= 0 {
                (start, sum) = (n, 0);
            }
            sum -= (turns as i128 - 1) * weight_bytes(group) as i128;
            if sum > best.0 {
                best = (sum, start..n + 1);
            }
            sum += SPILL_COST * (items * item_bytes(n)).saturating_sub(cache) as i128;
        }
        let (first, layers) = (best.1.start, layers.get(best.1).filter(|layers| !layers.is_empty())?);
        let turn = |n: usize| {
            let items = items * n / turns..items * (n + 1) / turns;
            let bands = layers.iter().map(|layer| layer.band(&items).ok()).collect::<Option<_>>()?;
            Some((items, bands))
        };
        Some(Self { first, layers, turns: (0..turns).map(turn).collect::<Option<_>>()? })
    }

    /// Of a tensor that `is_inner`, only one turn's items exist at a time.
    fn write(&self, graph: &Graph, is_inner: impl Fn(OperandId) -> bool, script: &mut Script) {
        for (items, bands) in &self.turns {
            // The temporary of each inner tensor, and which of the tensor's bytes it holds.
            let mut inner = HashMap::new();
            for (layer, band) in self.layers.iter().zip(bands) {
                let (y, made) = (layer.output, layer.bytes(items));
                if is_inner(y) {
                    inner.insert(y, (script.temporary(&graph[y].name, made.len()), made.clone()));
                }
                let reads = layer.reads.iter().map(|read| (read.tensor, read.bytes(items)));
                let part = |(x, bytes): (OperandId, Range<usize>)| match inner.get(&x) {
                    Some((slot, held)) if *held == bytes => slot.clone().into(),
                    Some((slot, held)) => Part {
                        slot: slot.clone(),
                        bytes: Some(bytes.start - held.start..bytes.end - held.start),
                    },
                    None => Part { slot: Slot::Operand(x), bytes: Some(bytes) },
                };
                let parts: Vec<_> = reads.chain([(y, made)]).map(part).collect();
                let sizes = band.steps.temporaries.iter();
                let temporaries: Vec<_> =
                    sizes.map(|&bytes| script.temporary(&band.steps.name, bytes)).collect();
                script.steps.extend(band.steps_on(&parts, |n| temporaries[n].clone().into()));
            }
        }
    }
}

fn weight_bytes(group: &Written<'_>) -> usize {
    let inputs = group.steps.steps.iter().flat_map(|step| &step.inputs);
    inputs.map(|slot| if let Slot::Constant(bytes) = slot { bytes.len() } else { 0 }).sum()
}

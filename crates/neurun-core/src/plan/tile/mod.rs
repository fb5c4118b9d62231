//! The tiler cuts layers into bands, which are rows of an image or items of a batch.
//!
//! Consecutive layers form a *cascade*, in which they take turns to compute a band each. Of a
//! tensor between them only a window exists, with the rows that are still to be read. No row is
//! computed twice, and the kernels are the ordinary ones. The last layer may be one that adds all its rows up. An [`Aim`] decides which layers form
//! cascades and how many bands they have, and all else is shared.

mod cascade;
mod emit;
mod for_cache;
mod for_memory;
mod layer;
mod rows;
mod tensors;

use std::ops::Range;

use self::cascade::Cascade;
use self::layer::Layer;
use self::tensors::Tensors;
use super::schedule::{Aliases, CompiledGroup, Schedule};
use crate::Graph;

/// What tiling is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Aim {
    /// The least RAM, for [frugal](crate::Backend::is_frugal) backends.
    Memory,
    /// Activations that stay in a backend's [cache](crate::Backend::cache_bytes).
    Cache,
}

impl Aim {
    /// The rows of band number `n` of `bands`. Past the last they are empty.
    fn band(self, rows: usize, bands: usize, n: usize) -> Range<usize> {
        let edge = |n: usize| match self {
            // Equal bands share their code.
            Self::Memory => (n * rows.div_ceil(bands)).min(rows),
            // No band is so short that it hardly pays for reading the weights.
            Self::Cache => rows * n.min(bands) / bands,
        };
        edge(n)..edge(n + 1)
    }
}

/// Groups that are to form a cascade.
struct Choice {
    groups: Range<usize>,
    bands: usize,
}

/// The steps of all groups, tiled where that serves the aim.
pub(super) fn schedule(
    graph: &Graph,
    groups: &[CompiledGroup<'_>],
    aliases: &Aliases,
    aim: Aim,
) -> Schedule {
    let is_eligible = |group: &CompiledGroup<'_>| match aim {
        Aim::Memory => group.backend.is_frugal(),
        Aim::Cache => for_cache::works_on_a_batch(graph, group),
    };
    let layers: Vec<_> = groups
        .iter()
        .map(|group| is_eligible(group).then(|| Layer::new(graph, aliases, group))?)
        .collect();
    let mut schedule = Schedule::default();
    let mut done = 0;
    if layers.iter().any(Option::is_some) {
        let tensors = Tensors::new(graph, groups, aliases);
        let choices = match aim {
            Aim::Memory => for_memory::choose(graph, groups, aliases, &layers, &tensors),
            Aim::Cache => for_cache::choose(groups, &layers),
        };
        for Choice {
            groups: chosen,
            bands,
        } in choices
        {
            let members: Vec<_> = layers[chosen.clone()].iter().flatten().collect();
            let cascade = Cascade::new(&members, aim, bands, chosen.end, &tensors);
            // A backend may decline a shape that one band happens to have.
            let Ok(bands) = cascade.compile_bands() else {
                continue;
            };
            groups[done..chosen.start]
                .iter()
                .for_each(|group| schedule.append(group.steps));
            emit::write(&cascade, &bands, graph, &tensors, &mut schedule);
            done = chosen.end;
        }
    }
    groups[done..]
        .iter()
        .for_each(|group| schedule.append(group.steps));
    schedule
}

//! Rolling rows: less memory than any placement of whole tensors could reach.
//!
//! Consecutive layers form a *cascade*, in which they take turns to compute a band of rows each. Of a tensor between
//! them only a window exists, with the rows that are still to be read. A cascade's output may also be written over
//! the rows of its input that are done with, which for one layer is all that there is to gain. No row is computed
//! twice, and the kernels are the ordinary ones, so the results are the same.

mod cascade;
mod check;
mod choose;
mod emit;

use self::cascade::Cascade;
use super::band::Layer;
use super::tensors::Tensors;
use super::write::{Roots, Script, Written};
use crate::{Graph, Result};

/// The steps of all groups, with those of [frugal](crate::Backend::is_frugal) backends rolled where that pays.
pub(super) fn write(graph: &Graph, groups: &[Written<'_>], roots: &Roots) -> Result<Script> {
    let tensors = Tensors::new(graph, groups, roots);
    let layers: Vec<_> = groups
        .iter()
        .map(|group| group.backend.is_frugal().then(|| Layer::new(graph, roots, group))?)
        .collect();
    let mut script = Script::default();
    for choice in choose::choose(graph, (groups, roots), &layers, &tensors)? {
        let members: Vec<_> = layers[choice.groups.clone()].iter().flatten().collect();
        let cascade = choice.bands.map(|bands| Cascade::new(&members, bands, choice.groups.end, &tensors));
        // The search has compiled only some of the bands.
        match cascade
            .filter(|cascade| cascade.turns.iter().all(|turn| members[turn.layer].band(&turn.rows).is_ok()))
        {
            Some(cascade) => emit::write(&cascade, graph, &tensors, &mut script)?,
            None => groups[choice.groups].iter().for_each(|group| script.append(&group.steps)),
        }
    }
    Ok(script)
}

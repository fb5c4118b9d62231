//! Finds what fills the arena when it is fullest.
//!
//! A program knows places and not tensors, so a tensor here is a place from one node's write to its last read.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::Range;

use neurun_core::{Location, Program};

struct Resident<'a> {
    writer: &'a str,
    bytes: usize,
    steps: Range<usize>,
    is_read: bool,
}

/// Lines that name the fullest step, and each tensor that is alive during it.
pub(crate) fn describe(program: &Program) -> String {
    let (steps, mut residents) = (program.steps().collect::<Vec<_>>(), residents(program));
    let mut totals = vec![0; steps.len()];
    for resident in &residents {
        totals[resident.steps.clone()].iter_mut().for_each(|total| *total += resident.bytes);
    }
    let Some(peak) = (0..steps.len()).rev().max_by_key(|&step| totals[step]) else { return String::new() };
    residents.retain(|resident| resident.steps.contains(&peak));
    residents.sort_by_key(|resident| Reverse(resident.bytes));
    let lines = residents.iter().map(|Resident { writer, bytes, is_read, .. }| {
        format!("\n  {bytes:>10} bytes: {} of {writer:?}", if *is_read { "result" } else { "working memory" })
    });
    format!("\n  the scratch is fullest at node {:?}{}", steps[peak].name, lines.collect::<String>())
}

fn residents(program: &Program) -> Vec<Resident<'_>> {
    let (mut residents, mut places) = (Vec::<Resident<'_>>::new(), HashMap::<_, usize>::new());
    for (now, step) in program.steps().enumerate() {
        for &n in in_arena(&step.inputs).filter_map(|place| places.get(place)) {
            (residents[n].steps.end, residents[n].is_read) = (now + 1, true);
        }
        for place in in_arena(&step.outputs) {
            match places.get(place).map(|&n| &mut residents[n]) {
                // Several steps of a node may each write a part.
                Some(old) if old.writer == step.name && !old.is_read => old.steps.end = now + 1,
                old => {
                    // What is overwritten in place is not counted twice.
                    old.into_iter().for_each(|old| old.steps.end = old.steps.end.min(now));
                    places.insert(place, residents.len());
                    let (writer, bytes) = (&step.name, place.len());
                    residents.push(Resident { writer, bytes, steps: now..now + 1, is_read: false });
                }
            }
        }
    }
    residents
}

fn in_arena(locations: &[Location]) -> impl Iterator<Item = &Range<usize>> {
    locations.iter().filter_map(|location| match location {
        Location::Arena(place) if !place.is_empty() => Some(place),
        _ => None,
    })
}

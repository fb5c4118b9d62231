//! What lies in the arena, and when.
//!
//! A program knows places and not tensors, so a tensor here is a place from one node's write to its
//! last read.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::{Location, Program};

/// A result or some rows of one, or a step's working memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LiveRange<'a> {
    /// The name of the step that writes it.
    pub writer: &'a str,
    /// Its bytes of the arena.
    pub place: Range<usize>,
    /// When it is needed, as positions in [`Program::steps`].
    pub steps: Range<usize>,
    /// Whether a later step reads it.
    pub is_read: bool,
}

impl Program {
    /// All that the steps write to the arena, in order.
    pub fn live_ranges(&self) -> Vec<LiveRange<'_>> {
        let mut register = Register::default();
        for (now, step) in self.steps().enumerate() {
            in_arena(&step.inputs).for_each(|place| register.read(place, now));
            in_arena(&step.outputs).for_each(|place| register.write(place, now, &step.name));
        }
        register.live_ranges.retain(|live| !live.steps.is_empty());
        register.live_ranges.sort_by_key(|live| live.steps.start);
        register.live_ranges
    }

    /// The first step at which most of the arena is in use, and how many bytes that is: a lower
    /// bound for any placement of these steps.
    pub fn fullest(&self) -> Option<(usize, usize)> {
        let live_ranges = self.live_ranges();
        let mut newcomers = live_ranges.iter().peekable();
        let mut alive = Vec::<&LiveRange<'_>>::new();
        let totals = (0..self.steps().count()).map(|now| {
            alive.extend(std::iter::from_fn(|| {
                newcomers.next_if(|new| new.steps.start == now)
            }));
            alive.retain(|live| live.steps.contains(&now));
            alive.sort_by_key(|live| live.place.start);
            // An output may overlap its input.
            let (_, total) = alive
                .iter()
                .fold((0, 0), |(end, total), LiveRange { place, .. }| {
                    (
                        end.max(place.end),
                        total + place.end.saturating_sub(end.max(place.start)),
                    )
                });
            (now, total)
        });
        totals.reduce(|best, next| if next.1 > best.1 { next } else { best })
    }
}

#[derive(Default)]
struct Register<'a> {
    live_ranges: Vec<LiveRange<'a>>,
    /// By its start, the end of each run of bytes that has been written, and whose it is now.
    runs: BTreeMap<usize, (usize, usize)>,
}

impl<'a> Register<'a> {
    fn read(&mut self, place: &Range<usize>, now: usize) {
        for (run, mut owner) in self.overlapping(place) {
            let old = &mut self.live_ranges[owner];
            old.is_read = true;
            // What is left of one that has been partly overwritten lives on alone.
            if old.place != run {
                let rest = LiveRange {
                    place: run.clone(),
                    steps: old.steps.end..now,
                    ..old.clone()
                };
                owner = self.add(rest);
            }
            self.live_ranges[owner].steps.end = now + 1;
        }
    }

    fn write(&mut self, place: &Range<usize>, now: usize, writer: &'a str) {
        for (run, owner) in self.overlapping(place) {
            let old = &mut self.live_ranges[owner];
            if run == *place && old.place == run {
                // Several steps of a node may each write a part.
                if old.writer == writer && !old.is_read {
                    return old.steps.end = now + 1;
                }
                // What is overwritten in place is not counted twice.
                old.steps.end = old.steps.end.min(now);
            }
            self.runs.remove(&run.start);
            let rests = [run.start..place.start, place.end..run.end]
                .into_iter()
                .filter(|rest| !rest.is_empty());
            self.runs
                .extend(rests.map(|rest| (rest.start, (rest.end, owner))));
        }
        self.add(LiveRange {
            writer,
            place: place.clone(),
            steps: now..now + 1,
            is_read: false,
        });
    }

    fn add(&mut self, live: LiveRange<'a>) -> usize {
        self.runs
            .insert(live.place.start, (live.place.end, self.live_ranges.len()));
        self.live_ranges.push(live);
        self.live_ranges.len() - 1
    }

    fn overlapping(&self, place: &Range<usize>) -> Vec<(Range<usize>, usize)> {
        let runs = self
            .runs
            .range(..place.end)
            .rev()
            .map(|(&start, &(end, owner))| (start..end, owner));
        runs.take_while(|(run, _)| run.end > place.start).collect()
    }
}

fn in_arena(locations: &[Location]) -> impl Iterator<Item = &Range<usize>> {
    locations.iter().filter_map(|location| match location {
        Location::Arena(place) if !place.is_empty() => Some(place),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_outlive_the_part_of_their_tensor_that_is_overwritten() {
        let mut register = Register::default();
        register.write(&(0..8), 0, "whole");
        register.read(&(0..4), 1);
        register.write(&(0..2), 2, "row");
        register.read(&(1..8), 4);
        let lives: Vec<_> = register
            .live_ranges
            .into_iter()
            .map(|x| (x.writer, x.place, x.steps))
            .collect();
        assert_eq!(
            lives,
            [
                ("whole", 0..8, 0..2),
                ("row", 0..2, 2..5),
                ("whole", 2..8, 2..5)
            ]
        );
    }
}

//! Follows which value each byte of memory holds, so that a read of bytes that have been
//! overwritten is found.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;
use smallvec::SmallVec;

/// What a buffer is meant to hold: the bytes of some value, from an offset on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Content {
    /// A number of the caller's choosing.
    pub value: usize,
    /// The byte of the value that comes first in the buffer.
    pub offset: usize,
}

/// Some bytes do not hold what a step needs from them.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the bytes {0:?} have not been written, or have been overwritten")]
pub struct Lost(Range<usize>);

/// Some numbered memories, at one point of a run.
#[derive(Clone, Default)]
pub struct Replay {
    /// By its memory and its start, the end of each run of bytes that has been written and what it
    /// holds.
    runs: BTreeMap<(usize, usize), (usize, Label)>,
    /// The bytes of each value that have ever been written, wherever that was.
    written: HashMap<usize, SmallVec<[Range<usize>; 1]>>,
}

/// A value, and the address that its first byte has if the run is all there is to go by.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Label {
    value: usize,
    origin: usize,
}

impl Label {
    fn of(place: &Range<usize>, Content { value, offset }: Content) -> Self {
        Self {
            value,
            origin: place.start.wrapping_sub(offset),
        }
    }
}

impl Replay {
    /// Records that all of `place` now holds `content`.
    pub fn write(&mut self, memory: usize, place: &Range<usize>, content: Content) {
        if place.is_empty() {
            return;
        }
        self.set(memory, place, Some(Label::of(place, content)));
        let bytes = content.offset..content.offset + place.len();
        let written = self.written.entry(content.value).or_default();
        match written.last_mut() {
            Some(last) if last.start <= bytes.end && bytes.start <= last.end => {
                *last = last.start.min(bytes.start)..last.end.max(bytes.end);
            }
            _ => written.push(bytes),
        }
    }

    /// The same for a step that leaves some of `place` as it is. Whatever of the content was
    /// written before must still be there.
    pub fn update(
        &mut self,
        memory: usize,
        place: &Range<usize>,
        content: Content,
    ) -> Result<(), Lost> {
        for earlier in self.written.get(&content.value).into_iter().flatten() {
            let first = earlier.start.max(content.offset);
            let len = earlier
                .end
                .min(content.offset + place.len())
                .saturating_sub(first);
            let start = place.start + (first - content.offset);
            self.read(
                memory,
                &(start..start + len),
                Content {
                    offset: first,
                    ..content
                },
            )?;
        }
        self.write(memory, place, content);
        Ok(())
    }

    /// Fails unless all of `place` holds `content`.
    pub fn read(&self, memory: usize, place: &Range<usize>, content: Content) -> Result<(), Lost> {
        if self.holds(memory, place, Label::of(place, content)) {
            Ok(())
        } else {
            Err(Lost(place.clone()))
        }
    }

    /// Joins the two sides of a branch. A value that both have written survives only where both
    /// have it.
    pub fn join(&mut self, other: Self) {
        let runs = |side: &Self| {
            side.runs
                .iter()
                .map(|(&(memory, start), &(end, label))| (memory, start..end, label))
                .collect::<Vec<_>>()
        };
        for (memory, place, label) in runs(self) {
            if other.written.contains_key(&label.value) && !other.holds(memory, &place, label) {
                self.set(memory, &place, None);
            }
        }
        for (memory, place, label) in runs(&other) {
            if !self.written.contains_key(&label.value) {
                self.set(memory, &place, Some(label));
            }
        }
        for (value, written) in other.written {
            self.written.entry(value).or_insert(written);
        }
    }

    fn holds(&self, memory: usize, place: &Range<usize>, label: Label) -> bool {
        // The runs come last first, and each must reach the one before.
        let mut unproven_end = place.end;
        for (run, found) in self.overlapping(memory, place) {
            if found != label || run.end < unproven_end {
                break;
            }
            unproven_end = run.start;
        }
        unproven_end <= place.start
    }

    fn set(&mut self, memory: usize, place: &Range<usize>, label: Option<Label>) {
        while let Some((run, old)) = { self.overlapping(memory, place).next() } {
            self.runs.remove(&(memory, run.start));
            for rest in [run.start..place.start, place.end..run.end] {
                if !rest.is_empty() {
                    self.runs.insert((memory, rest.start), (rest.end, old));
                }
            }
        }
        if let Some(label) = label {
            self.runs.insert((memory, place.start), (place.end, label));
        }
    }

    /// The runs that share bytes with `place`, last first.
    fn overlapping(
        &self,
        memory: usize,
        place: &Range<usize>,
    ) -> impl Iterator<Item = (Range<usize>, Label)> {
        let earlier = self.runs.range((memory, 0)..(memory, place.end)).rev();
        let runs = earlier.map(|(&(_, start), &(end, label))| (start..end, label));
        runs.take_while(|(run, _)| run.end > place.start)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(value: usize, offset: usize) -> Content {
        Content { value, offset }
    }

    #[test]
    fn a_read_fails_on_bytes_that_are_missing_shifted_or_overwritten() {
        let mut replay = Replay::default();
        replay.write(0, &(10..20), at(1, 0));
        replay.write(0, &(20..30), at(1, 10));
        assert!(replay.read(0, &(15..30), at(1, 5)).is_ok());
        assert!(replay.read(1, &(15..30), at(1, 5)).is_err());
        assert!(replay.read(0, &(15..31), at(1, 5)).is_err());
        assert!(replay.read(0, &(15..30), at(1, 4)).is_err());
        replay.write(0, &(0..16), at(2, 0));
        assert!(replay.read(0, &(15..30), at(1, 5)).is_err());
        assert!(replay.read(0, &(16..30), at(1, 6)).is_ok());
    }

    #[test]
    fn writing_other_columns_does_not_hide_a_loss() {
        let mut replay = Replay::default();
        assert!(replay.update(0, &(0..28), at(1, 0)).is_ok());
        replay.write(0, &(8..12), at(2, 0));
        assert!(replay.update(0, &(4..32), at(1, 4)).is_err());
    }

    #[test]
    fn what_either_side_of_a_branch_overwrites_is_lost() {
        let mut then = Replay::default();
        then.write(0, &(0..8), at(1, 0));
        then.write(0, &(8..16), at(2, 0));
        let mut otherwise = then.clone();
        otherwise.write(0, &(0..4), at(3, 0));
        then.join(otherwise);
        assert!(then.read(0, &(0..8), at(1, 0)).is_err());
        assert!(then.read(0, &(8..16), at(2, 0)).is_ok());
    }
}

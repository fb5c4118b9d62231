//! Proves that each band finds the bytes that it needs, by replaying what is written to a cascade's buffers.
//!
//! The arena's checker sees those buffers only from outside.

use std::collections::HashMap;
use std::ops::Range;

use crate::plan::write::Part;
use crate::{Error, Result, Slot};

/// What each temporary holds.
#[derive(Default)]
pub(super) struct Ledger(HashMap<usize, Vec<Entry>>);

#[derive(Clone)]
struct Entry {
    place: Range<usize>,
    /// The stream, and how far its bytes are from their own offsets.
    content: (usize, usize),
}

/// Whole tensors are written once and never move, so only parts of temporaries are of interest.
fn entry(part: &Part, stream: usize, first: usize) -> Option<(usize, Entry)> {
    let (&Slot::Temporary(n), Some(place)) = (&part.slot, part.bytes.clone()) else { return None };
    Some((n, Entry { content: (stream, place.start.wrapping_sub(first)), place }))
}

impl Ledger {
    /// Records that `part` gets the bytes of `stream` from `first` on.
    pub(super) fn write(&mut self, part: &Part, stream: usize, first: usize) {
        let Some((n, new)) = entry(part, stream, first) else { return };
        let entries = self.0.entry(n).or_default();
        let remains = entries.iter().flat_map(|&Entry { ref place, content }| {
            [place.start..place.end.min(new.place.start), place.start.max(new.place.end)..place.end]
                .map(|place| Entry { place, content })
        });
        *entries = remains.chain([new.clone()]).filter(|entry| !entry.place.is_empty()).collect();
    }

    /// Fails unless `part` holds the bytes of `stream` from `first` on.
    pub(super) fn read(&self, part: &Part, stream: usize, first: usize) -> Result<()> {
        let Some((n, Entry { place, content })) = entry(part, stream, first) else { return Ok(()) };
        let right = self.0.get(&n).into_iter().flatten().filter(|entry| entry.content == content);
        let found =
            right.map(|entry| (entry.place.start.max(place.start)..entry.place.end.min(place.end)).len());
        if found.sum::<usize>() == place.len() {
            return Ok(());
        }
        Err(Error::Malformed(format!("the bands are planned wrongly: bytes {place:?} of a buffer are lost")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_read_fails_on_bytes_that_are_missing_shifted_or_overwritten() {
        let part = |bytes| Part { slot: Slot::Temporary(0), bytes: Some(bytes) };
        let mut ledger = Ledger::default();
        ledger.write(&part(10..20), 1, 0);
        ledger.write(&part(20..30), 1, 10);
        assert!(ledger.read(&part(15..30), 1, 5).is_ok());
        assert!(ledger.read(&part(15..31), 1, 5).is_err());
        assert!(ledger.read(&part(15..30), 1, 4).is_err());
        ledger.write(&part(0..16), 2, 0);
        assert!(ledger.read(&part(15..30), 1, 5).is_err());
        assert!(ledger.read(&part(16..30), 1, 6).is_ok());
    }
}

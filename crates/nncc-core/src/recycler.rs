//! Memory for results that are handed on.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use crate::{ALIGN, Buffer, Result};

/// Sizes are rounded up to this many significant bits, so that a tensor which grows a little fits
/// where it was before.
const SIZE_BITS: u32 = 4;

/// From here on sizes are powers of two, of pages that cost nothing until they are touched. A tensor
/// that grows then brings faults only for what it has grown by. A new buffer of such a size is taken
/// to replace the spares of the next smaller one.
const LARGE_BYTES: usize = 64 << 10;

/// Hands out buffers that come back when they are dropped. Fresh memory costs a fault for each
/// page, which for a decoder's caches is more than filling them.
///
/// A *period* lasts from one call of [`settle`](Self::settle) to the next. It holds no more than it
/// has handed out in this period or the last, and no buffer for more than a whole period.
#[derive(Default)]
pub struct Recycler(Arc<Spares>);

/// Nobody waits for the lock, which a fork may have left taken.
#[derive(Default)]
pub(crate) struct Spares(Mutex<Stock>);

#[derive(Default)]
struct Stock {
    by_size: BTreeMap<usize, Pile>,
    bytes: usize,
    handed_out: usize,
    last_handed_out: usize,
}

/// Spares of one size.
#[derive(Default)]
struct Pile {
    stores: Vec<Buffer>,
    /// How many have lain there since the period began.
    idle: usize,
    /// How many it has made.
    made: usize,
}

impl Recycler {
    /// `len` bytes of any value.
    pub fn buffer(&mut self, len: usize) -> Result<Buffer> {
        if len == 0 {
            return Ok(Buffer::default());
        }
        let unit = ALIGN.max(1 << (len.ilog2() + 1).saturating_sub(SIZE_BITS));
        let size = match len {
            ..LARGE_BYTES => len.next_multiple_of(unit),
            _ => len.checked_next_power_of_two().unwrap_or(len),
        };
        let spare = self
            .0
            .0
            .try_lock()
            .ok()
            .and_then(|mut stock| stock.take(size));
        let store = match spare {
            Some(store) => store,
            None if len < LARGE_BYTES => Buffer::zeroed(size)?,
            None => Buffer::paged(size).map_or_else(|| Buffer::zeroed(len), Ok)?,
        };
        Ok(store.lend(len, Arc::downgrade(&self.0)))
    }

    /// Ends a period, and frees what was not needed in it.
    pub fn settle(&mut self) {
        let Ok(mut stock) = self.0.0.try_lock() else {
            return;
        };
        let stock = &mut *stock;
        stock.last_handed_out = std::mem::take(&mut stock.handed_out);
        for (size, pile) in &mut stock.by_size {
            stock.bytes -= size * pile.stores.drain(..pile.idle).len();
            pile.made = pile.made.saturating_sub(pile.idle);
            pile.idle = pile.stores.len();
        }
    }
}

impl Stock {
    /// A spare of this size, or of twice a large one. If there is none, the caller makes one.
    fn take(&mut self, size: usize) -> Option<Buffer> {
        let has_spare = |size: &usize| {
            self.by_size
                .get(size)
                .is_some_and(|pile| !pile.stores.is_empty())
        };
        let double = size.checked_mul(2).filter(|_| size >= LARGE_BYTES);
        let size = [size]
            .into_iter()
            .chain(double)
            .find(has_spare)
            .unwrap_or(size);
        self.handed_out = self.handed_out.saturating_add(size);
        let pile = self.by_size.entry(size).or_default();
        if let Some(store) = pile.stores.pop() {
            pile.idle = pile.idle.min(pile.stores.len());
            self.bytes -= size;
            return Some(store);
        }
        // Taking it back must not allocate.
        pile.made += 1;
        pile.stores.reserve(pile.made);
        if size >= LARGE_BYTES {
            for (smaller, pile) in self.by_size.range_mut(size / 2..size) {
                let freed = pile.stores.drain(..).len();
                self.bytes -= smaller * freed;
                pile.made = pile.made.saturating_sub(freed);
                pile.idle = 0;
            }
        }
        None
    }
}

impl Spares {
    pub(crate) fn take_back(&self, store: Buffer) {
        let Ok(mut stock) = self.0.try_lock() else {
            return;
        };
        let size = store.len();
        let has_room = stock.bytes + size <= stock.handed_out.max(stock.last_handed_out);
        let pile = stock.by_size.entry(size).or_default();
        if has_room {
            pile.stores.push(store);
            stock.bytes += size;
        } else {
            pile.made = pile.made.saturating_sub(1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_comes_back_once_and_only_within_the_limit() {
        let mut recycler = Recycler::default();
        let mut old = [(); 2].map(|()| recycler.buffer(100_000).unwrap());
        old.iter_mut().for_each(|buffer| buffer.fill(7));
        let [first, second] = old;
        recycler.settle();
        drop(first);
        let reused = recycler.buffer(100_100).unwrap();
        assert_eq!(
            (reused[0], reused.len(), reused.as_ptr().addr() % ALIGN),
            (7, 100_100, 0)
        );
        assert_eq!(recycler.buffer(100_100).unwrap()[0], 0);

        recycler.settle();
        recycler.settle();
        drop(second);
        assert_eq!(recycler.buffer(100_000).unwrap()[0], 0);
    }
}

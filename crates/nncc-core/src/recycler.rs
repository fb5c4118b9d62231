//! Memory for results that their callers keep for a while.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use crate::{ALIGN, Buffer, Result};

/// The allocator reuses smaller buffers by itself.
const LEAST_BYTES: usize = 32 << 10;

/// Sizes are rounded up to this many significant bits, so that a tensor which grows a little fits
/// where it was before.
const SIZE_BITS: u32 = 4;

/// Hands out buffers that come back when they are dropped. Fresh memory costs a fault for each
/// page, which for a decoder's caches is more than filling them.
///
/// Between two calls of [`settle`](Self::settle) it takes back at most what it handed out between
/// the two before.
#[derive(Default)]
pub struct Recycler {
    spares: Arc<Spares>,
    handed_out: usize,
    /// What it last allowed to come back.
    room: usize,
}

/// Nobody waits for the lock, which a fork may have left taken.
#[derive(Default)]
pub(crate) struct Spares(Mutex<Stock>);

#[derive(Default)]
struct Stock {
    by_size: HashMap<usize, Vec<Vec<u8>>>,
    /// How many more bytes it may hold.
    room: usize,
}

impl Recycler {
    /// `len` bytes of any value.
    pub fn buffer(&mut self, len: usize) -> Result<Buffer> {
        if len < LEAST_BYTES {
            return Buffer::zeroed(len);
        }
        let unit = 1 << (len.ilog2() + 1 - SIZE_BITS);
        let size = len
            .checked_next_multiple_of(unit)
            .unwrap_or(len)
            .saturating_add(ALIGN);
        let spare = self.spares.0.try_lock().ok().and_then(|mut stock| {
            let spare = stock.by_size.get_mut(&size)?.pop()?;
            stock.room += size;
            Some(spare)
        });
        self.handed_out = self.handed_out.saturating_add(size);
        let store = spare.map_or_else(|| Buffer::allocate(size), Ok)?;
        Ok(Buffer::on_heap(store, len, Arc::downgrade(&self.spares)))
    }

    /// Frees what has come back and was not needed again.
    pub fn settle(&mut self) {
        if self.room == 0 && self.handed_out == 0 {
            return;
        }
        self.room = std::mem::take(&mut self.handed_out);
        if let Ok(mut stock) = self.spares.0.try_lock() {
            stock.by_size.clear();
            stock.room = self.room;
        }
    }
}

impl Spares {
    pub(crate) fn take_back(&self, store: Vec<u8>) {
        if let Ok(mut stock) = self.0.try_lock()
            && let Some(room) = stock.room.checked_sub(store.len())
        {
            stock.room = room;
            stock.by_size.entry(store.len()).or_default().push(store);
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

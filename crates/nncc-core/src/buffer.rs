//! Aligned bytes that are still being written.

use std::fmt;
use std::ops::{Deref, DerefMut, Range};
use std::sync::Weak;

use crate::pages::{HUGE_PAGE, MAX_HUGE_BYTES, Pages};
use crate::recycler::Spares;
use crate::{Error, Result};

/// The alignment of every [`Buffer`]: a cache line, and the widest vector.
pub const ALIGN: usize = 64;

/// Owned bytes that start on an [`ALIGN`] boundary.
#[derive(Default)]
pub struct Buffer {
    store: Store,
    /// Of the store.
    range: Range<usize>,
    /// Where it goes when it is dropped, if that is still there.
    spares: Weak<Spares>,
}

enum Store {
    // Over-allocated, because zeroed memory at the allocator's own alignment costs nothing until
    // touched.
    Heap(Vec<u8>),
    Pages(Pages),
}

impl Default for Store {
    fn default() -> Self {
        Self::Heap(Vec::new())
    }
}

impl Buffer {
    /// `len` zeros, or an error if the allocator refuses.
    pub fn zeroed(len: usize) -> Result<Self> {
        if len >= HUGE_PAGE
            && let Some(buffer) = Self::paged(len)
        {
            return Ok(buffer);
        }
        let store: Vec<u8> = bytemuck::try_zeroed_vec(len.saturating_add(ALIGN))
            .map_err(|()| Error::OutOfMemory(len))?;
        let start = store.as_ptr().addr().wrapping_neg() % ALIGN;
        Ok(Self {
            store: Store::Heap(store),
            range: start..start + len,
            spares: Weak::new(),
        })
    }

    /// As [`zeroed`](Self::zeroed), for one of many that go in another order than they came, such as
    /// weights that will be packed. A heap would keep their memory.
    pub fn apart(len: usize) -> Result<Self> {
        const LEAST_PAGED_BYTES: usize = 64 << 10;
        let paged = (len >= LEAST_PAGED_BYTES).then(|| Self::paged(len));
        paged.flatten().map_or_else(|| Self::zeroed(len), Ok)
    }

    /// `len` zeros on pages of their own, if the system has any.
    pub(crate) fn paged(len: usize) -> Option<Self> {
        Pages::map(len, 0).map(Self::on)
    }

    /// At least `len` zeros, for an arena. A large one starts on huge pages and has room to grow,
    /// which costs nothing until it is touched. A new one for each longer input would cost a fault
    /// for each page.
    pub fn roomy(len: usize) -> Result<Self> {
        const ROOM: usize = 256 << 20;
        // What a later run grows it by may be used only once, and then huge pages do not pay.
        const LEAST_HUGE_BYTES: usize = 6 * HUGE_PAGE;
        let huge = len
            .saturating_add(HUGE_PAGE)
            .clamp(LEAST_HUGE_BYTES, MAX_HUGE_BYTES);
        let pages = (len >= HUGE_PAGE / 2).then(|| Pages::map(len.saturating_add(ROOM), huge));
        let Some(mut pages) = pages.flatten() else {
            return Self::zeroed(len);
        };
        pages.fault_in(len.min(huge));
        Ok(Self::on(pages))
    }

    /// An aligned copy of `bytes`.
    pub fn copy_of(bytes: &[u8]) -> Result<Self> {
        let mut buffer = Self::zeroed(bytes.len())?;
        buffer.copy_from_slice(bytes);
        Ok(buffer)
    }

    /// Its first `len` bytes, which go to `spares` when they are dropped.
    pub(crate) fn lend(mut self, len: usize, spares: Weak<Spares>) -> Self {
        self.range.end = self.range.start + len;
        self.spares = spares;
        self
    }

    /// Its memory, if that can be given back in parts.
    pub(crate) fn into_pages(mut self) -> Result<Pages, Self> {
        match std::mem::take(&mut self.store) {
            Store::Pages(pages) if self.spares.strong_count() == 0 => Ok(pages),
            store => {
                self.store = store;
                Err(self)
            }
        }
    }

    fn on(pages: Pages) -> Self {
        Self {
            range: 0..pages.len(),
            store: Store::Pages(pages),
            spares: Weak::new(),
        }
    }
}

/// Hands out buffers side by side on huge pages, for memory that every run streams through. When
/// those are used up, it goes on with small ones.
#[derive(Default)]
pub struct Slab {
    rest: Option<Pages>,
    asked: usize,
}

impl Slab {
    /// As [`Buffer::zeroed`].
    pub fn zeroed(&mut self, len: usize) -> Result<Buffer> {
        self.asked = self.asked.saturating_add(len);
        // A small model does not earn a whole page.
        if self.rest.is_none() && self.asked >= HUGE_PAGE / 2 {
            self.rest = Pages::map(MAX_HUGE_BYTES, MAX_HUGE_BYTES);
        }
        let Some(rest) = self.rest.as_mut().filter(|rest| rest.len() >= len) else {
            return Buffer::zeroed(len);
        };
        rest.fault_in(len);
        let room = rest.split_off_front(len.next_multiple_of(ALIGN));
        Ok(Buffer::on(room).lend(len, Weak::new()))
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Some(spares) = self.spares.upgrade() {
            let store = std::mem::take(&mut self.store);
            let size = match &store {
                Store::Heap(bytes) => bytes.len() - ALIGN,
                Store::Pages(pages) => pages.len(),
            };
            spares.take_back(Self {
                store,
                range: self.range.start..self.range.start + size,
                spares: Weak::new(),
            });
        }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.store {
            Store::Heap(bytes) => &bytes[self.range.clone()],
            Store::Pages(pages) => &pages[self.range.clone()],
        }
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        match &mut self.store {
            Store::Heap(bytes) => &mut bytes[self.range.clone()],
            Store::Pages(pages) => &mut pages[self.range.clone()],
        }
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({} bytes)", self.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_absurd_size_is_an_error() {
        assert_eq!(
            Buffer::zeroed(usize::MAX).unwrap_err(),
            Error::OutOfMemory(usize::MAX)
        );
        assert_eq!(
            Slab::default().zeroed(usize::MAX).unwrap_err(),
            Error::OutOfMemory(usize::MAX)
        );
    }

    #[test]
    fn buffers_from_a_slab_are_zeroed_aligned_and_apart() {
        let mut slab = Slab::default();
        let mut buffers =
            [7, HUGE_PAGE + 1, 0, 100, 23 * HUGE_PAGE, 3].map(|len| slab.zeroed(len).unwrap());
        for (buffer, mark) in buffers.iter_mut().zip(1..) {
            assert!(
                buffer.as_ptr().addr().is_multiple_of(ALIGN) && **buffer == vec![0; buffer.len()]
            );
            buffer.fill(mark);
        }
        assert!(
            buffers
                .iter()
                .zip(1..)
                .all(|(buffer, mark)| **buffer == vec![mark; buffer.len()])
        );
    }
}

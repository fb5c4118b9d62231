//! Aligned bytes that are still being written.

#![allow(unsafe_code)]

use std::ops::{Deref, DerefMut, Range};
use std::sync::{Arc, Weak};
use std::{fmt, slice};

use memmap2::{MmapMut, MmapRaw};

use crate::recycler::Spares;
use crate::{Error, Result};

/// The alignment of every [`Buffer`]: a cache line, and the widest vector.
pub const ALIGN: usize = 64;

const HUGE_PAGE: usize = 2 << 20;

/// Owned bytes that start on an [`ALIGN`] boundary.
pub struct Buffer {
    store: Store,
    range: Range<usize>,
}

enum Store {
    // Over-allocated, because zeroed memory at the allocator's own alignment costs nothing until
    // touched.
    // It goes back to the spares, if there are any.
    Heap(Vec<u8>, Weak<Spares>),
    /// No other buffer has any of this one's range.
    Pages(Arc<MmapRaw>),
}

impl Buffer {
    /// `len` zeros, or an error if the allocator refuses.
    pub fn zeroed(len: usize) -> Result<Self> {
        let store =
            Self::allocate(len.saturating_add(ALIGN)).map_err(|_| Error::OutOfMemory(len))?;
        Ok(Self::on_heap(store, len, Weak::new()))
    }

    pub(crate) fn allocate(size: usize) -> Result<Vec<u8>> {
        bytemuck::try_zeroed_vec(size).map_err(|()| Error::OutOfMemory(size))
    }

    /// `len` aligned bytes of a store that has [`ALIGN`] more.
    pub(crate) fn on_heap(store: Vec<u8>, len: usize, spares: Weak<Spares>) -> Self {
        let start = store.as_ptr().addr().wrapping_neg() % ALIGN;
        Self {
            store: Store::Heap(store, spares),
            range: start..start + len,
        }
    }

    /// An aligned copy of `bytes`.
    pub fn copy_of(bytes: &[u8]) -> Result<Self> {
        let mut buffer = Self::zeroed(bytes.len())?;
        buffer.copy_from_slice(bytes);
        Ok(buffer)
    }
}

/// Hands out buffers side by side on huge pages, for memory that every run streams through: with
/// small pages up to a tenth of the time goes to address translation. Nothing is returned until all
/// its buffers are gone.
///
/// In a virtual machine a fresh huge page can take milliseconds to clear, so there are only so
/// many.
#[derive(Default)]
pub struct Slab {
    /// The pages, and what is left of them.
    rest: Option<(Arc<MmapRaw>, Range<usize>)>,
    asked: usize,
}

impl Slab {
    const BYTES: usize = 24 * HUGE_PAGE;

    /// As [`Buffer::zeroed`].
    pub fn zeroed(&mut self, len: usize) -> Result<Buffer> {
        self.asked = self.asked.saturating_add(len);
        // A small model does not earn a whole page.
        if self.rest.is_none() && self.asked >= HUGE_PAGE / 2 {
            self.rest = map(Self::BYTES).map(|(pages, start)| (pages, start..start + Self::BYTES));
        }
        let Some((pages, rest)) = self.rest.as_mut().filter(|(_, rest)| rest.len() >= len) else {
            return Buffer::zeroed(len);
        };
        let range = rest.start..rest.start + len;
        rest.start = range.end.next_multiple_of(ALIGN);
        Ok(Buffer {
            store: Store::Pages(pages.clone()),
            range,
        })
    }
}

/// Zeroed pages, and the offset of a huge page with `len` bytes after it. Pages cost nothing until
/// touched.
fn map(len: usize) -> Option<(Arc<MmapRaw>, usize)> {
    let pages = MmapRaw::from(MmapMut::map_anon(len + HUGE_PAGE).ok()?);
    let start = pages.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
    // It is only advice, so a refusal changes nothing.
    #[cfg(target_os = "linux")]
    let _ = pages.advise_range(memmap2::Advice::HugePage, start, len);
    Some((Arc::new(pages), start))
}

impl Default for Buffer {
    fn default() -> Self {
        Self {
            store: Store::Heap(Vec::new(), Weak::new()),
            range: 0..0,
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Store::Heap(bytes, spares) = &mut self.store
            && let Some(spares) = spares.upgrade()
        {
            spares.take_back(std::mem::take(bytes));
        }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.store {
            Store::Heap(bytes, _) => &bytes[self.range.clone()],
            // SAFETY: the range lies in the mapping, which is private, and only this buffer refers
            // to it.
            Store::Pages(pages) => unsafe {
                slice::from_raw_parts(pages.as_ptr().add(self.range.start), self.range.len())
            },
        }
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        match &mut self.store {
            Store::Heap(bytes, _) => &mut bytes[self.range.clone()],
            // SAFETY: as for reading.
            Store::Pages(pages) => unsafe {
                slice::from_raw_parts_mut(
                    pages.as_mut_ptr().add(self.range.start),
                    self.range.len(),
                )
            },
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

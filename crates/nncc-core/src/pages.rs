//! Memory straight from the system, which can be given back in parts.

#![allow(unsafe_code)]

use std::ops::{Deref, DerefMut, Range};
use std::slice;
use std::sync::Arc;

use memmap2::{MmapMut, MmapRaw};

/// With small pages, a run that streams through memory spends up to a tenth of its time on address
/// translation.
pub(crate) const HUGE_PAGE: usize = 2 << 20;

/// A model's weights and an arena each get only so many, since a part of one costs all its memory.
pub(crate) const MAX_HUGE_BYTES: usize = 24 * HUGE_PAGE;

/// Some bytes of a private mapping. No other value has any of them.
pub(crate) struct Pages {
    map: Arc<MmapRaw>,
    range: Range<usize>,
}

impl Pages {
    /// Zeros, which cost nothing until they are touched. Up to `huge` bytes at their start are on
    /// huge pages.
    pub(crate) fn map(len: usize, huge: usize) -> Option<Self> {
        let align = if huge > 0 { HUGE_PAGE } else { 1 };
        let map = MmapRaw::from(MmapMut::map_anon(len.checked_add(align)?).ok()?);
        let start = map.as_ptr().addr().wrapping_neg() % align;
        if huge > 0 {
            // It is only advice, so a refusal changes nothing.
            #[cfg(target_os = "linux")]
            let _ = map.advise_range(memmap2::Advice::HugePage, start, huge.min(len));
        }
        Some(Self {
            map: Arc::new(map),
            range: start..start + len,
        })
    }

    /// Has the system clear the huge pages that start in its first `len` bytes, which are zeros.
    /// Where a virtual machine must fetch them from its host, each takes longer than hundreds of
    /// runs gain by it. So after one that is slow, the rest are small ones.
    #[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
    pub(crate) fn fault_in(&mut self, len: usize) {
        #[cfg(target_os = "linux")]
        for at in (self.as_ptr().addr().wrapping_neg() % HUGE_PAGE..len).step_by(HUGE_PAGE) {
            const SLOW: std::time::Duration = std::time::Duration::from_millis(2);
            let start = std::time::Instant::now();
            // SAFETY: it comes from a reference.
            unsafe { std::ptr::write_volatile(&mut self[at], 0) };
            if start.elapsed() > SLOW {
                let _ = self.map.advise(memmap2::Advice::NoHugePage);
                return;
            }
        }
    }

    /// Takes its first `len` bytes away.
    pub(crate) fn split_off_front(&mut self, len: usize) -> Self {
        assert!(len <= self.range.len());
        let range = self.range.start..self.range.start + len;
        self.range.start = range.end;
        Self {
            map: self.map.clone(),
            range,
        }
    }
}

/// On other systems the memory goes back with the last part of its mapping.
#[cfg(target_os = "linux")]
impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: it only asks.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let start = self.range.start.next_multiple_of(page);
        let end = self.range.end / page * page;
        if start < end {
            let advice = memmap2::UncheckedAdvice::DontNeed;
            // SAFETY: these whole pages are in its range, which nothing refers to any more.
            let _ = unsafe { self.map.unchecked_advise_range(advice, start, end - start) };
        }
    }
}

impl Deref for Pages {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: the range lies in the mapping, and only this value refers to it.
        unsafe { slice::from_raw_parts(self.map.as_ptr().add(self.range.start), self.range.len()) }
    }
}

impl DerefMut for Pages {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as for reading.
        unsafe {
            slice::from_raw_parts_mut(
                self.map.as_mut_ptr().add(self.range.start),
                self.range.len(),
            )
        }
    }
}

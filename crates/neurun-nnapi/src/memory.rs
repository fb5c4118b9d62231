//! Shared memory, and the client's buffers.

use std::fs::File;
use std::os::fd::BorrowedFd;
use std::ptr;
use std::sync::Arc;

use memmap2::{MmapOptions, MmapRaw};

use crate::error::{Result, Status, ensure};

const PROT_READ: i32 = 1;
const PROT_WRITE: i32 = 2;

/// `ANeuralNetworksMemory`: a mapped part of a file.
pub struct Memory {
    pages: Arc<MmapRaw>,
    protection: i32,
}

impl Memory {
    pub(crate) fn map(
        size: usize,
        protection: i32,
        fd: BorrowedFd<'_>,
        offset: usize,
    ) -> Result<Self> {
        ensure!(size > 0, "the size is 0");
        ensure!(
            protection & !(PROT_READ | PROT_WRITE) == 0,
            "{protection} is not a protection"
        );
        let unmappable = |error: std::io::Error| Status::Unmappable.because(error);
        let file = File::from(fd.try_clone_to_owned().map_err(unmappable)?);
        // Touching a page past the end of a file would kill the process.
        let metadata = file.metadata().map_err(unmappable)?;
        let fits = !metadata.is_file() || offset.saturating_add(size) as u64 <= metadata.len();
        ensure!(
            fits,
            "{size} bytes at {offset} are outside a file of {}",
            metadata.len()
        );
        let mut options = MmapOptions::new();
        options.offset(offset as u64).len(size);
        let pages = if protection & PROT_WRITE == 0 {
            options.map_raw_read_only(&file)
        } else {
            options.map_raw(&file)
        };
        Ok(Self {
            pages: Arc::new(pages.map_err(unmappable)?),
            protection,
        })
    }

    pub(crate) fn region(&self, offset: usize, length: usize, written: bool) -> Result<Region> {
        let size = self.pages.len();
        ensure!(
            offset.saturating_add(length) <= size,
            "{length} bytes at {offset} are outside a memory of {size}"
        );
        let needed = if written { PROT_WRITE } else { PROT_READ };
        ensure!(
            self.protection & needed != 0,
            "the memory's protection forbids this use"
        );
        let bytes =
            ptr::slice_from_raw_parts_mut(self.pages.as_mut_ptr().wrapping_add(offset), length);
        Ok(Region {
            bytes,
            _pages: Some(self.pages.clone()),
        })
    }
}

/// Bytes that the client lends. They stay valid, and it leaves them alone, for as long as they are
/// used.
#[derive(Clone)]
pub(crate) struct Region {
    pub(crate) bytes: *mut [u8],
    _pages: Option<Arc<MmapRaw>>,
}

// SAFETY: the loan is to an execution, on whichever thread that runs.
unsafe impl Send for Region {}

impl Region {
    /// # Safety
    ///
    /// The bytes must be lent as the type says.
    pub(crate) unsafe fn lent(start: *mut u8, length: usize) -> Self {
        Self {
            bytes: ptr::slice_from_raw_parts_mut(start, length),
            _pages: None,
        }
    }

    pub(crate) fn read(&self) -> &[u8] {
        // SAFETY: the bytes are lent, and an execution writes to none that it is reading.
        unsafe { &*self.bytes }
    }

    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        let a = self.bytes.addr();
        let b = other.bytes.addr();
        a < b.saturating_add(other.bytes.len()) && b < a.saturating_add(self.bytes.len())
    }
}

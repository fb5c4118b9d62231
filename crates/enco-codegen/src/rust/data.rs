//! Constant bytes, in one block of read-only memory.

use std::ops::Range;

use enco_passes::GlobalData;
use neurun_cpu::Target;
use nncc_core::{ALIGN, Blob, BlobKey};

use crate::Result;

/// Those of NEON and WebAssembly.
const NARROW_VECTOR_BYTES: usize = 16;

pub(super) struct Data(GlobalData<BlobKey>);

impl Data {
    pub(super) fn new<'a>(blobs: impl Iterator<Item = &'a Blob>, kernels: Target) -> Result<Self> {
        // Devices with narrow vectors, or none, are too short of flash for more padding.
        let vector_bytes = kernels.lanes() * size_of::<f32>();
        let align = if vector_bytes > NARROW_VECTOR_BYTES {
            ALIGN
        } else {
            vector_bytes.max(size_of::<u64>())
        };
        Ok(Self(GlobalData::lay_out(
            blobs.map(|blob| (blob.key(), blob.clone())),
            align,
        )?))
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.0.blob
    }

    /// Where one of the blobs lies.
    pub(super) fn range(&self, blob: &Blob) -> Range<usize> {
        let start = self.0.offsets[&blob.key()];
        start..start + blob.len()
    }
}

//! Constant bytes, in one block of read-only memory.

use std::collections::HashMap;
use std::ops::Range;

use enco_passes::GlobalData;
use neurun_core::Location;
use neurun_cpu::Target;
use nncc_core::{ALIGN, Blob, BlobKey};

use crate::Result;

/// Those of NEON and WebAssembly.
const NARROW_VECTOR_BYTES: usize = 16;

#[derive(Default)]
pub(super) struct Data {
    bytes: Vec<u8>,
    offsets: HashMap<BlobKey, usize>,
}

/// That of each constant. Devices with narrow vectors, or none, are too short of flash for more
/// padding.
pub(crate) fn alignment(kernels: Target) -> usize {
    let vector_bytes = kernels.lanes() * size_of::<f32>();
    if vector_bytes > NARROW_VECTOR_BYTES {
        ALIGN
    } else {
        vector_bytes.max(size_of::<u64>())
    }
}

impl Data {
    /// Blobs that happen to be equal share their bytes only within a group.
    pub(super) fn new<'a>(
        groups: impl IntoIterator<Item = Vec<&'a Blob>>,
        kernels: Target,
    ) -> Result<Self> {
        let align = alignment(kernels);
        let mut data = Self::default();
        for group in groups {
            let new = group
                .into_iter()
                .filter(|blob| !data.offsets.contains_key(&blob.key()));
            let GlobalData { blob, offsets } =
                GlobalData::lay_out(new.map(|blob| (blob.key(), blob.clone())), align)?;
            let start = data.bytes.len().next_multiple_of(align);
            data.bytes.resize(start, 0);
            data.bytes.extend_from_slice(&blob);
            data.offsets.extend(
                offsets
                    .into_iter()
                    .map(|(key, offset)| (key, start + offset)),
            );
        }
        Ok(data)
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Where one of the blobs lies.
    pub(super) fn range(&self, blob: &Blob) -> Range<usize> {
        let start = self.offsets[&blob.key()];
        start..start + blob.len()
    }

    /// Where any buffer lies, in whatever it is in.
    pub(super) fn range_of(&self, location: &Location) -> Range<usize> {
        match location {
            Location::Constant(bytes) => self.range(bytes),
            _ => location.range(),
        }
    }
}

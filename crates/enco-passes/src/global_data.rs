//! Laying out the constant bytes of generated code.

use std::collections::HashMap;
use std::hash::Hash;

use nncc_core::{Blob, Buffer, Result};

/// Keyed byte strings, such as weights, names and dimensions, in one blob.
#[derive(Clone, Debug)]
pub struct GlobalData<K> {
    /// The strings in the order given, with zeros between them. Equal strings are there once.
    pub blob: Blob,
    /// Where the string of each key starts.
    pub offsets: HashMap<K, usize>,
}

impl<K: Eq + Hash> GlobalData<K> {
    /// Puts each string at a multiple of `align`. A key that is given twice names its last string.
    ///
    /// # Panics
    /// If `align` is zero.
    pub fn lay_out(entries: impl IntoIterator<Item = (K, Blob)>, align: usize) -> Result<Self> {
        let mut placed = HashMap::new();
        let mut offsets = HashMap::new();
        let mut end = 0usize;
        for (key, bytes) in entries {
            let length = bytes.len();
            let offset = placed.entry(bytes).or_insert_with(|| {
                let offset = end.next_multiple_of(align);
                end = offset + length;
                offset
            });
            offsets.insert(key, *offset);
        }
        let mut buffer = Buffer::zeroed(end)?;
        for (bytes, offset) in placed {
            buffer[offset..][..bytes.len()].copy_from_slice(&bytes);
        }
        Ok(Self {
            blob: buffer.into(),
            offsets,
        })
    }
}

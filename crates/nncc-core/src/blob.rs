//! Bytes that are shared.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::{Deref, Range};
use std::sync::{Arc, Weak};

use crate::{Buffer, Result};

/// An immutable slice of a shared [`Buffer`]. Cloning and slicing copy no bytes; equality is by
/// content.
#[derive(Clone)]
pub struct Blob {
    buffer: Arc<Buffer>,
    range: Range<usize>,
}

impl Blob {
    /// An aligned copy of `bytes`.
    pub fn copy_of(bytes: &[u8]) -> Result<Self> {
        Buffer::copy_of(bytes).map(Self::from)
    }

    /// Whether it has no bytes.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.range.is_empty()
    }

    /// The part at `range`, if that lies inside.
    pub fn slice(&self, range: Range<usize>) -> Option<Self> {
        self.get(range.clone())?;
        let start = self.range.start;
        Some(Self {
            buffer: self.buffer.clone(),
            range: start + range.start..start + range.end,
        })
    }

    /// Shares `part` if it was borrowed from this blob, as a parser's results are, and copies it
    /// otherwise.
    pub fn share(&self, part: &[u8]) -> Result<Self> {
        let start = part.as_ptr().addr().wrapping_sub(self.as_ptr().addr());
        self.slice(start..start.saturating_add(part.len()))
            .map_or_else(|| Self::copy_of(part), Ok)
    }

    /// The bytes to write to, which are copied only if something else shares them.
    pub fn into_buffer(self) -> Result<Buffer> {
        if self.range.len() != self.buffer.len() {
            return Buffer::copy_of(&self);
        }
        Arc::try_unwrap(self.buffer).or_else(|shared| Buffer::copy_of(&shared))
    }

    /// Names these bytes for a cache, without keeping them alive.
    pub fn key(&self) -> BlobKey {
        BlobKey {
            buffer: Arc::downgrade(&self.buffer),
            range: self.range.clone(),
        }
    }
}

impl From<Buffer> for Blob {
    fn from(buffer: Buffer) -> Self {
        Self {
            range: 0..buffer.len(),
            buffer: Arc::new(buffer),
        }
    }
}

impl Deref for Blob {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.buffer[self.range.clone()]
    }
}

impl AsRef<[u8]> for Blob {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl PartialEq for Blob {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Blob {}

impl Hash for Blob {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (**self).hash(state);
    }
}

impl fmt::Debug for Blob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Blob({} bytes)", self.len())
    }
}

/// The identity of a [`Blob`]: equal keys mean the same bytes at the same address.
#[derive(Clone, Debug)]
pub struct BlobKey {
    // The weak reference reserves the address, so that no later buffer can be mistaken for this
    // one.
    buffer: Weak<Buffer>,
    range: Range<usize>,
}

impl BlobKey {
    /// Whether some blob still holds the bytes.
    pub fn is_alive(&self) -> bool {
        self.buffer.strong_count() > 0
    }
}

impl PartialEq for BlobKey {
    fn eq(&self, other: &Self) -> bool {
        self.buffer.ptr_eq(&other.buffer) && self.range == other.range
    }
}

impl Eq for BlobKey {}

impl Hash for BlobKey {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.buffer.as_ptr(), &self.range).hash(state);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ALIGN;

    #[test]
    fn borrowed_parts_are_shared_and_others_copied() {
        let blob = Blob::copy_of(b"abcdef").unwrap();
        assert_eq!(blob.as_ptr().addr() % ALIGN, 0);
        assert_eq!(
            blob.share(&blob[2..5]).unwrap().key(),
            blob.slice(2..5).unwrap().key()
        );
        assert_eq!(&*blob.share(b"xyz").unwrap(), b"xyz");
        assert!(blob.slice(4..7).is_none());
    }

    #[test]
    fn a_key_does_not_keep_its_bytes() {
        let blob = Blob::copy_of(b"abc").unwrap();
        let key = blob.key();
        assert!(key.is_alive());
        drop(blob);
        assert!(!key.is_alive());
    }
}

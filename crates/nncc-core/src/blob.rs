//! Bytes that are shared.

use std::any::Any;
use std::collections::HashMap;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::{Deref, Range};
use std::sync::{Arc, OnceLock, Weak};

use crate::pages::Pages;
use crate::{Buffer, Result};

/// An immutable slice of a shared [`Buffer`]. Cloning and slicing copy no bytes; equality is by
/// content.
#[derive(Clone)]
pub struct Blob {
    buffer: Arc<Shared>,
    range: Range<usize>,
}

enum Shared {
    Buffer(Buffer),
    Pages(Pages),
    /// The buffer is made when it is first read.
    Encoded(Box<dyn Encoded>, OnceLock<Buffer>),
}

/// Bytes in another form, such as weights that are packed for a kernel. Whoever knows that form
/// reads it, and the bytes themselves then take no memory.
pub trait Encoded: Any + Send + Sync {
    /// The number of bytes that it stands for.
    fn size(&self) -> usize;

    /// Writes them.
    fn decode(&self, bytes: &mut [u8]) -> Result<()>;
}

fn decode(encoded: &dyn Encoded) -> Result<Buffer> {
    let mut buffer = Buffer::zeroed(encoded.size())?;
    encoded.decode(&mut buffer)?;
    Ok(buffer)
}

impl Blob {
    /// An aligned copy of `bytes`.
    pub fn copy_of(bytes: &[u8]) -> Result<Self> {
        Buffer::copy_of(bytes).map(Self::from)
    }

    /// Bytes that are decoded when they are first read. As with a `Vec`, it is fatal if there is no
    /// memory for that.
    pub fn encoded(encoded: impl Encoded) -> Self {
        Self {
            range: 0..encoded.size(),
            buffer: Arc::new(Shared::Encoded(Box::new(encoded), OnceLock::new())),
        }
    }

    /// Its [encoded](Self::encoded) form, if that is a `T`.
    pub fn encoding<T: Encoded>(&self) -> Option<&T> {
        match &*self.buffer {
            Shared::Encoded(encoded, _) if encoded.size() == self.len() => {
                (&**encoded as &dyn Any).downcast_ref()
            }
            _ => None,
        }
    }

    /// The same bytes, not encoded. Reading them leaves no decoded copy in this blob.
    pub fn detached(&self) -> Result<Self> {
        match &*self.buffer {
            Shared::Encoded(encoded, _) => Ok(Self {
                range: self.range.clone(),
                ..decode(&**encoded)?.into()
            }),
            _ => Ok(self.clone()),
        }
    }

    /// The number of bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.range.len()
    }

    /// Whether it has no bytes.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.range.is_empty()
    }

    /// Whether it starts at a multiple of `size`, which divides [`ALIGN`](crate::ALIGN).
    pub(crate) fn is_aligned(&self, size: usize) -> bool {
        match &*self.buffer {
            Shared::Encoded(..) => self.range.start.is_multiple_of(size),
            _ => self.as_ptr().addr().is_multiple_of(size),
        }
    }

    /// The part at `range`, if that lies inside.
    pub fn slice(&self, range: Range<usize>) -> Option<Self> {
        (range.start <= range.end && range.end <= self.len()).then(|| Self {
            buffer: self.buffer.clone(),
            range: self.range.start + range.start..self.range.start + range.end,
        })
    }

    /// The same blobs, in order. Where they are all that is left of a large buffer, as of a file,
    /// each gives its memory back when it is dropped, and what lies between them goes back now.
    pub fn separate(blobs: Vec<Self>) -> Vec<Self> {
        let mut sharers: HashMap<_, Vec<_>> = HashMap::new();
        for (position, blob) in blobs.into_iter().enumerate() {
            sharers
                .entry(Arc::as_ptr(&blob.buffer))
                .or_default()
                .push((position, blob));
        }
        let mut blobs: Vec<_> = sharers.into_values().flat_map(separate).collect();
        blobs.sort_unstable_by_key(|&(position, _)| position);
        blobs.into_iter().map(|(_, blob)| blob).collect()
    }

    /// Shares `part` if it was borrowed from this blob, as a parser's results are, and copies it
    /// otherwise.
    pub fn share(&self, part: &[u8]) -> Result<Self> {
        let start = part.as_ptr().addr().wrapping_sub(self.as_ptr().addr());
        self.slice(start..start.saturating_add(part.len()))
            .map_or_else(|| Self::copy_of(part), Ok)
    }

    /// Names these bytes for a cache, without keeping them alive.
    pub fn key(&self) -> BlobKey {
        BlobKey {
            buffer: Arc::downgrade(&self.buffer),
            range: self.range.clone(),
        }
    }
}

/// Separates numbered blobs of one buffer.
fn separate(blobs: Vec<(usize, Blob)>) -> Vec<(usize, Blob)> {
    let buffer = blobs[0].1.buffer.clone();
    let mut parts: Vec<_> = blobs.into_iter().map(|(n, blob)| (n, blob.range)).collect();
    parts.sort_unstable_by_key(|(_, range)| range.start);
    let pages = match Arc::try_unwrap(buffer) {
        Ok(Shared::Buffer(buffer)) => buffer
            .into_pages()
            .map_err(|buffer| Arc::new(Shared::Buffer(buffer))),
        Ok(other) => Err(Arc::new(other)),
        Err(shared) => Err(shared),
    };
    let mut pages = match pages {
        Ok(pages) => pages,
        Err(buffer) => {
            let part = |(n, range)| {
                (
                    n,
                    Blob {
                        buffer: buffer.clone(),
                        range,
                    },
                )
            };
            return parts.into_iter().map(part).collect();
        }
    };

    // Parts that overlap stay together.
    let mut blobs = Vec::new();
    let mut done = 0;
    let mut rest = &parts[..];
    while let Some((_, first)) = rest.first() {
        let mut end = first.end;
        let overlaps = |(_, next): &&(usize, Range<usize>)| {
            let overlaps = next.start < end;
            end = if overlaps { end.max(next.end) } else { end };
            overlaps
        };
        let count = 1 + rest[1..].iter().take_while(overlaps).count();
        drop(pages.split_off_front(first.start - done));
        let buffer = Arc::new(Shared::Pages(pages.split_off_front(end - first.start)));
        for (n, range) in &rest[..count] {
            let range = range.start - first.start..range.end - first.start;
            blobs.push((
                *n,
                Blob {
                    buffer: buffer.clone(),
                    range,
                },
            ));
        }
        done = end;
        rest = &rest[count..];
    }
    blobs
}

impl Default for Blob {
    fn default() -> Self {
        Buffer::default().into()
    }
}

impl From<Buffer> for Blob {
    fn from(buffer: Buffer) -> Self {
        Self {
            range: 0..buffer.len(),
            buffer: Arc::new(Shared::Buffer(buffer)),
        }
    }
}

impl Deref for Blob {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        let bytes: &[u8] = match &*self.buffer {
            Shared::Buffer(buffer) => buffer,
            Shared::Pages(pages) => pages,
            Shared::Encoded(encoded, decoded) => decoded
                .get_or_init(|| decode(&**encoded).expect("there is memory to decode weights")),
        };
        &bytes[self.range.clone()]
    }
}

impl AsRef<[u8]> for Blob {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl PartialEq for Blob {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.buffer, &other.buffer) && self.range == other.range || **self == **other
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
    buffer: Weak<Shared>,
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
    fn separate_blobs_keep_their_bytes_when_others_are_dropped() {
        let bytes: Vec<u8> = (0..3 << 20).map(|n: usize| (n % 251) as u8 + 1).collect();
        let ranges = [
            2_000_001..3_000_000,
            10..900_000,
            5..5,
            800_000..1_000_000,
            1_000_000..2_000_001,
        ];
        let file = Blob::copy_of(&bytes).unwrap();
        let blobs = ranges
            .iter()
            .map(|range| file.slice(range.clone()).unwrap())
            .collect();
        drop(file);
        let mut blobs = Blob::separate(blobs);
        while let Some(last) = blobs.pop() {
            let key = last.key();
            drop(last);
            // Only the fourth overlaps an earlier one.
            assert_eq!(key.is_alive(), blobs.len() == 3);
            assert!(
                blobs
                    .iter()
                    .zip(&ranges)
                    .all(|(blob, range)| **blob == bytes[range.clone()])
            );
        }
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

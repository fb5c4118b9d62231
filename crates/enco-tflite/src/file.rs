//! Reading a file within a budget.
//!
//! Any number of a FlatBuffer's offsets may point at the same bytes, so a small file can describe a
//! vast model. Whatever is not of constant size is therefore read through [`File`], which counts
//! it.

use std::fmt::Display;

use nncc_compose::{Budget, Error, ensure, invalid, unsupported};
use nncc_core::Blob;
use planus::{SliceWithStartOffset, Vector, VectorRead};

use crate::error::Result;
use crate::fields;
use crate::schema::field::listed;
use crate::schema::{BufferRef, ModelRef};

/// What even the smallest file may expand to, in bytes.
const BASE_BUDGET: usize = 16 << 20;
/// The only version of the schema that there is.
const VERSION: u32 = 3;

/// A model's root table, and how much more may be read from it.
pub(crate) struct File<'a> {
    pub(crate) model: ModelRef<'a>,
    pub(crate) bytes: &'a Blob,
    pub(crate) is_circle: bool,
    buffers: Vec<BufferRef<'a>>,
    pub(crate) budget: Budget,
}

impl<'a> File<'a> {
    pub(crate) fn open(bytes: &'a Blob) -> Result<Self> {
        ensure!(
            crate::recognises(bytes),
            "not a TFLite or circle model: expected the identifier \"TFL3\" or \"CIR0\" at byte 4"
        );
        let start = SliceWithStartOffset {
            buffer: bytes,
            offset_from_start: 0,
        };
        let model: ModelRef = listed(start, 0, "Model")?;
        let version = model.version()?;
        let is_circle = bytes[4..].starts_with(b"CIR");
        // Circle's converters write 0, or keep the version of the TFLite file that they started
        // from.
        if version != VERSION && !is_circle {
            unsupported!("files of schema version {version}, rather than {VERSION},");
        }
        let budget = Budget::new(bytes.len(), BASE_BUDGET);
        let mut file = Self {
            model,
            bytes,
            is_circle,
            buffers: Vec::new(),
            budget,
        };
        file.buffers = file.tables(model.buffers()?)?;
        Ok(file)
    }

    /// Counts `bytes` as read.
    pub(crate) fn spend(&self, bytes: usize) -> Result<()> {
        Ok(self.budget.spend(bytes)?)
    }

    /// The elements of a vector. An absent one is empty.
    pub(crate) fn list<T: VectorRead<'a>>(&self, vector: Option<Vector<'a, T>>) -> Result<Vec<T>> {
        let vector = vector.unwrap_or(Vector::new_empty());
        self.spend(vector.len().saturating_mul(T::STRIDE))?;
        Ok(vector.iter().collect())
    }

    /// The elements of a vector of tables.
    pub(crate) fn tables<T>(&self, vector: Option<Vector<'a, planus::Result<T>>>) -> Result<Vec<T>>
    where
        planus::Result<T>: VectorRead<'a>,
    {
        let vector = vector.unwrap_or(Vector::new_empty());
        self.spend(vector.len().saturating_mul(size_of::<T>()))?;
        Ok(vector.iter().collect::<planus::Result<_>>()?)
    }

    /// A string, with whatever is not UTF-8 replaced.
    pub(crate) fn text(&self, bytes: Option<&[u8]>) -> Result<String> {
        let bytes = bytes.unwrap_or_default();
        self.spend(bytes.len())?;
        Ok(String::from_utf8_lossy(bytes).into_owned())
    }

    /// The bytes of a buffer, which lie either inside the FlatBuffer or after it.
    pub(crate) fn buffer(&self, index: u32) -> Result<&'a [u8]> {
        // Buffer 0 is the empty one by convention, so a file without weights need not list it.
        if index == 0 && self.buffers.is_empty() {
            return Ok(&[]);
        }
        let buffer = pick(&self.buffers, index.into(), "buffer")?;
        fields::refuse_unknown(buffer.0, fields::BUFFER, "buffers")?;
        self.inline_or_appended(
            buffer.data()?,
            [buffer.offset()?, buffer.size()?],
            format_args!("buffer {index}"),
        )
    }

    /// The `inline` bytes, unless an offset above 1 says that they follow the FlatBuffer.
    pub(crate) fn inline_or_appended(
        &self,
        inline: Option<&'a [u8]>,
        [offset, size]: [u64; 2],
        what: impl Display,
    ) -> Result<&'a [u8]> {
        let appended = || {
            self.bytes
                .get(offset.try_into().ok()?..)?
                .get(..size.try_into().ok()?)
        };
        let missing =
            || Error::Damaged(format!("expected {size} bytes of {what} at byte {offset}"));
        let bytes = if offset > 1 {
            appended().ok_or_else(missing)?
        } else {
            inline.unwrap_or_default()
        };
        self.spend(bytes.len())?;
        Ok(bytes)
    }

    /// The description, and those metadata entries that are text.
    pub(crate) fn metadata(&self) -> Result<Vec<(String, String)>> {
        let mut entries = vec![(
            "description".to_owned(),
            self.text(self.model.description()?)?,
        )];
        for entry in self.tables(self.model.metadata()?)? {
            // Converters pad their version strings with zeros; a zero anywhere else marks binary
            // data.
            let value = str::from_utf8(self.buffer(entry.buffer()?)?)
                .map(|text| text.trim_end_matches('\0'));
            if let Some(value) = value.ok().filter(|text| !text.contains('\0')) {
                entries.push((self.text(entry.name()?)?, value.to_owned()));
            }
        }
        entries.retain(|(_, value)| !value.is_empty());
        Ok(entries)
    }
}

/// The item at an index that the file gives.
pub(crate) fn pick<'a, T>(items: &'a [T], index: i64, noun: &str) -> Result<&'a T> {
    let item = usize::try_from(index)
        .ok()
        .and_then(|index| items.get(index));
    Ok(item.ok_or_else(|| invalid!("there is no {noun} {index}; the file lists {}", items.len()))?)
}

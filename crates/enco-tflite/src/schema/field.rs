//! The kinds of fields: how each is read, and what is written for it.

use std::collections::BTreeMap;

use bytemuck::NoUninit;
use nncc_core::Blob;
use planus::errors::ErrorKind;
use planus::{SliceWithStartOffset, TableRead, Vector};

use crate::error::Result;
use crate::fields::POSITIONS;
use crate::file::File;

/// What a field holds, apart from any file.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Field {
    Scalar(Vec<u8>),
    /// The bytes of a field that the schema lacks, which may be an offset to something of unknown
    /// size.
    Ambiguous(Vec<u8>),
    Vector {
        len: usize,
        bytes: Vec<u8>,
    },
    /// Bytes that are aligned for any kernel.
    Data(Blob),
    Table(Fields),
    Tables(Vec<Fields>),
}

impl Field {
    pub(crate) fn scalar(value: impl NoUninit) -> Self {
        Self::Scalar(bytemuck::bytes_of(&value).to_vec())
    }

    pub(crate) fn vector(values: &[impl NoUninit]) -> Self {
        Self::Vector {
            len: values.len(),
            bytes: bytemuck::cast_slice(values).to_vec(),
        }
    }
}

/// The fields of a table, by position.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fields(pub(crate) BTreeMap<usize, Field>);

impl Fields {
    /// All but the `declared` ones. A table does not give their sizes, so each is taken to be as
    /// wide as the next field allows.
    pub(crate) fn read(table: planus::table_reader::Table<'_>, declared: &[usize]) -> Result<Self> {
        let mut places = Vec::new();
        for position in 0..POSITIONS {
            let place: Option<Place> = table.access(position, "", "")?;
            places.extend(place.map(|place| (position, place.0)));
        }
        let starts = || places.iter().map(|(_, place)| place.offset_from_start);
        let others = places
            .iter()
            .filter(|(position, _)| !declared.contains(position));
        let read = |&(position, place): &(usize, SliceWithStartOffset<'_>)| {
            let start = place.offset_from_start;
            let gaps = starts()
                .filter(|&next| next > start)
                .map(|next| next - start);
            let room = gaps.fold(place.len(), usize::min);
            let width = [8, 4, 2, 1]
                .into_iter()
                .find(|&width| width <= room)
                .unwrap_or(0);
            let bytes = place.buffer[..width].to_vec();
            let offset = bytes.first_chunk().map(|&word| u32::from_le_bytes(word));
            let leads_somewhere = |offset: u32| {
                offset.is_multiple_of(4) && (4..place.len()).contains(&(offset as usize))
            };
            match offset.is_some_and(leads_somewhere) {
                true => (position, Field::Ambiguous(bytes)),
                false => (position, Field::Scalar(bytes)),
            }
        };
        Ok(Self(others.map(read).collect()))
    }

    pub(crate) fn insert(&mut self, position: usize, field: Field) {
        self.0.insert(position, field);
    }
}

/// The file from a field on.
struct Place<'a>(SliceWithStartOffset<'a>);

impl<'a> TableRead<'a> for Place<'a> {
    fn from_buffer(buffer: SliceWithStartOffset<'a>, offset: usize) -> Result<Self, ErrorKind> {
        buffer.advance(offset).map(Self)
    }
}

/// The type of a field that is no scalar.
pub(crate) trait Readable {
    /// A view of it in a file.
    type Ref<'a>: TableRead<'a>;
}

/// The type of a vector's elements.
pub(crate) trait Listed {
    type Item<'a>: planus::VectorRead<'a>;
}

/// A [`Readable`] that can also be written.
pub(crate) trait Owned: Readable + Sized {
    fn own<'a>(file: &File<'a>, found: Option<Self::Ref<'a>>) -> Result<Self>;

    /// `None` leaves it out.
    fn field(&self) -> Option<Field>;
}

/// A table that can be written.
pub(crate) trait Table: Readable + Sized {
    fn read<'a>(file: &File<'a>, reader: Self::Ref<'a>) -> Result<Self>;

    fn fields(&self) -> Fields;
}

impl<T: Listed> Readable for Vec<T> {
    type Ref<'a> = Vector<'a, T::Item<'a>>;
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl Listed for $number {
            type Item<'a> = Self;
        }

        impl Owned for Vec<$number> {
            fn own<'a>(file: &File<'a>, found: Option<Self::Ref<'a>>) -> Result<Self> {
                file.list(found)
            }

            fn field(&self) -> Option<Field> {
                Some(Field::vector(self))
            }
        }
    )*};
}

numbers!(u16, i32, i64, f32);

impl Readable for Vec<u8> {
    type Ref<'a> = &'a [u8];
}

impl Owned for Vec<u8> {
    fn own(file: &File<'_>, found: Option<&[u8]>) -> Result<Self> {
        let bytes = found.unwrap_or_default();
        file.spend(bytes.len())?;
        Ok(bytes.to_vec())
    }

    fn field(&self) -> Option<Field> {
        (!self.is_empty()).then(|| Field::vector(self))
    }
}

impl Readable for Blob {
    type Ref<'a> = &'a [u8];
}

impl Owned for Blob {
    fn own(file: &File<'_>, found: Option<&[u8]>) -> Result<Self> {
        let bytes = found.unwrap_or_default();
        file.spend(bytes.len())?;
        Ok(file.bytes.share(bytes)?)
    }

    fn field(&self) -> Option<Field> {
        (!self.is_empty()).then(|| Field::Data(self.clone()))
    }
}

impl<T: Table> Readable for Option<T> {
    type Ref<'a> = T::Ref<'a>;
}

impl<T: Table> Owned for Option<T> {
    fn own<'a>(file: &File<'a>, found: Option<T::Ref<'a>>) -> Result<Self> {
        found.map(|reader| T::read(file, reader)).transpose()
    }

    fn field(&self) -> Option<Field> {
        self.as_ref().map(|table| Field::Table(table.fields()))
    }
}

/// The name of a reader without its suffix.
pub(crate) const fn table_name(reader: &str) -> &str {
    reader.split_at(reader.len() - "Ref".len()).0
}

/// The method that an error names if a table of a vector, or the root, cannot be read.
pub(crate) const LISTED: &str = "";

/// The table whose offset is at `offset`.
pub(crate) fn listed<'a, T: TableRead<'a>>(
    buffer: SliceWithStartOffset<'a>,
    offset: usize,
    name: &'static str,
) -> planus::Result<T> {
    T::from_buffer(buffer, offset)
        .map_err(|kind| kind.with_error_location(name, LISTED, buffer.offset_from_start))
}

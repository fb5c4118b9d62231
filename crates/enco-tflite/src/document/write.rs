//! Lays tables out as a FlatBuffer. Parents come first, since offsets point forwards. The lists of
//! their fields' places come last, since some readers cannot look back past a table's parent.

use std::collections::BTreeMap;

use nncc_compose::{Result, ensure, unsupported};

use crate::schema::field::{Field, Fields};

const OFFSET: usize = size_of::<u32>();

/// TensorFlow Lite Micro reads weights where they lie, and expects this of them.
const DATA_ALIGNMENT: usize = 16;

/// A whole file.
pub(super) fn flatbuffer(root: &Fields, identifier: [u8; 4]) -> Result<Vec<u8>> {
    let mut writer = Writer {
        bytes: [[0; OFFSET], identifier].concat(),
        vtables: BTreeMap::new(),
    };
    let start = writer.table(root)?;
    writer.point(0, start);
    writer.append_vtables();
    ensure!(
        i32::try_from(writer.bytes.len()).is_ok(),
        "the file would be over the format's limit of 2 GiB"
    );
    Ok(writer.bytes)
}

/// Each method returns where its item starts.
struct Writer {
    bytes: Vec<u8>,
    /// Each with the tables that share it.
    vtables: BTreeMap<Vec<u16>, Vec<usize>>,
}

/// The bytes that a field takes inside its table.
fn width(field: &Field) -> usize {
    match field {
        Field::Scalar(bytes) => bytes.len(),
        _ => OFFSET,
    }
}

fn vtable(places: &[usize], table_size: usize) -> Vec<u16> {
    let own_size = size_of::<u16>() * (2 + places.len());
    let entries = [own_size, table_size]
        .into_iter()
        .chain(places.iter().copied());
    entries.map(|entry| entry as u16).collect()
}

impl Writer {
    fn table(&mut self, Fields(fields): &Fields) -> Result<usize> {
        // With the widest first, all are aligned if that one is.
        let mut by_width: Vec<_> = fields.iter().collect();
        by_width.sort_by_key(|(_, field)| std::cmp::Reverse(width(field)));
        let count = fields.last_key_value().map_or(0, |(last, _)| last + 1);
        let mut places = vec![0; count];
        let mut size = OFFSET;
        for &(&position, field) in &by_width {
            places[position] = size;
            size += width(field);
        }

        let widest = by_width.first().map_or(0, |(_, field)| width(field));
        let start = self.headed(0, widest);
        self.bytes.resize(start + size, 0);
        self.vtables
            .entry(vtable(&places, size))
            .or_default()
            .push(start);
        for (&position, field) in fields {
            let at = start + places[position];
            let target = match field {
                Field::Scalar(bytes) => {
                    self.bytes[at..][..bytes.len()].copy_from_slice(bytes);
                    continue;
                }
                Field::Ambiguous(_) => {
                    unsupported!("tables with an unknown field {position}, which may be an offset,")
                }
                Field::Vector { len, bytes } => {
                    self.vector(*len, bytes, bytes.len().checked_div(*len).unwrap_or(0))
                }
                Field::Data(bytes) => self.vector(bytes.len(), bytes, DATA_ALIGNMENT),
                Field::Table(table) => self.table(table)?,
                Field::Tables(tables) => self.tables(tables)?,
            };
            self.point(at, target);
        }
        Ok(start)
    }

    fn append_vtables(&mut self) {
        self.bytes
            .resize(self.bytes.len().next_multiple_of(OFFSET), 0);
        for (vtable, tables) in std::mem::take(&mut self.vtables) {
            for table in tables {
                self.put(table, table.wrapping_sub(self.bytes.len()) as u32);
            }
            self.bytes.extend(bytemuck::cast_slice::<_, u8>(&vtable));
        }
    }

    fn tables(&mut self, tables: &[Fields]) -> Result<usize> {
        let start = self.vector(tables.len(), &vec![0; OFFSET * tables.len()], OFFSET);
        for (n, table) in tables.iter().enumerate() {
            let target = self.table(table)?;
            self.point(start + OFFSET * (n + 1), target);
        }
        Ok(start)
    }

    /// Any vector of bytes may be a string, so all end in a zero.
    fn vector(&mut self, len: usize, bytes: &[u8], alignment: usize) -> usize {
        let start = self.headed(len as u32, alignment);
        self.bytes.extend(bytes);
        if len == bytes.len() {
            self.bytes.push(0);
        }
        start
    }

    /// Appends a word so that what follows it is aligned.
    fn headed(&mut self, word: u32, alignment: usize) -> usize {
        let start = (self.bytes.len() + OFFSET).next_multiple_of(alignment.max(OFFSET)) - OFFSET;
        self.bytes.resize(start, 0);
        self.bytes.extend(word.to_le_bytes());
        start
    }

    fn point(&mut self, at: usize, target: usize) {
        self.put(at, (target - at) as u32);
    }

    fn put(&mut self, at: usize, word: u32) {
        self.bytes[at..][..OFFSET].copy_from_slice(&word.to_le_bytes());
    }
}

//! A FlatBuffer writer that knows no schema, so that the tests check the schema's field positions
//! too.

/// A table's fields, by position.
pub(crate) type Table = Vec<(usize, Field)>;

#[derive(Clone)]
pub(crate) enum Field {
    /// Any scalar: a reader takes as many of the low bytes as it needs.
    Number(i64),
    /// The number of elements, and their bytes.
    Vector(usize, Vec<u8>),
    Table(Table),
    Tables(Vec<Table>),
    /// A vector whose elements all point at one table.
    Repeated(Table, usize),
}

impl Field {
    pub(crate) fn float(value: f32) -> Self {
        Self::Number(value.to_bits().into())
    }

    pub(crate) fn bytes(bytes: impl AsRef<[u8]>) -> Self {
        Self::Vector(bytes.as_ref().len(), bytes.as_ref().to_vec())
    }

    pub(crate) fn vector<T: bytemuck::Pod>(values: &[T]) -> Self {
        Self::Vector(values.len(), bytemuck::cast_slice(values).to_vec())
    }
}

/// A table whose first fields are these scalars.
pub(crate) fn numbers(values: &[i64]) -> Table {
    values
        .iter()
        .copied()
        .map(Field::Number)
        .enumerate()
        .collect()
}

/// A whole file with TFLite's identifier.
pub(crate) fn write(root: &Table) -> Vec<u8> {
    let mut file = Writer(b"\0\0\0\0TFL3".to_vec());
    let start = file.table(root);
    file.point(0, start);
    file.0
}

/// Writes parents first, since offsets point forwards. Each method returns where its item starts.
struct Writer(Vec<u8>);

impl Writer {
    fn table(&mut self, fields: &Table) -> usize {
        let count = fields
            .iter()
            .map(|(position, _)| position + 1)
            .max()
            .unwrap_or(0);
        let place = |position: usize| 4 + 8 * position;
        let mut vtable = vec![0u16; 2 + count];
        vtable[..2].copy_from_slice(&[4 + 2 * count as u16, place(count) as u16]);
        fields
            .iter()
            .for_each(|&(position, _)| vtable[2 + position] = place(position) as u16);
        self.0.extend(bytemuck::cast_slice::<_, u8>(&vtable));

        let start = self.counted(2 * vtable.len(), &vec![0; 8 * count]);
        for (position, field) in fields {
            let at = start + place(*position);
            let target = match field {
                Field::Number(value) => {
                    self.0[at..at + 8].copy_from_slice(&value.to_le_bytes());
                    continue;
                }
                Field::Vector(len, bytes) => self.counted(*len, bytes),
                Field::Table(table) => self.table(table),
                Field::Tables(tables) => self.tables(tables, 1),
                Field::Repeated(table, times) => self.tables(std::slice::from_ref(table), *times),
            };
            self.point(at, target);
        }
        start
    }

    fn tables(&mut self, tables: &[Table], times: usize) -> usize {
        let len = tables.len() * times;
        let start = self.counted(len, &vec![0; 4 * len]);
        for (n, table) in tables.iter().enumerate() {
            let target = self.table(table);
            (n * times..(n + 1) * times)
                .for_each(|element| self.point(start + 4 + 4 * element, target));
        }
        start
    }

    fn counted(&mut self, count: usize, bytes: &[u8]) -> usize {
        let start = self.0.len();
        self.0
            .extend((count as u32).to_le_bytes().iter().chain(bytes));
        start
    }

    fn point(&mut self, at: usize, target: usize) {
        self.0[at..at + 4].copy_from_slice(&((target - at) as u32).to_le_bytes());
    }
}

//! The keys and values of the tokens so far.

use enco::{Input, Output};
use nncc_core::{Buffer, Shape};

use super::ports::Past;
use crate::Result;

/// One tensor of the cache. Each of its matrices has room for some rows, and holds the first ones.
pub(super) struct Cached {
    /// With the capacity for the tokens' axis.
    dims: Vec<usize>,
    store: Store,
}

enum Store {
    Own(Buffer),
    /// As the decoder gave it.
    Taken(Output),
}

impl Cached {
    pub(super) fn empty(past: &Past) -> Self {
        Self {
            dims: past.dims.clone(),
            store: Store::Own(Buffer::default()),
        }
    }

    pub(super) fn input(&self, past: &Past) -> Input<'_> {
        Input::from_bytes(past.dtype, &self.dims, self.bytes())
    }

    pub(super) fn replace(&mut self, present: Output) {
        self.dims.clear();
        self.dims.extend_from_slice(present.shape());
        self.store = Store::Taken(present);
    }

    /// Changes its capacity, and keeps this many `rows`.
    pub(super) fn resize(&mut self, past: &Past, rows: usize, capacity: usize) -> Result<()> {
        let old_capacity = std::mem::replace(&mut self.dims[past.axis], capacity);
        let bytes = Shape::new(&self.dims)?.count() * past.dtype.size();
        let mut buffer = Buffer::apart(bytes)?;
        copy_rows(
            self.dims[..past.axis].iter().product(),
            (self.bytes(), old_capacity),
            (&mut buffer, capacity),
            0,
            rows,
        );
        self.store = Store::Own(buffer);
        Ok(())
    }

    /// Writes the first `rows` of `new` from the row `first` on. It says whether they have its shape.
    pub(super) fn write(&mut self, past: &Past, new: &Output, first: usize, rows: usize) -> bool {
        let dims = new.shape();
        let fits = |axis: usize| {
            if axis == past.axis {
                dims[axis] >= rows
            } else {
                dims[axis] == self.dims[axis]
            }
        };
        let suits = dims.rank() == self.dims.len()
            && (0..dims.rank()).all(fits)
            && new.ty().dtype == past.dtype;
        if let (true, Store::Own(buffer)) = (suits, &mut self.store) {
            let matrices = self.dims[..past.axis].iter().product();
            copy_rows(
                matrices,
                (new.bytes(), dims[past.axis]),
                (buffer, self.dims[past.axis]),
                first,
                rows,
            );
        }
        suits
    }

    fn bytes(&self) -> &[u8] {
        match &self.store {
            Store::Own(buffer) => buffer,
            Store::Taken(output) => output.bytes(),
        }
    }
}

/// Copies the first `rows` of each matrix to its rows from `first` on. Each side comes with the
/// number of rows in its matrices.
fn copy_rows(
    matrices: usize,
    (from, from_rows): (&[u8], usize),
    (into, into_rows): (&mut [u8], usize),
    first: usize,
    rows: usize,
) {
    if rows == 0 || from.is_empty() {
        return;
    }
    let row = from.len() / (matrices * from_rows);
    for (from, into) in from
        .chunks_exact(from_rows * row)
        .zip(into.chunks_exact_mut(into_rows * row))
    {
        into[first * row..][..rows * row].copy_from_slice(&from[..rows * row]);
    }
}

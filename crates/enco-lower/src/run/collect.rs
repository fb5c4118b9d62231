//! What a loop collects from its trips.

use nncc_core::{ElementType, Error, Recycler, Shape, TensorType};

use super::Owned;
use crate::Result;

/// The rows of a scan output so far.
#[derive(Clone, Default)]
pub(super) struct Scan {
    row: Option<Shape>,
    bytes: Vec<u8>,
}

impl Scan {
    pub(super) fn push(&mut self, name: &str, row: &Owned, earlier: usize) -> Result<()> {
        let found = &row.ty.shape;
        let shape = self.row.get_or_insert_with(|| found.clone());
        if shape != found {
            return Err(Error::Invalid(format!(
                "{name}: it stacks rows of the shapes {shape} and {found}"
            ))
            .into());
        }
        Shape::new([earlier + 1, found.count()])?;
        extend(&mut self.bytes, &row.buffer)
    }

    /// `empty` is its shape after no trips.
    pub(super) fn finish(
        self,
        element: &ElementType,
        empty: &[usize],
        trips: usize,
        recycler: &mut Recycler,
    ) -> Result<Owned> {
        let dims = self
            .row
            .map_or_else(|| empty.to_vec(), |row| [&[trips], row.dims()].concat());
        Owned::copy_of(element.shaped(Shape::new(dims)?), &self.bytes, recycler)
    }
}

/// The pieces of a tensor that is [appended](enco_passes::Append) to.
pub(super) struct Pieces {
    /// That of all of them together.
    ty: TensorType,
    axis: usize,
    /// One piece after the other.
    bytes: Vec<u8>,
    /// The size of each.
    sizes: Vec<usize>,
}

impl Pieces {
    pub(super) fn new(name: &str, (ty, first): (&TensorType, &[u8]), axis: i64) -> Result<Self> {
        let axis = ty
            .shape
            .axis(axis)
            .map_err(|cause| Error::Invalid(format!("{name}: {cause}")))?;
        let mut pieces = Self {
            ty: ty.clone(),
            axis,
            bytes: Vec::new(),
            sizes: vec![first.len()],
        };
        extend(&mut pieces.bytes, first)?;
        Ok(pieces)
    }

    pub(super) fn push(&mut self, name: &str, piece: &Owned) -> Result<()> {
        let [whole, found] = [&self.ty.shape, &piece.ty.shape];
        let axis = self.axis;
        let is_alike = whole.rank() == found.rank()
            && (0..whole.rank()).all(|n| n == axis || whole[n] == found[n]);
        if !is_alike {
            return Err(Error::Invalid(format!(
                "{name}: it joins the shapes {whole} and {found} along axis {axis}"
            ))
            .into());
        }
        let mut dims = whole.to_vec();
        dims[axis] += found[axis];
        self.ty.shape = Shape::new(dims)?;
        if !piece.buffer.is_empty() {
            self.sizes.push(piece.buffer.len());
        }
        extend(&mut self.bytes, &piece.buffer)
    }

    pub(super) fn finish(self, recycler: &mut Recycler) -> Result<Owned> {
        let mut buffer = recycler.buffer(self.bytes.len())?;
        // Each index of the axes before the joined one has a run of every piece.
        let outer: usize = self.ty.shape[..self.axis].iter().product();
        let mut done = 0;
        for size in self.sizes.into_iter().filter(|&size| size > 0) {
            let runs = self.bytes[done..][..size].chunks_exact(size / outer);
            for (row, run) in buffer.chunks_exact_mut(self.bytes.len() / outer).zip(runs) {
                row[done / outer..][..run.len()].copy_from_slice(run);
            }
            done += size;
        }
        Ok(Owned {
            ty: self.ty,
            buffer,
        })
    }
}

fn extend(bytes: &mut Vec<u8>, more: &[u8]) -> Result<()> {
    bytes
        .try_reserve(more.len())
        .map_err(|_| Error::OutOfMemory(bytes.len()))?;
    bytes.extend_from_slice(more);
    Ok(())
}

//! Gathering and scattering slices that start at given indices. Each element of a slice gets its
//! own place in the flattened operand.

use nncc_compose::{ensure, unsupported};
use nncc_core::DType;

use super::{amounts, combiner, stored};
use crate::error::Result;
use crate::importer::Expr;
use crate::operator::Operator;
use crate::schema::{GatherSlicesOptionsRef, ScatterSlicesOptionsRef};

/// How the axes of the operand, of the indices and of the tensor of all slices correspond.
struct Axes {
    /// The axes of the slices' tensor that run within one slice.
    window: Vec<i64>,
    /// The operand's axes along which a slice has one element and no axis.
    dropped: Vec<i64>,
    /// The operand's axis for each element of an index vector.
    indexed: Vec<i64>,
    /// The axis of the indices that such vectors lie along.
    vector: i64,
}

/// Where the elements of the slices lie along one axis of the operand. Both parts broadcast to the
/// slices' tensor.
struct Coordinate<'a> {
    start: Expr<'a>,
    offset: Expr<'a>,
    size: Expr<'a>,
}

/// A slice that would reach outside is moved inside.
pub(in crate::operators) fn gather_slices(operator: &Operator<'_>) -> Result<()> {
    let options: GatherSlicesOptionsRef = operator.options()?;
    let axes = Axes {
        window: amounts(operator, options.window_axes()?)?,
        dropped: amounts(operator, options.dropped_axes()?)?,
        indexed: amounts(operator, options.indexed_axes()?)?,
        vector: options.vector_axis()?,
    };
    let sizes = amounts(operator, options.sizes()?)?;
    let rank = operator.rank(0)?;
    ensure!(
        sizes.len() == rank && sizes.iter().all(|&size| size >= 0),
        "the sizes {sizes:?} do not suit {rank} axes"
    );
    let x = stored(operator, 0)?;
    let size = |axis: i64, _| operator.composer.list(sizes[axis as usize]);
    let (mut places, coordinates) = axes.coordinates(operator, size)?;
    for (
        axis,
        Coordinate {
            start,
            offset,
            size,
        },
    ) in (0..).zip(coordinates)
    {
        let length = x.dim(axis).scalar();
        places = places * length + start.min(length - size).max(0) + offset;
    }
    operator.give(0, x.flat().gather(0, places))
}

/// An update that lies outside is left out.
pub(in crate::operators) fn scatter_slices(operator: &Operator<'_>) -> Result<()> {
    let options: ScatterSlicesOptionsRef = operator.options()?;
    if operator.inputs.len() != 3 {
        unsupported!("scatters into several tensors");
    }
    let axes = Axes {
        window: amounts(operator, options.window_axes()?)?,
        dropped: amounts(operator, options.dropped_axes()?)?,
        indexed: amounts(operator, options.indexed_axes()?)?,
        vector: options.vector_axis()?,
    };
    let combine = combiner(operator, options.body()?)?;
    let x = stored(operator, 0)?;
    let updates = stored(operator, 2)?;
    let (mut places, coordinates) = axes.coordinates(operator, |_, window| updates.dim(window))?;
    let mut is_inside = operator.composer.boolean(true);
    for (axis, Coordinate { start, offset, .. }) in (0..).zip(coordinates) {
        let length = x.dim(axis).scalar();
        let index = start + offset;
        is_inside = is_inside & index.at_least(0) & index.less(length);
        places = places * length + index;
    }
    // One further element takes what is left out.
    let count = x.count();
    let extended = x.flat().fitted(0, count + 1, 0.0);
    let updated = extended.scatter(places.only_if(is_inside, count), updates, combine);
    operator.give(0, updated.slice(0, 0, -1).reshape(x.shape()))
}

impl Axes {
    /// Zeros that broadcast to all slices, and a coordinate for each axis of the operand. `size`
    /// gives a slice's length from such an axis and that of the slices' tensor.
    fn coordinates<'a>(
        &self,
        operator: &Operator<'a>,
        size: impl Fn(i64, i64) -> Expr<'a>,
    ) -> Result<(Expr<'a>, Vec<Coordinate<'a>>)> {
        let composer = operator.composer;
        let rank = operator.rank(0)? as i64;
        let vectors = self.index_vectors(operator)?;
        let batch_rank =
            operator.rank(1)? as i64 - i64::from(self.vector < operator.rank(1)? as i64);
        let slices_rank = batch_rank + self.window.len() as i64;
        let kept: Vec<_> = (0..rank)
            .filter(|axis| !self.dropped.contains(axis))
            .collect();
        ensure!(
            kept.len() == self.window.len()
                && self.window.is_sorted_by(|a, b| a < b)
                && self.window.iter().all(|x| (0..slices_rank).contains(x))
                && self.indexed.iter().all(|x| (0..rank).contains(x)),
            "the axes {:?}, {:?} and {:?} do not suit an operand of {rank} axes",
            self.window,
            self.dropped,
            self.indexed
        );
        let among_slices = |batch: Expr<'a>| match self.window[..] {
            [] => batch,
            _ => batch.unsqueeze(&self.window[..]),
        };
        let coordinate = |axis: i64| {
            let component = self.indexed.iter().position(|&x| x == axis);
            let start = component.map(|n| among_slices(vectors.gather(-1, n as i64)));
            let window = kept.iter().position(|&x| x == axis).map(|n| self.window[n]);
            let size = window.map_or(composer.list(1), |window| size(axis, window));
            let offset = window.map(|window| {
                let later = vec![1; (slices_rank - window - 1) as usize];
                composer.range(size).reshape((size, later))
            });
            Coordinate {
                start: start.unwrap_or(composer.list(0)),
                offset: offset.unwrap_or(composer.list(0)),
                size,
            }
        };
        let zeros = among_slices(vectors.filled(0.0, vectors.dims(0, -1)));
        Ok((zeros, (0..rank).map(coordinate).collect()))
    }

    /// The indices, with their vectors along the last axis. An axis just past the last one stands for
    /// vectors of one element.
    fn index_vectors<'a>(&self, operator: &Operator<'a>) -> Result<Expr<'a>> {
        let indices = operator.input(1)?.cast(DType::I64);
        let rank = operator.rank(1)? as i64;
        let vector = self.vector;
        ensure!(
            (0..=rank).contains(&vector),
            "the indices have no axis {vector}"
        );
        let vectors = if vector == rank {
            indices.unsqueeze(-1)
        } else {
            indices.transpose((0..vector, vector + 1..rank, vector))
        };
        Ok(vectors.reshape((vectors.dims(0, -1), self.indexed.len() as i64)))
    }
}

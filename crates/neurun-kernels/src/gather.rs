//! Reading and writing by index. Indices are int64, and a negative one counts from the end.

use crate::nest::for_runs;
use crate::scalar::{Operand, for_number};
use crate::{Arithmetic, Fault, Io, List, Loop, Number, Plain};

/// `(x, indices) -> y`: `x` is `[batches, outer, len, inner]`, and `y` has its rows at each batch's indices.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct Gather {
    pub batches: usize,
    pub len: usize,
    pub inner_bytes: usize,
}

impl Plain for Gather {
    fn can_fail(&self) -> bool {
        true
    }

    fn compute(&self, io: &mut Io<'_>) -> Result<(), Fault> {
        // A constant size turns each copy into a move.
        match self.inner_bytes {
            1 => self.rows_of(1, io),
            4 => self.rows_of(4, io),
            8 => self.rows_of(8, io),
            bytes => self.rows_of(bytes, io),
        }
    }
}

impl Gather {
    #[inline(always)]
    fn rows_of(&self, bytes: usize, io: &mut Io<'_>) -> Result<(), Fault> {
        let (mut x, indices, y) = (io.input::<u8>(0), io.input::<i64>(1), io.output::<u8>(0));
        let (count, batch_bytes) = (indices.len() / self.batches, y.len() / self.batches);
        for (y, indices) in y.chunks_exact_mut(batch_bytes).zip(indices.chunks_exact(count)) {
            for rows in y.chunks_exact_mut(count * bytes) {
                for (row, &index) in rows.chunks_exact_mut(bytes).zip(indices) {
                    row.copy_from_slice(&x[resolve(index, self.len)? * bytes..][..bytes]);
                }
                x = &x[self.len * bytes..];
            }
        }
        Ok(())
    }
}

/// `(rows, updates) -> y`: updates those rows of `y`, in order, and leaves the rest as it is.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct Scatter {
    /// The elements of a row.
    pub inner: usize,
    pub number: Number,
    /// Of the old value and the update, which otherwise replaces it.
    pub combine: Option<Arithmetic>,
}

impl Plain for Scatter {
    fn can_fail(&self) -> bool {
        true
    }

    fn compute(&self, io: &mut Io<'_>) -> Result<(), Fault> {
        for_number!(self.number, self.typed(io))
    }
}

impl Scatter {
    fn typed<T: Operand>(&self, io: &mut Io<'_>) -> Result<(), Fault> {
        let y = io.output::<T>(0);
        let rows = y.len() / self.inner;
        for (&row, updates) in io.input::<i64>(0).iter().zip(io.input::<T>(1).chunks_exact(self.inner)) {
            for (y, &update) in y[resolve(row, rows)? * self.inner..].iter_mut().zip(updates) {
                *y = self.combine.map_or(Ok(update), |arithmetic| y.apply(arithmetic, update))?;
            }
        }
        Ok(())
    }
}

/// `(coordinates) -> y`: the int64 position that each row of coordinates names.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct Locate {
    /// Runs over the rows. Its `a` strides give the position to which their coordinates add.
    pub nest: List<Loop>,
    /// For each coordinate, the length of its axis and, as `a`, its stride.
    pub axes: List<Loop>,
}

impl Plain for Locate {
    fn can_fail(&self) -> bool {
        true
    }

    fn compute(&self, io: &mut Io<'_>) -> Result<(), Fault> {
        let (y, mut rows) = (io.output::<i64>(0), io.input::<i64>(0).chunks_exact(self.axes.len()));
        let (step, mut outcome) = (self.nest.innermost().a, Ok(()));
        for_runs(&self.nest, 0..y.len(), |run| {
            for (n, (y, row)) in y[run.index..][..run.len].iter_mut().zip(&mut rows).enumerate() {
                *y = (run.a + n as isize * step) as i64;
                for (&index, axis) in row.iter().zip(self.axes.iter()) {
                    match resolve(index, axis.len) {
                        Ok(index) => *y += index as i64 * axis.a as i64,
                        Err(fault) => outcome = Err(fault),
                    }
                }
            }
        });
        outcome
    }
}

#[inline(always)]
fn resolve(index: i64, len: usize) -> Result<usize, Fault> {
    let index = if index < 0 { index + len as i64 } else { index };
    usize::try_from(index).ok().filter(|&index| index < len).ok_or(Fault::Index)
}

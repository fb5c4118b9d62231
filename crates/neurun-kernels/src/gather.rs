//! Reading and writing by index. Indices are int64, and a negative one counts from the end.

use crate::generic::{Arithmetical, for_number};
use crate::nest::for_runs;
use crate::operands::operands;
use crate::{
    Arithmetic, Clause, Element, Fault, Isa, List, Loop, Number, Plain, Slices, UnaryOperands,
};

operands! {
    /// `x` is `[batches, outer, len, inner]`.
    GatherOperands { x, indices => y }
}

/// Picks the rows of `x` at each batch's indices.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct Gather {
    pub batches: usize,
    pub len: usize,
    pub inner_bytes: usize,
}

impl Plain for Gather {
    type Operands = GatherOperands;

    fn contract(&self) -> GatherOperands<Clause, Clause> {
        let rows = Clause::new(Element::Any, 0).or_more();
        GatherOperands {
            x: rows,
            indices: Clause::any(Number::I64),
            y: rows,
        }
    }

    fn can_fail(&self) -> bool {
        true
    }

    fn compute(&self, _: Isa, operands: Slices<'_, Self>) -> Result<(), Fault> {
        // A constant size turns each copy into a move.
        match self.inner_bytes {
            1 => self.rows_of(1, operands),
            4 => self.rows_of(4, operands),
            8 => self.rows_of(8, operands),
            bytes => self.rows_of(bytes, operands),
        }
    }
}

impl Gather {
    #[inline(always)]
    fn rows_of(&self, bytes: usize, operands: Slices<'_, Self>) -> Result<(), Fault> {
        let mut x = operands.x.elements::<u8>();
        let indices = operands.indices.elements::<i64>();
        let y = operands.y.elements::<u8>();
        let count = indices.len() / self.batches;
        let batch_bytes = y.len() / self.batches;
        for (y, indices) in y
            .chunks_exact_mut(batch_bytes)
            .zip(indices.chunks_exact(count))
        {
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

operands! {
    /// The updates have a row for each of `rows`.
    ScatterOperands { rows, updates => y }
}

/// Updates some rows of `y`, in order, and leaves the rest as it is.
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
    type Operands = ScatterOperands;

    fn contract(&self) -> ScatterOperands<Clause, Clause> {
        let rows = Clause::of(self.number, self.inner).or_more();
        ScatterOperands {
            rows: Clause::any(Number::I64),
            updates: rows,
            y: rows.updated(),
        }
    }

    fn can_fail(&self) -> bool {
        true
    }

    fn compute(&self, _: Isa, operands: Slices<'_, Self>) -> Result<(), Fault> {
        for_number!(self.number, self.typed(operands))
    }
}

impl Scatter {
    fn typed<T: Arithmetical>(&self, operands: Slices<'_, Self>) -> Result<(), Fault> {
        let y = operands.y.elements::<T>();
        let rows = y.len() / self.inner;
        for (&row, updates) in operands
            .rows
            .elements::<i64>()
            .iter()
            .zip(operands.updates.elements::<T>().chunks_exact(self.inner))
        {
            for (y, &update) in y[resolve(row, rows)? * self.inner..]
                .iter_mut()
                .zip(updates)
            {
                *y = self
                    .combine
                    .map_or(Ok(update), |arithmetic| y.apply(arithmetic, update))?;
            }
        }
        Ok(())
    }
}

/// The int64 position that each row of coordinates names.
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
    type Operands = UnaryOperands;

    fn contract(&self) -> UnaryOperands<Clause, Clause> {
        let rows = self.nest.count();
        UnaryOperands {
            x: Clause::of(Number::I64, rows * self.axes.len()),
            y: Clause::of(Number::I64, rows),
        }
    }

    fn can_fail(&self) -> bool {
        true
    }

    fn compute(&self, _: Isa, operands: Slices<'_, Self>) -> Result<(), Fault> {
        let y = operands.y.elements::<i64>();
        let mut rows = operands.x.elements::<i64>().chunks_exact(self.axes.len());
        let step = self.nest.innermost().a;
        let mut outcome = Ok(());
        for_runs(&self.nest, 0..y.len(), |run| {
            for (n, (y, row)) in y[run.index..][..run.len]
                .iter_mut()
                .zip(&mut rows)
                .enumerate()
            {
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
pub(crate) fn resolve(index: i64, len: usize) -> Result<usize, Fault> {
    let index = if index < 0 { index + len as i64 } else { index };
    usize::try_from(index)
        .ok()
        .filter(|&index| index < len)
        .ok_or(Fault::Index)
}

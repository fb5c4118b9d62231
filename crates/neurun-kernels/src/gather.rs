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

    fn compute(&self, isa: Isa, operands: Slices<'_, Self>) -> Result<(), Fault> {
        // A constant size turns each copy into a move.
        match self.inner_bytes {
            1 => self.for_tables(isa, operands, pick::<1>),
            4 => self.for_tables(isa, operands, pick::<4>),
            8 => self.for_tables(isa, operands, pick::<8>),
            bytes => self.for_tables(isa, operands, |table, indices, y| {
                for (row, &index) in y.chunks_exact_mut(bytes).zip(indices) {
                    row.copy_from_slice(&table[resolve(index, self.len)? * bytes..][..bytes]);
                }
                Ok(())
            }),
        }
    }
}

/// The sizes of tables that are worth fetching ahead, in bytes.
const MIN_FETCHED: usize = 512;
const MAX_FETCHED: usize = 16 << 10;

impl Gather {
    /// Calls `pick` with each `[len, inner]` of the input, its indices, and its part of the output.
    #[inline(always)]
    fn for_tables(
        &self,
        isa: Isa,
        operands: Slices<'_, Self>,
        pick: impl Fn(&[u8], &[i64], &mut [u8]) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let mut x = operands.x.elements::<u8>();
        let indices = operands.indices.elements::<i64>();
        let y = operands.y.elements::<u8>();
        let count = indices.len() / self.batches;
        let batch_bytes = y.len() / self.batches;
        for (y, indices) in y
            .chunks_exact_mut(batch_bytes)
            .zip(indices.chunks_exact(count))
        {
            for rows in y.chunks_exact_mut(count * self.inner_bytes) {
                let table;
                (table, x) = x.split_at(self.len * self.inner_bytes);
                // The processor does not foresee picks in no order, though they touch every line.
                if (MIN_FETCHED..=MAX_FETCHED.min(count * 64)).contains(&table.len()) {
                    isa.prefetch(&x[..table.len().min(x.len())]);
                }
                pick(table, indices, rows)?;
            }
        }
        Ok(())
    }
}

fn pick<const BYTES: usize>(table: &[u8], indices: &[i64], y: &mut [u8]) -> Result<(), Fault> {
    let table = table.as_chunks::<BYTES>().0;
    let (fours, rest) = y.as_chunks_mut::<BYTES>().0.as_chunks_mut::<4>();
    let (four_indices, rest_indices) = indices.as_chunks::<4>();
    for (rows, indices) in fours.iter_mut().zip(four_indices) {
        for n in 0..4 {
            rows[n] = table[resolve(indices[n], table.len())?];
        }
    }
    for (row, &index) in rest.iter_mut().zip(rest_indices) {
        *row = table[resolve(index, table.len())?];
    }
    Ok(())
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
    /// The equal parts of `y`, each of which has its share of the rows.
    pub batches: usize,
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
        match self.combine {
            None => self.update(operands, |_, new: T| Ok(new)),
            Some(Arithmetic::Add) => {
                self.update(operands, |old: T, new| old.apply(Arithmetic::Add, new))
            }
            Some(arithmetic) => self.update(operands, |old: T, new| old.apply(arithmetic, new)),
        }
    }

    fn update<T: Arithmetical>(
        &self,
        operands: Slices<'_, Self>,
        combine: impl Fn(T, T) -> Result<T, Fault>,
    ) -> Result<(), Fault> {
        let y = operands.y.elements::<T>();
        let rows = operands.rows.elements::<i64>();
        let count = rows.len() / self.batches;
        let len = y.len() / self.batches / self.inner;
        let updates = operands
            .updates
            .elements::<T>()
            .chunks_exact(count * self.inner);
        for (n, (rows, updates)) in rows.chunks_exact(count).zip(updates).enumerate() {
            let y = &mut y[n * len * self.inner..][..len * self.inner];
            if self.inner == 1 {
                for (&row, &update) in rows.iter().zip(updates) {
                    let y = &mut y[resolve(row, y.len())?];
                    *y = combine(*y, update)?;
                }
                continue;
            }
            for (&row, updates) in rows.iter().zip(updates.chunks_exact(self.inner)) {
                for (y, &update) in y[resolve(row, len)? * self.inner..].iter_mut().zip(updates) {
                    *y = combine(*y, update)?;
                }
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
    #[cold]
    #[inline(never)]
    fn from_the_end(index: i64, len: usize) -> Result<usize, Fault> {
        let position = usize::try_from(index.wrapping_add(len as i64));
        position
            .ok()
            .filter(|&position| position < len)
            .ok_or(Fault::Index)
    }
    if (index as u64) < len as u64 {
        Ok(index as usize)
    } else {
        from_the_end(index, len)
    }
}

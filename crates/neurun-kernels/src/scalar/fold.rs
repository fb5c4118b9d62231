//! Totals along the middle axis of `[outer, len, inner]`.

use super::{Arithmetic, Operand, for_number};
use crate::{Fault, Io, Number, Plain};

/// `(x, identity) -> y`
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct Fold {
    pub len: usize,
    pub inner: usize,
    pub number: Number,
    pub arithmetic: Arithmetic,
}

impl Plain for Fold {
    fn compute(&self, io: &mut Io<'_>) -> Result<(), Fault> {
        for_number!(self.number, self.typed(io))
    }
}

impl Fold {
    fn typed<T: Operand>(&self, io: &mut Io<'_>) -> Result<(), Fault> {
        let (identity, mut rows) = (io.input::<T>(1)[0], io.input::<T>(0).chunks_exact(self.inner));
        for totals in io.output(0).chunks_exact_mut(self.inner) {
            totals.fill(identity);
            for row in rows.by_ref().take(self.len) {
                for (total, &x) in totals.iter_mut().zip(row) {
                    *total = total.apply(self.arithmetic, x)?;
                }
            }
        }
        Ok(())
    }
}

/// `(x, identity) -> y`: the total so far, at each position.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct Scan {
    pub fold: Fold,
    /// Leaves each element out of its own total.
    pub exclusive: bool,
    pub reverse: bool,
}

impl Plain for Scan {
    fn compute(&self, io: &mut Io<'_>) -> Result<(), Fault> {
        for_number!(self.fold.number, self.typed(io))
    }
}

impl Scan {
    fn typed<T: Operand>(&self, io: &mut Io<'_>) -> Result<(), Fault> {
        let (Fold { len, inner, arithmetic, .. }, identity) = (self.fold, io.input::<T>(1)[0]);
        let row = |n: usize| inner * if self.reverse { len - 1 - n } else { n };
        for (y, x) in
            io.output(0).chunks_exact_mut(len * inner).zip(io.input::<T>(0).chunks_exact(len * inner))
        {
            for at in 0..inner {
                y[row(0) + at] = if self.exclusive { identity } else { x[row(0) + at] };
            }
            for n in 1..len {
                let (before, term) = (row(n - 1), row(n - usize::from(self.exclusive)));
                for at in 0..inner {
                    y[row(n) + at] = y[before + at].apply(arithmetic, x[term + at])?;
                }
            }
        }
        Ok(())
    }
}

//! Totals along the middle axis of `[outer, len, inner]`.

use super::{Arithmetic, Arithmetical, for_number};
use crate::operands::operands;
use crate::{Clause, Fault, Isa, Number, Plain, Slices};

operands! {
    /// The identity is one element: the total of nothing.
    FoldOperands { x, identity => y }
}

/// The total of each line.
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
    type Operands = FoldOperands;

    fn contract(&self) -> FoldOperands<Clause, Clause> {
        FoldOperands {
            x: Clause::any(self.number),
            identity: Clause::of(self.number, 1),
            y: Clause::any(self.number),
        }
    }

    fn compute(&self, _: Isa, operands: Slices<'_, Self>) -> Result<(), Fault> {
        for_number!(self.number, self.typed(operands))
    }
}

impl Fold {
    fn typed<T: Arithmetical>(&self, operands: Slices<'_, Self>) -> Result<(), Fault> {
        let identity = operands.identity.elements::<T>()[0];
        let mut rows = operands.x.elements::<T>().chunks_exact(self.inner);
        for totals in operands.y.elements().chunks_exact_mut(self.inner) {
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

/// The total so far, at each position.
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
    type Operands = FoldOperands;

    fn contract(&self) -> FoldOperands<Clause, Clause> {
        self.fold.contract()
    }

    fn compute(&self, _: Isa, operands: Slices<'_, Self>) -> Result<(), Fault> {
        for_number!(self.fold.number, self.typed(operands))
    }
}

impl Scan {
    fn typed<T: Arithmetical>(&self, operands: Slices<'_, Self>) -> Result<(), Fault> {
        let Fold {
            len,
            inner,
            arithmetic,
            ..
        } = self.fold;
        let identity = operands.identity.elements::<T>()[0];
        let row = |n: usize| inner * if self.reverse { len - 1 - n } else { n };
        for (y, x) in operands
            .y
            .elements()
            .chunks_exact_mut(len * inner)
            .zip(operands.x.elements::<T>().chunks_exact(len * inner))
        {
            for at in 0..inner {
                y[row(0) + at] = if self.exclusive {
                    identity
                } else {
                    x[row(0) + at]
                };
            }
            for n in 1..len {
                let before = row(n - 1);
                let term = row(n - usize::from(self.exclusive));
                for at in 0..inner {
                    y[row(n) + at] = y[before + at].apply(arithmetic, x[term + at])?;
                }
            }
        }
        Ok(())
    }
}

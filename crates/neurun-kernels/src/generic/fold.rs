//! Totals along the middle axis of `[outer, len, inner]`.

use super::{Arithmetic, Arithmetical, for_number, with_known};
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

    fn compute(&self, isa: Isa, operands: Slices<'_, Self>) -> Result<(), Fault> {
        for_number!(self.number, self.typed(isa, operands))
    }
}

impl Fold {
    fn typed<T: Arithmetical>(&self, isa: Isa, operands: Slices<'_, Self>) -> Result<(), Fault> {
        with_known!(isa, self.arithmetic, [Add Max], |arithmetic| self.fold(operands, |a: T, b| a.apply(arithmetic, b)))
    }

    fn fold<T: Arithmetical>(
        &self,
        operands: Slices<'_, Self>,
        combine: impl Fn(T, T) -> Result<T, Fault>,
    ) -> Result<(), Fault> {
        let identity = operands.identity.elements::<T>()[0];
        let x = operands.x.elements::<T>();
        for (n, totals) in operands
            .y
            .elements()
            .chunks_exact_mut(self.inner)
            .enumerate()
        {
            let x = &x[n * self.len * self.inner..][..self.len * self.inner];
            if let [total] = totals {
                *total = x.iter().try_fold(identity, |total, &x| combine(total, x))?;
                continue;
            }
            totals.fill(identity);
            for row in x.chunks_exact(self.inner) {
                for (total, &x) in totals.iter_mut().zip(row) {
                    *total = combine(*total, x)?;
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

    fn compute(&self, isa: Isa, operands: Slices<'_, Self>) -> Result<(), Fault> {
        for_number!(self.fold.number, self.typed(isa, operands))
    }
}

impl Scan {
    fn typed<T: Arithmetical>(&self, isa: Isa, operands: Slices<'_, Self>) -> Result<(), Fault> {
        with_known!(isa, self.fold.arithmetic, [Add], |arithmetic| self.scan(
            isa,
            operands,
            |a: T, b| a.apply(arithmetic, b)
        ))
    }

    fn scan<T: Arithmetical>(
        &self,
        isa: Isa,
        operands: Slices<'_, Self>,
        combine: impl Fn(T, T) -> Result<T, Fault>,
    ) -> Result<(), Fault> {
        /// Lines that take turns, so that none waits for its last total.
        const TOGETHER: usize = 4;
        let Fold { len, inner, .. } = self.fold;
        let identity = operands.identity.elements::<T>()[0];
        let mut x = operands.x.elements::<T>();
        let mut y = operands.y.elements::<T>();
        if inner == 1 && !isa.target().is_microcontroller() {
            while !y.is_empty() {
                let count = if y.len() >= TOGETHER * len {
                    TOGETHER
                } else {
                    1
                };
                let (lines, totals);
                (lines, x) = x.split_at(count * len);
                (totals, y) = y.split_at_mut(count * len);
                match count {
                    TOGETHER => self.lines::<T, TOGETHER>(lines, totals, identity, &combine)?,
                    _ => self.lines::<T, 1>(lines, totals, identity, &combine)?,
                }
            }
            return Ok(());
        }
        let row = |n: usize| inner * self.position(n);
        for (y, x) in y
            .chunks_exact_mut(len * inner)
            .zip(x.chunks_exact(len * inner))
        {
            match self.exclusive {
                true => y[row(0)..][..inner].fill(identity),
                false => y[row(0)..][..inner].copy_from_slice(&x[row(0)..][..inner]),
            }
            for n in 1..len {
                let terms = &x[row(n - usize::from(self.exclusive))..][..inner];
                let (low, high) = y[row(n).min(row(n - 1))..][..2 * inner].split_at_mut(inner);
                let (before, totals) = if self.reverse {
                    (high, low)
                } else {
                    (low, high)
                };
                for ((total, &before), &term) in totals.iter_mut().zip(&*before).zip(terms) {
                    *total = combine(before, term)?;
                }
            }
        }
        Ok(())
    }

    /// Where step `n` lies along a line.
    #[inline(always)]
    fn position(&self, n: usize) -> usize {
        if self.reverse {
            self.fold.len - 1 - n
        } else {
            n
        }
    }

    /// Scans `N` lines of consecutive elements.
    fn lines<T: Arithmetical, const N: usize>(
        &self,
        x: &[T],
        y: &mut [T],
        identity: T,
        combine: impl Fn(T, T) -> Result<T, Fault>,
    ) -> Result<(), Fault> {
        let len = self.fold.len;
        let x: [&[T]; N] = core::array::from_fn(|line| &x[line * len..][..len]);
        let mut rest = y;
        let y: [&mut [T]; N] =
            core::array::from_fn(|_| rest.split_off_mut(..len).expect("there are N lines"));
        let first = self.position(0);
        let mut totals = [identity; N];
        for line in 0..N {
            y[line][first] = if self.exclusive {
                identity
            } else {
                x[line][first]
            };
            totals[line] = if self.exclusive {
                combine(identity, x[line][first])?
            } else {
                x[line][first]
            };
        }
        for n in 1..len {
            let at = self.position(n);
            for line in 0..N {
                let next = combine(totals[line], x[line][at])?;
                y[line][at] = if self.exclusive { totals[line] } else { next };
                totals[line] = next;
            }
        }
        Ok(())
    }
}

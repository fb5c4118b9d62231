//! The positions of the best elements of rows. The lower position wins a tie.

use core::cmp::Ordering;

use super::{Arithmetical, for_number};
use crate::operands::operands;
use crate::{Clause, Fault, Isa, Number, Plain, Slices, UnaryOperands};

operands! {
    /// `work` has a `u32` for each element of a row.
    RankOperands { x => y, work }
}

/// For each row of `len`, the int64 positions of its `count` best elements, best first.
///
/// NaN is greater than any number.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct Rank {
    pub len: usize,
    pub count: usize,
    pub number: Number,
    pub greatest: bool,
}

impl Plain for Rank {
    type Operands = RankOperands;

    fn contract(&self) -> RankOperands<Clause, Clause> {
        RankOperands {
            x: Clause::of(self.number, self.len).or_more(),
            y: Clause::of(Number::I64, self.count).or_more(),
            work: Clause::of(Number::U32, self.len),
        }
    }

    fn compute(&self, _: Isa, operands: Slices<'_, Self>) -> Result<(), Fault> {
        for_number!(self.number, self.typed(operands));
        Ok(())
    }
}

/// Up to this many of the best are kept in order as the rest go by.
const FEW: usize = 64;

impl Rank {
    fn typed<T: Arithmetical>(&self, operands: Slices<'_, Self>) {
        let work = &mut operands.work.elements::<u32>()[..self.len];
        for (y, x) in operands
            .y
            .elements::<i64>()
            .chunks_exact_mut(self.count)
            .zip(operands.x.elements::<T>().chunks_exact(self.len))
        {
            let order = |a: u32, b: u32| {
                let a = x[a as usize];
                let b = x[b as usize];
                let order = a
                    .partial_cmp(&b)
                    .unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()));
                if self.greatest {
                    order.reverse()
                } else {
                    order
                }
            };
            let considered = if self.count <= FEW && self.count * 8 <= self.len {
                self.count
            } else {
                self.len
            };
            let work = &mut work[..considered];
            work.iter_mut()
                .zip(0..)
                .for_each(|(slot, position)| *slot = position);
            sort_best(work, self.count, &order);
            if considered < self.len {
                match self.greatest {
                    true => keep_best(x, work, |a, b| a > b || a.is_nan() && !b.is_nan()),
                    false => keep_best(x, work, |a, b| a < b || b.is_nan() && !a.is_nan()),
                }
            }
            y.iter_mut()
                .zip(&*work)
                .for_each(|(y, &position)| *y = position.into());
        }
    }
}

/// Goes through the rest of `x`, given the positions of its first few elements in order. Most lose
/// to the worst so far, which takes one comparison.
fn keep_best<T: Arithmetical>(x: &[T], best: &mut [u32], beats: impl Fn(T, T) -> bool) {
    let last = best.len() - 1;
    let mut values = [T::default(); FEW];
    let values = &mut values[..best.len()];
    values
        .iter_mut()
        .zip(&*best)
        .for_each(|(value, &position)| *value = x[position as usize]);
    let mut worst = values[last];
    for (position, &value) in x.iter().enumerate().skip(best.len()) {
        if !beats(value, worst) {
            continue;
        }
        let mut place = last;
        while place > 0 && beats(value, values[place - 1]) {
            values[place] = values[place - 1];
            best[place] = best[place - 1];
            place -= 1;
        }
        values[place] = value;
        best[place] = position as u32;
        worst = values[last];
    }
}

/// Brings the first `count` of `positions` in `order` to the front.
fn sort_best(positions: &mut [u32], count: usize, order: &dyn Fn(u32, u32) -> Ordering) {
    let order = |a: &u32, b: &u32| order(*a, *b).then(a.cmp(b));
    let best = if count < positions.len() {
        positions.select_nth_unstable_by(count, order).0
    } else {
        positions
    };
    best.sort_unstable_by(order);
}

/// For each row of `len`, the int64 position of its first NaN or else of its best element.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct Best {
    pub len: usize,
    pub number: Number,
    pub greatest: bool,
}

impl Plain for Best {
    type Operands = UnaryOperands;

    fn contract(&self) -> UnaryOperands<Clause, Clause> {
        UnaryOperands {
            x: Clause::of(self.number, self.len).or_more(),
            y: Clause::any(Number::I64),
        }
    }

    fn compute(&self, _: Isa, operands: Slices<'_, Self>) -> Result<(), Fault> {
        for_number!(self.number, self.typed(operands));
        Ok(())
    }
}

impl Best {
    fn typed<T: Arithmetical>(&self, operands: Slices<'_, Self>) {
        for (y, x) in operands
            .y
            .elements::<i64>()
            .iter_mut()
            .zip(operands.x.elements::<T>().chunks_exact(self.len))
        {
            // Two passes, since the first has no branch and so is vectorised.
            let best = match self.greatest {
                true => x.iter().fold(
                    x[0],
                    |best, &x| if x > best || x.is_nan() { x } else { best },
                ),
                false => x.iter().fold(
                    x[0],
                    |best, &x| if x < best || x.is_nan() { x } else { best },
                ),
            };
            *y = x.iter().position(|&x| x == best || x.is_nan()).unwrap_or(0) as i64;
        }
    }
}

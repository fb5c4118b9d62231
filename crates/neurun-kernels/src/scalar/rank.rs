//! The positions of the best elements of rows. The lower position wins a tie.

use core::cmp::Ordering;

use super::{Operand, for_number};
use crate::{Fault, Io, Number, Plain};

/// `(x) -> (y, work)`: for each row of `len`, the int64 positions of its `count` best elements, best first.
///
/// `work` has a `u32` for each element of a row. NaN is greater than any number.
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
    fn compute(&self, io: &mut Io<'_>) -> Result<(), Fault> {
        for_number!(self.number, self.typed(io));
        Ok(())
    }
}

impl Rank {
    fn typed<T: Operand>(&self, io: &mut Io<'_>) {
        let work = &mut io.output::<u32>(1)[..self.len];
        for (y, x) in
            io.output::<i64>(0).chunks_exact_mut(self.count).zip(io.input::<T>(0).chunks_exact(self.len))
        {
            work.iter_mut().zip(0..).for_each(|(slot, position)| *slot = position);
            sort_best(work, self.count, &|a, b| {
                let (a, b) = (x[a as usize], x[b as usize]);
                let order = a.partial_cmp(&b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()));
                if self.greatest { order.reverse() } else { order }
            });
            y.iter_mut().zip(&*work).for_each(|(y, &position)| *y = position.into());
        }
    }
}

/// Brings the first `count` of `positions` in `order` to the front.
pub(crate) fn sort_best(positions: &mut [u32], count: usize, order: &dyn Fn(u32, u32) -> Ordering) {
    let order = |a: &u32, b: &u32| order(*a, *b).then(a.cmp(b));
    let best =
        if count < positions.len() { positions.select_nth_unstable_by(count, order).0 } else { positions };
    best.sort_unstable_by(order);
}

/// `(x) -> y`: for each row of `len`, the int64 position of its first NaN or else of its best element.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct Best {
    pub len: usize,
    pub number: Number,
    pub greatest: bool,
}

impl Plain for Best {
    fn compute(&self, io: &mut Io<'_>) -> Result<(), Fault> {
        for_number!(self.number, self.typed(io));
        Ok(())
    }
}

impl Best {
    fn typed<T: Operand>(&self, io: &mut Io<'_>) {
        for (y, x) in io.output::<i64>(0).iter_mut().zip(io.input::<T>(0).chunks_exact(self.len)) {
            // Two passes, since the first has no branch and so is vectorised.
            let best = match self.greatest {
                true => x.iter().fold(x[0], |best, &x| if x > best || x.is_nan() { x } else { best }),
                false => x.iter().fold(x[0], |best, &x| if x < best || x.is_nan() { x } else { best }),
            };
            *y = x.iter().position(|&x| x == best || x.is_nan()).unwrap_or(0) as i64;
        }
    }
}

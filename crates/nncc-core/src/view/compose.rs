//! One view in place of two.

use crate::{MAX_RANK, View};

impl View {
    /// The view that picks what `second` picks from a dense copy of this one, if one is found. It has
    /// the axes of `second`, except that some may be split.
    ///
    /// A position in the copy is a number whose digits are the indices along the axes of this view. As
    /// long as no step of `second` carries from one digit to the next, each step moves a fixed distance
    /// in the original too.
    pub fn then(&self, second: &View) -> Option<View> {
        if self.count() == 0 || second.count() == 0 {
            return None;
        }
        let first = self.simplified();
        let units: Vec<usize> = (1..=first.dims.len())
            .map(|inner| first.dims[inner..].iter().product())
            .collect();
        let digits = |position: usize| {
            units
                .iter()
                .zip(&first.dims)
                .map(move |(unit, dim)| (position / unit % dim) as isize)
        };
        let distance = |position| {
            digits(position)
                .zip(&first.strides)
                .map(|(digit, stride)| digit * stride)
                .sum::<isize>()
        };

        let offset = first.offset.checked_add_signed(distance(second.offset))?;
        let mut view = View {
            offset,
            dims: Vec::new(),
            strides: Vec::new(),
        };
        let mut ranges: Vec<_> = digits(second.offset).map(|digit| (digit, digit)).collect();
        for (&dim, &stride) in second.dims.iter().zip(&second.strides) {
            for (dim, step) in split(
                dim,
                if dim == 1 { 0 } else { stride.unsigned_abs() },
                &units,
            ) {
                for ((lowest, highest), digit) in ranges.iter_mut().zip(digits(step)) {
                    *(if stride < 0 { lowest } else { highest }) +=
                        stride.signum() * digit * (dim as isize - 1);
                }
                view.dims.push(dim);
                view.strides.push(stride.signum() * distance(step));
            }
        }
        let no_carry = ranges
            .iter()
            .zip(&first.dims)
            .all(|(&(lowest, highest), &dim)| lowest >= 0 && highest < dim as isize);
        (no_carry && view.dims.len() <= MAX_RANK).then_some(view)
    }
}

/// Cuts an axis that runs evenly over several digits, as after a reshape, into one axis for each,
/// outermost first.
fn split(mut dim: usize, mut step: usize, units: &[usize]) -> Vec<(usize, usize)> {
    let mut axes = Vec::new();
    for &unit in units.iter().rev() {
        if unit > step
            && unit.is_multiple_of(step)
            && dim > unit / step
            && dim.is_multiple_of(unit / step)
        {
            axes.insert(0, (unit / step, step));
            dim /= unit / step;
            step = unit;
        }
    }
    axes.insert(0, (dim, step));
    axes
}

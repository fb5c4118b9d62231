//! Convolutions and matrix products on wide numbers.

use super::{Arithmetic, Operand, for_number};
use crate::{Fault, Io, Number, Plain, Window};

/// `(x, filters) -> y`. The filters are `[filters, rows, columns, channels of a group]`, for all images or for
/// each.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct ScalarConv {
    pub window: Window,
    pub groups: usize,
    /// In all groups.
    pub filters: usize,
    pub number: Number,
}

impl Plain for ScalarConv {
    fn compute(&self, io: &mut Io<'_>) -> Result<(), Fault> {
        for_number!(self.number, self.typed(io))
    }
}

impl ScalarConv {
    fn typed<T: Operand>(&self, io: &mut Io<'_>) -> Result<(), Fault> {
        let (Window { rows, columns, channels, .. }, x) = (self.window, io.input::<T>(0));
        let (depth, pixels) = (channels / self.groups, rows.output * columns.output);
        let len = rows.kernel * columns.kernel * depth;
        let sets = io.input::<T>(1).chunks_exact(self.filters * len).cycle();
        for (image, (y, set)) in
            io.output::<T>(0).chunks_exact_mut(pixels * self.filters).zip(sets).enumerate()
        {
            for (at, y) in y.iter_mut().enumerate() {
                let (pixel, filter) = (at / self.filters, at % self.filters);
                let (row, column) = (pixel / columns.output, pixel % columns.output);
                *y = T::default();
                for (down, across) in
                    rows.taps(row).flat_map(|down| columns.taps(column).map(move |across| (down, across)))
                {
                    let source = (image * rows.input + rows.source(row, down)) * columns.input
                        + columns.source(column, across);
                    let inputs =
                        &x[source * channels + filter / (self.filters / self.groups) * depth..][..depth];
                    for (&x, &weight) in
                        inputs.iter().zip(&set[filter * len + (down * columns.kernel + across) * depth..])
                    {
                        *y = y.apply(Arithmetic::Add, x.apply(Arithmetic::Mul, weight)?)?;
                    }
                }
            }
        }
        Ok(())
    }
}

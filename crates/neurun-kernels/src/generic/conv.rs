//! Convolutions and matrix products on wide numbers.

use super::{Arithmetic, Arithmetical, for_number};
use crate::{BinaryOperands, Clause, Fault, Isa, Number, Plain, Slices, Window};

/// Convolves `a` with the filters `b`, which are `[filters, rows, columns, channels of a group]`,
/// for all images or for each.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct GenericConv {
    pub window: Window,
    pub groups: usize,
    /// In all groups.
    pub filters: usize,
    pub number: Number,
}

impl Plain for GenericConv {
    type Operands = BinaryOperands;

    fn contract(&self) -> BinaryOperands<Clause, Clause> {
        let Self {
            window,
            groups,
            filters,
            number,
        } = *self;
        BinaryOperands {
            a: Clause::of(number, window.input_count()),
            b: Clause::of(number, filters * window.taps() * (window.channels / groups)).or_more(),
            y: Clause::of(number, window.output_pixels() * filters),
        }
    }

    fn compute(&self, _: Isa, operands: Slices<'_, Self>) -> Result<(), Fault> {
        for_number!(self.number, self.typed(operands))
    }
}

impl GenericConv {
    fn typed<T: Arithmetical>(&self, operands: Slices<'_, Self>) -> Result<(), Fault> {
        let Window {
            rows,
            columns,
            channels,
            ..
        } = self.window;
        let x = operands.a.elements::<T>();
        let depth = channels / self.groups;
        let pixels = rows.output * columns.output;
        let len = rows.kernel * columns.kernel * depth;
        let sets = operands
            .b
            .elements::<T>()
            .chunks_exact(self.filters * len)
            .cycle();
        for (image, (y, set)) in operands
            .y
            .elements::<T>()
            .chunks_exact_mut(pixels * self.filters)
            .zip(sets)
            .enumerate()
        {
            for (at, y) in y.iter_mut().enumerate() {
                let pixel = at / self.filters;
                let filter = at % self.filters;
                let row = pixel / columns.output;
                let column = pixel % columns.output;
                *y = T::default();
                for (down, across) in rows
                    .taps(row)
                    .flat_map(|down| columns.taps(column).map(move |across| (down, across)))
                {
                    let source = (image * rows.input + rows.source(row, down)) * columns.input
                        + columns.source(column, across);
                    let inputs = &x
                        [source * channels + filter / (self.filters / self.groups) * depth..]
                        [..depth];
                    for (&x, &weight) in inputs
                        .iter()
                        .zip(&set[filter * len + (down * columns.kernel + across) * depth..])
                    {
                        *y = y.apply(Arithmetic::Add, x.apply(Arithmetic::Mul, weight)?)?;
                    }
                }
            }
        }
        Ok(())
    }
}

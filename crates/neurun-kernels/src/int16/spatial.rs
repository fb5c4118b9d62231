//! Pooling and resizing of `i16` images, stored channels last.

use super::steps::BLOCK;
use crate::{BilinearOperands, Clause, Fault, Isa, Number, Plain, Slices, UnaryOperands, Window};

/// The most taps whose sum is sure to fit 32 bits.
pub const MAX_WIDE_TAPS: usize = 65535;

/// The greatest of the taps inside the image, or their mean rounded half away from zero.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct WidePool {
    pub window: Window,
    pub average: bool,
    pub min: i32,
    pub max: i32,
}

impl Plain for WidePool {
    type Operands = UnaryOperands;

    fn contract(&self) -> UnaryOperands<Clause, Clause> {
        let window = self.window;
        UnaryOperands {
            x: Clause::of(Number::I16, window.input_count()),
            y: Clause::of(Number::I16, window.output_pixels() * window.channels),
        }
    }

    fn compute(&self, isa: Isa, operands: Slices<'_, Self>) -> Result<(), Fault> {
        let Window {
            rows,
            columns,
            channels,
            ..
        } = self.window;
        isa.vectorised(
            #[inline(always)]
            || {
                let x = operands.x.elements::<i16>();
                let mut totals = [0; BLOCK];
                for (pixel, y) in operands
                    .y
                    .elements::<i16>()
                    .chunks_exact_mut(channels)
                    .enumerate()
                {
                    let line = pixel / columns.output;
                    let column = pixel % columns.output;
                    let image = line / rows.output;
                    let row = line % rows.output;
                    let taps = (rows.taps(row).len() * columns.taps(column).len()).max(1) as i32;
                    for (first, y) in (0..).step_by(BLOCK).zip(y.chunks_mut(BLOCK)) {
                        let totals = &mut totals[..y.len()];
                        totals.fill(if self.average { 0 } else { i32::MIN });
                        for source in rows
                            .taps(row)
                            .map(|tap| image * rows.input + rows.source(row, tap))
                        {
                            for tap in columns.taps(column) {
                                let x = &x[(source * columns.input
                                    + columns.source(column, tap))
                                    * channels
                                    + first..];
                                for (total, &x) in totals.iter_mut().zip(x) {
                                    *total = if self.average {
                                        *total + i32::from(x)
                                    } else {
                                        i32::from(x).max(*total)
                                    };
                                }
                            }
                        }
                        for (y, &total) in y.iter_mut().zip(&*totals) {
                            let value = if self.average {
                                (total + total.signum() * (taps / 2)) / taps
                            } else {
                                total
                            };
                            *y = value.max(self.min).min(self.max) as i16;
                        }
                    }
                }
            },
        );
        Ok(())
    }
}

/// Bilinear interpolation, with the tables of a signed [`IntegerBilinear`](crate::IntegerBilinear).
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct WideBilinear {
    /// Of the input.
    pub rows: usize,
    pub columns: usize,
    pub channels: usize,
}

impl Plain for WideBilinear {
    type Operands = BilinearOperands;

    fn contract(&self) -> BilinearOperands<Clause, Clause> {
        BilinearOperands {
            x: Clause::of(Number::I16, self.rows * self.columns * self.channels).or_more(),
            rows: Clause::any(Number::I32),
            columns: Clause::any(Number::I32),
            y: Clause::any(Number::I16),
        }
    }

    fn compute(&self, isa: Isa, operands: Slices<'_, Self>) -> Result<(), Fault> {
        let [down, across] = [operands.rows, operands.columns]
            .map(|table| table.elements::<i32>().as_chunks::<3>().0);
        let x = operands.x.elements::<i16>();
        let channels = self.channels;
        let blend = |a: i64, b: i64, weight: i32| 1024 * a + (b - a) * i64::from(weight);
        isa.vectorised(
            #[inline(always)]
            || {
                for (line, y) in operands
                    .y
                    .elements::<i16>()
                    .chunks_exact_mut(across.len() * channels)
                    .enumerate()
                {
                    let first = line / down.len() * self.rows;
                    let [top, bottom, lower] = down[line % down.len()];
                    for (y, &[left, right, later]) in y.chunks_exact_mut(channels).zip(across) {
                        let [a, b, c, d] =
                            [(top, left), (bottom, left), (top, right), (bottom, right)].map(
                                |(row, column)| {
                                    &x[((first + row as usize) * self.columns + column as usize)
                                        * channels..][..channels]
                                },
                            );
                        for n in 0..channels {
                            let sum = blend(
                                blend(a[n].into(), b[n].into(), lower),
                                blend(c[n].into(), d[n].into(), lower),
                                later,
                            );
                            y[n] = ((sum + (1 << 19) - i64::from(sum < 0)) >> 20) as i16;
                        }
                    }
                }
            },
        );
        Ok(())
    }
}

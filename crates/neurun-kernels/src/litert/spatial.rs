//! Pooling and resizing of `i16` images, stored channels last.

use super::steps::BLOCK;
use crate::{Fault, Io, Plain, Window};

/// The most taps whose sum is sure to fit 32 bits.
pub const MAX_WIDE_TAPS: usize = 65535;

/// `(x) -> y`: the greatest of the taps inside the image, or their mean rounded half away from zero.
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
    fn compute(&self, io: &mut Io<'_>) -> Result<(), Fault> {
        let Window { rows, columns, channels, .. } = self.window;
        io.vectorised(
            #[inline(always)]
            |io| {
                let (x, mut totals) = (io.input::<i16>(0), [0; BLOCK]);
                for (pixel, y) in io.output::<i16>(0).chunks_exact_mut(channels).enumerate() {
                    let (line, column) = (pixel / columns.output, pixel % columns.output);
                    let (image, row) = (line / rows.output, line % rows.output);
                    let taps = (rows.taps(row).len() * columns.taps(column).len()).max(1) as i32;
                    for (first, y) in (0..).step_by(BLOCK).zip(y.chunks_mut(BLOCK)) {
                        let totals = &mut totals[..y.len()];
                        totals.fill(if self.average { 0 } else { i32::MIN });
                        for source in rows.taps(row).map(|tap| image * rows.input + rows.source(row, tap)) {
                            for tap in columns.taps(column) {
                                let x = &x[(source * columns.input + columns.source(column, tap))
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

/// `(x, row table, column table) -> y`, with the tables of a signed [`IntegerBilinear`](crate::IntegerBilinear).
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
    fn compute(&self, io: &mut Io<'_>) -> Result<(), Fault> {
        let [down, across] = [1, 2].map(|n| io.input::<i32>(n).as_chunks::<3>().0);
        let (x, channels) = (io.input::<i16>(0), self.channels);
        let blend = |a: i64, b: i64, weight: i32| 1024 * a + (b - a) * i64::from(weight);
        io.vectorised(
            #[inline(always)]
            |io| {
                for (line, y) in io.output::<i16>(0).chunks_exact_mut(across.len() * channels).enumerate() {
                    let (first, [top, bottom, lower]) =
                        (line / down.len() * self.rows, down[line % down.len()]);
                    for (y, &[left, right, later]) in y.chunks_exact_mut(channels).zip(across) {
                        let [a, b, c, d] = [(top, left), (bottom, left), (top, right), (bottom, right)].map(
                            |(row, column)| {
                                &x[((first + row as usize) * self.columns + column as usize) * channels..]
                                    [..channels]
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

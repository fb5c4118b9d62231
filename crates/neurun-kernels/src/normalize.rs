//! Layer normalisation.

use crate::isa::vectorised_kernel;
use crate::kernel::share;
use crate::operands::operands;
use crate::reduce::{Reduction, reduce_row};
use crate::simd::{Floats, Simd};
use crate::softmax::or_else;
use crate::{Args, Clause};

operands! {
    /// The scale and the bias are as long as a row.
    NormalizeOperands { x, scale, bias => y }
}

/// Normalises each row.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct NormalizeRows {
    pub rows: usize,
    pub len: usize,
    pub tasks: usize,
    pub epsilon: f32,
    /// Takes the mean as zero.
    pub rms: bool,
}

vectorised_kernel!(unsafe NormalizeRows(NormalizeOperands) {
    fn contract(&self) -> NormalizeOperands<Clause, Clause> {
        let rows = Clause::floats(self.rows * self.len);
        let row = Clause::floats(self.len).optional();
        NormalizeOperands { x: rows.overwritable(), scale: row, bias: row, y: rows }
    }
});

impl NormalizeRows {
    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<NormalizeOperands>, task: usize) {
        let len = self.len;
        let scale = args.scale.optional::<f32>();
        let bias = args.bias.optional::<f32>();
        let rows = share(self.rows, 1, self.tasks, task);
        let mut measured = None;
        // A row is measured before the one above it is written. Otherwise its first load would wait
        // for a store of part of a vector, and the rows' long chains of sums could not overlap.
        for row in rows.start..rows.end + 1 {
            // SAFETY: each row lies in both buffers, and the scale and the bias are as long as one.
            unsafe {
                let next = if row < rows.end {
                    Some(self.measure(s, args.x.start::<f32>().add(row * len)))
                } else {
                    None
                };
                let Some([mean, factor]) = core::mem::replace(&mut measured, next) else {
                    continue;
                };
                let start = (row - 1) * len;
                let x = args.x.start::<f32>().add(start);
                let y = args.y.start::<f32>().add(start);
                s.for_vectors(
                    len,
                    #[inline(always)]
                    |at, count| {
                        let mut value = (s.load(x.add(at), count) - mean) * factor;
                        if let Some(scale) = scale {
                            value = value * s.load(scale.add(at), count);
                        }
                        if let Some(bias) = bias {
                            value = value + s.load(bias.add(at), count);
                        }
                        s.store(y.add(at), value, count);
                    },
                );
            }
        }
    }

    /// The mean of the row at `x`, and the reciprocal of its deviation.
    #[inline(always)]
    unsafe fn measure<S: Simd>(&self, s: S, x: *const f32) -> [S::F; 2] {
        let Self {
            len, epsilon, rms, ..
        } = *self;
        // SAFETY: the caller vouches for the row.
        unsafe {
            let mean = if rms {
                s.float(0.0)
            } else {
                reduce_row(s, Reduction::ShiftedMean, x, len, len as f32)
            };
            let mut squares = [s.float(0.0); 2];
            s.for_vectors(
                len,
                #[inline(always)]
                |at, count| {
                    let centred = or_else(s, s.load(x.add(at), count) - mean, count, 0.0);
                    // Two sums in turn halve the wait for each addition.
                    squares = [squares[1], centred.mul_add(centred, squares[0])];
                },
            );
            let variance = s.fold(
                squares[0] + squares[1],
                #[inline(always)]
                |a, b| a + b,
            ) / s.float(len as f32);
            [mean, s.float(1.0) / (variance + s.float(epsilon)).sqrt()]
        }
    }
}

//! Layer normalisation.

use crate::Args;
use crate::isa::vectorised_kernel;
use crate::kernel::share;
use crate::reduce::{Reduction, reduce_row};
use crate::simd::{Floats, Simd};
use crate::softmax::or_else;

/// `(x, scale, bias) -> y` along rows, which may be written over `x`. The scale and the bias may be empty.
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

vectorised_kernel!(NormalizeRows);

impl NormalizeRows {
    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<'_>, task: usize) {
        let (Self { rows, len, epsilon, rms, .. }, scale, bias) =
            (*self, args.optional::<f32>(1), args.optional::<f32>(2));
        for row in share(rows, 1, self.tasks, task) {
            // SAFETY: each row lies in both buffers, and the scale and the bias are as long as one.
            unsafe {
                let (x, y) = (args.input::<f32>(0).add(row * len), args.output::<f32>(0).add(row * len));
                let mean = if rms {
                    s.float(0.0)
                } else {
                    reduce_row(s, Reduction::Sum, x, len) / s.float(len as f32)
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
                let factor = s.float(1.0) / (variance + s.float(epsilon)).sqrt();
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
}

//! Softmax along the last axis.

use crate::isa::vectorised_kernel;
use crate::kernel::share;
use crate::simd::{Floats, Ints, MAX_LANES, Simd};
use crate::{Args, Fault, Io, Plain, fixed, math};

/// `(x) -> y`, which may be written over `x`.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct FloatSoftmax {
    pub rows: usize,
    pub len: usize,
    pub tasks: usize,
    /// Not negative.
    pub beta: f32,
    pub log: bool,
}

vectorised_kernel!(FloatSoftmax);

impl FloatSoftmax {
    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<'_>, task: usize) {
        let Self { rows, len, beta, log, .. } = *self;
        // SAFETY: each row lies in both buffers.
        unsafe {
            for row in share(rows, 1, self.tasks, task) {
                let (x, y) = (args.input::<f32>(0).add(row * len), args.output::<f32>(0).add(row * len));
                let mut most = s.float(f32::NEG_INFINITY);
                s.for_vectors(
                    len,
                    #[inline(always)]
                    |at, count| {
                        most = most.at_least(or_else(s, s.load(x.add(at), count), count, f32::NEG_INFINITY));
                    },
                );
                let (most, zero) = (s.float(s.fold(most, |a, b| if a < b { b } else { a })), s.float(0.0));
                // For a logarithm the greatest powers, which are 1, are kept apart: they would swallow the rest.
                let (mut sums, mut peaks) = (zero, zero);
                s.for_vectors(
                    len,
                    #[inline(always)]
                    |at, count| {
                        let shifted = (s.load(x.add(at), count) - most) * s.float(beta);
                        let power = math::exp_of_negative(s, shifted);
                        let counted = or_else(s, power, count, 0.0);
                        if log {
                            sums = sums + shifted.if_less(zero, counted, zero);
                            peaks = peaks + shifted.if_less(zero, zero, counted);
                        } else {
                            sums = sums + counted;
                        }
                        s.store(y.add(at), if log { shifted } else { power }, count);
                    },
                );
                let sum = s.fold(sums, |a, b| a + b);
                let (factor, offset) = if log {
                    (1.0, -libm::log1pf(s.fold(peaks, |a, b| a + b) - 1.0 + sum))
                } else {
                    (1.0 / sum, 0.0)
                };
                s.for_vectors(
                    len,
                    #[inline(always)]
                    |at, count| {
                        s.store(
                            y.add(at),
                            s.load(y.add(at), count).mul_add(s.float(factor), s.float(offset)),
                            count,
                        );
                    },
                );
            }
        }
    }
}

/// `value` in the first `count` lanes, and `filler` in the rest.
#[inline(always)]
pub(crate) fn or_else<S: Simd>(s: S, value: S::F, count: usize, filler: f32) -> S::F {
    const LANES: [i32; MAX_LANES] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];
    if count >= S::LANES {
        return value;
    }
    // SAFETY: the array holds any vector.
    let lanes = unsafe { s.load_ints(LANES.as_ptr(), S::LANES) };
    lanes.to_floats().if_less(s.float(count as f32), value, s.float(filler))
}

/// `(x, powers) -> y` on 8-bit values, in steps of 1/256 from the least stored value.
///
/// `powers[d]` is the exponential of a logit `d` steps below the greatest, as an `i32` with no integer bits.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct IntegerSoftmax {
    pub len: usize,
    pub signed: bool,
}

impl Plain for IntegerSoftmax {
    fn compute(&self, io: &mut Io<'_>) -> Result<(), Fault> {
        const SUM_BITS: u32 = 12;
        let (powers, flip) = (&io.input::<i32>(1)[..256], if self.signed { 0x80 } else { 0 });
        for (y, x) in
            io.output::<u8>(0).chunks_exact_mut(self.len).zip(io.input::<u8>(0).chunks_exact(self.len))
        {
            let most = x.iter().map(|x| x ^ flip).max().unwrap_or(0);
            let power = |x: u8| powers[usize::from(most - (x ^ flip))];
            let sum =
                x.iter().fold(0i32, |sum, &x| sum.saturating_add(fixed::shift_right(power(x), SUM_BITS)));
            let (scale, shift) = fixed::reciprocal(sum, SUM_BITS);
            for (y, &x) in y.iter_mut().zip(x) {
                *y = fixed::shift_right(fixed::mul_q31(scale, power(x)), (shift + 31 - 8) as u32).min(255)
                    as u8
                    ^ flip;
            }
        }
        Ok(())
    }
}

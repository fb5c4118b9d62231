//! Softmax along the last axis.

use crate::isa::vectorised_kernel;
use crate::kernel::share;
use crate::nest::for_runs;
use crate::operands::operands;
use crate::simd::{Floats, Ints, MAX_LANES, ROUNDER, Simd};
use crate::{
    Args, ByteOutput, Clause, Fault, Isa, List, Loop, Plain, Slices, TableOperands, fixed, math,
};

operands! {
    /// The addend has whole rows.
    SoftmaxOperands { x, addend => y }
}

/// The softmax of `beta * x + addend`.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct FloatSoftmax {
    /// Runs over the rows. Its `a` strides are the addend's.
    pub rows: List<Loop>,
    pub len: usize,
    pub tasks: usize,
    pub beta: f32,
    pub log: bool,
}

vectorised_kernel!(unsafe FloatSoftmax(SoftmaxOperands) {
    fn contract(&self) -> SoftmaxOperands<Clause, Clause> {
        let rows = Clause::floats(self.rows.count() * self.len);
        let [last_row, _] = self.rows.extents();
        SoftmaxOperands { x: rows.overwritable(), addend: Clause::floats(last_row - 1 + self.len).optional(), y: rows }
    }
});

impl FloatSoftmax {
    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<SoftmaxOperands>, task: usize) {
        /// Rows go through each stage together, so that none waits for the total of its last.
        const TOGETHER: usize = 4;
        let Self { len, beta, log, .. } = *self;
        let addend = args.addend.optional::<f32>();
        let step = self.rows.innermost().a;
        // SAFETY: each row lies in the buffers.
        for_runs(
            &self.rows,
            share(self.rows.count(), TOGETHER, self.tasks, task),
            #[inline(always)]
            |run| unsafe {
                for first in (0..run.len).step_by(TOGETHER) {
                    let rows = (run.len - first).min(TOGETHER);
                    let start = (run.index + first) * len;
                    let x = args.x.start::<f32>().add(start);
                    let y = args.y.start::<f32>().add(start);
                    let mut totals = [s.float(0.0); TOGETHER];
                    for row in 0..rows {
                        let mut most = s.float(f32::NEG_INFINITY);
                        s.for_vectors(
                            len,
                            #[inline(always)]
                            |at, count| {
                                let mut logits =
                                    s.load(x.add(row * len + at), count) * s.float(beta);
                                if let Some(addend) = addend {
                                    logits = logits
                                        + s.load(
                                            addend
                                                .offset(run.a + (first + row) as isize * step)
                                                .add(at),
                                            count,
                                        );
                                }
                                s.store(y.add(row * len + at), logits, count);
                                most = most.at_least(or_else(s, logits, count, f32::NEG_INFINITY));
                            },
                        );
                        totals[row] = s.fold(
                            most,
                            #[inline(always)]
                            |a, b| a.at_least(b),
                        );
                    }
                    for row in 0..rows {
                        // For a logarithm the greatest powers, which are 1, are kept apart: they
                        // would swallow the rest.
                        let y = y.add(row * len);
                        let most = totals[row];
                        let zero = s.float(0.0);
                        let mut sums = zero;
                        let mut peaks = zero;
                        s.for_vectors(
                            len,
                            #[inline(always)]
                            |at, count| {
                                let shifted = s.load(y.add(at), count) - most;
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
                        totals[row] = s.fold(
                            sums,
                            #[inline(always)]
                            |a, b| a + b,
                        );
                        if log {
                            let peaks = s.first_lane(s.fold(
                                peaks,
                                #[inline(always)]
                                |a, b| a + b,
                            ));
                            totals[row] =
                                s.float(-libm::log1pf(peaks - 1.0 + s.first_lane(totals[row])));
                        }
                    }
                    for row in 0..rows {
                        let y = y.add(row * len);
                        let one = s.float(1.0);
                        let (factor, offset) = if log {
                            (one, totals[row])
                        } else {
                            (one / totals[row], s.float(0.0))
                        };
                        s.for_vectors(
                            len,
                            #[inline(always)]
                            |at, count| {
                                s.store(
                                    y.add(at),
                                    s.load(y.add(at), count).mul_add(factor, offset),
                                    count,
                                )
                            },
                        );
                    }
                }
            },
        );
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
    lanes
        .to_floats()
        .if_less(s.float(count as f32), value, s.float(filler))
}

/// The softmax of 8-bit values, in steps of 1/256 from the least stored value.
///
/// `table[d]` is the exponential of a logit `d` steps below the greatest, as an `i32` with no
/// integer bits.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct IntegerSoftmax {
    pub len: usize,
    pub signed: bool,
}

impl Plain for IntegerSoftmax {
    type Operands = TableOperands;

    fn contract(&self) -> TableOperands<Clause, Clause> {
        let rows = Clause::bytes(self.len).or_more();
        TableOperands {
            x: rows,
            table: Clause::ints(256),
            y: rows,
        }
    }

    fn compute(&self, isa: Isa, operands: Slices<'_, Self>) -> Result<(), Fault> {
        let powers = operands
            .table
            .elements::<i32>()
            .first_chunk()
            .expect("the contract asks for it");
        let rows = operands.y.elements::<u8>().chunks_exact_mut(self.len);
        for (y, x) in rows.zip(operands.x.elements::<u8>().chunks_exact(self.len)) {
            isa.vectorised(
                #[inline(always)]
                || self.row(powers, x, y),
            );
        }
        Ok(())
    }
}

impl IntegerSoftmax {
    /// No term is negative, so each loop is plain arithmetic that the compiler vectorises.
    #[inline(always)]
    fn row(&self, powers: &[i32; 256], x: &[u8], y: &mut [u8]) {
        const SUM_BITS: u32 = 12;
        let flip = if self.signed { 0x80 } else { 0 };
        let mut most = 0;
        for x in x {
            most = most.max(x ^ flip);
        }
        let power = |x: u8| powers[usize::from(most.wrapping_sub(x ^ flip))] as u32;
        let mut sum = 0;
        for &x in x {
            sum += u64::from(power(x).wrapping_add(1 << (SUM_BITS - 1)) >> SUM_BITS);
        }
        let (scale, shift) = fixed::reciprocal(sum.min(i32::MAX as u64) as i32, SUM_BITS);
        let bits = (shift + 31 - 8) as u32;
        // This is `shift_right(mul_q31(scale, power), bits)`, with the two halves added at once.
        let halves = (1u64 << 30) + (1 << (30 + bits.min(33)));
        for (y, &x) in y.iter_mut().zip(x) {
            let steps =
                (u64::from(scale as u32) * u64::from(power(x)) + halves).unbounded_shr(31 + bits);
            *y = steps.min(255) as u8 ^ flip;
        }
    }
}

/// The softmax of 8-bit values, to bytes of any scale. The table is as for [`IntegerSoftmax`].
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct RequantizedSoftmax {
    pub len: usize,
    pub signed: bool,
    /// Of the output.
    pub scale: f32,
    pub output: ByteOutput,
}

impl Plain for RequantizedSoftmax {
    type Operands = TableOperands;

    fn contract(&self) -> TableOperands<Clause, Clause> {
        Plain::contract(&IntegerSoftmax {
            len: self.len,
            signed: self.signed,
        })
    }

    fn compute(&self, isa: Isa, operands: Slices<'_, Self>) -> Result<(), Fault> {
        let powers = operands
            .table
            .elements::<i32>()
            .first_chunk()
            .expect("the contract asks for it");
        let rows = operands.y.elements::<u8>().chunks_exact_mut(self.len);
        for (y, x) in rows.zip(operands.x.elements::<u8>().chunks_exact(self.len)) {
            isa.vectorised(
                #[inline(always)]
                || self.row(powers, x, y),
            );
        }
        Ok(())
    }
}

impl RequantizedSoftmax {
    #[inline(always)]
    fn row(&self, powers: &[i32; 256], x: &[u8], y: &mut [u8]) {
        let ByteOutput {
            zero_point,
            min,
            max,
        } = self.output;
        let flip = if self.signed { 0x80 } else { 0 };
        let most = x.iter().fold(0, |most, x| most.max(x ^ flip));
        let power = |x: u8| powers[usize::from(most.wrapping_sub(x ^ flip))];
        let sum: u64 = x.iter().map(|&x| u64::from(power(x) as u32)).sum();
        let factor = 1.0 / (sum as f32 * self.scale);
        for (y, &x) in y.iter_mut().zip(x) {
            let rounded = power(x) as f32 * factor + ROUNDER;
            let steps = rounded.to_bits().wrapping_sub(ROUNDER.to_bits()) as i32;
            *y = (steps.min(max - zero_point) + zero_point).max(min) as u8;
        }
    }
}

//! Functions of two elements, with broadcasting.
//!
//! A loop nest runs over the output in order. In its innermost level each input has a stride of 1 or 0.

use super::GRAIN;
use crate::isa::vectorised_kernel;
use crate::kernel::share;
use crate::nest::for_runs;
use crate::requantize::VectorMultiplier;
use crate::simd::{Floats, Simd};
use crate::{Args, Arithmetic, ByteInput, ByteOutput, List, Loop, Multiplier};

/// `(a, b) -> y` in f32, for the arithmetic that [`FloatBinary::has`].
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct FloatBinary {
    pub nest: List<Loop>,
    pub tasks: usize,
    pub arithmetic: Arithmetic,
    pub min: f32,
    pub max: f32,
}

vectorised_kernel!(FloatBinary);

impl FloatBinary {
    /// Whether it has this arithmetic.
    pub fn has(arithmetic: Arithmetic) -> bool {
        use Arithmetic::*;
        matches!(arithmetic, Add | Sub | Mul | Div | Min | Max | SquaredDifference | Prelu)
    }

    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<'_>, task: usize) {
        macro_rules! map {
            (|$a:ident, $b:ident| $y:expr) => {
                // SAFETY: the caller's promise is passed on.
                unsafe {
                    self.map(
                        s,
                        args,
                        task,
                        #[inline(always)]
                        |$a, $b| $y,
                    )
                }
            };
        }
        match self.arithmetic {
            Arithmetic::Add => map!(|a, b| a + b),
            Arithmetic::Sub => map!(|a, b| a - b),
            Arithmetic::Mul => map!(|a, b| a * b),
            Arithmetic::Div => map!(|a, b| a / b),
            Arithmetic::Min => map!(|a, b| a.minimum(b)),
            Arithmetic::Max => map!(|a, b| a.maximum(b)),
            Arithmetic::SquaredDifference => map!(|a, b| (a - b) * (a - b)),
            Arithmetic::Prelu => map!(|a, b| a.if_less(s.float(0.0), a * b, a)),
            _ => unreachable!(),
        }
    }

    #[inline(always)]
    unsafe fn map<S: Simd>(&self, s: S, args: &Args<'_>, task: usize, function: impl Fn(S::F, S::F) -> S::F) {
        let (inner, min, max) = (self.nest.innermost(), s.float(self.min), s.float(self.max));
        let (a, b, y) = (args.input::<f32>(0), args.input::<f32>(1), args.output::<f32>(0));
        // SAFETY: the nest stays inside the buffers.
        for_runs(
            &self.nest,
            share(self.nest.count(), GRAIN, self.tasks, task),
            #[inline(always)]
            |run| unsafe {
                let (a, b, y) = (a.offset(run.a), b.offset(run.b), y.add(run.index));
                let (first_a, first_b) = (s.float(*a), s.float(*b));
                s.for_vectors(
                    run.len,
                    #[inline(always)]
                    |at, count| {
                        let a = if inner.a == 0 { first_a } else { s.load(a.add(at), count) };
                        let b = if inner.b == 0 { first_b } else { s.load(b.add(at), count) };
                        s.store(y.add(at), function(a, b).clamp(min, max), count);
                    },
                );
            },
        );
    }
}

/// The functions of [`IntegerBinary`], before the output's multiplier.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub enum IntegerArithmetic {
    /// Each input is shifted left by [`IntegerBinary::SUM_SHIFT`] and brought to a common scale.
    Sum {
        a: Multiplier,
        b: Multiplier,
        subtract: bool,
    },
    Product,
    /// `(a * factors[0] + b * factors[1] + offset) >> shift`, with no multiplier after it.
    /// It stands for a sum where it has been checked to give the same for all pairs.
    Linear {
        factors: [i32; 2],
        offset: i32,
        shift: i32,
    },
}

/// `(a, b) -> y` on quantised 8-bit values.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct IntegerBinary {
    pub nest: List<Loop>,
    pub tasks: usize,
    pub a: ByteInput,
    pub b: ByteInput,
    pub arithmetic: IntegerArithmetic,
    pub multiplier: Multiplier,
    pub output: ByteOutput,
}

vectorised_kernel!(IntegerBinary);

impl IntegerBinary {
    /// The extra bits that a sum is worked with.
    pub const SUM_SHIFT: i32 = 20;

    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<'_>, task: usize) {
        let last = VectorMultiplier::splat(s, self.multiplier);
        // SAFETY: the caller's promise is passed on.
        unsafe {
            match self.arithmetic {
                IntegerArithmetic::Sum { a, b, subtract } => {
                    let (scale_a, scale_b) = (VectorMultiplier::splat(s, a), VectorMultiplier::splat(s, b));
                    self.map(
                        s,
                        args,
                        task,
                        #[inline(always)]
                        |a, b| {
                            let shift = s.int(Self::SUM_SHIFT);
                            let (a, b) = (scale_a.apply(a << shift), scale_b.apply(b << shift));
                            last.apply(if subtract { a - b } else { a + b })
                        },
                    );
                }
                IntegerArithmetic::Linear { factors, offset, shift } => self.map(
                    s,
                    args,
                    task,
                    #[inline(always)]
                    |a, b| (a * s.int(factors[0]) + b * s.int(factors[1]) + s.int(offset)) >> s.int(shift),
                ),
                IntegerArithmetic::Product => self.map(
                    s,
                    args,
                    task,
                    #[inline(always)]
                    |a, b| last.apply(a * b),
                ),
            }
        }
    }

    #[inline(always)]
    unsafe fn map<S: Simd>(&self, s: S, args: &Args<'_>, task: usize, function: impl Fn(S::I, S::I) -> S::I) {
        let (inner, Self { a: left, b: right, output, .. }) = (self.nest.innermost(), *self);
        let (a, b, y) = (args.input::<u8>(0), args.input::<u8>(1), args.output::<u8>(0));
        // SAFETY: the nest stays inside the buffers.
        for_runs(
            &self.nest,
            share(self.nest.count(), GRAIN, self.tasks, task),
            #[inline(always)]
            |run| unsafe {
                let (a, b, y) = (a.offset(run.a), b.offset(run.b), y.add(run.index));
                let (first_a, first_b) = (s.int(left.centre(*a)), s.int(right.centre(*b)));
                output.write(
                    s,
                    y,
                    run.len,
                    #[inline(always)]
                    |at, count| {
                        let a = if inner.a == 0 { first_a } else { left.load(s, a.add(at), count) };
                        function(a, if inner.b == 0 { first_b } else { right.load(s, b.add(at), count) })
                    },
                );
            },
        );
    }
}

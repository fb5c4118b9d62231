//! Functions of two elements, with broadcasting.
//!
//! A loop nest runs over the output in order. In its innermost level each input has a stride of 1
//! or 0.

use super::GRAIN;
use crate::isa::vectorised_kernel;
use crate::kernel::share;
use crate::nest::for_runs;
use crate::requantize::VectorMultiplier;
use crate::simd::{Floats, Ints, Simd};
use crate::{
    Args, Arithmetic, BinaryOperands, ByteInput, ByteOutput, Clause, List, Loop, Multiplier,
};

impl List<Loop> {
    /// The contract of a kernel that runs this nest over elements of one type. `clause` makes one
    /// for a count.
    pub(crate) fn contract(
        &self,
        clause: impl Fn(usize) -> Clause,
    ) -> BinaryOperands<Clause, Clause> {
        let [a, b] = self
            .extents()
            .map(|count| clause(count).overwritable_if(count == self.count()));
        BinaryOperands {
            a,
            b,
            y: clause(self.count()),
        }
    }
}

/// Calls a macro with the function of two vectors, for the arithmetic that [`FloatBinary::has`].
/// Further arms come last.
macro_rules! by_arithmetic {
    ($s:ident, $arithmetic:expr, $map:ident, $($arms:tt)*) => {
        match $arithmetic {
            Arithmetic::Add => $map!(|a, b| a + b),
            Arithmetic::Sub => $map!(|a, b| a - b),
            Arithmetic::Mul => $map!(|a, b| a * b),
            Arithmetic::Div => $map!(|a, b| a / b),
            Arithmetic::Min => $map!(|a, b| a.minimum(b)),
            Arithmetic::Max => $map!(|a, b| a.maximum(b)),
            Arithmetic::SquaredDifference => $map!(|a, b| (a - b) * (a - b)),
            Arithmetic::Prelu => $map!(|a, b| a.if_less($s.float(0.0), a * b, a)),
            $($arms)*
        }
    };
}
pub(super) use by_arithmetic;

/// A function of two elements in f32, for the arithmetic that [`FloatBinary::has`].
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct FloatBinary {
    pub nest: List<Loop>,
    /// The elements of a pixel, if the nest has one level, and else 0.
    pub channels: usize,
    pub tasks: usize,
    pub arithmetic: Arithmetic,
    pub min: f32,
    pub max: f32,
}

vectorised_kernel!(unsafe FloatBinary(BinaryOperands) {
    fn contract(&self) -> BinaryOperands<Clause, Clause> {
        self.nest.contract(|count| Clause::floats(count).strided_if(count == self.nest.count(), self.channels))
    }
});

impl FloatBinary {
    /// Whether it has this arithmetic.
    pub fn has(arithmetic: Arithmetic) -> bool {
        use Arithmetic::*;
        matches!(
            arithmetic,
            Add | Sub | Mul | Div | Min | Max | SquaredDifference | Prelu
        )
    }

    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<BinaryOperands>, task: usize) {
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
        by_arithmetic!(s, self.arithmetic, map, _ => unreachable!())
    }

    /// If any buffer has gaps: a nest over pixels and channels, and the gap after each pixel of the
    /// output.
    #[inline(always)]
    fn by_pixels(&self, args: &Args<BinaryOperands>) -> Option<([Loop; 2], usize)> {
        let channels = self.channels;
        let inner = self.nest.innermost();
        let pixels = inner.len.checked_div(channels)?;
        let [a, b] = [args.a, args.b].map(|x| x.stride::<f32>(pixels, channels));
        let y = args.y.stride::<f32>(pixels, channels);
        let outer = Loop {
            len: pixels,
            a: a as isize * inner.a,
            b: b as isize * inner.b,
        };
        ([a, b, y] != [channels; 3]).then_some((
            [
                outer,
                Loop {
                    len: channels,
                    ..inner
                },
            ],
            y - channels,
        ))
    }

    #[inline(always)]
    unsafe fn map<S: Simd>(
        &self,
        s: S,
        args: &Args<BinaryOperands>,
        task: usize,
        function: impl Fn(S::F, S::F) -> S::F,
    ) {
        let inner = self.nest.innermost();
        let min = s.float(self.min);
        let max = s.float(self.max);
        let a = args.a.start::<f32>();
        let b = args.b.start::<f32>();
        let y = args.y.start::<f32>();
        let by_pixels = self.by_pixels(args);
        let (nest, y_gap) = by_pixels
            .as_ref()
            .map_or((&self.nest[..], 0), |(nest, gap)| (nest, *gap));
        let grain = if by_pixels.is_some() {
            self.channels
        } else {
            GRAIN
        };
        let part = share(self.nest.count(), grain, self.tasks, task);
        // With gaps each run is a pixel.
        let mut y = y.wrapping_add(if y_gap > 0 {
            part.start / self.channels * y_gap
        } else {
            0
        });
        // SAFETY: the nest stays inside the buffers.
        for_runs(
            nest,
            part,
            #[inline(always)]
            |run| unsafe {
                let a = a.offset(run.a);
                let b = b.offset(run.b);
                let into = y.add(run.index);
                y = y.wrapping_add(y_gap);
                let first_a = s.float(*a);
                let first_b = s.float(*b);
                s.for_vectors(
                    run.len,
                    #[inline(always)]
                    |at, count| {
                        let a = if inner.a == 0 {
                            first_a
                        } else {
                            s.load(a.add(at), count)
                        };
                        let b = if inner.b == 0 {
                            first_b
                        } else {
                            s.load(b.add(at), count)
                        };
                        s.store(into.add(at), function(a, b).clamp(min, max), count);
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
    /// The greater, or else the lesser, with no multiplier after it. Microcontrollers lack it.
    Extreme {
        greatest: bool,
    },
    /// The product where `a` is negative. Elsewhere `a` has this multiplier in place of the
    /// output's. Microcontrollers lack it.
    Prelu(Multiplier),
    /// `(a * factors[0] + b * factors[1] + offset) >> shift`, with no multiplier after it.
    /// It stands for a sum where it has been checked to give the same for all pairs.
    Linear {
        factors: [i32; 2],
        offset: i32,
        shift: i32,
    },
}

/// A function of two quantised 8-bit values.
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

vectorised_kernel!(unsafe IntegerBinary(BinaryOperands) {
    fn contract(&self) -> BinaryOperands<Clause, Clause> {
        self.nest.contract(Clause::bytes)
    }
});

impl IntegerBinary {
    /// The extra bits that a sum is worked with.
    pub const SUM_SHIFT: i32 = 20;

    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<BinaryOperands>, task: usize) {
        let last = VectorMultiplier::splat(s, self.multiplier);
        let shift = -self.multiplier.exponent;
        // SAFETY: the caller's promise is passed on.
        unsafe {
            match self.arithmetic {
                IntegerArithmetic::Sum { a, b, subtract } => {
                    let scale_a = VectorMultiplier::splat(s, a);
                    let scale_b = VectorMultiplier::splat(s, b);
                    self.map(
                        s,
                        args,
                        task,
                        #[inline(always)]
                        |a, b| {
                            let shift = s.int(Self::SUM_SHIFT);
                            let a = scale_a.apply(a << shift);
                            let b = scale_b.apply(b << shift);
                            last.apply(if subtract { a - b } else { a + b })
                        },
                    );
                }
                IntegerArithmetic::Extreme { .. } | IntegerArithmetic::Prelu(_)
                    if S::LANES == 1 =>
                {
                    unreachable!()
                }
                IntegerArithmetic::Extreme { greatest } => self.map(
                    s,
                    args,
                    task,
                    #[inline(always)]
                    |a, b| if greatest { a.max(b) } else { a.min(b) },
                ),
                IntegerArithmetic::Prelu(positive) => {
                    let positive = VectorMultiplier::splat(s, positive);
                    self.map(
                        s,
                        args,
                        task,
                        #[inline(always)]
                        |a, b| positive.apply(a.max(s.int(0))) + last.apply(a.min(s.int(0)) * b),
                    );
                }
                IntegerArithmetic::Linear {
                    factors,
                    offset,
                    shift,
                } => self.map(
                    s,
                    args,
                    task,
                    #[inline(always)]
                    |a, b| {
                        (a * s.int(factors[0]) + b * s.int(factors[1]) + s.int(offset))
                            >> s.int(shift)
                    },
                ),
                IntegerArithmetic::Product
                    if S::LANES > 1 && (2..=S::MAX_QUICK_SHIFT).contains(&shift) =>
                {
                    let prepared = s.prepare_rescale(s.int(self.multiplier.mantissa), s.int(shift));
                    self.map(
                        s,
                        args,
                        task,
                        #[inline(always)]
                        |a, b| s.rescale::<true>(a * b, &prepared),
                    )
                }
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
    unsafe fn map<S: Simd>(
        &self,
        s: S,
        args: &Args<BinaryOperands>,
        task: usize,
        function: impl Fn(S::I, S::I) -> S::I,
    ) {
        let inner = self.nest.innermost();
        let Self {
            a: left,
            b: right,
            output,
            ..
        } = *self;
        let a = args.a.start::<u8>();
        let b = args.b.start::<u8>();
        let y = args.y.start::<u8>();
        // SAFETY: the nest stays inside the buffers.
        for_runs(
            &self.nest,
            share(self.nest.count(), GRAIN, self.tasks, task),
            #[inline(always)]
            |run| unsafe {
                let a = a.offset(run.a);
                let b = b.offset(run.b);
                let y = y.add(run.index);
                let first_a = s.int(left.centre(*a));
                let first_b = s.int(right.centre(*b));
                output.write(
                    s,
                    y,
                    run.len,
                    #[inline(always)]
                    |at, count| {
                        let a = if inner.a == 0 {
                            first_a
                        } else {
                            left.load(s, a.add(at), count)
                        };
                        function(
                            a,
                            if inner.b == 0 {
                                first_b
                            } else {
                                right.load(s, b.add(at), count)
                            },
                        )
                    },
                );
            },
        );
    }
}

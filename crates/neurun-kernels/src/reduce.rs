//! Reductions along the middle axis of `[outer, len, inner]`.

use crate::isa::vectorised_kernel;
use crate::kernel::share;
use crate::requantize::VectorMultiplier;
use crate::simd::{Floats, Simd};
use crate::softmax::or_else;
use crate::{Args, ByteInput, ByteOutput, Clause, Multiplier, UnaryOperands};

/// Long sums are made of blocks of this many terms, which keeps their rounding error small.
const BLOCK: usize = 256;

/// How [`FloatReduce`] combines elements. NaN passes through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub enum Reduction {
    Sum,
    /// The mean, as the first element plus the mean of the differences from it. So that of equal
    /// elements is exact.
    ShiftedMean,
    Max,
    Min,
}

/// Each total, over `divisor`.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct FloatReduce {
    pub outer: usize,
    pub len: usize,
    pub inner: usize,
    pub tasks: usize,
    pub reduction: Reduction,
    pub divisor: f32,
}

vectorised_kernel!(unsafe FloatReduce(UnaryOperands) {
    fn contract(&self) -> UnaryOperands<Clause, Clause> {
        UnaryOperands { x: Clause::floats(self.outer * self.len * self.inner), y: Clause::floats(self.outer * self.inner) }
    }
});

impl FloatReduce {
    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<UnaryOperands>, task: usize) {
        // SAFETY: the caller's promise is passed on.
        unsafe {
            match self.reduction {
                Reduction::Sum => self.by(s, Reduction::Sum, args, task),
                Reduction::ShiftedMean => self.by(s, Reduction::ShiftedMean, args, task),
                Reduction::Max => self.by(s, Reduction::Max, args, task),
                Reduction::Min => self.by(s, Reduction::Min, args, task),
            }
        }
    }

    #[inline(always)]
    unsafe fn by<S: Simd>(
        &self,
        s: S,
        reduction: Reduction,
        args: &Args<UnaryOperands>,
        task: usize,
    ) {
        let Self {
            outer,
            len,
            inner,
            divisor,
            ..
        } = *self;
        for n in share(outer, 1, self.tasks, task) {
            let x = args.x.start::<f32>().wrapping_add(n * len * inner);
            let y = args.y.start::<f32>().wrapping_add(n * inner);
            // SAFETY: the buffers have the stated shape.
            unsafe {
                if inner == 1 {
                    s.store(y, reduce_row(s, reduction, x, len, divisor), 1);
                    continue;
                }
                s.for_vectors(
                    inner,
                    #[inline(always)]
                    |at, count| {
                        let x = x.wrapping_add(at);
                        let first = if len > 0 {
                            s.load(x, count)
                        } else {
                            s.float(0.0)
                        };
                        let totals = reduce_vectors(s, reduction, first, x, [len, count, inner]);
                        s.store(
                            y.add(at),
                            reduction.result(totals / s.float(divisor), first),
                            count,
                        );
                    },
                );
            }
        }
    }
}

impl Reduction {
    #[inline(always)]
    fn identity(self) -> f32 {
        match self {
            Self::Sum | Self::ShiftedMean => 0.0,
            Self::Max => f32::NEG_INFINITY,
            Self::Min => f32::INFINITY,
        }
    }

    /// What an element adds to a total whose first element is `first`.
    #[inline(always)]
    fn term<F: Floats>(self, x: F, first: F) -> F {
        if self == Self::ShiftedMean {
            x - first
        } else {
            x
        }
    }

    #[inline(always)]
    fn result<F: Floats>(self, total: F, first: F) -> F {
        if self == Self::ShiftedMean {
            total + first
        } else {
            total
        }
    }

    #[inline(always)]
    fn combine<F: Floats>(self, a: F, b: F) -> F {
        match self {
            Self::Sum | Self::ShiftedMean => a + b,
            Self::Max => a.maximum(b),
            Self::Min => a.minimum(b),
        }
    }
}

/// The total of `len` consecutive floats over `divisor`, in every lane.
#[inline(always)]
pub(crate) unsafe fn reduce_row<S: Simd>(
    s: S,
    reduction: Reduction,
    x: *const f32,
    len: usize,
    divisor: f32,
) -> S::F {
    let rest = len % S::LANES;
    // SAFETY: the caller vouches for the floats.
    unsafe {
        let first = s.float(if len > 0 { *x } else { 0.0 });
        let whole = reduce_vectors(s, reduction, first, x, [len / S::LANES, S::LANES, S::LANES]);
        let last = reduction.term(s.load(x.wrapping_add(len - rest), rest), first);
        let total = s.fold(
            reduction.combine(whole, or_else(s, last, rest, reduction.identity())),
            #[inline(always)]
            |a, b| reduction.combine(a, b),
        );
        reduction.result(total / s.float(divisor), first)
    }
}

/// The total of the terms of `rows` vectors of `count` lanes, `stride` elements apart.
#[inline(always)]
unsafe fn reduce_vectors<S: Simd>(
    s: S,
    reduction: Reduction,
    first: S::F,
    x: *const f32,
    [rows, count, stride]: [usize; 3],
) -> S::F {
    let identity = s.float(reduction.identity());
    // One lane has four times as many terms to itself, so its blocks would be too many.
    let mut total = identity;
    let block = if S::LANES == 1 { 4 * BLOCK } else { BLOCK };
    for start in (0..rows).step_by(block) {
        let mut parts = [identity; 4];
        let end = (start + block).min(rows);
        let mut row = start;
        // SAFETY: the caller vouches for the rows.
        unsafe {
            while row + 4 <= end {
                for n in 0..4 {
                    let term = reduction.term(s.load(x.add((row + n) * stride), count), first);
                    parts[n] = reduction.combine(parts[n], term);
                }
                row += 4;
            }
            for row in row..end {
                let term = reduction.term(s.load(x.add(row * stride), count), first);
                parts[0] = reduction.combine(parts[0], term);
            }
        }
        let pairs = [
            reduction.combine(parts[0], parts[1]),
            reduction.combine(parts[2], parts[3]),
        ];
        total = reduction.combine(total, reduction.combine(pairs[0], pairs[1]));
    }
    total
}

/// Each sum of quantised 8-bit values, times a multiplier.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct IntegerSum {
    pub outer: usize,
    pub len: usize,
    pub inner: usize,
    pub tasks: usize,
    pub input: ByteInput,
    pub multiplier: Multiplier,
    pub output: ByteOutput,
}

vectorised_kernel!(unsafe IntegerSum(UnaryOperands) {
    fn contract(&self) -> UnaryOperands<Clause, Clause> {
        UnaryOperands { x: Clause::bytes(self.outer * self.len * self.inner), y: Clause::bytes(self.outer * self.inner) }
    }
});

impl IntegerSum {
    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<UnaryOperands>, task: usize) {
        let Self {
            outer,
            len,
            inner,
            input,
            multiplier,
            output,
            ..
        } = *self;
        let scale = VectorMultiplier::splat(s, multiplier);
        for n in share(outer, 1, self.tasks, task) {
            let x = args.x.start::<u8>().wrapping_add(n * len * inner);
            let y = args.y.start::<u8>().wrapping_add(n * inner);
            // SAFETY: the buffers have the stated shape.
            s.for_vectors(
                inner,
                #[inline(always)]
                |at, count| unsafe {
                    let mut sums = s.int(0);
                    if inner == 1 {
                        sums = s
                            .int((0..len).fold(0, |sum: i32, at| {
                                sum.wrapping_add(input.centre(*x.add(at)))
                            }));
                    } else {
                        for row in 0..len {
                            sums = sums + input.load(s, x.add(row * inner + at), count);
                        }
                    }
                    output.store(s, y.add(at), scale.apply(sums), count);
                },
            );
        }
    }
}

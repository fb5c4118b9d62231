//! Reductions along the middle axis of `[outer, len, inner]`.

use core::ops::Range;

use crate::isa::vectorised_kernel;
use crate::kernel::share;
use crate::requantize::VectorMultiplier;
use crate::simd::{Floats, Ints, MAX_LANES, Simd};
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
    SumOfSquares,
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
                Reduction::SumOfSquares if S::LANES == 1 => {
                    unreachable!("microcontrollers lack it")
                }
                Reduction::SumOfSquares => self.by(s, Reduction::SumOfSquares, args, task),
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
            Self::Sum | Self::SumOfSquares | Self::ShiftedMean => 0.0,
            Self::Max => f32::NEG_INFINITY,
            Self::Min => f32::INFINITY,
        }
    }

    /// What an element adds to a total whose first element is `first`.
    #[inline(always)]
    fn term<F: Floats>(self, x: F, first: F) -> F {
        match self {
            Self::ShiftedMean => x - first,
            Self::SumOfSquares => x * x,
            _ => x,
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
            Self::Sum | Self::SumOfSquares | Self::ShiftedMean => a + b,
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

/// What becomes of a sum of bytes less their zero point.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub enum SumResult {
    Bytes {
        multiplier: Multiplier,
        output: ByteOutput,
    },
    /// `sum * scale / divisor` in f32. Microcontrollers lack it.
    Real { scale: f32, divisor: f32 },
    /// `sum * factor` in f32, rounded half to even. Microcontrollers lack it.
    HalfEven { factor: f32, output: ByteOutput },
}

/// Each sum of quantised 8-bit values.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct IntegerSum {
    pub outer: usize,
    pub len: usize,
    pub inner: usize,
    pub tasks: usize,
    pub input: ByteInput,
    pub result: SumResult,
}

vectorised_kernel!(unsafe IntegerSum(UnaryOperands) {
    fn contract(&self) -> UnaryOperands<Clause, Clause> {
        let sums = self.outer * self.inner;
        let y = if let SumResult::Real { .. } = self.result { Clause::floats(sums) } else { Clause::bytes(sums) };
        UnaryOperands { x: Clause::bytes(sums * self.len), y }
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
            ..
        } = *self;
        let part = share(outer, 1, self.tasks, task);
        if S::LANES > 1 && inner == 1 {
            // SAFETY: the buffers have the stated shape.
            return unsafe { self.rows(s, args, part) };
        }
        for n in part {
            // SAFETY: the buffers have the stated shape.
            unsafe {
                let x = args.x.start::<u8>().add(n * len * inner);
                if S::LANES == 1 && inner == 1 {
                    let mut sum = 0i32;
                    for at in 0..len {
                        sum = sum.wrapping_add(input.centre(*x.add(at)));
                    }
                    self.store(s, args, n, s.int(sum), 1);
                    continue;
                }
                let mut at = 0;
                while at < inner {
                    macro_rules! columns {
                        ($vectors:literal, $count:expr) => {{
                            let sums = self.columns::<S, $vectors>(s, x.add(at), $count);
                            for v in 0..$vectors {
                                self.store(s, args, n * inner + at, sums[v], $count);
                                at += S::LANES;
                            }
                        }};
                    }
                    // Several vectors use up the cache lines that they fetch.
                    match (inner - at) / S::LANES {
                        4.. if S::LANES > 1 => columns!(4, S::LANES),
                        2.. if S::LANES > 1 => columns!(2, S::LANES),
                        _ => columns!(1, (inner - at).min(S::LANES)),
                    }
                }
            }
        }
    }

    /// Stores the sums of these rows, a vector of them at a time.
    #[inline(always)]
    unsafe fn rows<S: Simd>(&self, s: S, args: &Args<UnaryOperands>, rows: Range<usize>) {
        let flip = i32::from(self.input.flip());
        // The zeros past the end of a row are flipped too.
        let spare = (self.len.next_multiple_of(S::LANES) - self.len) as i32;
        let zero_points = i32::from(self.input.unsigned_zero()).wrapping_mul(self.len as i32);
        let excess = s.int(zero_points.wrapping_add(spare * flip));
        for first in rows.clone().step_by(S::LANES) {
            let count = (rows.end - first).min(S::LANES);
            let mut totals = [0; MAX_LANES];
            // SAFETY: the caller vouches for the rows, and the array fills any vector.
            unsafe {
                for lane in 0..count {
                    let x = args.x.start::<u8>().add((first + lane) * self.len);
                    let mut sums = s.int(0);
                    s.for_vectors(
                        self.len,
                        #[inline(always)]
                        |at, count| sums = sums + (s.load_bytes(x.add(at), count) ^ s.int(flip)),
                    );
                    totals[lane] = sums.total();
                }
                let totals = s.load_ints(totals.as_ptr(), S::LANES);
                self.store(s, args, first, totals - excess, count);
            }
        }
    }

    /// The sums down `N` vectors of `count` columns.
    #[inline(always)]
    unsafe fn columns<S: Simd, const N: usize>(
        &self,
        s: S,
        x: *const u8,
        count: usize,
    ) -> [S::I; N] {
        let zero_points = i32::from(self.input.unsigned_zero()).wrapping_mul(self.len as i32);
        let flip = s.int(self.input.flip().into());
        let mut sums = [s.int(zero_points.wrapping_neg()); N];
        for row in 0..self.len {
            for v in 0..N {
                // SAFETY: the caller vouches for the columns.
                sums[v] = sums[v]
                    + (unsafe { s.load_bytes(x.add(row * self.inner + v * S::LANES), count) }
                        ^ flip);
            }
        }
        sums
    }

    #[inline(always)]
    unsafe fn store<S: Simd>(
        &self,
        s: S,
        args: &Args<UnaryOperands>,
        at: usize,
        sums: S::I,
        count: usize,
    ) {
        // SAFETY: the caller vouches for the outputs.
        unsafe {
            match self.result {
                SumResult::Bytes { multiplier, output } => {
                    let steps = VectorMultiplier::splat(s, multiplier).apply(sums);
                    output.store(s, args.y.start::<u8>().add(at), steps, count);
                }
                _ if const { S::TARGET.is_microcontroller() } => unreachable!(),
                SumResult::HalfEven { factor, output } => {
                    let steps =
                        crate::quantize::whole_steps(s, sums.to_floats() * s.float(factor), true);
                    output.store(s, args.y.start::<u8>().add(at), steps, count);
                }
                SumResult::Real { scale, divisor } => {
                    let real = sums.to_floats() * s.float(scale) / s.float(divisor);
                    s.store(args.y.start::<f32>().add(at), real, count);
                }
            }
        }
    }
}

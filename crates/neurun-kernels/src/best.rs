//! ArgMax and ArgMin of floats and of bytes.

use crate::isa::vectorised_kernel;
use crate::kernel::share;
use crate::simd::{Floats, Ints, MAX_LANES, Simd};
use crate::{Args, Clause, Number, UnaryOperands};

/// Along the middle axis of `[outer, len, inner]`, the int64 position of the first NaN or else of
/// the first best element.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct FloatBest {
    pub outer: usize,
    pub len: usize,
    pub inner: usize,
    pub tasks: usize,
    pub greatest: bool,
}

vectorised_kernel!(unsafe FloatBest(UnaryOperands) {
    fn contract(&self) -> UnaryOperands<Clause, Clause> {
        let lines = self.outer * self.inner;
        UnaryOperands { x: Clause::floats(lines * self.len), y: Clause::of(Number::I64, lines) }
    }
});

/// The search of each lane. The least element is found as the greatest of the negated ones.
struct Search<S: Simd> {
    best: S::F,
    position: S::I,
    /// Negative once a NaN has come.
    has_nan: S::I,
}

impl<S: Simd> Search<S> {
    #[inline(always)]
    fn new(s: S) -> Self {
        Self {
            best: s.float(f32::NEG_INFINITY),
            position: s.int(0),
            has_nan: s.int(0),
        }
    }

    #[inline(always)]
    fn see(&mut self, s: S, x: S::F, position: S::I) {
        self.position = self
            .best
            .if_less(x, position.as_floats(), self.position.as_floats())
            .as_ints();
        self.best = self.best.at_least(x);
        self.has_nan = x
            .if_equal(x, self.has_nan.as_floats(), s.float(-1.0))
            .as_ints();
    }
}

impl FloatBest {
    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<UnaryOperands>, task: usize) {
        let Self { len, inner, .. } = *self;
        let sign = s.float(if self.greatest { 1.0 } else { -1.0 });
        let vectors = inner.div_ceil(S::LANES);
        for number in share(self.outer * vectors, 1, self.tasks, task) {
            let outer = number / vectors;
            let first = number % vectors * S::LANES;
            let count = (inner - first).min(S::LANES);
            let mut search = Search::new(s);
            // SAFETY: the buffers have the stated shape.
            unsafe {
                let x = args.x.start::<f32>().add(outer * len * inner + first);
                let y = args.y.start::<i64>().add(outer * inner + first);
                let mut positions = [0; MAX_LANES];
                if inner == 1 {
                    s.for_vectors(
                        len,
                        #[inline(always)]
                        |at, count| {
                            let x = s.first_lanes(
                                s.load(x.add(at), count) * sign,
                                count,
                                s.float(f32::NEG_INFINITY),
                            );
                            search.see(s, x, s.lane_numbers() + s.int(at as i32));
                        },
                    );
                    let best = s.fold(
                        search.best,
                        #[inline(always)]
                        |a, b| a.at_least(b),
                    );
                    let among_best = search.best.if_equal(
                        best,
                        search.position.as_floats(),
                        s.int(i32::MAX).as_floats(),
                    );
                    let earliest = s.fold(
                        among_best,
                        #[inline(always)]
                        |a, b| a.as_ints().min(b.as_ints()).as_floats(),
                    );
                    search.position = earliest.as_ints();
                } else {
                    for row in 0..len {
                        search.see(
                            s,
                            s.load(x.add(row * inner), count) * sign,
                            s.int(row as i32),
                        );
                    }
                }
                s.store_ints(positions.as_mut_ptr(), search.position, S::LANES);
                let may_have_nan = search.has_nan.any_negative();
                for lane in 0..count {
                    let nan = may_have_nan
                        .then(|| (0..len).find(|row| (*x.add(row * inner + lane)).is_nan()));
                    *y.add(lane) = nan
                        .flatten()
                        .map_or(positions[lane].into(), |row| row as i64);
                }
            }
        }
    }
}

/// As [`FloatBest`], for bytes. `len` is at most [`MAX_LEN`](Self::MAX_LEN).
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct ByteBest {
    pub outer: usize,
    pub len: usize,
    pub inner: usize,
    pub tasks: usize,
    pub greatest: bool,
    pub signed: bool,
}

vectorised_kernel!(unsafe ByteBest(UnaryOperands) {
    fn contract(&self) -> UnaryOperands<Clause, Clause> {
        let lines = self.outer * self.inner;
        UnaryOperands { x: Clause::bytes(lines * self.len), y: Clause::of(Number::I64, lines) }
    }
});

impl ByteBest {
    const POSITION_BITS: i32 = 23;
    /// The most positions that fit in a lane beside a byte.
    pub const MAX_LEN: usize = 1 << Self::POSITION_BITS;

    /// Each byte and its position become one key, which is greatest for the first of the best.
    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<UnaryOperands>, task: usize) {
        let Self { len, inner, .. } = *self;
        let last = Self::MAX_LEN as i32 - 1;
        let order = if self.signed { 0x80 } else { 0 } ^ if self.greatest { 0 } else { 0xff };
        let shift = s.int(Self::POSITION_BITS);
        let flips = s.int(order << Self::POSITION_BITS | last);
        let vectors = inner.div_ceil(S::LANES);
        for number in share(self.outer * vectors, 1, self.tasks, task) {
            let (outer, first) = match vectors {
                1 => (number, 0),
                _ => (number / vectors, number % vectors * S::LANES),
            };
            let count = (inner - first).min(S::LANES);
            let mut best = s.int(0);
            // SAFETY: the buffers have the stated shape.
            unsafe {
                let x = args.x.start::<u8>().add(outer * len * inner + first);
                let y = args.y.start::<i64>().add(outer * inner + first);
                if inner == 1 {
                    s.for_vectors(
                        len,
                        #[inline(always)]
                        |at, count| {
                            let positions = s.lane_numbers() + s.int(at as i32);
                            let keys =
                                (s.load_bytes(x.add(at), count) << shift | positions) ^ flips;
                            let keys = s.first_lanes(keys.as_floats(), count, s.float(0.0));
                            best = best.max(keys.as_ints());
                        },
                    );
                    let best = s.fold(
                        best.as_floats(),
                        #[inline(always)]
                        |a, b| a.as_ints().max(b.as_ints()).as_floats(),
                    );
                    *y = (!s.first_lane(best).to_bits() as i32 & last).into();
                    continue;
                }
                for row in 0..len {
                    let bytes = s.load_bytes(x.add(row * inner), count);
                    best = best.max((bytes << shift | s.int(row as i32)) ^ flips);
                }
                let mut keys = [0; MAX_LANES];
                s.store_ints(keys.as_mut_ptr(), best, S::LANES);
                for lane in 0..count {
                    *y.add(lane) = (!keys[lane] & last).into();
                }
            }
        }
    }
}

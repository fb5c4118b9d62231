//! The way from 8-bit values to 32-bit sums and back, on vectors.

use crate::Multiplier;
use crate::simd::{Floats, Ints, MAX_LANES, Simd};

/// How 8-bit elements are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct ByteInput {
    /// `i8` if set, else `u8`.
    pub signed: bool,
    /// The stored value that means zero.
    pub zero_point: i32,
}

impl ByteInput {
    /// With the zero point of `image`, if `points` is not empty: it has one byte, or one for each image.
    #[inline(always)]
    pub(crate) fn for_image(self, points: &[u8], image: usize) -> Self {
        points.get(image).or(points.first()).map_or(self, |&byte| Self { zero_point: byte.into(), ..self })
    }

    /// What makes a byte unsigned, by exclusive or, and keeps its order.
    #[inline(always)]
    pub(crate) fn flip(self) -> u8 {
        if self.signed { 0x80 } else { 0 }
    }

    /// The zero point among flipped bytes.
    #[inline(always)]
    pub(crate) fn unsigned_zero(self) -> u8 {
        self.zero_point as u8 ^ self.flip()
    }

    /// An element, less the zero point.
    #[inline(always)]
    pub fn centre(self, byte: u8) -> i32 {
        i32::from(byte ^ self.flip()) - i32::from(self.unsigned_zero())
    }

    /// Loads elements, less the zero point.
    #[inline(always)]
    pub(crate) unsafe fn load<S: Simd>(self, s: S, from: *const u8, count: usize) -> S::I {
        // SAFETY: the caller vouches for `count` bytes.
        (unsafe { s.load_bytes(from, count) } ^ s.int(self.flip().into()))
            - s.int(self.unsigned_zero().into())
    }
}

/// How 8-bit elements are written. The bounds are stored values, so they tell the signedness too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct ByteOutput {
    pub zero_point: i32,
    pub min: i32,
    pub max: i32,
}

impl ByteOutput {
    /// Adds the zero point to two vectors, clamps and stores them. The second wins if the places are one.
    #[inline(always)]
    pub(crate) unsafe fn store_pair<S: Simd>(
        self,
        s: S,
        into: [*mut u8; 2],
        values: [S::I; 2],
        count: usize,
    ) {
        let Self { zero_point, min, max } = self;
        // SAFETY: the caller vouches for `count` bytes at each place.
        unsafe { s.store_clamped(into, values, [min - zero_point, max - zero_point, zero_point], count) }
    }

    #[inline(always)]
    pub(crate) unsafe fn store<S: Simd>(self, s: S, into: *mut u8, value: S::I, count: usize) {
        let clamped = value.max(s.int(self.min - self.zero_point)).min(s.int(self.max - self.zero_point));
        // SAFETY: the caller vouches for `count` bytes.
        unsafe { s.store_bytes(into, clamped + s.int(self.zero_point), count) }
    }
}

/// How each channel's sum is brought to the output's scale, and what the table of scales then holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub enum Rescale {
    /// By a [`Multiplier`]. The table holds all mantissas, then all exponents.
    FixedPoint,
    /// The same in fewer steps, when the clamp drops all negative results and no exponent is above -2.
    Rectified,
    /// By an `f64`, rounding half away from zero.
    HalfAway,
    /// By an `f32`, rounding half to even.
    HalfEven,
    /// Not at all: the output is the `i32` sums, and the table is empty.
    Sums,
}

/// The last stage of a kernel with 8-bit output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct Requantize {
    pub rescale: Rescale,
    pub output: ByteOutput,
}

/// Sums for one vector of channels at several pixels, and where their bytes go.
#[derive(Clone, Copy)]
pub(crate) struct Column<I> {
    /// `pixels` vectors, `sum_stride` vectors apart.
    pub(crate) sums: *const I,
    pub(crate) sum_stride: usize,
    pub(crate) pixels: usize,
    /// The whole output, and the first pixel's position in it. Pixels are `channels` apart.
    pub(crate) y: *mut u8,
    pub(crate) start: usize,
    pub(crate) channel: usize,
    pub(crate) channels: usize,
    pub(crate) count: usize,
}

impl Requantize {
    /// Rescales and stores a column. `scales` is the table for all its `channels`.
    #[inline(always)]
    pub(crate) unsafe fn finish<S: Simd>(self, s: S, scales: *const u8, column: Column<S::I>) {
        let Column { channel, channels, count, .. } = column;
        // SAFETY: the table has an entry for each of the `count` channels from `channel` on.
        unsafe {
            let field = |n: usize| scales.cast::<i32>().add(n * channels + channel);
            match self.rescale {
                Rescale::Sums => {
                    for pixel in 0..column.pixels {
                        let into = column.y.cast::<i32>().add(column.start + pixel * channels + channel);
                        s.store_ints(into, *column.sums.add(pixel * column.sum_stride), count);
                    }
                }
                Rescale::FixedPoint => {
                    let scale =
                        VectorMultiplier::new(s, s.load_ints(field(0), count), s.load_ints(field(1), count));
                    self.store(
                        s,
                        column,
                        #[inline(always)]
                        |sum| scale.apply(sum),
                    );
                }
                Rescale::Rectified => {
                    let mantissa = s.load_ints(field(0), count);
                    let shift = s.int(-1) - s.load_ints(field(1), count);
                    let half = (s.int(1) << shift) >> s.int(1);
                    self.store(
                        s,
                        column,
                        #[inline(always)]
                        |sum| (sum.mul_q32(mantissa) + half) >> shift,
                    );
                }
                Rescale::HalfAway => {
                    let mut factors = [0.0; MAX_LANES];
                    for half in 0..2 {
                        let (start, lanes) =
                            (half * S::LANES / 2, (2 * count).saturating_sub(half * S::LANES));
                        let bits =
                            s.load_ints(scales.cast::<f64>().wrapping_add(channel + start).cast(), lanes);
                        s.store_ints(factors.as_mut_ptr().add(start).cast(), bits, S::LANES);
                    }
                    self.store(
                        s,
                        column,
                        #[inline(always)]
                        |sum| scale_half_away(s, sum, &factors),
                    );
                }
                Rescale::HalfEven => {
                    let (factor, bound) = (s.load(field(0).cast(), count), 1024.0);
                    self.store(
                        s,
                        column,
                        #[inline(always)]
                        |sum| (sum.to_floats() * factor).clamp(s.float(-bound), s.float(bound)).round(),
                    );
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn store<S: Simd>(self, s: S, column: Column<S::I>, rescale: impl Fn(S::I) -> S::I) {
        let Column { sums, sum_stride, pixels, y, start, channel, channels, count } = column;
        let into = y.wrapping_add(start);
        // SAFETY: the column describes valid memory.
        unsafe {
            let mut pixel = 0;
            while pixel + 2 <= pixels {
                let values =
                    [rescale(*sums.add(pixel * sum_stride)), rescale(*sums.add((pixel + 1) * sum_stride))];
                let first = into.add(pixel * channels + channel);
                self.output.store_pair(s, [first, first.add(channels)], values, count);
                pixel += 2;
            }
            if pixel < pixels {
                let value = rescale(*sums.add(pixel * sum_stride));
                self.output.store(s, into.add(pixel * channels + channel), value, count);
            }
        }
    }
}

#[inline(always)]
fn scale_half_away<S: Simd>(s: S, sums: S::I, factors: &[f64; MAX_LANES]) -> S::I {
    let mut lanes = [0; MAX_LANES];
    // SAFETY: the array holds any vector. The factors are finite and the bounds small, so the result fits.
    unsafe {
        s.store_ints(lanes.as_mut_ptr(), sums, S::LANES);
        for n in 0..S::LANES {
            let real = f64::from(lanes[n]) * factors[n];
            let magnitude = if real.abs() < 1024.0 { real.abs() } else { 1024.0 };
            lanes[n] = (magnitude + 0.5f64.next_down()).copysign(real).to_int_unchecked();
        }
        s.load_ints(lanes.as_ptr(), S::LANES)
    }
}

/// A [`Multiplier`] in each lane.
#[derive(Clone, Copy)]
pub(crate) struct VectorMultiplier<S: Simd> {
    s: S,
    mantissa: S::I,
    left: S::I,
    right: S::I,
    mask: S::I,
}

impl<S: Simd> VectorMultiplier<S> {
    #[inline(always)]
    fn new(s: S, mantissa: S::I, exponent: S::I) -> Self {
        let left = exponent.max(s.int(0));
        let right = left - exponent;
        Self { s, mantissa, left, right, mask: (s.int(1) << right) - s.int(1) }
    }

    #[inline(always)]
    pub(crate) fn splat(s: S, multiplier: Multiplier) -> Self {
        Self::new(s, s.int(multiplier.mantissa), s.int(multiplier.exponent))
    }

    /// As [`Multiplier::apply`].
    #[inline(always)]
    pub(crate) fn apply(self, x: S::I) -> S::I {
        let (high, sign) = ((x << self.left).mul_q31(self.mantissa), self.s.int(31));
        // The remainder is compared rather than a half added, which could overflow.
        let threshold = (self.mask >> self.s.int(1)) - (high >> sign);
        (high >> self.right) - ((threshold - (high & self.mask)) >> sign)
    }
}

//! How 8-bit elements are read and written.

use crate::simd::{Ints, Simd};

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
    /// With the zero point of `image`, if `points` is not empty: it has one byte, or one for each
    /// image.
    #[inline(always)]
    pub(crate) fn for_image(self, points: &[u8], image: usize) -> Self {
        points
            .get(image)
            .or(points.first())
            .map_or(self, |&byte| Self {
                zero_point: byte.into(),
                ..self
            })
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

    /// What makes a byte one that [`Ints::dot`] takes, by exclusive or, and the zero point among
    /// those.
    #[inline(always)]
    pub(crate) fn for_dot<S: Simd>(self) -> (u8, i32) {
        let shift = if S::TARGET.has_signed_dot() { 0x80 } else { 0 };
        (
            self.flip() ^ shift,
            i32::from(self.unsigned_zero()) - i32::from(shift),
        )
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
    /// The zero point and the bounds among unsigned bytes, and what takes those to stored values by
    /// exclusive or.
    #[inline(always)]
    pub(crate) fn unsigned(self) -> (i16, [i8; 3]) {
        let shift = if self.min < 0 { 128 } else { 0 };
        (
            (self.zero_point + shift) as i16,
            [self.min + shift, self.max + shift, shift].map(|value| value as i8),
        )
    }

    /// Writes `len` elements, whose steps above the zero point are `steps(at, count)` for each
    /// vector.
    #[inline(always)]
    pub(crate) unsafe fn write<S: Simd>(
        self,
        s: S,
        into: *mut u8,
        len: usize,
        steps: impl Fn(usize, usize) -> S::I,
    ) {
        let mut done = 0;
        // SAFETY: the caller vouches for `len` bytes.
        unsafe {
            while S::TARGET.has_vectors() && done + 4 * S::LANES <= len {
                let mut values = [s.int(0); 4];
                for n in 0..4 {
                    values[n] = steps(done + n * S::LANES, S::LANES);
                }
                s.store_packed::<1>(into.add(done), s.narrow(values, self), 0, 4 * S::LANES);
                done += 4 * S::LANES;
            }
            while done < len {
                self.store(s, into.add(done), steps(done, len - done), len - done);
                done += S::LANES;
            }
        }
    }

    #[inline(always)]
    pub(crate) unsafe fn store<S: Simd>(self, s: S, into: *mut u8, value: S::I, count: usize) {
        let clamped = value
            .max(s.int(self.min - self.zero_point))
            .min(s.int(self.max - self.zero_point));
        // SAFETY: the caller vouches for `count` bytes.
        unsafe { s.store_bytes(into, clamped + s.int(self.zero_point), count) }
    }
}

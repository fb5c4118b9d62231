//! The vector operations that tuned kernels are written in.
//!
//! A value of a [`Simd`] type exists only where its instructions do, and vectors come only from such a value,
//! so arithmetic is safe. Loads and stores take a `count` of lanes and touch nothing past it; the lanes that a
//! load leaves out are zero.

#[cfg(all(target_arch = "x86_64", feature = "avx2"))]
mod avx2;
#[cfg(all(target_arch = "x86_64", feature = "avx512"))]
mod avx512;
mod portable;

use core::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Shl, Shr, Sub};

#[cfg(all(target_arch = "x86_64", feature = "avx2"))]
pub(crate) use avx2::Avx2;
#[cfg(all(target_arch = "x86_64", feature = "avx512"))]
pub(crate) use avx512::Avx512;
pub(crate) use portable::Portable;

use crate::Target;

/// The lanes of the widest vector.
pub(crate) const MAX_LANES: usize = 16;

pub(crate) trait Simd: Copy {
    const TARGET: Target;
    const LANES: usize = Self::TARGET.lanes();

    type F: Floats<Ints = Self::I>;
    type I: Ints<Floats = Self::F>;

    /// Runs `work` in a function of its own, which may use this set's instructions.
    fn enable<R>(self, work: impl FnOnce() -> R) -> R;

    fn int(self, value: i32) -> Self::I;
    unsafe fn load_ints(self, from: *const i32, count: usize) -> Self::I;
    unsafe fn store_ints(self, into: *mut i32, value: Self::I, count: usize);
    /// Each byte, zero-extended to a lane.
    unsafe fn load_bytes(self, from: *const u8, count: usize) -> Self::I;
    /// The low byte of each lane.
    unsafe fn store_bytes(self, into: *mut u8, value: Self::I, count: usize);
    /// The signed weights of one [`Ints::dot`]: `dot_depth` bytes for each lane.
    unsafe fn load_weights(self, from: *const i8) -> Self::I;

    /// Clamps two vectors to `min..=max`, adds `zero`, and stores their low bytes. All three fit 16 bits.
    #[inline(always)]
    unsafe fn store_clamped(
        self,
        into: [*mut u8; 2],
        values: [Self::I; 2],
        [min, max, zero]: [i32; 3],
        count: usize,
    ) {
        for n in 0..2 {
            let value = values[n].max(self.int(min)).min(self.int(max)) + self.int(zero);
            // SAFETY: the caller vouches for `count` bytes at each place.
            unsafe { self.store_bytes(into[n], value, count) };
        }
    }

    #[inline(always)]
    fn float(self, value: f32) -> Self::F {
        self.int(value.to_bits() as i32).as_floats()
    }

    #[inline(always)]
    unsafe fn load(self, from: *const f32, count: usize) -> Self::F {
        // SAFETY: the caller vouches for `count` lanes.
        unsafe { self.load_ints(from.cast(), count) }.as_floats()
    }

    #[inline(always)]
    unsafe fn store(self, into: *mut f32, value: Self::F, count: usize) {
        // SAFETY: the caller vouches for `count` lanes.
        unsafe { self.store_ints(into.cast(), value.as_ints(), count) }
    }

    /// The lanes, and zeros after them.
    #[inline(always)]
    fn spill(self, value: Self::F) -> [f32; MAX_LANES] {
        let mut lanes = [0.0; MAX_LANES];
        // SAFETY: the array holds any vector.
        unsafe { self.store(lanes.as_mut_ptr(), value, Self::LANES) };
        lanes
    }

    /// Combines the lanes as a tree.
    #[inline(always)]
    fn fold(self, value: Self::F, combine: impl Fn(f32, f32) -> f32) -> f32 {
        let (mut lanes, mut width) = (self.spill(value), Self::LANES / 2);
        while width > 0 {
            for n in 0..width {
                lanes[n] = combine(lanes[n], lanes[n + width]);
            }
            width /= 2;
        }
        lanes[0]
    }

    /// Calls `visit(start, count)` over `0..len`. Whole vectors get a copy of it in which `count` is a constant.
    #[inline(always)]
    fn for_vectors(self, len: usize, mut visit: impl FnMut(usize, usize)) {
        let mut start = 0;
        while start + Self::LANES <= len {
            visit(start, Self::LANES);
            start += Self::LANES;
        }
        if start < len {
            visit(start, len - start);
        }
    }
}

pub(crate) trait Floats:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    type Ints: Ints<Floats = Self>;

    /// `self * factor + addend`, fused where that is fast.
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    /// `bound` where `self` is below it. NaN stays.
    fn at_least(self, bound: Self) -> Self;
    /// `bound` where `self` is above it. NaN stays.
    fn at_most(self, bound: Self) -> Self;
    /// `then` where `self < other`, else `otherwise`.
    fn if_less(self, other: Self, then: Self, otherwise: Self) -> Self;
    /// To the nearest integer, ties to even, for magnitudes below 2^22. Other lanes are arbitrary.
    fn round(self) -> Self::Ints;
    /// Toward zero, for magnitudes below 2^31. Other lanes are arbitrary.
    fn truncate(self) -> Self::Ints;
    fn sqrt(self) -> Self;
    fn as_ints(self) -> Self::Ints;

    #[inline(always)]
    fn clamp(self, min: Self, max: Self) -> Self {
        self.at_least(min).at_most(max)
    }

    /// NaN if either is.
    #[inline(always)]
    fn minimum(self, other: Self) -> Self {
        (self.at_most(other).as_ints() | other.at_most(self).as_ints()).as_floats()
    }

    /// NaN if either is.
    #[inline(always)]
    fn maximum(self, other: Self) -> Self {
        (self.at_least(other).as_ints() | other.at_least(self).as_ints()).as_floats()
    }
}

/// Lanes of `i32`. Arithmetic wraps, `>>` keeps the sign, and shifts are by 0 to 31.
pub(crate) trait Ints:
    Copy
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
    + Shl<Output = Self>
    + Shr<Output = Self>
{
    type Floats: Floats<Ints = Self>;

    fn min(self, other: Self) -> Self;
    fn max(self, other: Self) -> Self;
    /// The greater of each pair of unsigned bytes.
    fn max_bytes(self, other: Self) -> Self;
    /// `(self * factor + 2^30) >> 31`, worked in 64 bits.
    fn mul_q31(self, factor: Self) -> Self;
    /// Half of [`mul_q31`](Self::mul_q31), rounded down, which needs no shift.
    fn mul_q32(self, factor: Self) -> Self;
    /// Adds to each lane the products of its parts: unsigned by signed bytes, or signed 16-bit halves, as
    /// [`Target::dot_depth`] says. Nothing saturates.
    fn dot(self, activations: Self, weights: Self) -> Self;
    fn to_floats(self) -> Self::Floats;
    fn as_floats(self) -> Self::Floats;
}

/// Implements operator traits for a vector newtype, each by one intrinsic.
#[cfg(all(target_arch = "x86_64", any(feature = "avx2", feature = "avx512")))]
macro_rules! operators {
    ($vector:ident: $($operator:ident $method:ident $intrinsic:ident),*) => {
        $(impl core::ops::$operator for $vector {
            type Output = Self;

            $crate::simd::methods! { $method(self, other: Self) -> Self = Self($intrinsic(self.0, other.0)); }
        })*
    };
}

/// Defines methods of a vector newtype whose bodies are intrinsics that touch no memory.
#[cfg(all(target_arch = "x86_64", any(feature = "avx2", feature = "avx512")))]
macro_rules! methods {
    ($($name:ident($this:ident $(, $argument:ident: $ty:ty)*) -> $output:ty = $body:expr;)*) => {
        $(#[inline(always)]
        fn $name($this $(, $argument: $ty)*) -> $output {
            // SAFETY: `self` exists, so the processor has the instructions.
            unsafe { $body }
        })*
    };
}
#[cfg(all(target_arch = "x86_64", any(feature = "avx2", feature = "avx512")))]
use {methods, operators};

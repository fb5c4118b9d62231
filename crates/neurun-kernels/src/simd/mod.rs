//! The vector operations that tuned kernels are written in.
//!
//! A value of a [`Simd`] type exists only where its instructions do, and vectors come only from
//! such a value, so arithmetic is safe. Loads and stores take a `count` of lanes and touch nothing
//! past it; the lanes that a load leaves out are zero.

#[cfg(all(target_arch = "x86_64", any(feature = "avx2", feature = "avx-vnni")))]
mod avx2;
#[cfg(all(target_arch = "x86_64", feature = "avx512"))]
mod avx512;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub(crate) mod detect;
#[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
mod neon;
mod partial;
mod portable;
#[cfg(all(target_arch = "wasm32", feature = "simd128"))]
mod simd128;
pub(crate) mod square;

use core::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Shl, Shr, Sub};

#[cfg(all(target_arch = "x86_64", any(feature = "avx2", feature = "avx-vnni")))]
pub(crate) use avx2::Avx2;
#[cfg(all(target_arch = "x86_64", feature = "avx512"))]
pub(crate) use avx512::Avx512;
#[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
pub(crate) use neon::{BASE, DOT, I8MM, Neon};
pub(crate) use portable::{Portable, ROUNDER};
#[cfg(all(target_arch = "wasm32", feature = "simd128"))]
pub(crate) use simd128::Simd128;

use crate::isa::Vectorised;
use crate::{ByteOutput, Target, fixed};

/// The lanes of the widest vector.
pub(crate) const MAX_LANES: usize = 16;

pub(crate) trait Simd: Copy {
    const TARGET: Target;
    const LANES: usize = Self::TARGET.lanes();
    /// Whether [`Floats::mul_add`] is sure to round only once.
    const FUSES: bool = false;

    const MAX_QUICK_SHIFT: i32 = 31;
    type F: Floats<Ints = Self::I>;
    type I: Ints<Floats = Self::F>;

    /// Runs `work` in a function of its own, which may use this set's instructions.
    fn enable<R>(self, work: impl FnOnce() -> R) -> R;

    /// Runs `work` on this set, or on a part of it that has all that the work uses.
    #[inline(always)]
    unsafe fn perform<W: Vectorised>(self, work: W) -> W::Output {
        // SAFETY: the caller's promise is passed on.
        unsafe { perform(self, work) }
    }

    fn int(self, value: i32) -> Self::I;
    unsafe fn load_ints(self, from: *const i32, count: usize) -> Self::I;
    unsafe fn store_ints(self, into: *mut i32, value: Self::I, count: usize);
    /// Each byte, zero-extended to a lane.
    unsafe fn load_bytes(self, from: *const u8, count: usize) -> Self::I;
    /// The low byte of each lane.
    unsafe fn store_bytes(self, into: *mut u8, value: Self::I, count: usize);
    /// The signed weights of one [`Ints::dot_shared`]: `dot_depth` bytes for each lane.
    unsafe fn load_weights(self, from: *const i8) -> Self::I;

    /// One lane of activations, as [`Ints::dot_shared`] takes it.
    #[inline(always)]
    unsafe fn load_shared(self, from: *const i32) -> Self::I {
        // SAFETY: the caller vouches for one lane.
        self.int(unsafe { from.read_unaligned() })
    }

    /// A whole vector of 16-bit numbers, each zero-extended to a lane.
    #[inline(always)]
    unsafe fn load_shorts(self, from: *const u16) -> Self::I {
        let mut lanes = [0; MAX_LANES];
        // SAFETY: the caller vouches for the numbers, and the array holds any vector.
        unsafe {
            for n in 0..Self::LANES {
                lanes[n] = i32::from(*from.add(n));
            }
            self.load_ints(lanes.as_ptr(), Self::LANES)
        }
    }

    /// A whole vector of finite float16.
    #[inline(always)]
    unsafe fn load_halves(self, from: *const u16) -> Self::F {
        // SAFETY: the caller's promise is passed on.
        widen_halves(self, unsafe { self.load_shorts(from) })
    }

    /// Adds the product of two rows and two columns, of eight signed bytes each, to a matrix of two
    /// by two. Only a set whose [`Target::tile_depth`] is 8 has it.
    fn multiply_matrices(self, _sums: Self::I, _rows: Self::I, _columns: Self::I) -> Self::I {
        unreachable!()
    }

    /// The first halves of two vectors, and their second halves. It goes with the above.
    fn zip_halves(self, _: Self::I, _: Self::I) -> [Self::I; 2] {
        unreachable!()
    }

    /// Swaps each lane with the one `distance` away, which is a power of two.
    fn exchange(self, value: Self::I, distance: usize) -> Self::I;

    /// `value * 2^exponent`, for a whole exponent from -252 to 254.
    #[inline(always)]
    fn times_power_of_two(self, value: Self::F, exponent: Self::F) -> Self::F {
        // In two halves, since the whole power may not be a float.
        let whole = exponent.round();
        let half = whole >> self.int(1);
        let first = (half + self.int(127)) << self.int(23);
        let second = (whole - half + self.int(127)) << self.int(23);
        value * first.as_floats() * second.as_floats()
    }

    /// Stores the lanes of `values` that are not zero side by side, and those of `tags` that go
    /// with them. It returns their number, and may overwrite a whole vector of each.
    #[inline(always)]
    unsafe fn store_nonzero(
        self,
        values: Self::F,
        tags: Self::I,
        into: (*mut f32, *mut i32),
    ) -> usize {
        let tags = self.to_array(tags.as_floats());
        let mut count = 0;
        for (&value, tag) in self.to_array(values)[..Self::LANES].iter().zip(tags) {
            // SAFETY: the caller vouches for a vector of each.
            unsafe {
                *into.0.add(count) = value;
                *into.1.add(count) = tag.to_bits() as i32;
            }
            count += usize::from(value != 0.0);
        }
        count
    }

    /// 0, 1, 2 and so on.
    #[inline(always)]
    fn lane_numbers(self) -> Self::I {
        const NUMBERS: [i32; MAX_LANES] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];
        // SAFETY: the array fills any vector.
        unsafe { self.load_ints(NUMBERS.as_ptr(), Self::LANES) }
    }

    /// The first `count` lanes of `value`, and the rest of `other`.
    #[inline(always)]
    fn first_lanes(self, value: Self::F, count: usize, other: Self::F) -> Self::F {
        if count == Self::LANES {
            return value;
        }
        self.lane_numbers()
            .to_floats()
            .if_less(self.float(count as f32), value, other)
    }

    /// Up to four bytes for each lane, as they lie.
    unsafe fn load_packed(self, from: *const u8, count: usize) -> Self::I;
    /// Stores the first `count` bytes of one of the `PARTS` equal parts of a vector. `PARTS` is 1,
    /// 2 or 4.
    unsafe fn store_packed<const PARTS: usize>(
        self,
        into: *mut u8,
        bytes: Self::I,
        part: usize,
        count: usize,
    );
    /// The lanes of four vectors in order, as bytes: each plus the zero point, and clamped.
    fn narrow(self, values: [Self::I; 4], output: ByteOutput) -> Self::I;

    /// Byte `n` of each of four vectors, in lane `n` of four vectors.
    #[inline(always)]
    fn interleave(self, rows: [Self::I; 4]) -> [Self::I; 4] {
        let mut bytes = [0; 4 * MAX_LANES];
        let mut lanes = [self.int(0); 4];
        for row in 0..4 {
            // SAFETY: the array holds any vector.
            unsafe {
                self.store_packed::<1>(bytes.as_mut_ptr(), rows[row], 0, 4 * Self::LANES);
                for n in 0..4 {
                    lanes[n] = lanes[n]
                        | self.load_bytes(bytes.as_ptr().add(n * Self::LANES), Self::LANES)
                            << self.int(8 * row as i32);
                }
            }
        }
        lanes
    }

    /// What [`rescale`](Self::rescale) needs of multipliers whose exponents are from -2 down to
    /// minus [`MAX_QUICK_SHIFT`](Self::MAX_QUICK_SHIFT).
    #[inline(always)]
    fn prepare_rescale(self, mantissa: Self::I, shift: Self::I) -> [Self::I; 4] {
        prepare_rescale(self, mantissa, shift)
    }

    /// As [`Multiplier::apply`](crate::Multiplier::apply) for results up to 255 from zero; others
    /// may be larger or smaller, but stay past that. Unless `SIGNED`, a negative result may be any
    /// that is not positive.
    #[inline(always)]
    fn rescale<const SIGNED: bool>(self, x: Self::I, prepared: &[Self::I; 4]) -> Self::I {
        rescale::<Self, SIGNED>(self, x, prepared)
    }

    /// Each of `count` lanes times its finite factor, rounded half away from zero and kept within
    /// 1024 of it.
    #[inline(always)]
    unsafe fn scale_half_away(self, x: Self::I, factors: *const f64, count: usize) -> Self::I {
        if const { Self::TARGET.is_microcontroller() } {
            // SAFETY: the caller vouches for the one factor.
            return self.int(fixed::scale_half_away(
                x.total(),
                unsafe { *factors }.to_bits(),
            ));
        }
        let mut lanes = [0; MAX_LANES];
        let mut whole = [0.0; MAX_LANES];
        // SAFETY: the caller vouches for the factors, the arrays hold any vector, and the results
        // fit.
        unsafe {
            for start in [0, Self::LANES / 2] {
                let bits = self.load_ints(
                    factors.wrapping_add(start).cast(),
                    2 * count.saturating_sub(start),
                );
                self.store_ints(whole.as_mut_ptr().add(start).cast(), bits, Self::LANES);
            }
            self.store_ints(lanes.as_mut_ptr(), x, Self::LANES);
            for n in 0..Self::LANES {
                let real: f64 = f64::from(lanes[n]) * whole[n];
                let magnitude = if real.abs() < 1024.0 {
                    real.abs()
                } else {
                    1024.0
                };
                lanes[n] = (magnitude + 0.5f64.next_down())
                    .copysign(real)
                    .to_int_unchecked();
            }
            self.load_ints(lanes.as_ptr(), Self::LANES)
        }
    }

    /// Maps `len` bytes through a table. The two places may be one.
    #[inline(always)]
    unsafe fn look_up(self, table: &[u8; 256], from: *const u8, into: *mut u8, len: usize) {
        for at in 0..len {
            // SAFETY: the caller vouches for the bytes.
            unsafe { *into.add(at) = table[usize::from(*from.add(at))] };
        }
    }

    /// Asks for a cache line that will be read soon. Any address will do.
    #[inline(always)]
    fn prefetch(self, _: *const u8) {}

    /// The same into the nearest cache, for a line that is read once.
    #[inline(always)]
    fn prefetch_near(self, address: *const u8) {
        self.prefetch(address);
    }

    /// `value`, which is from 0 to 255, in each part of each lane that [`Ints::dot`] multiplies.
    #[inline(always)]
    fn parts(self, value: i32) -> Self::I {
        self.int(value.wrapping_mul(if Self::TARGET.dot_depth() == 4 {
            0x0101_0101
        } else {
            0x0001_0001
        }))
    }

    /// As [`for_vectors`](Self::for_vectors), over bytes that are four to a lane.
    #[inline(always)]
    fn for_packed(self, len: usize, mut visit: impl FnMut(usize, usize)) {
        let mut start = 0;
        while start + 4 * Self::LANES <= len {
            visit(start, 4 * Self::LANES);
            start += 4 * Self::LANES;
        }
        if start < len {
            visit(start, len - start);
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

    /// The lanes, and then zeros.
    #[inline(always)]
    fn to_array(self, value: Self::F) -> [f32; MAX_LANES] {
        let mut lanes = [0.0; MAX_LANES];
        // SAFETY: the array holds any vector.
        unsafe { self.store(lanes.as_mut_ptr(), value, Self::LANES) };
        lanes
    }

    /// The first elements.
    #[inline(always)]
    fn floats(self, lanes: &[f32; MAX_LANES]) -> Self::F {
        // SAFETY: the array fills any vector.
        unsafe { self.load(lanes.as_ptr(), Self::LANES) }
    }

    #[inline(always)]
    fn first_lane(self, value: Self::F) -> f32 {
        let mut lane = 0.0;
        // SAFETY: one lane is stored.
        unsafe { self.store(&raw mut lane, value, 1) };
        lane
    }

    /// Combines the lanes as a tree. Every lane of the result has the total.
    #[inline(always)]
    fn fold(self, mut value: Self::F, combine: impl Fn(Self::F, Self::F) -> Self::F) -> Self::F {
        for step in 0..Self::LANES.ilog2() {
            value = combine(value, self.exchange(value.as_ints(), 1 << step).as_floats());
        }
        value
    }

    #[inline(always)]
    fn sum_lanes(self, value: Self::F) -> f32 {
        self.first_lane(self.fold(
            value,
            #[inline(always)]
            |a, b| a + b,
        ))
    }

    /// Calls `visit(start, count)` over `0..len`. Whole vectors get a copy of it in which `count`
    /// is a constant.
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

#[inline(always)]
unsafe fn perform<S: Simd, W: Vectorised>(s: S, work: W) -> W::Output {
    s.enable(
        #[inline(always)]
        // SAFETY: the caller's promise is passed on.
        || unsafe { work.run(s) },
    )
}

/// The floats that finite float16 stand for, from their bits.
#[inline(always)]
pub(crate) fn widen_halves<S: Simd>(s: S, bits: S::I) -> S::F {
    const LEAST_NORMAL: i32 = 1 << 10;
    const BIAS_DIFFERENCE: i32 = 127 - 15;
    let magnitude = bits & s.int(0x7fff);
    let normal = ((magnitude << s.int(13)) + s.int(BIAS_DIFFERENCE << 23)).as_floats();
    let units = magnitude.to_floats();
    let subnormal = units * s.float(1.0 / (1 << 24) as f32);
    let unsigned = units.if_less(s.float(LEAST_NORMAL as f32), subnormal, normal);
    (unsigned.as_ints() | (bits ^ magnitude) << s.int(16)).as_floats()
}

/// [`Simd::prepare_rescale`] for any shift from 2 on.
#[inline(always)]
pub(crate) fn prepare_rescale<S: Simd>(s: S, mantissa: S::I, shift: S::I) -> [S::I; 4] {
    [
        mantissa,
        shift - s.int(1),
        s.int(1) << (shift - s.int(2)),
        s.int(0),
    ]
}

/// [`Simd::rescale`] to go with that.
#[inline(always)]
pub(crate) fn rescale<S: Simd, const SIGNED: bool>(
    s: S,
    x: S::I,
    &[mantissa, shift, half, _]: &[S::I; 4],
) -> S::I {
    // One bit is shifted out first, so that adding the half cannot overflow.
    let high = if SIGNED {
        (x.mul_q31(mantissa) + (x >> s.int(31))) >> s.int(1)
    } else {
        x.mul_q32(mantissa)
    };
    (high + half) >> shift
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
    /// `then` where `self == other`, else `otherwise`.
    fn if_equal(self, other: Self, then: Self, otherwise: Self) -> Self;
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
    /// Adds to each lane the products of its parts: bytes or signed 16-bit halves, as
    /// [`Target::dot_depth`] says. Bytes of activations are unsigned unless
    /// [`Target::has_signed_dot`]. Nothing saturates.
    fn dot(self, activations: Self, weights: Self) -> Self;
    /// The same with one lane of activations for all, and weights as
    /// [`PackFilters`](crate::PackFilters) lays them.
    #[inline(always)]
    fn dot_shared(self, activations: Self, weights: Self) -> Self {
        self.dot(activations, weights)
    }
    /// The sum of the lanes.
    fn total(self) -> i32;
    fn any_negative(self) -> bool;
    fn to_floats(self) -> Self::Floats;
    fn as_floats(self) -> Self::Floats;
}

/// Implements operator traits for a vector newtype, each by one intrinsic.
macro_rules! operators {
    (impl<const $level:ident: $kind:ty> $vector:ty: $($operator:ident $method:ident $intrinsic:ident),*) => {
        $(impl<const $level: $kind> core::ops::$operator for $vector {
            type Output = Self;

            $crate::simd::methods! { $method(self, other: Self) -> Self = Self($intrinsic(self.0, other.0)); }
        })*
    };
    ($vector:ident: $($operator:ident $method:ident $intrinsic:ident),*) => {
        $(impl core::ops::$operator for $vector {
            type Output = Self;

            $crate::simd::methods! { $method(self, other: Self) -> Self = Self($intrinsic(self.0, other.0)); }
        })*
    };
}

/// Defines methods of a vector newtype whose bodies are intrinsics that touch no memory.
macro_rules! methods {
    ($($name:ident($this:ident $(, $argument:ident: $ty:ty)*) -> $output:ty = $body:expr;)*) => {
        $(#[inline(always)]
        fn $name($this $(, $argument: $ty)*) -> $output {
            // SAFETY: `self` exists, so the processor has the instructions.
            unsafe { $body }
        })*
    };
}
use {methods, operators};

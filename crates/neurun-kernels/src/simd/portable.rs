//! Vectors as arrays. This file is the definition that the other instruction sets are tested
//! against.

use core::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Shl, Shr, Sub};

use super::{Floats, Ints, Simd};
use crate::{ByteOutput, Target};

/// With one lane it is for microcontrollers, and with 16 it stands in for AVX-512.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Portable<const N: usize>;

#[derive(Clone, Copy)]
pub(crate) struct Lanes<T, const N: usize>([T; N]);

/// Runs `$body` for each lane `$n`. A build for size may keep even a loop of one round.
macro_rules! for_lanes {
    (|$n:ident| $body:expr) => {
        if const { N == 1 } {
            let $n = 0;
            $body
        } else {
            for $n in 0..N {
                $body
            }
        }
    };
}

/// The vector whose lane `$n` is `$lane`.
macro_rules! lanes {
    (|$n:ident| $lane:expr) => {{
        let mut lanes = [Default::default(); N];
        for_lanes!(|$n| lanes[$n] = $lane);
        Lanes(lanes)
    }};
}

impl<const N: usize> Portable<N> {
    pub(crate) fn detect() -> Option<Self> {
        Some(Self)
    }
}

impl<const N: usize> Simd for Portable<N> {
    const TARGET: Target = match N {
        1 => Target::Scalar,
        16 => Target::Avx512,
        _ => Target::Portable,
    };
    type F = Lanes<f32, N>;
    type I = Lanes<i32, N>;

    #[inline(never)]
    fn enable<R>(self, work: impl FnOnce() -> R) -> R {
        work()
    }

    #[inline(always)]
    fn int(self, value: i32) -> Self::I {
        Lanes([value; N])
    }

    #[inline(always)]
    unsafe fn load_ints(self, from: *const i32, count: usize) -> Self::I {
        // SAFETY: the caller vouches for `count` lanes.
        unsafe {
            lanes!(|n| if n < count {
                from.add(n).read_unaligned()
            } else {
                0
            })
        }
    }

    #[inline(always)]
    unsafe fn store_ints(self, into: *mut i32, value: Self::I, count: usize) {
        for_lanes!(|n| if n < count {
            // SAFETY: the caller vouches for `count` lanes.
            unsafe { into.add(n).write_unaligned(value.0[n]) };
        });
    }

    #[inline(always)]
    unsafe fn load_bytes(self, from: *const u8, count: usize) -> Self::I {
        // SAFETY: the caller vouches for `count` bytes.
        unsafe {
            lanes!(|n| if n < count {
                i32::from(*from.add(n))
            } else {
                0
            })
        }
    }

    #[inline(always)]
    unsafe fn store_bytes(self, into: *mut u8, value: Self::I, count: usize) {
        for_lanes!(|n| if n < count {
            // SAFETY: the caller vouches for `count` bytes.
            unsafe { *into.add(n) = value.0[n] as u8 };
        });
    }

    #[inline(always)]
    fn exchange(self, value: Self::I, distance: usize) -> Self::I {
        lanes!(|n| value.0[(n ^ distance) % N])
    }

    #[inline(always)]
    unsafe fn load_packed(self, from: *const u8, count: usize) -> Self::I {
        if count >= 4 * N {
            // SAFETY: the caller vouches for `count` bytes.
            return unsafe { self.load_ints(from.cast(), N) };
        }
        let mut lanes = [0; N];
        // SAFETY: the caller vouches for `count` bytes.
        unsafe { from.copy_to_nonoverlapping(lanes.as_mut_ptr().cast(), count) };
        Lanes(lanes)
    }

    #[inline(always)]
    unsafe fn store_packed<const PARTS: usize>(
        self,
        into: *mut u8,
        bytes: Self::I,
        part: usize,
        count: usize,
    ) {
        // SAFETY: the caller vouches for `count` bytes.
        unsafe {
            let from = bytes.0.as_ptr().cast::<u8>().add(part * 4 * N / PARTS);
            let whole = 4 * N / PARTS;
            // A constant length needs no call.
            if count >= whole {
                from.copy_to_nonoverlapping(into, whole)
            } else {
                from.copy_to_nonoverlapping(into, count)
            }
        }
    }

    #[inline(always)]
    fn narrow(self, values: [Self::I; 4], output: ByteOutput) -> Self::I {
        let mut bytes = [[0; N]; 4];
        for n in 0..4 {
            // SAFETY: the array has a byte for each lane.
            unsafe { output.store(self, bytes[n].as_mut_ptr(), values[n], N) };
        }
        // SAFETY: it has four bytes for each lane.
        unsafe { self.load_packed(bytes.as_ptr().cast(), 4 * N) }
    }

    #[inline(always)]
    unsafe fn load_weights(self, from: *const i8) -> Self::I {
        // SAFETY: the caller vouches for `dot_depth` bytes per lane.
        unsafe {
            if Self::TARGET.dot_depth() == 4 {
                return self.load_ints(from.cast(), N);
            }
            lanes!(|n| {
                let [a, b] = i16::from(*from.add(2 * n)).to_ne_bytes();
                let [c, d] = i16::from(*from.add(2 * n + 1)).to_ne_bytes();
                i32::from_ne_bytes([a, b, c, d])
            })
        }
    }
}

macro_rules! operators {
    ($ty:ty: $($operator:ident $method:ident |$a:ident, $b:ident| $lane:expr),*) => {
        $(impl<const N: usize> $operator for Lanes<$ty, N> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                lanes!(|n| {
                    let $a = self.0[n];
                    let $b = other.0[n];
                    $lane
                })
            }
        })*
    };
}
operators!(f32: Add add |a, b| a + b, Sub sub |a, b| a - b, Mul mul |a, b| a * b, Div div |a, b| a / b);
operators!(i32: Add add |a, b| a.wrapping_add(b), Sub sub |a, b| a.wrapping_sub(b), Mul mul |a, b| a.wrapping_mul(b));
operators!(i32: BitAnd bitand |a, b| a & b, BitOr bitor |a, b| a | b, BitXor bitxor |a, b| a ^ b);
operators!(i32: Shl shl |a, b| a.wrapping_shl(b as u32), Shr shr |a, b| a.wrapping_shr(b as u32));

/// Defines methods lane by lane.
macro_rules! methods {
    ($($name:ident($this:ident $(, $argument:ident)*) -> $output:ty = |$n:ident| $lane:expr;)*) => {
        $(#[inline(always)]
        fn $name($this $(, $argument: Self)*) -> $output {
            lanes!(|$n| $lane)
        })*
    };
}

/// Adding this leaves a float's nearest integer in the low bits of the sum.
pub(crate) const ROUNDER: f32 = 12_582_912.0;

impl<const N: usize> Floats for Lanes<f32, N> {
    type Ints = Lanes<i32, N>;

    methods! {
        mul_add(self, factor, addend) -> Self = |n| self.0[n] * factor.0[n] + addend.0[n];
        at_least(self, bound) -> Self = |n| if self.0[n] < bound.0[n] { bound.0[n] } else { self.0[n] };
        at_most(self, bound) -> Self = |n| if self.0[n] > bound.0[n] { bound.0[n] } else { self.0[n] };
        if_less(self, other, then, otherwise) -> Self =
            |n| if self.0[n] < other.0[n] { then.0[n] } else { otherwise.0[n] };
        if_equal(self, other, then, otherwise) -> Self =
            |n| if self.0[n] == other.0[n] { then.0[n] } else { otherwise.0[n] };
        sqrt(self) -> Self = |n| libm::sqrtf(self.0[n]);
        round(self) -> Self::Ints = |n| (self.0[n] + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits()) as i32;
        truncate(self) -> Self::Ints = |n| self.0[n] as i32;
        as_ints(self) -> Self::Ints = |n| self.0[n].to_bits() as i32;
    }
}

impl<const N: usize> Ints for Lanes<i32, N> {
    type Floats = Lanes<f32, N>;

    #[inline(always)]
    fn total(self) -> i32 {
        self.0.into_iter().fold(0, i32::wrapping_add)
    }

    #[inline(always)]
    fn any_negative(self) -> bool {
        self.0.into_iter().any(|lane| lane < 0)
    }

    methods! {
        min(self, other) -> Self = |n| self.0[n].min(other.0[n]);
        max(self, other) -> Self = |n| self.0[n].max(other.0[n]);
        max_bytes(self, other) -> Self = |n| {
            let a = self.0[n].to_ne_bytes();
            let b = other.0[n].to_ne_bytes();
            i32::from_ne_bytes([a[0].max(b[0]), a[1].max(b[1]), a[2].max(b[2]), a[3].max(b[3])])
        };
        mul_q31(self, factor) -> Self = |n| ((i64::from(self.0[n]) * i64::from(factor.0[n]) + (1 << 30)) >> 31) as i32;
        mul_q32(self, factor) -> Self = |n| ((i64::from(self.0[n]) * i64::from(factor.0[n]) + (1 << 30)) >> 32) as i32;
        dot(self, activations, weights) -> Self = |n| {
            let a = activations.0[n];
            let w = weights.0[n];
            self.0[n].wrapping_add(match Portable::<N>::TARGET.dot_depth() {
                4 => (0..4).map(|k| i32::from((a >> (8 * k)) as u8) * i32::from((w >> (8 * k)) as i8)).sum(),
                _ => (i32::from(a as i16) * i32::from(w as i16)).wrapping_add((a >> 16) * (w >> 16)),
            })
        };
        to_floats(self) -> Self::Floats = |n| self.0[n] as f32;
        as_floats(self) -> Self::Floats = |n| f32::from_bits(self.0[n] as u32);
    }
}

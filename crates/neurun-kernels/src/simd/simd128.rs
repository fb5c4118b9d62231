//! WebAssembly's vectors.

#![allow(
    unused_unsafe,
    reason = "its intrinsics are safe, since an engine checks a module before it runs any"
)]

use core::arch::wasm32::*;

use super::partial::{self, partial_methods, read_up_to_8, write_up_to_8};
use super::{Floats, Ints, ROUNDER, Simd, methods, operators};
use crate::{ByteOutput, Target};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Simd128;

#[derive(Clone, Copy)]
pub(crate) struct F(v128);

#[derive(Clone, Copy)]
pub(crate) struct I(v128);

impl Simd128 {
    /// An engine without them would not have loaded the module.
    pub(crate) fn detect() -> Option<Self> {
        Some(Self)
    }
}

impl Simd for Simd128 {
    const TARGET: Target = Target::Simd128;
    type F = F;
    type I = I;

    #[inline(always)]
    fn enable<R>(self, work: impl FnOnce() -> R) -> R {
        #[inline(never)]
        #[target_feature(enable = "simd128")]
        fn enabled<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        enabled(work)
    }

    partial_methods!();

    methods! {
        int(self, value: i32) -> I = I(i32x4_splat(value));
        exchange(self, value: I, distance: usize) -> I = I(match distance {
            1 => i32x4_shuffle::<1, 0, 3, 2>(value.0, value.0),
            _ => i32x4_shuffle::<2, 3, 0, 1>(value.0, value.0),
        });
        narrow(self, values: [I; 4], output: ByteOutput) -> I = {
            let (zero, [min, max, flip]) = output.unsigned();
            let low = i16x8_add_sat(i16x8_narrow_i32x4(values[0].0, values[1].0), i16x8_splat(zero));
            let high = i16x8_add_sat(i16x8_narrow_i32x4(values[2].0, values[3].0), i16x8_splat(zero));
            let bytes = u8x16_max(u8x16_narrow_i16x8(low, high), i8x16_splat(min));
            I(v128_xor(u8x16_min(bytes, i8x16_splat(max)), i8x16_splat(flip)))
        };
        // Lanes cannot be shifted by different amounts, so the second rounding is a product too.
        prepare_rescale(self, mantissa: I, shift: I) -> [I; 4] = {
            let power = ((self.int(127 + 32) - shift) << self.int(23)).as_floats().truncate();
            [mantissa, power, self.int(0), self.int(0)]
        };
    }

    #[inline(always)]
    fn rescale<const SIGNED: bool>(self, x: I, &[mantissa, power, ..]: &[I; 4]) -> I {
        let high = x.mul_q31(mantissa);
        I::upper_halves(
            if SIGNED {
                high + (x >> self.int(31))
            } else {
                high
            }
            .products(power, 1 << 31),
        )
    }

    #[inline(always)]
    unsafe fn load_bytes(self, from: *const u8, count: usize) -> I {
        // SAFETY: the caller vouches for `count` bytes.
        let bytes = u32x4_splat(unsafe { read_up_to_8(from, count.min(4)) } as u32);
        I(u32x4_extend_low_u16x8(u16x8_extend_low_u8x16(bytes)))
    }

    #[inline(always)]
    unsafe fn store_bytes(self, into: *mut u8, I(value): I, count: usize) {
        let bytes = u8x16_shuffle::<0, 4, 8, 12, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0>(value, value);
        // SAFETY: the caller vouches for `count` bytes.
        unsafe { write_up_to_8(into, u32x4_extract_lane::<0>(bytes).into(), count.min(4)) }
    }

    #[inline(always)]
    unsafe fn load_weights(self, from: *const i8) -> I {
        // SAFETY: the caller vouches for two bytes per lane.
        I(unsafe { i16x8_load_extend_i8x8(from) })
    }
}

operators!(F: Add add f32x4_add, Sub sub f32x4_sub, Mul mul f32x4_mul, Div div f32x4_div);

impl Floats for F {
    type Ints = I;

    methods! {
        mul_add(self, factor: F, addend: F) -> F = self * factor + addend;
        at_least(self, bound: F) -> F = F(f32x4_pmax(self.0, bound.0));
        at_most(self, bound: F) -> F = F(f32x4_pmin(self.0, bound.0));
        if_less(self, other: F, then: F, otherwise: F) -> F =
            F(v128_bitselect(then.0, otherwise.0, f32x4_lt(self.0, other.0)));
        if_equal(self, other: F, then: F, otherwise: F) -> F =
            F(v128_bitselect(then.0, otherwise.0, f32x4_eq(self.0, other.0)));
        sqrt(self) -> F = F(f32x4_sqrt(self.0));
        round(self) -> I = (self + Simd128.float(ROUNDER)).as_ints() - Simd128.float(ROUNDER).as_ints();
        truncate(self) -> I = I(i32x4_trunc_sat_f32x4(self.0));
        as_ints(self) -> I = I(self.0);
    }
}

operators!(I: Add add i32x4_add, Sub sub i32x4_sub, Mul mul i32x4_mul, Shl shl shift_left, Shr shr shift_right);
operators!(I: BitAnd bitand v128_and, BitOr bitor v128_or, BitXor bitxor v128_xor);

/// Defines shifts by a vector. Where its lanes are known to be equal, as they mostly are, one
/// instruction is left.
macro_rules! shifts {
    ($($name:ident $all:ident $one:ident),*) => {
        $(#[inline(always)]
        fn $name(value: v128, by: v128) -> v128 {
            let x = I(value).lanes();
            let n = I(by).lanes();
            if n[0] == n[1] && n[0] == n[2] && n[0] == n[3] {
                return $all(value, n[0] as u32);
            }
            let lane = |k: usize| x[k].$one(n[k] as u32);
            i32x4(lane(0), lane(1), lane(2), lane(3))
        })*
    };
}
shifts!(shift_left i32x4_shl wrapping_shl, shift_right i32x4_shr wrapping_shr);

impl I {
    methods! {
        lanes(self) -> [i32; 4] = [
            i32x4_extract_lane::<0>(self.0),
            i32x4_extract_lane::<1>(self.0),
            i32x4_extract_lane::<2>(self.0),
            i32x4_extract_lane::<3>(self.0),
        ];
        products(self, factor: I, nudge: i64) -> [v128; 2] = [
            i64x2_add(i64x2_extmul_low_i32x4(self.0, factor.0), i64x2_splat(nudge)),
            i64x2_add(i64x2_extmul_high_i32x4(self.0, factor.0), i64x2_splat(nudge)),
        ];
    }

    #[inline(always)]
    fn upper_halves([low, high]: [v128; 2]) -> I {
        I(i32x4_shuffle::<1, 3, 5, 7>(low, high))
    }
}

impl Ints for I {
    type Floats = F;

    methods! {
        min(self, other: I) -> I = I(i32x4_min(self.0, other.0));
        max(self, other: I) -> I = I(i32x4_max(self.0, other.0));
        max_bytes(self, other: I) -> I = I(u8x16_max(self.0, other.0));
        mul_q31(self, factor: I) -> I = {
            let [low, high] = self.products(factor, 1 << 30);
            I::upper_halves([i64x2_shl(low, 1), i64x2_shl(high, 1)])
        };
        mul_q32(self, factor: I) -> I = I::upper_halves(self.products(factor, 1 << 30));
        dot(self, activations: I, weights: I) -> I = self + I(i32x4_dot_i16x8(activations.0, weights.0));
        total(self) -> i32 = self.lanes().into_iter().fold(0, i32::wrapping_add);
        any_negative(self) -> bool = i32x4_bitmask(self.0) != 0;
        to_floats(self) -> F = F(f32x4_convert_i32x4(self.0));
        as_floats(self) -> F = F(self.0);
    }
}

//! AArch64's NEON, at three levels that differ only in how they multiply 8-bit numbers.

use core::arch::aarch64::*;
use core::arch::asm;
use core::mem::transmute;

use super::detect::Extension;
use super::partial::{self, partial_methods, read_up_to_8, write_up_to_8};
use super::{Floats, Ints, Simd, methods, operators};
use crate::isa::{Products, Vectorised};
use crate::{ByteOutput, Target};

pub(crate) const BASE: u8 = 0;
pub(crate) const DOT: u8 = 1;
pub(crate) const I8MM: u8 = 2;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Neon<const LEVEL: u8>(());

#[derive(Clone, Copy)]
pub(crate) struct F<const LEVEL: u8>(float32x4_t);

#[derive(Clone, Copy)]
pub(crate) struct I<const LEVEL: u8>(int32x4_t);

impl Neon<BASE> {
    /// This file is built only for targets that have it.
    #[cfg(feature = "neon")]
    pub(crate) fn detect() -> Option<Self> {
        Some(Self(()))
    }
}

impl<const LEVEL: u8> Neon<LEVEL> {
    /// # Safety
    ///
    /// The processor has the level's instructions.
    pub(crate) unsafe fn assumed() -> Self {
        Self(())
    }
}

impl Neon<DOT> {
    #[cfg(feature = "neon-dot")]
    #[inline]
    pub(crate) fn detect() -> Option<Self> {
        Extension::Dot.is_present().then_some(Self(()))
    }
}

impl Neon<I8MM> {
    #[cfg(feature = "neon-i8mm")]
    #[inline]
    pub(crate) fn detect() -> Option<Self> {
        Extension::I8mm.is_present().then_some(Self(()))
    }
}

/// Defines instructions that add products of bytes to a vector, and whose intrinsics are not
/// stable.
macro_rules! products {
    ($($name:ident, $feature:literal, $text:literal;)*) => {
        $(#[inline]
        #[target_feature(enable = $feature)]
        fn $name(mut sums: int32x4_t, a: int32x4_t, b: int32x4_t) -> int32x4_t {
            // SAFETY: the feature is on, and the instruction touches only its registers.
            unsafe {
                asm!($text, inout(vreg) sums, in(vreg) a, in(vreg) b, options(pure, nomem, nostack, preserves_flags))
            };
            sums
        })*
    };
}
products! {
    sdot, "dotprod", "sdot {0:v}.4s, {1:v}.16b, {2:v}.16b";
    sdot_first, "dotprod", "sdot {0:v}.4s, {1:v}.16b, {2:v}.4b[0]";
    smmla, "i8mm", "smmla {0:v}.4s, {1:v}.16b, {2:v}.16b";
}

/// Keeps the compiler from merging what makes `value` with what uses it, where that takes more
/// instructions.
#[inline(always)]
fn opaque(mut value: int32x4_t) -> int32x4_t {
    // SAFETY: it does nothing.
    unsafe {
        asm!("/* {0:v} */", inout(vreg) value, options(pure, nomem, nostack, preserves_flags))
    };
    value
}

impl<const LEVEL: u8> Simd for Neon<LEVEL> {
    const TARGET: Target = [Target::Neon, Target::NeonDot, Target::NeonI8mm][LEVEL as usize];
    const FUSES: bool = true;
    type F = F<LEVEL>;
    type I = I<LEVEL>;

    #[inline(always)]
    fn enable<R>(self, work: impl FnOnce() -> R) -> R {
        #[inline(never)]
        fn base<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        #[inline(never)]
        #[target_feature(enable = "dotprod")]
        fn dot<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        #[inline(never)]
        #[target_feature(enable = "dotprod,i8mm")]
        fn i8mm<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        if const { LEVEL == BASE } {
            return base(work);
        }
        // SAFETY: `self` exists, so the processor has the instructions.
        unsafe {
            if const { LEVEL == DOT } {
                dot(work)
            } else {
                i8mm(work)
            }
        }
    }

    #[inline(always)]
    unsafe fn perform<W: Vectorised>(self, work: W) -> W::Output {
        // SAFETY: each level has the instructions of those below it, and the caller's promise is
        // passed on.
        unsafe {
            if const { matches!(W::PRODUCTS, Products::None) } {
                super::perform(Neon::<BASE>(()), work)
            } else if const { matches!(W::PRODUCTS, Products::Dots) && LEVEL == I8MM } {
                super::perform(Neon::<DOT>(()), work)
            } else {
                super::perform(self, work)
            }
        }
    }

    partial_methods!();

    methods! {
        int(self, value: i32) -> Self::I = I(vdupq_n_s32(value));
        float(self, value: f32) -> Self::F = F(vdupq_n_f32(value));
        exchange(self, value: Self::I, distance: usize) -> Self::I =
            I(if distance == 1 { vrev64q_s32(value.0) } else { vextq_s32::<2>(value.0, value.0) });
        narrow(self, values: [Self::I; 4], output: ByteOutput) -> Self::I = {
            let (zero, [min, max, flip]) = output.unsigned();
            let low = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(values[0].0), values[1].0), vdupq_n_s16(zero));
            let high = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(values[2].0), values[3].0), vdupq_n_s16(zero));
            let bytes = vmaxq_u8(vqmovun_high_s16(vqmovun_s16(low), high), vdupq_n_u8(min as u8));
            I(vreinterpretq_s32_u8(veorq_u8(vminq_u8(bytes, vdupq_n_u8(max as u8)), vdupq_n_u8(flip as u8))))
        };
        interleave(self, rows: [Self::I; 4]) -> [Self::I; 4] = {
            let low = vzipq_u8(rows[0].bytes(), rows[1].bytes());
            let high = vzipq_u8(rows[2].bytes(), rows[3].bytes());
            let first = vzipq_s16(vreinterpretq_s16_u8(low.0), vreinterpretq_s16_u8(high.0));
            let last = vzipq_s16(vreinterpretq_s16_u8(low.1), vreinterpretq_s16_u8(high.1));
            [I::of_halves(first.0), I::of_halves(first.1), I::of_halves(last.0), I::of_halves(last.1)]
        };
        prepare_rescale(self, mantissa: Self::I, shift: Self::I) -> [Self::I; 4] =
            [mantissa, I(vnegq_s32(shift.0)), self.int(0), self.int(0)];
        multiply_matrices(self, sums: Self::I, rows: Self::I, columns: Self::I) -> Self::I =
            if const { LEVEL == I8MM } { I(smmla(sums.0, rows.0, columns.0)) } else { unreachable!() };
        zip_halves(self, a: Self::I, b: Self::I) -> [Self::I; 2] = [
            I(vcombine_s32(vget_low_s32(a.0), vget_low_s32(b.0))),
            I(vcombine_s32(vget_high_s32(a.0), vget_high_s32(b.0))),
        ];
    }

    /// The rounding shift takes ties up, so a negative number is first made one less.
    #[inline(always)]
    fn rescale<const SIGNED: bool>(
        self,
        x: Self::I,
        &[mantissa, shift, ..]: &[Self::I; 4],
    ) -> Self::I {
        let high = x.mul_q31(mantissa);
        // SAFETY: the target has NEON.
        I(unsafe {
            vrshlq_s32(
                if SIGNED {
                    vsraq_n_s32::<31>(high.0, x.0)
                } else {
                    high.0
                },
                shift.0,
            )
        })
    }

    #[inline(always)]
    unsafe fn load_bytes(self, from: *const u8, count: usize) -> Self::I {
        // SAFETY: the caller vouches for `count` bytes.
        unsafe {
            let bytes = vcreate_u8(read_up_to_8(from, count.min(4)));
            I(vreinterpretq_s32_u32(vmovl_u16(vget_low_u16(vmovl_u8(
                bytes,
            )))))
        }
    }

    #[inline(always)]
    unsafe fn store_bytes(self, into: *mut u8, value: Self::I, count: usize) {
        // SAFETY: the caller vouches for `count` bytes.
        unsafe {
            let halves = vmovn_s32(value.0);
            let bytes = transmute::<int8x8_t, u64>(vmovn_s16(vcombine_s16(halves, halves)));
            write_up_to_8(into, bytes, count.min(4));
        }
    }

    #[inline(always)]
    unsafe fn load_weights(self, from: *const i8) -> Self::I {
        // SAFETY: the caller vouches for `dot_depth` bytes per lane.
        unsafe {
            if LEVEL == BASE {
                I::of_halves(vmovl_s8(vld1_s8(from)))
            } else {
                self.load_ints(from.cast(), 4)
            }
        }
    }

    /// A load that fills every lane cannot add an offset to its address.
    #[inline(always)]
    unsafe fn load_shared(self, from: *const i32) -> Self::I {
        // SAFETY: the caller vouches for one lane.
        I(opaque(unsafe {
            vsetq_lane_s32::<0>(from.read_unaligned(), vdupq_n_s32(0))
        }))
    }
}

operators!(impl<const LEVEL: u8> F<LEVEL>: Add add vaddq_f32, Sub sub vsubq_f32, Mul mul vmulq_f32, Div div vdivq_f32);

impl<const LEVEL: u8> Floats for F<LEVEL> {
    type Ints = I<LEVEL>;

    methods! {
        mul_add(self, factor: Self, addend: Self) -> Self = F(vfmaq_f32(addend.0, self.0, factor.0));
        at_least(self, bound: Self) -> Self = F(vbslq_f32(vcltq_f32(self.0, bound.0), bound.0, self.0));
        at_most(self, bound: Self) -> Self = F(vbslq_f32(vcgtq_f32(self.0, bound.0), bound.0, self.0));
        clamp(self, min: Self, max: Self) -> Self = F(vminq_f32(vmaxq_f32(self.0, min.0), max.0));
        minimum(self, other: Self) -> Self = F(vminq_f32(self.0, other.0));
        maximum(self, other: Self) -> Self = F(vmaxq_f32(self.0, other.0));
        if_less(self, other: Self, then: Self, otherwise: Self) -> Self =
            F(vbslq_f32(vcltq_f32(self.0, other.0), then.0, otherwise.0));
        if_equal(self, other: Self, then: Self, otherwise: Self) -> Self =
            F(vbslq_f32(vceqq_f32(self.0, other.0), then.0, otherwise.0));
        sqrt(self) -> Self = F(vsqrtq_f32(self.0));
        round(self) -> Self::Ints = I(vcvtnq_s32_f32(self.0));
        truncate(self) -> Self::Ints = I(vcvtq_s32_f32(self.0));
        as_ints(self) -> Self::Ints = I(vreinterpretq_s32_f32(self.0));
    }
}

operators!(impl<const LEVEL: u8> I<LEVEL>: Add add vaddq_s32, Sub sub vsubq_s32, Mul mul vmulq_s32, Shl shl vshlq_s32);
operators!(impl<const LEVEL: u8> I<LEVEL>: BitAnd bitand vandq_s32, BitOr bitor vorrq_s32, BitXor bitxor veorq_s32);

impl<const LEVEL: u8> core::ops::Shr for I<LEVEL> {
    type Output = Self;

    methods! { shr(self, other: Self) -> Self = I(vshlq_s32(self.0, vnegq_s32(other.0))); }
}

impl<const LEVEL: u8> I<LEVEL> {
    methods! {
        bytes(self) -> uint8x16_t = vreinterpretq_u8_s32(self.0);
        halves(self) -> int16x8_t = vreinterpretq_s16_s32(self.0);
    }

    #[inline(always)]
    fn of_halves(halves: int16x8_t) -> Self {
        // SAFETY: the target has NEON.
        I(unsafe { vreinterpretq_s32_s16(halves) })
    }
}

impl<const LEVEL: u8> Ints for I<LEVEL> {
    type Floats = F<LEVEL>;

    methods! {
        min(self, other: Self) -> Self = I(vminq_s32(self.0, other.0));
        max(self, other: Self) -> Self = I(vmaxq_s32(self.0, other.0));
        max_bytes(self, other: Self) -> Self = I(vreinterpretq_s32_u8(vmaxq_u8(self.bytes(), other.bytes())));
        mul_q31(self, factor: Self) -> Self = I(vqrdmulhq_s32(self.0, factor.0));
        mul_q32(self, factor: Self) -> Self = I(vshrq_n_s32::<1>(self.mul_q31(factor).0));
        dot(self, activations: Self, weights: Self) -> Self = if const { LEVEL == BASE } {
            let a = activations.halves();
            let w = weights.halves();
            self + I(opaque(vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(w)), vmull_high_s16(a, w))))
        } else {
            I(sdot(self.0, weights.0, activations.0))
        };
        dot_shared(self, activations: Self, weights: Self) -> Self = if const { LEVEL == BASE } {
            let a = activations.halves();
            let w = weights.halves();
            I(vmlal_high_laneq_s16::<1>(vmlal_laneq_s16::<0>(self.0, vget_low_s16(w), a), w, a))
        } else {
            I(sdot_first(self.0, weights.0, activations.0))
        };
        total(self) -> i32 = vaddvq_s32(self.0);
        any_negative(self) -> bool = vminvq_s32(self.0) < 0;
        to_floats(self) -> Self::Floats = F(vcvtq_f32_s32(self.0));
        as_floats(self) -> Self::Floats = F(vreinterpretq_f32_s32(self.0));
    }
}

//! AVX-512 with VNNI.

use core::arch::x86_64::*;

use super::{Floats, Ints, Simd, methods, operators};
use crate::Target;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Avx512(());

#[derive(Clone, Copy)]
pub(crate) struct F(__m512);

#[derive(Clone, Copy)]
pub(crate) struct I(__m512i);

impl Avx512 {
    #[inline]
    pub(crate) fn detect() -> Option<Self> {
        cpufeatures::new!(
            features,
            "avx2",
            "fma",
            "f16c",
            "avx512f",
            "avx512bw",
            "avx512dq",
            "avx512vl",
            "avx512vnni"
        );
        features::get().then_some(Self(()))
    }
}

/// The first `count` lanes, of fewer than 16.
#[inline(always)]
fn first(count: usize) -> __mmask16 {
    ((1u32 << count) - 1) as __mmask16
}

impl Simd for Avx512 {
    const TARGET: Target = Target::Avx512;
    type F = F;
    type I = I;

    #[inline(always)]
    fn enable<R>(self, work: impl FnOnce() -> R) -> R {
        #[inline(never)]
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx512vnni")]
        fn enabled<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: `self` exists, so the processor has the instructions.
        unsafe { enabled(work) }
    }

    methods! {
        int(self, value: i32) -> I = I(_mm512_set1_epi32(value));
    }

    #[inline(always)]
    unsafe fn load_ints(self, from: *const i32, count: usize) -> I {
        // SAFETY: the caller vouches for `count` lanes, and the mask keeps to them.
        I(unsafe {
            if count >= 16 {
                from.cast::<__m512i>().read_unaligned()
            } else {
                _mm512_maskz_loadu_epi32(first(count), from)
            }
        })
    }

    #[inline(always)]
    unsafe fn store_ints(self, into: *mut i32, value: I, count: usize) {
        // SAFETY: as for loading.
        unsafe {
            match count {
                16.. => into.cast::<__m512i>().write_unaligned(value.0),
                _ => _mm512_mask_storeu_epi32(into, first(count), value.0),
            }
        }
    }

    #[inline(always)]
    unsafe fn load_bytes(self, from: *const u8, count: usize) -> I {
        // SAFETY: the caller vouches for `count` bytes, and the mask keeps to them.
        I(unsafe {
            _mm512_cvtepu8_epi32(match count {
                16.. => from.cast::<__m128i>().read_unaligned(),
                _ => _mm_maskz_loadu_epi8(first(count), from.cast()),
            })
        })
    }

    #[inline(always)]
    unsafe fn store_bytes(self, into: *mut u8, value: I, count: usize) {
        // SAFETY: as for loading.
        unsafe {
            match count {
                16.. => into.cast::<__m128i>().write_unaligned(_mm512_cvtepi32_epi8(value.0)),
                _ => _mm512_mask_cvtepi32_storeu_epi8(into.cast(), first(count), value.0),
            }
        }
    }

    #[inline(always)]
    unsafe fn load_weights(self, from: *const i8) -> I {
        // SAFETY: the caller vouches for four bytes per lane.
        unsafe { self.load_ints(from.cast(), 16) }
    }
}

operators!(F: Add add _mm512_add_ps, Sub sub _mm512_sub_ps, Mul mul _mm512_mul_ps, Div div _mm512_div_ps);

impl Floats for F {
    type Ints = I;

    methods! {
        mul_add(self, factor: F, addend: F) -> F = F(_mm512_fmadd_ps(self.0, factor.0, addend.0));
        at_least(self, bound: F) -> F = F(_mm512_max_ps(bound.0, self.0));
        at_most(self, bound: F) -> F = F(_mm512_min_ps(bound.0, self.0));
        if_less(self, other: F, then: F, otherwise: F) -> F =
            F(_mm512_mask_blend_ps(_mm512_cmp_ps_mask::<_CMP_LT_OQ>(self.0, other.0), otherwise.0, then.0));
        sqrt(self) -> F = F(_mm512_sqrt_ps(self.0));
        round(self) -> I = I(_mm512_cvtps_epi32(self.0));
        truncate(self) -> I = I(_mm512_cvttps_epi32(self.0));
        as_ints(self) -> I = I(_mm512_castps_si512(self.0));
    }
}

operators!(I: Add add _mm512_add_epi32, Sub sub _mm512_sub_epi32, Mul mul _mm512_mullo_epi32);
operators!(I: BitAnd bitand _mm512_and_si512, BitOr bitor _mm512_or_si512, BitXor bitxor _mm512_xor_si512);
operators!(I: Shl shl _mm512_sllv_epi32, Shr shr _mm512_srav_epi32);

impl I {
    methods! {
        odd_lanes(self) -> __m512i = _mm512_shuffle_epi32::<0xf5>(self.0);
        nudged_products(self, factor: I) -> [__m512i; 2] = [
            _mm512_add_epi64(_mm512_mul_epi32(self.0, factor.0), _mm512_set1_epi64(1 << 30)),
            _mm512_add_epi64(_mm512_mul_epi32(self.odd_lanes(), factor.odd_lanes()), _mm512_set1_epi64(1 << 30)),
        ];
    }
}

impl Ints for I {
    type Floats = F;

    methods! {
        min(self, other: I) -> I = I(_mm512_min_epi32(self.0, other.0));
        max(self, other: I) -> I = I(_mm512_max_epi32(self.0, other.0));
        max_bytes(self, other: I) -> I = I(_mm512_max_epu8(self.0, other.0));
        mul_q31(self, factor: I) -> I = {
            let [even, odd] = self.nudged_products(factor);
            I(_mm512_mask_blend_epi32(0xaaaa, _mm512_srli_epi64::<31>(even), _mm512_add_epi64(odd, odd)))
        };
        mul_q32(self, factor: I) -> I = {
            let [even, odd] = self.nudged_products(factor);
            I(_mm512_mask_shuffle_epi32::<0xf5>(odd, 0x5555, even))
        };
        dot(self, activations: I, weights: I) -> I = I(_mm512_dpbusd_epi32(self.0, activations.0, weights.0));
        to_floats(self) -> F = F(_mm512_cvtepi32_ps(self.0));
        as_floats(self) -> F = F(_mm512_castsi512_ps(self.0));
    }
}

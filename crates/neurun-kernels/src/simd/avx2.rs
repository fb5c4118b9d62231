//! AVX2 with FMA, with and without the dot products of AVX-VNNI.

use core::arch::x86_64::*;

use super::detect::Extension;
use super::partial::{read_up_to_8, write_up_to_8};
use super::{Floats, Ints, Simd, methods, operators};
use crate::isa::{Products, Vectorised};
use crate::{ByteOutput, Target};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Avx2<const VNNI: bool>(());

#[derive(Clone, Copy)]
pub(crate) struct F<const VNNI: bool>(__m256);

#[derive(Clone, Copy)]
pub(crate) struct I<const VNNI: bool>(__m256i);

impl Avx2<false> {
    #[cfg(feature = "avx2")]
    #[inline]
    pub(crate) fn detect() -> Option<Self> {
        Extension::Avx2.is_present().then_some(Self(()))
    }
}

impl Avx2<true> {
    #[cfg(feature = "avx-vnni")]
    #[inline]
    pub(crate) fn detect() -> Option<Self> {
        Extension::AvxVnni.is_present().then_some(Self(()))
    }
}

impl<const VNNI: bool> Avx2<VNNI> {
    methods! {
        // The even lanes, and then the odd ones.
        across(self, value: __m256i) -> __m256i =
            _mm256_permutevar8x32_epi32(value, _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7));
        first(self, count: usize) -> __m256i =
            _mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
    }
}

impl<const VNNI: bool> Simd for Avx2<VNNI> {
    const TARGET: Target = if VNNI { Target::AvxVnni } else { Target::Avx2 };
    const FUSES: bool = true;
    type F = F<VNNI>;
    type I = I<VNNI>;

    #[inline(always)]
    fn enable<R>(self, work: impl FnOnce() -> R) -> R {
        #[inline(never)]
        #[target_feature(enable = "avx2,fma,f16c")]
        fn enabled<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        #[inline(never)]
        #[target_feature(enable = "avx2,fma,f16c,avxvnni")]
        fn with_vnni<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: `self` exists, so the processor has the instructions.
        unsafe {
            if const { VNNI } {
                with_vnni(work)
            } else {
                enabled(work)
            }
        }
    }

    #[inline(always)]
    unsafe fn perform<W: Vectorised>(self, work: W) -> W::Output {
        // SAFETY: either set has the instructions of AVX2, and the caller's promise is passed on.
        unsafe {
            if const { matches!(W::PRODUCTS, Products::None) } {
                super::perform(Avx2::<false>(()), work)
            } else {
                super::perform(self, work)
            }
        }
    }

    #[inline(always)]
    unsafe fn load_shorts(self, from: *const u16) -> I<VNNI> {
        // SAFETY: the caller vouches for a vector of them.
        I(unsafe { _mm256_cvtepu16_epi32(from.cast::<__m128i>().read_unaligned()) })
    }

    #[inline(always)]
    unsafe fn load_halves(self, from: *const u16) -> F<VNNI> {
        // SAFETY: likewise.
        F(unsafe { _mm256_cvtph_ps(from.cast::<__m128i>().read_unaligned()) })
    }

    methods! {
        int(self, value: i32) -> I<VNNI> = I(_mm256_set1_epi32(value));
        exchange(self, value: I<VNNI>, distance: usize) -> I<VNNI> =
            I(_mm256_permutevar8x32_epi32(value.0, (I(_mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7)) ^ self.int(distance as i32)).0));
        prefetch_near(self, address: *const u8) -> () = _mm_prefetch::<_MM_HINT_T0>(address.cast());
        prefetch(self, address: *const u8) -> () = _mm_prefetch::<_MM_HINT_T1>(address.cast());
        interleave(self, rows: [I<VNNI>; 4]) -> [I<VNNI>; 4] = {
            let [a, b, c, d] = [self.across(rows[0].0), self.across(rows[1].0), self.across(rows[2].0), self.across(rows[3].0)];
            let low = (_mm256_unpacklo_epi8(a, b), _mm256_unpacklo_epi8(c, d));
            let high = (_mm256_unpackhi_epi8(a, b), _mm256_unpackhi_epi8(c, d));
            [
                I(_mm256_unpacklo_epi16(low.0, low.1)),
                I(_mm256_unpackhi_epi16(low.0, low.1)),
                I(_mm256_unpacklo_epi16(high.0, high.1)),
                I(_mm256_unpackhi_epi16(high.0, high.1)),
            ]
        };
        narrow(self, values: [I<VNNI>; 4], output: ByteOutput) -> I<VNNI> = {
            let (zero, [min, max, flip]) = output.unsigned();
            let low = _mm256_adds_epi16(_mm256_packs_epi32(values[0].0, values[1].0), _mm256_set1_epi16(zero));
            let high = _mm256_adds_epi16(_mm256_packs_epi32(values[2].0, values[3].0), _mm256_set1_epi16(zero));
            let bytes = _mm256_max_epu8(_mm256_packus_epi16(low, high), _mm256_set1_epi8(min));
            let bytes = _mm256_xor_si256(_mm256_min_epu8(bytes, _mm256_set1_epi8(max)), _mm256_set1_epi8(flip));
            I(_mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)))
        };
    }

    #[inline(always)]
    unsafe fn load_ints(self, from: *const i32, count: usize) -> I<VNNI> {
        // SAFETY: the caller vouches for `count` lanes, and the mask keeps to them.
        I(unsafe {
            if count >= 8 {
                from.cast::<__m256i>().read_unaligned()
            } else {
                _mm256_maskload_epi32(from, self.first(count))
            }
        })
    }

    #[inline(always)]
    unsafe fn store_ints(self, into: *mut i32, value: I<VNNI>, count: usize) {
        // SAFETY: the caller vouches for `count` lanes, and the pieces add up to that.
        unsafe {
            if count >= 8 {
                return into.cast::<__m256i>().write_unaligned(value.0);
            }
            // A masked store takes tens of cycles on AMD's processors.
            let mut into = into;
            let mut rest = _mm256_castsi256_si128(value.0);
            if count & 4 != 0 {
                into.cast::<__m128i>().write_unaligned(rest);
                into = into.add(4);
                rest = _mm256_extracti128_si256::<1>(value.0);
            }
            if count & 2 != 0 {
                into.cast::<i64>().write_unaligned(_mm_cvtsi128_si64(rest));
                into = into.add(2);
                rest = _mm_unpackhi_epi64(rest, rest);
            }
            if count & 1 != 0 {
                into.write_unaligned(_mm_cvtsi128_si32(rest));
            }
        }
    }

    #[inline(always)]
    unsafe fn load_bytes(self, from: *const u8, count: usize) -> I<VNNI> {
        // SAFETY: the caller vouches for `count` bytes.
        I(unsafe { _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(read_up_to_8(from, count) as i64)) })
    }

    #[inline(always)]
    unsafe fn store_bytes(self, into: *mut u8, value: I<VNNI>, count: usize) {
        // SAFETY: the caller vouches for `count` bytes.
        unsafe {
            let bytes =
                interleave_halves(_mm256_shuffle_epi8(value.0, _mm256_set1_epi32(0x0c08_0400)));
            write_up_to_8(into, _mm_cvtsi128_si64(bytes) as u64, count);
        }
    }

    #[inline(always)]
    unsafe fn load_weights(self, from: *const i8) -> I<VNNI> {
        // SAFETY: the caller vouches for `dot_depth` bytes per lane.
        I(unsafe {
            match VNNI {
                true => from.cast::<__m256i>().read_unaligned(),
                false => _mm256_cvtepi8_epi16(from.cast::<__m128i>().read_unaligned()),
            }
        })
    }

    #[inline(always)]
    unsafe fn load_packed(self, from: *const u8, count: usize) -> I<VNNI> {
        if count >= 32 {
            // SAFETY: the caller vouches for `count` bytes.
            return unsafe { self.load_ints(from.cast(), 8) };
        }
        let mut words = [0; 4];
        // SAFETY: the caller vouches for `count` bytes.
        unsafe {
            for n in 0..4 {
                words[n] = read_up_to_8(from.wrapping_add(8 * n), count.saturating_sub(8 * n));
            }
            self.load_ints(words.as_ptr().cast(), 8)
        }
    }

    #[inline(always)]
    unsafe fn store_packed<const PARTS: usize>(
        self,
        into: *mut u8,
        I(bytes): I<VNNI>,
        part: usize,
        count: usize,
    ) {
        // SAFETY: the caller vouches for `count` bytes.
        unsafe {
            let low = _mm256_castsi256_si128(bytes);
            let high = _mm256_extracti128_si256::<1>(bytes);
            let half = if 2 * part < PARTS { low } else { high };
            match PARTS {
                1 if count >= 32 => into.cast::<__m256i>().write_unaligned(bytes),
                2 if count >= 16 => into.cast::<__m128i>().write_unaligned(half),
                4 if count >= 8 => {
                    let word = if part.is_multiple_of(2) {
                        _mm_cvtsi128_si64(half)
                    } else {
                        _mm_extract_epi64::<1>(half)
                    };
                    into.cast::<i64>().write_unaligned(word);
                }
                _ => write_some(
                    into,
                    &core::mem::transmute::<__m256i, [u64; 4]>(bytes),
                    part * 4 / PARTS,
                    count,
                ),
            }
        }
    }
}

/// Writes `count` bytes from word `first` on. It is rare, so it stays out of the loops that call
/// it.
#[inline(never)]
unsafe fn write_some(into: *mut u8, words: &[u64; 4], first: usize, count: usize) {
    for n in 0..count.div_ceil(8) {
        // SAFETY: the caller vouches for `count` bytes.
        unsafe { write_up_to_8(into.add(8 * n), words[first + n], count - 8 * n) };
    }
}

/// The first two lanes of each half, alternately.
#[inline(always)]
unsafe fn interleave_halves(value: __m256i) -> __m128i {
    // SAFETY: the caller has AVX2.
    unsafe {
        _mm_unpacklo_epi32(
            _mm256_castsi256_si128(value),
            _mm256_extracti128_si256::<1>(value),
        )
    }
}

operators!(impl<const VNNI: bool> F<VNNI>: Add add _mm256_add_ps, Sub sub _mm256_sub_ps, Mul mul _mm256_mul_ps, Div div _mm256_div_ps);

impl<const VNNI: bool> Floats for F<VNNI> {
    type Ints = I<VNNI>;

    methods! {
        mul_add(self, factor: F<VNNI>, addend: F<VNNI>) -> F<VNNI> = F(_mm256_fmadd_ps(self.0, factor.0, addend.0));
        at_least(self, bound: F<VNNI>) -> F<VNNI> = F(_mm256_max_ps(bound.0, self.0));
        at_most(self, bound: F<VNNI>) -> F<VNNI> = F(_mm256_min_ps(bound.0, self.0));
        if_less(self, other: F<VNNI>, then: F<VNNI>, otherwise: F<VNNI>) -> F<VNNI> =
            F(_mm256_blendv_ps(otherwise.0, then.0, _mm256_cmp_ps::<_CMP_LT_OQ>(self.0, other.0)));
        if_equal(self, other: F<VNNI>, then: F<VNNI>, otherwise: F<VNNI>) -> F<VNNI> =
            F(_mm256_blendv_ps(otherwise.0, then.0, _mm256_cmp_ps::<_CMP_EQ_OQ>(self.0, other.0)));
        sqrt(self) -> F<VNNI> = F(_mm256_sqrt_ps(self.0));
        round(self) -> I<VNNI> = I(_mm256_cvtps_epi32(self.0));
        truncate(self) -> I<VNNI> = I(_mm256_cvttps_epi32(self.0));
        as_ints(self) -> I<VNNI> = I(_mm256_castps_si256(self.0));
    }
}

operators!(impl<const VNNI: bool> I<VNNI>: Add add _mm256_add_epi32, Sub sub _mm256_sub_epi32, Mul mul _mm256_mullo_epi32);
operators!(impl<const VNNI: bool> I<VNNI>: BitAnd bitand _mm256_and_si256, BitOr bitor _mm256_or_si256, BitXor bitxor _mm256_xor_si256);
operators!(impl<const VNNI: bool> I<VNNI>: Shl shl _mm256_sllv_epi32, Shr shr _mm256_srav_epi32);

impl<const VNNI: bool> I<VNNI> {
    methods! {
        odd_lanes(self) -> __m256i = _mm256_shuffle_epi32::<0xf5>(self.0);
        nudged_products(self, factor: I<VNNI>) -> [__m256i; 2] = [
            _mm256_add_epi64(_mm256_mul_epi32(self.0, factor.0), _mm256_set1_epi64x(1 << 30)),
            _mm256_add_epi64(_mm256_mul_epi32(self.odd_lanes(), factor.odd_lanes()), _mm256_set1_epi64x(1 << 30)),
        ];
    }
}

impl<const VNNI: bool> Ints for I<VNNI> {
    type Floats = F<VNNI>;

    methods! {
        min(self, other: I<VNNI>) -> I<VNNI> = I(_mm256_min_epi32(self.0, other.0));
        max(self, other: I<VNNI>) -> I<VNNI> = I(_mm256_max_epi32(self.0, other.0));
        max_bytes(self, other: I<VNNI>) -> I<VNNI> = I(_mm256_max_epu8(self.0, other.0));
        mul_q31(self, factor: I<VNNI>) -> I<VNNI> = {
            let [even, odd] = self.nudged_products(factor);
            I(_mm256_blend_epi32::<0xaa>(_mm256_srli_epi64::<31>(even), _mm256_add_epi64(odd, odd)))
        };
        mul_q32(self, factor: I<VNNI>) -> I<VNNI> = {
            let [even, odd] = self.nudged_products(factor);
            I(_mm256_blend_epi32::<0xaa>(Self(even).odd_lanes(), odd))
        };
        dot(self, activations: I<VNNI>, weights: I<VNNI>) -> I<VNNI> =
            I(match VNNI {
                true => _mm256_dpbusd_avx_epi32(self.0, activations.0, weights.0),
                false => _mm256_add_epi32(self.0, _mm256_madd_epi16(activations.0, weights.0)),
            });
        total(self) -> i32 = core::mem::transmute::<__m256i, [i32; 8]>(self.0).into_iter().fold(0, i32::wrapping_add);
        any_negative(self) -> bool = _mm256_movemask_ps(self.as_floats().0) != 0;
        to_floats(self) -> F<VNNI> = F(_mm256_cvtepi32_ps(self.0));
        as_floats(self) -> F<VNNI> = F(_mm256_castsi256_ps(self.0));
    }
}

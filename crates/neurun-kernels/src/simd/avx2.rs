//! AVX2 with FMA.

use core::arch::x86_64::*;

use super::partial::{read_up_to_8, write_up_to_8};
use super::{Floats, Ints, Simd, methods, operators};
use crate::{ByteOutput, Target};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Avx2(());

#[derive(Clone, Copy)]
pub(crate) struct F(__m256);

#[derive(Clone, Copy)]
pub(crate) struct I(__m256i);

impl Avx2 {
    #[inline]
    pub(crate) fn detect() -> Option<Self> {
        cpufeatures::new!(features, "avx2", "fma", "f16c");
        features::get().then_some(Self(()))
    }

    methods! {
        first(self, count: usize) -> __m256i =
            _mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
    }
}

impl Simd for Avx2 {
    const TARGET: Target = Target::Avx2;
    const FUSES: bool = true;
    type F = F;
    type I = I;

    #[inline(always)]
    fn enable<R>(self, work: impl FnOnce() -> R) -> R {
        #[inline(never)]
        #[target_feature(enable = "avx2,fma,f16c")]
        fn enabled<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: `self` exists, so the processor has the instructions.
        unsafe { enabled(work) }
    }

    #[inline(always)]
    unsafe fn load_shorts(self, from: *const u16) -> I {
        // SAFETY: the caller vouches for a vector of them.
        I(unsafe { _mm256_cvtepu16_epi32(from.cast::<__m128i>().read_unaligned()) })
    }

    #[inline(always)]
    unsafe fn load_halves(self, from: *const u16) -> F {
        // SAFETY: likewise.
        F(unsafe { _mm256_cvtph_ps(from.cast::<__m128i>().read_unaligned()) })
    }

    methods! {
        int(self, value: i32) -> I = I(_mm256_set1_epi32(value));
        exchange(self, value: I, distance: usize) -> I =
            I(_mm256_permutevar8x32_epi32(value.0, (I(_mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7)) ^ self.int(distance as i32)).0));
        prefetch_near(self, address: *const u8) -> () = _mm_prefetch::<_MM_HINT_T0>(address.cast());
        prefetch(self, address: *const u8) -> () = _mm_prefetch::<_MM_HINT_T1>(address.cast());
        narrow(self, values: [I; 4], output: ByteOutput) -> I = {
            let (zero, [min, max, flip]) = output.unsigned();
            let low = _mm256_adds_epi16(_mm256_packs_epi32(values[0].0, values[1].0), _mm256_set1_epi16(zero));
            let high = _mm256_adds_epi16(_mm256_packs_epi32(values[2].0, values[3].0), _mm256_set1_epi16(zero));
            let bytes = _mm256_max_epu8(_mm256_packus_epi16(low, high), _mm256_set1_epi8(min));
            let bytes = _mm256_xor_si256(_mm256_min_epu8(bytes, _mm256_set1_epi8(max)), _mm256_set1_epi8(flip));
            I(_mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)))
        };
    }

    #[inline(always)]
    unsafe fn load_ints(self, from: *const i32, count: usize) -> I {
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
    unsafe fn store_ints(self, into: *mut i32, value: I, count: usize) {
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
    unsafe fn load_bytes(self, from: *const u8, count: usize) -> I {
        // SAFETY: the caller vouches for `count` bytes.
        I(unsafe { _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(read_up_to_8(from, count) as i64)) })
    }

    #[inline(always)]
    unsafe fn store_bytes(self, into: *mut u8, value: I, count: usize) {
        // SAFETY: the caller vouches for `count` bytes.
        unsafe {
            let bytes =
                interleave_halves(_mm256_shuffle_epi8(value.0, _mm256_set1_epi32(0x0c08_0400)));
            write_up_to_8(into, _mm_cvtsi128_si64(bytes) as u64, count);
        }
    }

    #[inline(always)]
    unsafe fn load_weights(self, from: *const i8) -> I {
        // SAFETY: the caller vouches for two bytes per lane.
        I(unsafe { _mm256_cvtepi8_epi16(from.cast::<__m128i>().read_unaligned()) })
    }

    #[inline(always)]
    unsafe fn load_packed(self, from: *const u8, count: usize) -> I {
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
        I(bytes): I,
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

operators!(F: Add add _mm256_add_ps, Sub sub _mm256_sub_ps, Mul mul _mm256_mul_ps, Div div _mm256_div_ps);

impl Floats for F {
    type Ints = I;

    methods! {
        mul_add(self, factor: F, addend: F) -> F = F(_mm256_fmadd_ps(self.0, factor.0, addend.0));
        at_least(self, bound: F) -> F = F(_mm256_max_ps(bound.0, self.0));
        at_most(self, bound: F) -> F = F(_mm256_min_ps(bound.0, self.0));
        if_less(self, other: F, then: F, otherwise: F) -> F =
            F(_mm256_blendv_ps(otherwise.0, then.0, _mm256_cmp_ps::<_CMP_LT_OQ>(self.0, other.0)));
        sqrt(self) -> F = F(_mm256_sqrt_ps(self.0));
        round(self) -> I = I(_mm256_cvtps_epi32(self.0));
        truncate(self) -> I = I(_mm256_cvttps_epi32(self.0));
        as_ints(self) -> I = I(_mm256_castps_si256(self.0));
    }
}

operators!(I: Add add _mm256_add_epi32, Sub sub _mm256_sub_epi32, Mul mul _mm256_mullo_epi32);
operators!(I: BitAnd bitand _mm256_and_si256, BitOr bitor _mm256_or_si256, BitXor bitxor _mm256_xor_si256);
operators!(I: Shl shl _mm256_sllv_epi32, Shr shr _mm256_srav_epi32);

impl I {
    methods! {
        odd_lanes(self) -> __m256i = _mm256_shuffle_epi32::<0xf5>(self.0);
        nudged_products(self, factor: I) -> [__m256i; 2] = [
            _mm256_add_epi64(_mm256_mul_epi32(self.0, factor.0), _mm256_set1_epi64x(1 << 30)),
            _mm256_add_epi64(_mm256_mul_epi32(self.odd_lanes(), factor.odd_lanes()), _mm256_set1_epi64x(1 << 30)),
        ];
    }
}

impl Ints for I {
    type Floats = F;

    methods! {
        min(self, other: I) -> I = I(_mm256_min_epi32(self.0, other.0));
        max(self, other: I) -> I = I(_mm256_max_epi32(self.0, other.0));
        max_bytes(self, other: I) -> I = I(_mm256_max_epu8(self.0, other.0));
        mul_q31(self, factor: I) -> I = {
            let [even, odd] = self.nudged_products(factor);
            I(_mm256_blend_epi32::<0xaa>(_mm256_srli_epi64::<31>(even), _mm256_add_epi64(odd, odd)))
        };
        mul_q32(self, factor: I) -> I = {
            let [even, odd] = self.nudged_products(factor);
            I(_mm256_blend_epi32::<0xaa>(I(even).odd_lanes(), odd))
        };
        dot(self, activations: I, weights: I) -> I =
            I(_mm256_add_epi32(self.0, _mm256_madd_epi16(activations.0, weights.0)));
        total(self) -> i32 = core::mem::transmute::<__m256i, [i32; 8]>(self.0).into_iter().fold(0, i32::wrapping_add);
        any_negative(self) -> bool = _mm256_movemask_ps(self.as_floats().0) != 0;
        to_floats(self) -> F = F(_mm256_cvtepi32_ps(self.0));
        as_floats(self) -> F = F(_mm256_castsi256_ps(self.0));
    }
}

//! AVX-512 with VNNI.

use core::arch::x86_64::*;

use super::detect::Extension;
use super::{Floats, Ints, Simd, methods, operators};
use crate::{ByteOutput, Target};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Avx512(());

#[derive(Clone, Copy)]
pub(crate) struct F(__m512);

#[derive(Clone, Copy)]
pub(crate) struct I(__m512i);

impl Avx512 {
    #[inline]
    pub(crate) fn detect() -> Option<Self> {
        Extension::Avx512.is_present().then_some(Self(()))
    }
}

/// The first `count` lanes or bytes, or all 64.
#[inline(always)]
fn first(count: usize) -> u64 {
    // SAFETY: only code that has the processor's instructions calls this.
    unsafe { _bzhi_u64(u64::MAX, count.min(64) as u32) }
}

/// Rounds toward minus infinity, whatever the thread's mode.
const DOWN: i32 = _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC;

impl Avx512 {
    methods! {
        // The lanes as a square of four by four, transposed.
        across(self, value: __m512i) -> __m512i =
            _mm512_permutexvar_epi32(_mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15), value);
    }
}

impl Simd for Avx512 {
    const TARGET: Target = Target::Avx512;
    const MAX_QUICK_SHIFT: i32 = 14;
    const FUSES: bool = true;
    type F = F;
    type I = I;

    #[inline(always)]
    fn enable<R>(self, work: impl FnOnce() -> R) -> R {
        #[inline(never)]
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx512vnni,bmi2,popcnt")]
        fn enabled<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: `self` exists, so the processor has the instructions.
        unsafe { enabled(work) }
    }

    #[inline(always)]
    unsafe fn load_shorts(self, from: *const u16) -> I {
        // SAFETY: the caller vouches for a vector of them.
        I(unsafe { _mm512_cvtepu16_epi32(from.cast::<__m256i>().read_unaligned()) })
    }

    #[inline(always)]
    unsafe fn load_halves(self, from: *const u16) -> F {
        // SAFETY: likewise.
        F(unsafe { _mm512_cvtph_ps(from.cast::<__m256i>().read_unaligned()) })
    }

    methods! {
        int(self, value: i32) -> I = I(_mm512_set1_epi32(value));
        exchange(self, value: I, distance: usize) -> I = {
            let lanes = I(_mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15));
            I(_mm512_permutexvar_epi32((lanes ^ self.int(distance as i32)).0, value.0))
        };
        times_power_of_two(self, value: F, exponent: F) -> F = F(_mm512_scalef_ps(value.0, exponent.0));
        prefetch_near(self, address: *const u8) -> () = _mm_prefetch::<_MM_HINT_T0>(address.cast());
        prefetch(self, address: *const u8) -> () = _mm_prefetch::<_MM_HINT_T1>(address.cast());
        narrow(self, values: [I; 4], output: ByteOutput) -> I = {
            let (zero, [min, max, flip]) = output.unsigned();
            let low = _mm512_adds_epi16(_mm512_packs_epi32(values[0].0, values[1].0), _mm512_set1_epi16(zero));
            let high = _mm512_adds_epi16(_mm512_packs_epi32(values[2].0, values[3].0), _mm512_set1_epi16(zero));
            let bytes = _mm512_max_epu8(_mm512_packus_epi16(low, high), _mm512_set1_epi8(min));
            I(self.across(_mm512_xor_si512(_mm512_min_epu8(bytes, _mm512_set1_epi8(max)), _mm512_set1_epi8(flip))))
        };
        interleave(self, rows: [I; 4]) -> [I; 4] = {
            let [a, b, c, d] = [self.across(rows[0].0), self.across(rows[1].0), self.across(rows[2].0), self.across(rows[3].0)];
            let low = (_mm512_unpacklo_epi8(a, b), _mm512_unpacklo_epi8(c, d));
            let high = (_mm512_unpackhi_epi8(a, b), _mm512_unpackhi_epi8(c, d));
            [
                I(_mm512_unpacklo_epi16(low.0, low.1)),
                I(_mm512_unpackhi_epi16(low.0, low.1)),
                I(_mm512_unpacklo_epi16(high.0, high.1)),
                I(_mm512_unpackhi_epi16(high.0, high.1)),
            ]
        };
    }

    #[inline(always)]
    unsafe fn store_nonzero(self, F(values): F, I(tags): I, into: (*mut f32, *mut i32)) -> usize {
        // SAFETY: `self` exists, so the processor has the instructions. The caller vouches for a
        // vector of each.
        unsafe {
            let mask = _mm512_cmp_ps_mask::<_CMP_NEQ_UQ>(values, _mm512_setzero_ps());
            self.store(into.0, F(_mm512_maskz_compress_ps(mask, values)), 16);
            self.store_ints(into.1, I(_mm512_maskz_compress_epi32(mask, tags)), 16);
            mask.count_ones() as usize
        }
    }

    /// Without VBMI only pairs of bytes can be picked, so the table is read as 128 of those.
    #[inline(always)]
    unsafe fn look_up(self, table: &[u8; 256], from: *const u8, into: *mut u8, len: usize) {
        // SAFETY: `self` exists, so the processor has the instructions. The caller vouches for the
        // bytes.
        unsafe {
            let [a, b, c, d] = table.as_ptr().cast::<[__m512i; 4]>().read_unaligned();
            self.for_packed(
                len,
                #[inline(always)]
                |at, count| {
                    let bytes = self.load_packed(from.add(at), count).0;
                    let mut found = [bytes, _mm512_srli_epi16::<8>(bytes)];
                    for (half, index) in found.iter_mut().enumerate() {
                        let pair = _mm512_srli_epi16::<1>(*index);
                        let low = _mm512_permutex2var_epi16(a, pair, b);
                        let high = _mm512_permutex2var_epi16(c, pair, d);
                        let pair = _mm512_mask_blend_epi16(
                            _mm512_test_epi16_mask(*index, _mm512_set1_epi16(128)),
                            low,
                            high,
                        );
                        let is_odd = _mm512_test_epi16_mask(*index, _mm512_set1_epi16(1));
                        // The entry goes to the half that its index came from.
                        *index = match half {
                            0 => _mm512_mask_srli_epi16::<8>(pair, is_odd, pair),
                            _ => _mm512_mask_slli_epi16::<8>(pair, !is_odd, pair),
                        };
                    }
                    let bytes = _mm512_mask_blend_epi8(0xaaaa_aaaa_aaaa_aaaa, found[0], found[1]);
                    self.store_packed::<1>(into.add(at), I(bytes), 0, count);
                },
            );
        }
    }

    /// LiteRT's two roundings come to `floor(x * m + 1/2 + d)`, where `d` is `2^-(shift + 1)` with
    /// the sign of `x`. The factor is cut at 2^-24 into two floats. The product with the upper one
    /// is a multiple of that unit, so rounding the rest of the sum down to a finer one leaves the
    /// floor as it is.
    #[inline(always)]
    fn prepare_rescale(self, mantissa: I, shift: I) -> [I; 4] {
        let power = |exponent: I| ((self.int(127) - exponent) << self.int(23)).as_floats();
        let cut = shift + self.int(7);
        let half = self.float(0.5);
        let upper = mantissa >> cut;
        let lower = (mantissa - (upper << cut)).to_floats() * power(shift + self.int(31));
        let nudge = power(shift + self.int(1));
        [
            (upper.to_floats() * power(self.int(24))).as_ints(),
            lower.as_ints(),
            (half + nudge).as_ints(),
            (half - nudge).as_ints(),
        ]
    }

    #[inline(always)]
    fn rescale<const SIGNED: bool>(self, x: I, &[upper, lower, above, below]: &[I; 4]) -> I {
        // SAFETY: `self` exists, so the processor has the instructions.
        unsafe {
            let offset = if SIGNED {
                I(_mm512_mask_blend_epi32(
                    _mm512_movepi32_mask(x.0),
                    above.0,
                    below.0,
                ))
            } else {
                above
            };
            let rest = _mm512_fmadd_round_ps::<DOWN>(
                x.to_floats().0,
                lower.as_floats().0,
                offset.as_floats().0,
            );
            I(_mm512_cvt_roundps_epi32::<DOWN>(_mm512_fmadd_round_ps::<
                DOWN,
            >(
                x.to_floats().0,
                upper.as_floats().0,
                rest,
            )))
        }
    }

    // A mask costs nothing here, and the compiler drops one that is known to be full.
    #[inline(always)]
    unsafe fn load_ints(self, from: *const i32, count: usize) -> I {
        // SAFETY: the caller vouches for `count` lanes, and the mask keeps to them.
        I(unsafe { _mm512_maskz_loadu_epi32(first(count) as u16, from) })
    }

    #[inline(always)]
    unsafe fn store_ints(self, into: *mut i32, value: I, count: usize) {
        // SAFETY: as for loading.
        unsafe { _mm512_mask_storeu_epi32(into, first(count) as u16, value.0) }
    }

    #[inline(always)]
    unsafe fn load_bytes(self, from: *const u8, count: usize) -> I {
        // SAFETY: the caller vouches for `count` bytes, and the mask keeps to them.
        I(unsafe { _mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8(first(count) as u16, from.cast())) })
    }

    #[inline(always)]
    unsafe fn store_bytes(self, into: *mut u8, value: I, count: usize) {
        // SAFETY: as for loading.
        unsafe {
            // Given a constant mask of one byte, Rust 1.95's LLVM stores the whole lane.
            if count == 1 {
                return into.write(_mm_cvtsi128_si32(_mm512_castsi512_si128(value.0)) as u8);
            }
            _mm_mask_storeu_epi8(
                into.cast(),
                first(count) as u16,
                _mm512_cvtepi32_epi8(value.0),
            )
        }
    }

    #[inline(always)]
    unsafe fn load_packed(self, from: *const u8, count: usize) -> I {
        // SAFETY: the caller vouches for `count` bytes, and the mask keeps to them.
        I(unsafe { _mm512_maskz_loadu_epi8(first(count), from.cast()) })
    }

    #[inline(always)]
    unsafe fn store_packed<const PARTS: usize>(
        self,
        into: *mut u8,
        I(bytes): I,
        part: usize,
        count: usize,
    ) {
        let into = into.cast();
        let mask = first(count);
        // SAFETY: as for loading.
        unsafe {
            match (PARTS, part) {
                (1, _) => _mm512_mask_storeu_epi8(into, mask, bytes),
                (2, 0) => _mm256_mask_storeu_epi8(into, mask as u32, _mm512_castsi512_si256(bytes)),
                (2, _) => _mm256_mask_storeu_epi8(
                    into,
                    mask as u32,
                    _mm512_extracti64x4_epi64::<1>(bytes),
                ),
                (_, 0) => _mm_mask_storeu_epi8(into, mask as u16, _mm512_castsi512_si128(bytes)),
                (_, 1) => {
                    _mm_mask_storeu_epi8(into, mask as u16, _mm512_extracti32x4_epi32::<1>(bytes))
                }
                (_, 2) => {
                    _mm_mask_storeu_epi8(into, mask as u16, _mm512_extracti32x4_epi32::<2>(bytes))
                }
                _ => _mm_mask_storeu_epi8(into, mask as u16, _mm512_extracti32x4_epi32::<3>(bytes)),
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
        if_equal(self, other: F, then: F, otherwise: F) -> F =
            F(_mm512_mask_blend_ps(_mm512_cmp_ps_mask::<_CMP_EQ_OQ>(self.0, other.0), otherwise.0, then.0));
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
        total(self) -> i32 = _mm512_reduce_add_epi32(self.0);
        any_negative(self) -> bool = _mm512_movepi32_mask(self.0) != 0;
        to_floats(self) -> F = F(_mm512_cvtepi32_ps(self.0));
        as_floats(self) -> F = F(_mm512_castsi512_ps(self.0));
    }
}

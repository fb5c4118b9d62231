//! A tile's step on an instruction set that multiplies matrices: two pixels by two filters by eight
//! bytes.
//!
//! Of two neighbouring rows of accumulators, the first then has both pixels' first two filters of
//! each vector, and the second their last two.

use crate::simd::Simd;

/// Takes accumulators from their usual order to that one, or back, if the instruction set has such
/// steps.
#[inline(always)]
pub(super) fn swap<S: Simd, const MR: usize, const NV: usize>(
    s: S,
    accumulators: &mut [[S::I; NV]; MR],
) {
    if const { S::TARGET.tile_depth() == 8 } {
        unrolled!(pair in 0..MR / 2, {
            for v in 0..NV {
                [accumulators[2 * pair][v], accumulators[2 * pair + 1][v]] = s.zip_halves(accumulators[2 * pair][v], accumulators[2 * pair + 1][v]);
            }
        });
    }
}

/// Adds the products of the eight bytes at `offset` from each input with those of each filter. `MR`
/// is even.
#[inline(always)]
pub(super) unsafe fn step<S: Simd, T, const MR: usize, const NV: usize>(
    s: S,
    accumulators: &mut [[S::I; NV]; MR],
    inputs: &[*const T; MR],
    offset: usize,
    packed: *const u8,
) {
    let mut pixels = [s.int(0); 4];
    // SAFETY: the caller vouches for the inputs, and for two vectors of weights for each column of
    // accumulators.
    unsafe {
        unrolled!(pair in 0..MR / 2, {
            let bytes = |r: usize| inputs[r].add(offset).cast::<u64>().read_unaligned();
            pixels[pair] = s.load_ints([bytes(2 * pair), bytes(2 * pair + 1)].as_ptr().cast(), S::LANES);
        });
        unrolled!(v in 0..NV, {
            for half in 0..2 {
                let filters = s.load_ints(packed.cast::<i32>().add((2 * v + half) * S::LANES), S::LANES);
                for pair in 0..MR / 2 {
                    accumulators[2 * pair + half][v] = s.multiply_matrices(accumulators[2 * pair + half][v], pixels[pair], filters);
                }
            }
        });
    }
}

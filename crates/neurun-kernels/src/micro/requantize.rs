//! From sums to bytes, one at a time and without `f64`.

use crate::simd::ROUNDER;
use crate::{ByteOutput, Clause, Multiplier, Requantize, Rescale, fixed};

/// The last stage of a microcontroller's kernel. Its table has two `i32` for each channel, or for
/// all: a [`Multiplier`], or the bits of the `f64` or `f32` that [`Rescale`] names.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct MicroRequantize {
    /// It gives bytes.
    pub requantize: Requantize,
    /// Else the table has one entry.
    pub per_channel: bool,
    /// Whether the multipliers are as [`MicroRequantize::quick`] gives them.
    pub is_quick: bool,
}

impl MicroRequantize {
    /// The table's entry for a factor below a quarter, as nearly all are: the mantissa doubled,
    /// less 2^32, and all but one bit of the shift.
    pub fn quick(Multiplier { mantissa, exponent }: Multiplier) -> Option<[i32; 2]> {
        match (mantissa, exponent) {
            (0, _) => Some([i32::MIN, 31]),
            (0x4000_0000.., ..=-2) => Some([mantissa << 1, -exponent - 1]),
            _ => None,
        }
    }

    /// The clause for the table, whose shifts are not checked.
    pub(super) fn scales(&self, channels: usize) -> Clause {
        Clause::ints(2 * if self.per_channel { channels } else { 1 }).trusted()
    }

    /// Writes the channels from `first` on of the pixel at `y`. There is at least one sum.
    #[inline(never)]
    pub(super) unsafe fn write(
        &self,
        sums: &[i32],
        table: *const [i32; 2],
        first: usize,
        y: *mut u8,
    ) {
        let Requantize {
            rescale,
            output:
                ByteOutput {
                    zero_point,
                    min,
                    max,
                },
        } = self.requantize;
        let step = usize::from(self.per_channel);
        // SAFETY: the caller vouches for the channels, in the table and in the pixel.
        unsafe {
            let mut entry = table.add(first * step);
            let mut y = y.add(first);
            macro_rules! each {
                (|$sum:ident, $entry:pat_param| $stored:expr) => {
                    for &$sum in sums {
                        let $entry = *entry;
                        *y = $stored as u8;
                        entry = entry.add(step);
                        y = y.add(1);
                    }
                };
            }
            let nudge = 2 * zero_point + 1;
            let quick = |sum: i32, [factor, shift]: [i32; 2]| {
                core::hint::assert_unchecked((0..32).contains(&shift));
                let high = (((i64::from(sum) << 32) + (1 << 31))
                    .wrapping_add(i64::from(sum) * i64::from(factor))
                    >> 32) as i32;
                (((high + (high >> 31)) >> shift) + nudge) >> 1
            };
            match self.is_quick {
                // These bounds take one instruction.
                true if (min, max) == (-128, 127) => {
                    each!(|sum, entry| quick(sum, entry).clamp(-128, 127))
                }
                true => each!(|sum, entry| quick(sum, entry).max(min).min(max)),
                false => each!(|sum, entry| {
                    rescaled(rescale, sum, entry)
                        .max(min - zero_point)
                        .min(max - zero_point)
                        + zero_point
                }),
            }
        }
    }
}

fn rescaled(rescale: Rescale, sum: i32, [low, high]: [i32; 2]) -> i32 {
    match rescale {
        Rescale::FixedPoint => Multiplier {
            mantissa: low,
            exponent: high,
        }
        .apply(sum),
        Rescale::HalfAway => {
            fixed::scale_half_away(sum, u64::from(high as u32) << 32 | u64::from(low as u32))
        }
        _ => {
            // Far from zero this is no longer the nearest integer, but it stays as far.
            let bits = (sum as f32 * f32::from_bits(low as u32) + ROUNDER).to_bits() as i32;
            bits.max(0) - ROUNDER.to_bits() as i32
        }
    }
}

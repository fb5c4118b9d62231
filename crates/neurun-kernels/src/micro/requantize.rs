//! From sums to stored values, without `f64`.

use super::loops::Loops;
use crate::{ByteOutput, Clause, Input, Multiplier, Output, Target, fixed};

/// How a sum is brought to the output's scale, and what its entry in the table then holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub enum MicroRule {
    /// As [`Multiplier::apply`], with an entry from [`MicroRequantize::quick`].
    RoundTwice,
    /// By such an entry too, but with one rounding, half up.
    RoundOnce,
    /// By an `f32`, rounding half to even. Its bits come first.
    HalfEven,
    /// By any [`Multiplier`], slowly.
    FixedPoint,
    /// By an `f64`, slowly, rounding half away from zero. Its low bits come first.
    HalfAway,
    /// Not at all, and there is no table.
    Unscaled,
    /// Likewise, and the output is the `i32` sums themselves.
    Sums,
}

/// The last stage of a microcontroller's kernel.
///
/// Its table has an entry of two `i32` for each channel, or one for all. The last comes
/// [`SPARE_ENTRIES`](Self::SPARE_ENTRIES) more times, for a vector to read.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct MicroRequantize {
    pub rule: MicroRule,
    pub per_channel: bool,
    /// 1 or 2, and 4 for sums.
    pub element_bytes: u8,
    pub output: ByteOutput,
}

impl MicroRequantize {
    /// See the type.
    pub const SPARE_ENTRIES: usize = 3;

    /// That which gives the sums.
    pub const SUMS: Self = Self {
        rule: MicroRule::Sums,
        per_channel: false,
        element_bytes: 4,
        output: ByteOutput {
            zero_point: 0,
            min: 0,
            max: 0,
        },
    };

    /// The entry for a factor below a quarter, as nearly all are.
    pub fn quick(target: Target, multiplier: Multiplier) -> Option<[i32; 2]> {
        // It rounds every sum to zero.
        const LEAST: Multiplier = Multiplier {
            mantissa: 1 << 30,
            exponent: -32,
        };
        match (multiplier.mantissa, multiplier.exponent) {
            (0, _) => Some(Self::encode(target, LEAST)),
            (0x4000_0000.., -31..=-2) => Some(Self::encode(target, multiplier)),
            _ => None,
        }
    }

    /// Scalar loops take the mantissa doubled, less 2^32, and all but one bit of the shift.
    pub(super) fn encode(
        target: Target,
        Multiplier { mantissa, exponent }: Multiplier,
    ) -> [i32; 2] {
        match target {
            Target::Helium => [mantissa, exponent],
            _ => [mantissa << 1, -exponent - 1],
        }
    }

    /// The clause for the table, whose shifts are not checked.
    pub(super) fn scales(&self, channels: usize) -> Clause {
        let entries = match self.rule {
            MicroRule::Unscaled | MicroRule::Sums => return Clause::ints(0),
            _ if self.per_channel => channels,
            _ => 1,
        };
        Clause::ints(2 * (entries + Self::SPARE_ENTRIES)).trusted()
    }

    pub(super) fn result(&self, count: usize) -> Clause {
        Clause::sized(self.element_bytes.into(), count)
    }

    /// The clause for sums to start from.
    pub(super) fn carried(&self, count: usize) -> Clause {
        Clause::ints(count)
            .optional()
            .overwritable_if(self.rule == MicroRule::Sums)
    }

    /// The entries from one to the next channel's.
    #[inline(always)]
    pub(super) fn step(&self) -> usize {
        self.per_channel.into()
    }

    #[inline(always)]
    pub(super) fn entries(&self, table: Input, channel: usize) -> *const [i32; 2] {
        table
            .start::<[i32; 2]>()
            .wrapping_add(channel * self.step())
    }

    #[inline(always)]
    pub(super) fn place(&self, y: Output, element: usize) -> *mut u8 {
        y.start::<u8>()
            .wrapping_add(element * usize::from(self.element_bytes))
    }

    /// Writes `len` sums, of which there is at least one, and may change them.
    #[inline(always)]
    pub(super) unsafe fn write<L: Loops>(
        &self,
        sums: *mut i32,
        len: usize,
        entries: *const [i32; 2],
        y: *mut u8,
    ) {
        // SAFETY: the caller vouches for the sums, their entries and their places.
        unsafe {
            match self.rule {
                MicroRule::FixedPoint | MicroRule::HalfAway | MicroRule::Sums => {
                    self.write_slowly::<L>(sums, len, entries, y)
                }
                _ => L::requantize(self, sums, len, entries, y),
            }
        }
    }

    #[inline(never)]
    unsafe fn write_slowly<L: Loops>(
        &self,
        sums: *mut i32,
        len: usize,
        entries: *const [i32; 2],
        y: *mut u8,
    ) {
        // SAFETY: the caller's promise is passed on.
        unsafe {
            if self.rule == MicroRule::Sums {
                return sums.copy_to_nonoverlapping(y.cast(), len);
            }
            for n in 0..len {
                let [first, second] = *entries.add(n * self.step());
                let sum = *sums.add(n);
                let steps = if self.rule == MicroRule::FixedPoint {
                    Multiplier {
                        mantissa: first,
                        exponent: second,
                    }
                    .apply(sum)
                } else {
                    fixed::scale_half_away(
                        sum,
                        u64::from(second as u32) << 32 | u64::from(first as u32),
                    )
                };
                // That leaves room for the zero point.
                *sums.add(n) = steps.clamp(-1 << 20, (1 << 20) - 1);
            }
            L::requantize(
                &Self {
                    rule: MicroRule::Unscaled,
                    ..*self
                },
                sums,
                len,
                entries,
                y,
            );
        }
    }
}

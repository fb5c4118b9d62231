//! From sums to stored values, without `f64`.

use super::loops::Loops;
use crate::{ByteOutput, Clause, Input, Multiplier, Output, Target, fixed};

/// How a sum is brought to the output's scale, and what its entry in the table then holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

impl MicroRule {
    /// The one at this position, as a generator prints it. Which rule a layer has depends on its
    /// weights, and an image of those can carry only numbers.
    pub const fn numbered(number: u8) -> Self {
        match number {
            0 => Self::RoundTwice,
            1 => Self::RoundOnce,
            2 => Self::HalfEven,
            3 => Self::FixedPoint,
            4 => Self::HalfAway,
            5 => Self::Unscaled,
            _ => Self::Sums,
        }
    }
}

#[cfg(feature = "serde")]
impl serde::Serialize for MicroRule {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_newtype_struct("MicroRule::numbered", &(*self as u8))
    }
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

    /// The block that is `len` sums of one pixel, from `channel` on. They go to element `at` of `y`.
    #[inline(always)]
    pub(super) fn block(
        &self,
        sums: *mut i32,
        len: usize,
        table: Input,
        channel: usize,
        y: Output,
        at: usize,
    ) -> Block {
        Block {
            sums,
            len,
            entries: table
                .start::<[i32; 2]>()
                .wrapping_add(channel * self.step()),
            y: y.start::<u8>()
                .wrapping_add(at * usize::from(self.element_bytes)),
            pixels: 1,
            strides: [0; 2],
        }
    }

    /// Writes the sums, and may change them.
    #[inline(always)]
    pub(super) unsafe fn write<L: Loops>(&self, block: &Block) {
        // SAFETY: the caller vouches for the sums, their entries and their places.
        unsafe {
            match self.rule {
                MicroRule::FixedPoint | MicroRule::HalfAway | MicroRule::Sums => {
                    self.write_slowly::<L>(block)
                }
                _ => L::requantize(self, block),
            }
        }
    }

    #[inline(never)]
    unsafe fn write_slowly<L: Loops>(&self, block: &Block) {
        // SAFETY: the caller's promise is passed on.
        unsafe {
            if self.rule == MicroRule::Sums {
                return block.for_pixels(|sums, y: *mut i32| {
                    L::copy(sums.cast(), y.cast(), block.len * size_of::<i32>())
                });
            }
            block.for_pixels(|sums, _: *mut u8| {
                for n in 0..block.len {
                    let steps =
                        self.rescale_slowly(*sums.add(n), *block.entries.add(n * self.step()));
                    // That leaves room for the zero point.
                    *sums.add(n) = steps.clamp(-1 << 20, (1 << 20) - 1);
                }
            });
            L::requantize(
                &Self {
                    rule: MicroRule::Unscaled,
                    ..*self
                },
                block,
            );
        }
    }

    #[inline(always)]
    fn rescale_slowly(&self, sum: i32, [first, second]: [i32; 2]) -> i32 {
        match self.rule {
            MicroRule::FixedPoint => Multiplier {
                mantissa: first,
                exponent: second,
            }
            .apply(sum),
            _ => fixed::scale_half_away(
                sum,
                u64::from(second as u32) << 32 | u64::from(first as u32),
            ),
        }
    }
}

/// The sums of the same channels of a few pixels, and where they go. It is not empty.
#[derive(Clone, Copy)]
pub(super) struct Block {
    sums: *mut i32,
    pub(super) len: usize,
    pub(super) entries: *const [i32; 2],
    y: *mut u8,
    pixels: usize,
    /// The elements from one pixel to the next, among the sums and in the output.
    strides: [usize; 2],
}

impl Block {
    #[inline(always)]
    pub(super) fn of_pixels(self, pixels: usize, strides: [usize; 2]) -> Self {
        Self {
            pixels,
            strides,
            ..self
        }
    }

    /// Visits each pixel's sums and their place.
    #[inline(always)]
    pub(super) fn for_pixels<Y>(&self, mut visit: impl FnMut(*mut i32, *mut Y)) {
        let mut sums = self.sums;
        let mut y = self.y.cast::<Y>();
        for _ in 0..self.pixels {
            visit(sums, y);
            sums = sums.wrapping_add(self.strides[0]);
            y = y.wrapping_add(self.strides[1]);
        }
    }
}

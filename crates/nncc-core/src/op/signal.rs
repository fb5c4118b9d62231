//! The stages of an audio front end in fixed point, whose roundings are those of TensorFlow Lite
//! Micro.

use serde::{Deserialize, Serialize};

use super::Operands;
use crate::error::ensure;
use crate::{Result, Shape};

/// One stage. A complex number is two neighbours on the last axis, with the real part first.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[allow(missing_docs)]
pub enum Signal {
    /// `(x, weights)`: each int16 row times the weights, shifted right and saturated.
    Window { shift: u32 },
    /// `(x) -> (y, bits)`: int16 shifted left as far as its peak allows, and that int32 count.
    AutoScale,
    /// `(x)`: the first `length / 2 + 1` bins of each int16 row, which zeros fill up to `length`.
    /// They are divided by the length.
    Rfft { length: usize },
    /// `(bins)`: the rows that have these bins, again divided by the length.
    Irfft { length: usize },
    /// `(bins)`: the uint32 squared magnitudes from `start` to before `end`, and zeros elsewhere.
    Energy { start: usize, end: usize },
    /// `(energies, falling, rising, first bins, first weights, widths)`: uint64 sums under
    /// triangular filters. The last three describe `channels + 1` bands. Channel `n` weighs band
    /// `n` by `rising` and the next by `falling`.
    FilterBank { channels: usize },
    /// `(x, bits)`: the nearest uint32 to the root of each uint64, shifted right.
    SquareRoot,
    /// `(x, noise) -> (y, noise)`, all uint32.
    SpectralSubtraction(SpectralSubtraction),
    /// `(x, noise, gains)`: per-channel automatic gain control. Each uint32 is multiplied by a
    /// function of its noise, which the int16 table describes, shifted right and compressed.
    Pcan { shift: u32 },
    /// `(x)`: `scale * ln(x << shift)` of each uint32, as int16.
    Log { shift: u32, scale: u32 },
    /// `(frames, tail) -> (samples, tail)`: the sum of `[rows, frames, size]`, where each frame
    /// starts `step` after the one before. The tail, `[rows, size]`, has the unfinished sums.
    OverlapAdd { step: usize },
}

/// Follows each channel's noise with a low-pass filter, and subtracts it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SpectralSubtraction {
    /// The weight of the input in the new noise, for even and for odd channels.
    pub attack: [u32; 2],
    /// The weight of the old noise, likewise.
    pub decay: [u32; 2],
    /// The share of the input that always remains.
    pub floor: u32,
    /// The fractional bits of those three.
    pub weight_bits: u32,
    /// The fractional bits of the noise.
    pub noise_bits: u32,
    /// Whether the noise drops at once to an input that is below it.
    pub clamps: bool,
}

impl Signal {
    /// The entries in the table of [`Pcan`](Self::Pcan).
    pub const GAINS: usize = 125;

    /// The longest transform.
    pub const MAX_LENGTH: usize = 1 << 16;

    pub(super) fn inputs(self) -> usize {
        match self {
            Self::AutoScale | Self::Rfft { .. } | Self::Irfft { .. } => 1,
            Self::Energy { .. } | Self::Log { .. } => 1,
            Self::Window { .. } | Self::SquareRoot => 2,
            Self::SpectralSubtraction(_) | Self::OverlapAdd { .. } => 2,
            Self::Pcan { .. } => 3,
            Self::FilterBank { .. } => 6,
        }
    }

    pub(super) fn outputs(self) -> usize {
        match self {
            Self::AutoScale | Self::SpectralSubtraction(_) | Self::OverlapAdd { .. } => 2,
            _ => 1,
        }
    }

    pub(super) fn rank(self, input: Option<usize>, output: usize) -> Option<usize> {
        match self {
            Self::AutoScale if output == 1 => Some(0),
            Self::OverlapAdd { .. } => Some(2),
            _ => input,
        }
    }

    pub(super) fn infer(self, inputs: Operands<'_>) -> Result<Vec<Shape>> {
        self.check_options()?;
        let x = inputs.shape(0);
        ensure!(
            x.rank() > 0 && x.count() > 0,
            "expected a signal, found the shape {x}"
        );
        let len = x[x.rank() - 1];
        let with_len = |len: usize| Shape::new([&x[..x.rank() - 1], &[len]].concat());
        let count = |n: usize| inputs.shape(n).count();
        let expect = |n: usize, role: &str, expected: usize| {
            ensure!(
                count(n) == expected,
                "expected {expected} {role}, found {}",
                count(n)
            );
            Ok(())
        };
        let expect_vector = || {
            ensure!(x.rank() == 1, "expected a vector, found the shape {x}");
            Ok(())
        };
        Ok(match self {
            Self::Window { .. } => {
                expect(1, "weights", len)?;
                vec![x.clone()]
            }
            Self::AutoScale => vec![x.clone(), Shape::default()],
            Self::Rfft { length } => {
                ensure!(len <= length, "{len} samples exceed the length, {length}");
                vec![with_len(length + 2)?]
            }
            Self::Irfft { length } => {
                ensure!(
                    len == length + 2,
                    "{len} parts of bins do not suit the length {length}"
                );
                vec![with_len(length)?]
            }
            Self::Energy { start, end } => {
                expect_vector()?;
                ensure!(
                    len.is_multiple_of(2) && start <= end && end <= len / 2,
                    "{len} parts do not make the bins {start}..{end}"
                );
                vec![with_len(len / 2)?]
            }
            Self::FilterBank { channels } => {
                expect_vector()?;
                expect(2, "rising weights", count(1))?;
                for n in 3..6 {
                    expect(n, "bands", channels.saturating_add(1))?;
                }
                vec![with_len(channels)?]
            }
            Self::SquareRoot => {
                expect(1, "count of bits", 1)?;
                vec![x.clone()]
            }
            Self::SpectralSubtraction(_) => {
                expect_vector()?;
                expect(1, "levels of noise", len)?;
                vec![x.clone(); 2]
            }
            Self::Pcan { .. } => {
                expect(1, "levels of noise", x.count())?;
                expect(2, "gains", Self::GAINS)?;
                vec![x.clone()]
            }
            Self::Log { .. } => vec![x.clone()],
            Self::OverlapAdd { step } => {
                ensure!(
                    x.rank() == 3 && (1..=len).contains(&step),
                    "the frames {x} cannot overlap at a step of {step}"
                );
                expect(1, "unfinished sums", x[0] * len)?;
                vec![Shape::new([x[0], x[1] * step])?, Shape::new([x[0], len])?]
            }
        })
    }

    fn check_options(self) -> Result<()> {
        let below = |shift: u32, bits: u32| {
            ensure!(shift < bits, "cannot shift {bits} bits by {shift}");
            Ok(())
        };
        match self {
            Self::Window { shift } | Self::Log { shift, .. } => below(shift, 32),
            Self::Pcan { shift } => below(shift, 64),
            Self::SpectralSubtraction(rule) => {
                below(rule.noise_bits, 32)?;
                below(rule.weight_bits, 64)
            }
            Self::Rfft { length } | Self::Irfft { length } => {
                ensure!(
                    length.is_power_of_two() && (4..=Self::MAX_LENGTH).contains(&length),
                    "the length of an int16 transform must be a power of two from 4 to {}, not {length}",
                    Self::MAX_LENGTH
                );
                Ok(())
            }
            _ => Ok(()),
        }
    }
}

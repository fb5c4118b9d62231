//! The quickest rule that gives a format's own rounding, and its table.

use neurun_kernels::{ByteOutput, MicroRequantize, MicroRule, Multiplier, Target};

use crate::select::{HostTensor, Result};

/// How sums become stored values, with a factor for each channel or one for all.
#[derive(Clone)]
pub(crate) enum MicroScales {
    FixedPoint(Vec<Multiplier>),
    /// With mantissas that are cut to 16 bits, and one rounding. Each must be [quick](Self::short).
    Short(Vec<Multiplier>),
    HalfAway(Vec<f64>),
    HalfEven(Vec<f32>),
    Unscaled,
}

impl MicroScales {
    /// Unless a factor is a quarter or more.
    pub(crate) fn short(multipliers: &[Multiplier]) -> Option<Self> {
        let cut = |&Multiplier { mantissa, exponent }: &Multiplier| {
            let top = ((i64::from(mantissa) + (1 << 15)) >> 16).min(0x7fff) as i32;
            let short = Multiplier {
                mantissa: top << 16,
                exponent,
            };
            MicroRequantize::quick(Target::Scalar, short).map(|_| short)
        };
        multipliers
            .iter()
            .map(cut)
            .collect::<Option<_>>()
            .map(Self::Short)
    }

    /// The last stage of a kernel that writes `y`, and the table that it reads.
    pub(crate) fn requantizer(
        &self,
        target: Target,
        y: &HostTensor,
        output: ByteOutput,
    ) -> Result<(MicroRequantize, HostTensor)> {
        let quick = |multipliers: &[Multiplier]| -> Option<Vec<_>> {
            multipliers
                .iter()
                .map(|&multiplier| MicroRequantize::quick(target, multiplier))
                .collect()
        };
        let (rule, mut entries) = match self {
            Self::FixedPoint(multipliers) => match quick(multipliers) {
                Some(entries) => (MicroRule::RoundTwice, entries),
                None => (
                    MicroRule::FixedPoint,
                    multipliers
                        .iter()
                        .map(|m| [m.mantissa, m.exponent])
                        .collect(),
                ),
            },
            Self::Short(multipliers) => (
                MicroRule::RoundOnce,
                quick(multipliers).ok_or("expected small factors")?,
            ),
            Self::HalfAway(factors) => {
                let factors = &factors[..if factors.iter().all(|&factor| factor == factors[0]) {
                    1
                } else {
                    factors.len()
                }];
                let stand_ins: Option<Vec<_>> = factors
                    .iter()
                    .map(|&factor| stand_in(factor, output))
                    .collect();
                let halves = |factor: &f64| [0, 32].map(|shift| (factor.to_bits() >> shift) as i32);
                match stand_ins.as_deref().and_then(quick) {
                    Some(entries) => (MicroRule::RoundOnce, entries),
                    None => (MicroRule::HalfAway, factors.iter().map(halves).collect()),
                }
            }
            Self::HalfEven(factors) => (
                MicroRule::HalfEven,
                factors
                    .iter()
                    .map(|factor| [factor.to_bits() as i32, 0])
                    .collect(),
            ),
            Self::Unscaled => (MicroRule::Unscaled, Vec::new()),
        };
        let per_channel = entries.iter().any(|entry| *entry != entries[0]);
        if !per_channel {
            entries.truncate(1);
        }
        if let Some(&last) = entries.last() {
            entries.extend([last; MicroRequantize::SPARE_ENTRIES]);
        }
        let element_bytes = y.dtype().size() as u8;
        let requantizer = MicroRequantize {
            rule,
            per_channel,
            element_bytes,
            output,
        };
        Ok((requantizer, HostTensor::table(entries.as_flattened())?))
    }
}

/// A multiplier that, with one rounding half up, gives the same bytes for every sum as `factor` does
/// in `f64`. Both functions only rise, so it is enough that they agree around each step.
fn stand_in(
    factor: f64,
    ByteOutput {
        zero_point,
        min,
        max,
    }: ByteOutput,
) -> Option<Multiplier> {
    (max - min < 256).then_some(())?;
    let nearest =
        Multiplier::new(factor).filter(|nearest| (-30..-1).contains(&nearest.exponent))?;
    let [least, most] = [min, max].map(|bound| i64::from(bound - zero_point));
    let shift = 31 - nearest.exponent;
    let agrees = |mantissa: &i32| {
        let edges = (least..most).map(|steps| ((steps as f64 + 0.5) / factor) as i32);
        let mut sums =
            edges.flat_map(|edge| (-1..=1).map(move |offset| edge.saturating_add(offset)));
        sums.all(|sum| {
            let exact = (f64::from(sum) * factor).round() as i64;
            let quick = (i64::from(sum) * i64::from(*mantissa) + (1 << (shift - 1))) >> shift;
            exact.clamp(least, most) == quick.clamp(least, most)
        })
    };
    let mantissas = [0, 1, -1, 2, -2]
        .into_iter()
        .filter_map(|nudge| nearest.mantissa.checked_add(nudge));
    let mantissa = mantissas
        .filter(|&mantissa| mantissa >= 1 << 30)
        .find(agrees)?;
    Some(Multiplier {
        mantissa,
        ..nearest
    })
}

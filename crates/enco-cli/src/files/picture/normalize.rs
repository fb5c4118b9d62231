//! How a pixel's stored value becomes the real number that a model takes.

use std::str::FromStr;
use std::sync::Once;

use anyhow::{Context, Error, Result, bail, ensure};
use enco::{DType, Port};

use super::depth::{Depth, WHITE};
use crate::terminal::note;

const CHOICES: &str = "
  --normalize 0..1       divides by 255
  --normalize -1..1      as most TensorFlow and Keras models expect
  --normalize 0..255     leaves the values as they are
  --normalize imagenet   as most PyTorch models expect
  --normalize MEAN/STD   one number each, or one for each channel, as in 104,117,123/1";

/// For pictures of more than 8 bits.
const RAW_CHOICES: &str = "
  --normalize raw            keeps the stored values
  --normalize raw:MEAN/STD   in the stored units, as in raw:0/1000";
const SCALED_CHOICES: &str = "
  --normalize 0..1           maps black and white to the ends of this range, or of any other
  --normalize imagenet       as most PyTorch models expect";

/// Of red, green and blue.
const IMAGENET_MEANS: [f64; 3] = [123.675, 116.28, 103.53];
const IMAGENET_DEVIATIONS: [f64; 3] = [58.395, 57.12, 57.375];

/// The ranges onto which models commonly map black and white.
const USUAL_RANGES: [[f64; 2]; 4] = [[0.0, 1.0], [-1.0, 1.0], [0.0, 255.0], [-128.0, 127.0]];
/// By how many steps a quantised range may miss one of those, since its zero point is a whole
/// number.
const SLACK: f64 = 1.5;

#[derive(Clone)]
pub(super) enum Normalize {
    /// What black and white become.
    Range([f64; 2]),
    /// Its numbers belong to red, green and blue, in whatever order those come.
    ImageNet,
    /// For values from 0 to 255.
    Scaled(Statistics),
    /// For the values as they are stored.
    Raw(Statistics),
}

/// One number each, or one for each of the model's channels.
#[derive(Clone)]
pub(super) struct Statistics {
    means: Vec<f64>,
    deviations: Vec<f64>,
}

/// A stored value becomes `(value - mean) / deviation`.
#[derive(Clone, Copy)]
pub(super) struct Affine {
    pub(super) mean: f64,
    pub(super) deviation: f64,
}

impl Normalize {
    fn unchanged() -> Self {
        Self::Raw(Statistics {
            means: vec![0.0],
            deviations: vec![1.0],
        })
    }

    /// The one that an input's type leaves no doubt about: plain integers hold the pixels
    /// themselves, and so do bytes whose quantisation is just that of a whole usual range.
    pub(super) fn implied_by(port: &Port, depth: Depth) -> Result<Self> {
        let is_plain = port.quant.is_none() && port.dtype.is_integer() && port.dtype != DType::I8;
        let is_byte = port.dtype.size() == 1;
        let range = match port.range() {
            Some(range) if is_byte && is_usual(range) => range,
            None if is_plain && is_byte && depth == Depth::Sixteen => [0.0, WHITE],
            None if is_plain => return Ok(Self::unchanged()),
            range => {
                let holds =
                    range.map(|[least, most]| format!(", which holds {least:.3} to {most:.3},"));
                bail!(
                    "input {port}{} needs the normalisation that the model was trained with:{}",
                    holds.unwrap_or_default(),
                    choices(depth)
                );
            }
        };
        note_scaling(depth);
        Ok(Self::Range(range))
    }

    /// What becomes of each of the `channels` of `port`.
    pub(super) fn affines(
        &self,
        port: &Port,
        channels: usize,
        bgr: bool,
        depth: Depth,
    ) -> Result<Vec<Affine>> {
        ensure!(
            depth != Depth::Measurements || matches!(self, Self::Raw(_)),
            "its values lie outside 0 to 1, so nothing says which is white; give one of{RAW_CHOICES}"
        );
        ensure!(
            port.dtype.is_float() || port.quant.is_some() || self.suits_whole_numbers(),
            "input {port} takes whole numbers; leave out --normalize"
        );
        let Statistics { means, deviations } = self.in_stored_units(bgr, depth)?;
        for count in [means.len(), deviations.len()] {
            ensure!(
                count == 1 || count == channels,
                "--normalize is for {count} channels, but input {port} has {channels}"
            );
        }
        let pairs = means
            .into_iter()
            .cycle()
            .zip(deviations.into_iter().cycle());
        Ok(pairs
            .take(channels)
            .map(|(mean, deviation)| Affine { mean, deviation })
            .collect())
    }

    /// Whether rounding its results would still tell a photo's shades apart.
    fn suits_whole_numbers(&self) -> bool {
        match self {
            Self::Range([black, white]) => (white - black).abs() >= WHITE,
            Self::ImageNet => false,
            Self::Scaled(statistics) => statistics
                .deviations
                .iter()
                .all(|&deviation| deviation == 1.0),
            Self::Raw(_) => true,
        }
    }

    fn in_stored_units(&self, bgr: bool, depth: Depth) -> Result<Statistics> {
        let step = depth.full_scale() / WHITE;
        Ok(match self {
            Self::Range([black, white]) => {
                let deviation = depth.full_scale() / (white - black);
                Statistics {
                    means: vec![-black * deviation],
                    deviations: vec![deviation],
                }
            }
            Self::ImageNet => {
                let mut statistics = Statistics {
                    means: IMAGENET_MEANS.into(),
                    deviations: IMAGENET_DEVIATIONS.into(),
                };
                if bgr {
                    statistics.means.reverse();
                    statistics.deviations.reverse();
                }
                statistics.times(step)
            }
            Self::Scaled(statistics) => {
                // Some models divide by 256.
                let mut numbers = statistics.means.iter().chain(&statistics.deviations);
                ensure!(
                    depth == Depth::Eight || numbers.all(|&number| number <= WHITE + 1.0),
                    "MEAN/STD is for values from 0 to 255; for the stored values, write raw:MEAN/STD"
                );
                note_scaling(depth);
                statistics.times(step)
            }
            Self::Raw(statistics) => statistics.clone(),
        })
    }
}

impl Statistics {
    fn parse(text: &str) -> Option<Self> {
        let numbers = |list: &str| list.split(',').map(number).collect::<Option<_>>();
        let (means, deviations) = text.split_once('/')?;
        Some(Self {
            means: numbers(means)?,
            deviations: numbers(deviations)?,
        })
    }

    fn times(&self, factor: f64) -> Self {
        let scaled = |numbers: &[f64]| numbers.iter().map(|number| number * factor).collect();
        Self {
            means: scaled(&self.means),
            deviations: scaled(&self.deviations),
        }
    }
}

impl FromStr for Normalize {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.to_ascii_lowercase();
        let expected =
            || format!("expected one of{CHOICES}\nor, for more than 8 bits,{RAW_CHOICES}");
        if text == "imagenet" {
            return Ok(Self::ImageNet);
        }
        if text == "raw" {
            return Ok(Self::unchanged());
        }
        if let Some(text) = text.strip_prefix("raw:") {
            let statistics = Statistics::parse(text).with_context(expected)?;
            ensure!(
                statistics
                    .deviations
                    .iter()
                    .all(|&deviation| deviation > 0.0),
                "expected a STD above 0"
            );
            return Ok(Self::Raw(statistics));
        }
        if let Some((black, white)) = text.split_once("..") {
            let (black, white) = number(black).zip(number(white)).with_context(expected)?;
            ensure!(black != white, "the range is empty");
            return Ok(Self::Range([black, white]));
        }
        let statistics = Statistics::parse(&text).with_context(expected)?;
        ensure!(
            statistics
                .deviations
                .iter()
                .all(|&deviation| deviation >= 1.0),
            "pixels run from 0 to 255 here, so expected a STD of 1 or more; \
             multiply numbers that are meant for 0..1 by 255"
        );
        Ok(Self::Scaled(statistics))
    }
}

fn number(text: &str) -> Option<f64> {
    text.trim()
        .parse()
        .ok()
        .filter(|number: &f64| number.is_finite())
}

fn is_usual([least, most]: [f64; 2]) -> bool {
    let step = (most - least) / WHITE;
    let is_near = |a: f64, b: f64| (a - b).abs() < SLACK * step;
    USUAL_RANGES
        .iter()
        .any(|&[low, high]| is_near(least, low) && is_near(most, high))
}

fn choices(depth: Depth) -> String {
    match depth {
        Depth::Eight => CHOICES.to_owned(),
        Depth::Sixteen | Depth::Fractions => format!("{RAW_CHOICES}{SCALED_CHOICES}"),
        Depth::Measurements => RAW_CHOICES.to_owned(),
    }
}

/// Says which value is taken for white, where no flag has named a range. A folder of samples gets
/// one note.
fn note_scaling(depth: Depth) {
    static ONCE: Once = Once::new();
    if matches!(depth, Depth::Sixteen | Depth::Fractions) {
        let white = depth.full_scale();
        ONCE.call_once(|| {
            note(format_args!(
                "the picture's values from 0 to {white} stand for 0 to 255 here; --normalize raw keeps them"
            ));
        });
    }
}

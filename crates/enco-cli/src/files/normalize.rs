//! How a pixel's value, from 0 to 255, becomes the real number that a model takes.

use std::str::FromStr;

use anyhow::{Context, Error, Result, bail, ensure};
use enco::{DType, Port};

const CHOICES: &str = "
  --normalize 0..1       divides by 255
  --normalize -1..1      as most TensorFlow and Keras models expect
  --normalize 0..255     leaves the values as they are
  --normalize imagenet   as most PyTorch models expect
  --normalize MEAN/STD   one number each, or one for each channel, as in 104,117,123/1";

/// `(value - mean) / deviation`
#[derive(Clone)]
pub(super) enum Normalize {
    /// Its numbers belong to red, green and blue, in whatever order those come.
    ImageNet,
    /// One number each, or one for each of the model's channels.
    Given { means: Vec<f64>, deviations: Vec<f64> },
}

impl Normalize {
    fn onto([black, white]: [f64; 2]) -> Self {
        let deviation = 255.0 / (white - black);
        Self::Given { means: vec![-black * deviation], deviations: vec![deviation] }
    }

    /// The one that an input's type leaves no doubt about: plain integers hold the pixels themselves, and so do
    /// bytes whose quantisation is just that of a whole usual range.
    pub(super) fn implied_by(port: &Port) -> Result<Self> {
        let is_usual = |&[least, most]: &[f64; 2]| {
            let is_near = |a: f64, b: f64| (a - b).abs() < 1.5 * (most - least) / 255.0;
            let usual = [[0.0, 1.0], [-1.0, 1.0], [0.0, 255.0], [-128.0, 127.0]];
            port.dtype.size() == 1
                && usual.iter().any(|&[low, high]| is_near(least, low) && is_near(most, high))
        };
        let is_plain = port.quant.is_none() && port.dtype.is_integer() && port.dtype != DType::I8;
        let Some(range) = port.range().filter(is_usual).or(is_plain.then_some([0.0, 255.0])) else {
            let range = port.range().map(|[least, most]| format!(", which holds {least:.3} to {most:.3},"));
            bail!(
                "input {port}{} needs the normalisation that the model was trained with:{CHOICES}",
                range.unwrap_or_default()
            );
        };
        Ok(Self::onto(range))
    }

    /// The mean and the deviation for each channel of `port`.
    pub(super) fn pairs(&self, port: &Port, channels: usize, bgr: bool) -> Result<Vec<(f64, f64)>> {
        let (means, deviations) = match self.clone() {
            Self::ImageNet if bgr => (vec![103.53, 116.28, 123.675], vec![57.375, 57.12, 58.395]),
            Self::ImageNet => (vec![123.675, 116.28, 103.53], vec![58.395, 57.12, 57.375]),
            Self::Given { means, deviations } => (means, deviations),
        };
        for count in [means.len(), deviations.len()] {
            ensure!(
                [1, channels].contains(&count),
                "--normalize is for {count} channels, but input {port} has {channels}"
            );
        }
        ensure!(
            port.dtype.is_float()
                || port.quant.is_some()
                || deviations.iter().all(|&deviation| deviation == 1.0),
            "input {port} takes whole numbers; leave out --normalize"
        );
        Ok(means.into_iter().cycle().zip(deviations.into_iter().cycle()).take(channels).collect())
    }
}

impl FromStr for Normalize {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let number = |text: &str| text.trim().parse().ok().filter(|number: &f64| number.is_finite());
        let numbers = |text: &str| text.split(',').map(number).collect::<Option<Vec<_>>>();
        if text.eq_ignore_ascii_case("imagenet") {
            return Ok(Self::ImageNet);
        }
        if let Some((Some(black), Some(white))) = text.split_once("..").map(|(a, b)| (number(a), number(b))) {
            ensure!(black != white, "the range is empty");
            return Ok(Self::onto([black, white]));
        }
        let lists =
            text.split_once('/').and_then(|(means, deviations)| numbers(means).zip(numbers(deviations)));
        let (means, deviations) = lists.with_context(|| format!("expected one of{CHOICES}"))?;
        ensure!(
            deviations.iter().all(|&deviation| deviation >= 1.0),
            "pixels run from 0 to 255 here, so expected a STD of 1 or more; multiply numbers that are meant for 0..1 by 255"
        );
        Ok(Self::Given { means, deviations })
    }
}

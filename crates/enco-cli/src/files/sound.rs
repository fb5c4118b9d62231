//! WAV files, as samples from -1 to 1.

use std::ops::RangeInclusive;

use anyhow::{Context, Result, ensure};
use enco::{DType, Dim, Port, Shape, Tensor};
use hound::{SampleFormat, WavReader};

use super::fixed;
use super::resample::Filter;
use crate::terminal::note;

/// They bound what resampling can make of a small file.
pub(super) const RATES: RangeInclusive<i64> = 1000..=768_000;
const MAX_SAMPLES: usize = 1 << 28;

pub(crate) struct Sound {
    rate: u32,
    channels: Vec<Vec<f32>>,
}

impl Sound {
    pub(super) fn from_wav(file: &[u8]) -> Result<Self> {
        let mut reader = WavReader::new(file)?;
        let hound::WavSpec { channels, sample_rate: rate, bits_per_sample, sample_format } = reader.spec();
        ensure!(RATES.contains(&rate.into()), "its rate of {rate} Hz is outside {RATES:?}");
        let full = 2f32.powi(i32::from(bits_per_sample) - 1);
        let samples: Vec<f32> = match sample_format {
            SampleFormat::Float => reader.samples().collect::<Result<_, _>>(),
            SampleFormat::Int => reader.samples::<i32>().map(|sample| Ok(sample? as f32 / full)).collect(),
        }?;
        ensure!(!samples.is_empty(), "it has no samples");
        let channel = |n| samples.iter().skip(n).step_by(channels.into()).copied().collect();
        Ok(Self { rate, channels: (0..channels.into()).map(channel).collect() })
    }

    /// Time runs along the last open axis, or else the longest. Channels are mixed unless they have an axis.
    pub(super) fn tensor(mut self, port: &Port, dims: &[Dim], rate: Option<u32>) -> Result<Tensor> {
        let unfit = || {
            format!("input {port} is not shaped like this sound; if it takes features, give it a .npy file")
        };
        let mut lengths: Vec<_> = dims.iter().map(|dim| fixed(dim).unwrap_or(1)).collect();
        // An open first axis beside a long one is the batch.
        let is_open =
            |axis: &usize| fixed(&dims[*axis]).is_none() && (*axis > 0 || lengths.iter().all(|&n| n <= 2));
        let longest = (0..dims.len()).max_by_key(|&axis| lengths[axis]);
        let time = (0..dims.len()).rfind(is_open).or(longest).with_context(unfit)?;
        let others: Vec<_> = (0..dims.len()).filter(|&axis| axis != time && lengths[axis] != 1).collect();
        match others[..] {
            [] => self.mix(),
            _ => ensure!(others.len() == 1 && lengths[others[0]] == self.channels.len(), unfit()),
        }

        let (rate, found) = (rate.unwrap_or(self.rate), self.channels[0].len());
        let step = f64::from(self.rate) / f64::from(rate);
        let found = (found as f64 / step).round() as usize;
        let wanted = fixed(&dims[time]).unwrap_or(found);
        ensure!(
            found <= wanted,
            "input {port} takes {wanted} samples, but there are {found} at {rate} Hz; cut the sound, or give the model's --sample-rate"
        );
        ensure!(wanted <= MAX_SAMPLES, "expected at most {MAX_SAMPLES} samples, found {wanted}");
        if found < wanted {
            note(format_args!("{found} samples at {rate} Hz are filled up to {wanted} with silence"));
        }
        let full = match (port.dtype, &port.quant) {
            (DType::I16, None) => 32768.0,
            (dtype, quant) => {
                ensure!(
                    dtype.is_float() || quant.is_some(),
                    "input {port} takes neither real numbers nor int16"
                );
                1.0
            }
        };
        let sample = |channel: usize, n: usize| match &self.channels[channel] {
            _ if n >= found => 0.0,
            samples if rate == self.rate => samples[n],
            samples => Filter::Lanczos
                .taps(n, step, samples.len())
                .iter()
                .map(|&(n, weight)| weight * samples[n])
                .sum(),
        };
        let (count, is_planar) = (self.channels.len(), others.first() < Some(&time));
        let place = |n| if is_planar { (n / wanted, n % wanted) } else { (n % count, n / count) };
        lengths[time] = wanted;
        let shape = Shape::new(lengths)?;
        let values: Vec<_> =
            (0..shape.count()).map(place).map(|(channel, n)| full * f64::from(sample(channel, n))).collect();
        Ok(port.encode(shape, &values)?)
    }

    fn mix(&mut self) {
        let mean = |n: usize| {
            self.channels.iter().map(|samples| samples[n]).sum::<f32>() / self.channels.len() as f32
        };
        self.channels = vec![(0..self.channels[0].len()).map(mean).collect()];
    }
}

//! WAV files, as samples from -1 to 1.

use std::ops::RangeInclusive;
use std::sync::Once;

use anyhow::{Context, Result, bail, ensure};
use enco::{DType, Dim, Port, Shape, Tensor};

use super::fixed;
use super::resample::Filter;
use crate::terminal::note;

/// They bound what resampling can make of a small file.
pub(super) const RATES: RangeInclusive<i64> = 1000..=768_000;
const MAX_SAMPLES: usize = 1 << 28;

/// The tags of formats. An extensible one has the real tag further on.
const INTEGERS: u16 = 1;
const FLOATS: u16 = 3;
const EXTENSIBLE: u16 = 0xfffe;

pub(crate) struct Sound {
    rate: u32,
    channels: Vec<Vec<f32>>,
}

impl Sound {
    pub(super) fn from_wav(file: &[u8]) -> Result<Self> {
        let (format, data) =
            chunk(file, b"fmt ").zip(chunk(file, b"data")).context("it is cut short or damaged")?;
        let field =
            |at: usize| format.get(at..at + 2).map_or(0, |bytes| u16::from_le_bytes([bytes[0], bytes[1]]));
        let (channels, rate, frame) = (field(2), u32::from(field(4)) | u32::from(field(6)) << 16, field(12));
        ensure!(RATES.contains(&rate.into()), "its rate of {rate} Hz is outside {RATES:?}");
        let size = usize::from(frame.checked_div(channels).context("it has no channels")?);
        let samples: Vec<f32> = match (if field(0) == EXTENSIBLE { field(24) } else { field(0) }, size) {
            (INTEGERS, 1) => data.iter().map(|&byte| f32::from(byte) / 128.0 - 1.0).collect(),
            (INTEGERS, 2..=4) => {
                let widen =
                    |bytes: &[u8]| bytes.iter().fold(0, |low: u32, &byte| low >> 8 | u32::from(byte) << 24);
                data.chunks_exact(size)
                    .map(|bytes| widen(bytes).cast_signed() as f32 / 2f32.powi(31))
                    .collect()
            }
            (FLOATS, 4) => data.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect(),
            (FLOATS, 8) => data.as_chunks().0.iter().map(|&bytes| f64::from_le_bytes(bytes) as f32).collect(),
            (tag, _) => {
                bail!("expected plain integers or floats, found format {tag} with {} bits", field(14))
            }
        };
        let samples = &samples[..samples.len() - samples.len() % usize::from(channels)];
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

        if rate.is_none() {
            static ONCE: Once = Once::new();
            let found = self.rate;
            ONCE.call_once(|| {
                note(format_args!(
                    "the sound stays at {found} Hz; if the model wants another, give --sample-rate"
                ))
            });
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

/// The contents of the first chunk that has this name.
fn chunk<'a>(file: &'a [u8], name: &[u8; 4]) -> Option<&'a [u8]> {
    let mut rest = file.get(12..)?;
    loop {
        let (found, (size, body)) = (rest.get(..4)?, rest.get(4..)?.split_first_chunk()?);
        let size = u32::from_le_bytes(*size) as usize;
        if found == name {
            // A program that writes to a pipe cannot go back, so it gives a size near 2 or 4 GiB.
            return body.get(..size).or((size >= 0x7fff_0000).then_some(body));
        }
        rest = body.get(size.checked_next_multiple_of(2)?..)?;
    }
}

//! A sound's samples: decoding, mixing and resampling them.

use std::ops::RangeInclusive;

use anyhow::{Context, Result, ensure};
use symphonia::core::codecs::audio::{AudioCodecParameters, AudioDecoder};
use symphonia::core::packet::Packet;

/// They bound what decompressing and resampling can make of a small file.
pub(super) const RATES: RangeInclusive<i64> = 1000..=768_000;
const MAX_SAMPLES: u64 = 1 << 28;

pub(crate) struct Sound {
    pub(super) rate: u32,
    /// The samples of each, from -1 to 1.
    pub(super) channels: Vec<Vec<f32>>,
}

/// Gathers a file's packets into a sound.
pub(super) struct Decoder {
    codec: Box<dyn AudioDecoder>,
    sound: Sound,
    /// The last packet's samples.
    block: Vec<Vec<f32>>,
}

impl Sound {
    /// The mean of its channels, and its rate.
    pub(crate) fn into_mono(mut self) -> (Vec<f32>, u32) {
        self.mix();
        (self.channels.remove(0), self.rate)
    }

    pub(super) fn mix(&mut self) {
        let count = self.channels.len() as f32;
        let mut mixed = self.channels.remove(0);
        for samples in &self.channels {
            mixed
                .iter_mut()
                .zip(samples)
                .for_each(|(sum, sample)| *sum += sample);
        }
        mixed.iter_mut().for_each(|sum| *sum /= count);
        self.channels = vec![mixed];
    }

    pub(super) fn resample(&mut self, rate: u32) -> Result<()> {
        for samples in &mut self.channels {
            *samples = enco_generate::resample(samples, self.rate, rate)?;
        }
        self.rate = rate;
        Ok(())
    }
}

impl Decoder {
    /// `length` is the number of samples that the file declares for each channel.
    pub(super) fn new(parameters: &AudioCodecParameters, length: u64) -> Result<Self> {
        let rate = parameters.sample_rate.context("it has no rate")?;
        ensure!(
            RATES.contains(&rate.into()),
            "its rate of {rate} Hz is outside {RATES:?}"
        );
        let count = parameters
            .channels
            .as_ref()
            .context("it has no channels")?
            .count();
        check_size(length, count)?;
        let codec =
            symphonia::default::get_codecs().make_audio_decoder(parameters, &Default::default())?;
        Ok(Self {
            codec,
            sound: Sound {
                rate,
                channels: vec![Vec::new(); count],
            },
            block: Vec::new(),
        })
    }

    /// The number of samples in each channel so far.
    pub(super) fn length(&self) -> u64 {
        self.sound.channels[0].len() as u64
    }

    pub(super) fn append(&mut self, packet: &Packet) -> Result<()> {
        self.codec
            .decode(packet)?
            .copy_to_vecs_planar(&mut self.block);
        for (channel, samples) in self.sound.channels.iter_mut().zip(&self.block) {
            channel.extend_from_slice(samples);
        }
        check_size(self.length(), self.sound.channels.len())
    }

    pub(super) fn finish(self) -> Result<Sound> {
        ensure!(self.length() > 0, "it has no samples");
        Ok(self.sound)
    }
}

pub(super) fn check_size(length: u64, channels: usize) -> Result<()> {
    let samples = length.saturating_mul(channels as u64);
    ensure!(
        samples <= MAX_SAMPLES,
        "expected at most {MAX_SAMPLES} samples, found {samples}"
    );
    Ok(())
}

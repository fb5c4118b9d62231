//! The log-mel spectrogram that a speech encoder reads.

use std::f64::consts::TAU;

use realfft::RealFftPlanner;
use serde::Deserialize;

use crate::Result;
use crate::folder::Folder;

const FILE: &str = "preprocessor_config.json";
const EXTRACTOR: &str = "WhisperFeatureExtractor";

/// The top of the highest band, at any rate.
const TOP_HZ: f64 = 8000.0;
const LEAST_POWER: f32 = 1e-10;
/// The decades of power below the loudest band that are told apart.
const DYNAMIC_RANGE: f32 = 8.0;

/// The fields are named as in the file.
#[derive(Deserialize)]
pub(crate) struct Features {
    feature_size: usize,
    pub(super) sampling_rate: u32,
    hop_length: usize,
    n_fft: usize,
    /// In seconds.
    chunk_length: usize,
}

/// A row of all frames for each band.
pub(super) struct Spectrogram {
    pub(super) frames: usize,
    values: Vec<f32>,
}

/// A triangular filter: the first frequency bin that it weighs, and the weights.
type Band = (usize, Vec<f32>);

impl Features {
    pub(crate) fn load(folder: &Folder) -> Result<Self> {
        let json: serde_json::Value = folder
            .json(FILE)?
            .ok_or_else(|| folder.lacks(&format!("{FILE}, which describes its encoder's input")))?;
        let kind = &json["feature_extractor_type"];
        if kind != EXTRACTOR {
            return Err(folder.blame(
                FILE,
                format!("only the features of {EXTRACTOR} are known, not those of {kind}"),
            ));
        }
        let features = Self::deserialize(json).map_err(|cause| folder.blame(FILE, cause))?;
        let is_sane = (1..=1024).contains(&features.feature_size)
            && (2..=1 << 16).contains(&features.n_fft)
            && (features.n_fft / 16 + 1..=features.n_fft).contains(&features.hop_length)
            && (1..=600).contains(&features.chunk_length)
            && features.window_samples() > features.n_fft;
        is_sane
            .then_some(features)
            .ok_or_else(|| folder.blame(FILE, "its sizes make no spectrogram"))
    }

    /// Of what the encoder reads at a time.
    pub(super) fn window_samples(&self) -> usize {
        self.chunk_length * self.sampling_rate as usize
    }

    pub(super) fn window_frames(&self) -> usize {
        self.window_samples() / self.hop_length
    }

    /// The frames from one timestamp to the next.
    pub(super) fn timestamp_frames(&self) -> usize {
        const PER_SECOND: usize = 50;
        (self.sampling_rate as usize / PER_SECOND / self.hop_length).max(1)
    }

    /// Each frame is centred on its time, with the sound mirrored at both ends. The sound must be
    /// longer than a frame.
    pub(super) fn spectrogram(&self, samples: &[f32]) -> Spectrogram {
        let size = self.n_fft;
        let hann: Vec<_> = (0..size)
            .map(|n| (0.5 - 0.5 * (TAU * n as f64 / size as f64).cos()) as f32)
            .collect();
        let bands = self.bands();
        let fft = RealFftPlanner::<f32>::new().plan_fft_forward(size);
        let mut frame = fft.make_input_vec();
        let mut spectrum = fft.make_output_vec();
        let mut scratch = fft.make_scratch_vec();
        let last = samples.len() - 1;
        let frames = samples.len() / self.hop_length;
        let mut values = vec![0.0; bands.len() * frames];
        for time in 0..frames {
            for (n, (slot, weight)) in frame.iter_mut().zip(&hann).enumerate() {
                let position = (time * self.hop_length + n).abs_diff(size / 2);
                *slot = weight * samples[last - last.abs_diff(position)];
            }
            fft.process_with_scratch(&mut frame, &mut spectrum, &mut scratch)
                .expect("it has made the buffers");
            for (band, (first, weights)) in bands.iter().enumerate() {
                let powers = spectrum[*first..]
                    .iter()
                    .zip(weights)
                    .map(|(bin, weight)| weight * bin.norm_sqr());
                values[band * frames + time] = powers.sum::<f32>().max(LEAST_POWER).log10();
            }
        }
        let floor = values.iter().copied().fold(f32::MIN, f32::max) - DYNAMIC_RANGE;
        // This brings speech to about -1 to 1.
        values
            .iter_mut()
            .for_each(|value| *value = (value.max(floor) + 4.0) / 4.0);
        Spectrogram { frames, values }
    }

    /// The encoder's input from the frame `first` on, and its shape. Zeros fill it up.
    pub(super) fn window(&self, spectrogram: &Spectrogram, first: usize) -> ([usize; 3], Vec<f32>) {
        let frames = self.window_frames();
        let mut window = vec![0.0; self.feature_size * frames];
        for (into, band) in window
            .chunks_exact_mut(frames)
            .zip(spectrogram.values.chunks_exact(spectrogram.frames))
        {
            into.iter_mut()
                .zip(&band[first..])
                .for_each(|(into, &value)| *into = value);
        }
        ([1, self.feature_size, frames], window)
    }

    /// They lie evenly on Slaney's mel scale, and have equal areas.
    fn bands(&self) -> Vec<Band> {
        let edge = |n: usize| hertz(mel(TOP_HZ) * n as f64 / (self.feature_size + 1) as f64);
        let bin_hz = f64::from(self.sampling_rate / 2) / (self.n_fft / 2) as f64;
        let band = |n: usize| {
            let [low, centre, high] = [n, n + 1, n + 2].map(edge);
            let weight = |bin: usize| {
                let hz = bin as f64 * bin_hz;
                let height = ((hz - low) / (centre - low)).min((high - hz) / (high - centre));
                (height.max(0.0) * 2.0 / (high - low)) as f32
            };
            let [first, last] = [low, high].map(|hz| ((hz / bin_hz) as usize).min(self.n_fft / 2));
            (first, (first..=last).map(weight).collect())
        };
        (0..self.feature_size).map(band).collect()
    }
}

/// The scale is linear up to here, and then logarithmic.
const KNEE_HZ: f64 = 1000.0;
const KNEE_MEL: f64 = 15.0;

/// A frequency grows 6.4 times in 27 mels.
fn mels_per_log() -> f64 {
    27.0 / 6.4f64.ln()
}

fn mel(hz: f64) -> f64 {
    if hz < KNEE_HZ {
        hz * KNEE_MEL / KNEE_HZ
    } else {
        KNEE_MEL + (hz / KNEE_HZ).ln() * mels_per_log()
    }
}

fn hertz(mel: f64) -> f64 {
    if mel < KNEE_MEL {
        mel * KNEE_HZ / KNEE_MEL
    } else {
        KNEE_HZ * ((mel - KNEE_MEL) / mels_per_log()).exp()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tone_is_loudest_in_its_band_and_silence_lies_on_the_floor() {
        let features = Features {
            feature_size: 80,
            sampling_rate: 16000,
            hop_length: 160,
            n_fft: 400,
            chunk_length: 1,
        };
        let tone = |n: usize| {
            if n < 8000 {
                (TAU * 1000.0 * n as f64 / 16000.0).sin() as f32
            } else {
                0.0
            }
        };
        let spectrogram = features.spectrogram(&(0..16000).map(tone).collect::<Vec<_>>());
        let at = |band: usize, time: usize| spectrogram.values[band * 100 + time];
        // The centre of band 26 is at 27 / 81 of the 45.2 mels, which is 1,006 Hz.
        assert_eq!(
            (0..80).max_by(|&a, &b| at(a, 20).total_cmp(&at(b, 20))),
            Some(26)
        );
        assert!((at(26, 20) - at(26, 80) - DYNAMIC_RANGE / 4.0).abs() < 1e-3);
    }
}

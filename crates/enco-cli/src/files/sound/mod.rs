//! Fits a sound to a model's input: its rate, its length, its channels and its scale.

pub(super) mod flac;
mod samples;
pub(super) mod wav;

use anyhow::{Context, Result, bail, ensure};
use enco::{DType, Dim, Model, Port, Shape, Tensor};

use self::samples::RATES;
pub(super) use self::samples::Sound;
use super::{HEADING, fixed};
use crate::terminal::note;

/// The entry of a model's metadata that states its rate.
const RATE_KEY: &str = "sample_rate";
/// The loudest sample of 16-bit PCM.
const PCM_FULL_SCALE: f64 = 32768.0;
/// A quantised range that reaches beyond this was not calibrated on samples from -1 to 1.
const MAX_WAVEFORM_RANGE: f64 = 2.0;

const FEATURES: &str = "if it takes features, such as a spectrogram, give those as a .npy file";

#[derive(clap::Args)]
pub(super) struct SoundFlags {
    /// States that the model takes a waveform at this rate, to which sounds are then brought
    #[arg(long, value_name = "HZ", help_heading = HEADING, value_parser = clap::value_parser!(u32).range(RATES))]
    sample_rate: Option<u32>,
    /// What the loudest sample becomes [default: 1, or 32768 for plain int16]
    #[arg(long, value_name = "N", help_heading = HEADING, value_parser = parse_full_scale)]
    full_scale: Option<f64>,
}

/// The positions of an input's axes. Without one for channels, they are mixed.
struct Axes {
    time: usize,
    channels: Option<usize>,
}

impl SoundFlags {
    pub(super) fn are_given(&self) -> bool {
        self.sample_rate.is_some() || self.full_scale.is_some()
    }

    pub(super) fn tensor(
        &self,
        mut sound: Sound,
        model: &Model,
        port: &Port,
        dims: &[Dim],
    ) -> Result<Tensor> {
        let mut lengths: Vec<_> = dims.iter().map(|dim| fixed(dim).unwrap_or(1)).collect();
        let axes = Axes::of(dims, &lengths, sound.channels.len())
            .with_context(|| format!("input {port} is not shaped like this sound; {FEATURES}"))?;
        let full_scale = self.full_scale(port)?;
        let rate = self.sample_rate.or_else(|| stated_rate(model)).with_context(|| {
            format!(
                "the model does not say what input {port} takes, and this sound is at {} Hz:\n  \
                 if it takes a waveform, give the rate that it was trained on, as in --sample-rate 16000\n  \
                 {FEATURES}",
                sound.rate
            )
        })?;

        let found = (sound.channels[0].len() as f64 * f64::from(rate) / f64::from(sound.rate))
            .round() as usize;
        let wanted = fixed(&dims[axes.time]).unwrap_or(found);
        ensure!(
            found <= wanted,
            "input {port} takes {wanted} samples, but there are {found} at {rate} Hz; \
             if it takes a waveform, cut the sound; {FEATURES}"
        );
        lengths[axes.time] = wanted;
        let shape = Shape::new(lengths)?;
        samples::check_size(shape.count() as u64, 1)?;
        if found < wanted {
            note(format_args!(
                "{found} samples at {rate} Hz are filled up to {wanted} with silence"
            ));
        }

        if axes.channels.is_none() {
            sound.mix();
        }
        sound.resample(rate)?;
        let is_planar = axes.channels < Some(axes.time);
        let (time_stride, channel_stride) = if is_planar {
            (1, wanted)
        } else {
            (sound.channels.len(), 1)
        };
        let mut values = vec![0.0; shape.count()];
        for (channel, samples) in sound.channels.iter().enumerate() {
            for (n, &sample) in samples.iter().take(found).enumerate() {
                values[n * time_stride + channel * channel_stride] = full_scale * f64::from(sample);
            }
        }
        Ok(port.encode(shape, &values)?)
    }

    /// What the loudest sample becomes. A quantised range also tells whether the input takes a
    /// waveform at all.
    fn full_scale(&self, port: &Port) -> Result<f64> {
        let is_unsigned = matches!(
            port.dtype,
            DType::Bool | DType::U8 | DType::U16 | DType::U32 | DType::U64
        );
        match (port.range(), self.full_scale) {
            (Some([least, most]), _) if least >= 0.0 || most <= 0.0 => {
                bail!(
                    "input {port} holds {least:.3} to {most:.3}, so it takes no waveform; {FEATURES}"
                )
            }
            (None, _) if is_unsigned => {
                bail!("input {port} has no sign, so it takes no waveform; {FEATURES}")
            }
            (_, Some(given)) => Ok(given),
            (Some([least, most]), None) if most.max(-least) > MAX_WAVEFORM_RANGE => bail!(
                "input {port} holds {least:.3} to {most:.3}, which is not the range of samples from -1 to 1:\n  \
                 if it takes a waveform, give the loudest sample's value, as in --full-scale 32768\n  \
                 {FEATURES}"
            ),
            (Some(_), None) => Ok(1.0),
            (None, None) if port.dtype.is_float() => Ok(1.0),
            (None, None) if port.dtype == DType::I16 => Ok(PCM_FULL_SCALE),
            (None, None) => bail!(
                "input {port} takes neither real numbers nor int16; give the loudest sample's value with --full-scale"
            ),
        }
    }
}

impl Axes {
    /// Time runs along the last open axis, or else the longest. In `lengths`, an open axis counts
    /// as 1.
    fn of(dims: &[Dim], lengths: &[usize], channels: usize) -> Option<Self> {
        // An open first axis beside one that is longer than stereo is the batch.
        let has_long_axis = lengths.iter().any(|&length| length > 2);
        let is_open = |&axis: &usize| fixed(&dims[axis]).is_none() && !(axis == 0 && has_long_axis);
        let longest = (0..dims.len()).max_by_key(|&axis| lengths[axis]);
        let time = (0..dims.len()).rfind(is_open).or(longest)?;
        let others: Vec<_> = (0..dims.len())
            .filter(|&axis| axis != time && lengths[axis] != 1)
            .collect();
        match others[..] {
            [] => Some(Self {
                time,
                channels: None,
            }),
            [axis] if lengths[axis] == channels => Some(Self {
                time,
                channels: Some(axis),
            }),
            _ => None,
        }
    }
}

fn stated_rate(model: &Model) -> Option<u32> {
    let rate: u32 = model.metadata().get(RATE_KEY)?.trim().parse().ok()?;
    RATES.contains(&rate.into()).then_some(rate)
}

fn parse_full_scale(text: &str) -> Result<f64> {
    let value: f64 = text.parse()?;
    ensure!(
        value.is_finite() && value > 0.0,
        "expected a number above 0, as in 32768"
    );
    Ok(value)
}

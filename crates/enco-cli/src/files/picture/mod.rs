//! Fits a picture to a model's input: its size, its channels, its values and its order of axes.

mod decode;
mod depth;
mod normalize;
mod scale;

use anyhow::{Context, Result, bail};
use enco::{DType, Dim, Port, Shape, Tensor};
use image::DynamicImage;
use nncc_core::f16;

pub(super) use self::decode::decode;
use self::depth::Depth;
use self::normalize::{Affine, Normalize};
use self::scale::{Rgba, Scaling};
use super::{HEADING, fixed};

/// The shares of red, green and blue in grey, by ITU-R BT.601.
const LUMA: [f32; 3] = [0.299, 0.587, 0.114];

#[derive(clap::Args)]
pub(super) struct PictureFlags {
    /// What becomes of black to white: a range such as 0..1, -1..1 or 0..255, imagenet, or
    /// MEAN/STD; raw or raw:MEAN/STD starts from the stored values
    #[arg(long, help_heading = HEADING, value_name = "HOW", allow_hyphen_values = true)]
    normalize: Option<Normalize>,
    /// Puts blue first and red last, as Caffe and OpenCV do
    #[arg(long, help_heading = HEADING)]
    bgr: bool,
    /// Cuts out a picture's middle where its proportions are not the input's [default: stretch it]
    #[arg(long, help_heading = HEADING)]
    crop: bool,
}

/// The positions of an input's axes. Columns follow rows, and a grey input may have no axis for
/// channels.
struct Axes {
    rows: usize,
    channels: Option<usize>,
}

impl PictureFlags {
    pub(super) fn are_given(&self) -> bool {
        self.normalize.is_some() || self.bgr || self.crop
    }

    pub(super) fn tensor(
        &self,
        picture: &DynamicImage,
        port: &Port,
        dims: &[Dim],
    ) -> Result<Tensor> {
        let axes = Axes::of(dims).with_context(|| {
            format!(
                "input {port} is not shaped like one picture of 1, 3 or 4 channels; \
                 give it a .npy file, or a --shape"
            )
        })?;
        let channels = axes
            .channels
            .and_then(|axis| fixed(&dims[axis]))
            .unwrap_or(1);
        let size = [
            side(&dims[axes.rows], picture.height()),
            side(&dims[axes.rows + 1], picture.width()),
        ];
        decode::check_size(size).with_context(|| format!("input {port}"))?;

        let depth = Depth::of(picture);
        let normalize = self
            .normalize
            .clone()
            .map_or_else(|| Normalize::implied_by(port, depth), Ok)?;
        let affines = normalize.affines(port, channels, self.bgr, depth)?;
        if self.normalize.is_none() && port.quant.is_none() {
            check_whole(picture, port)?;
        }

        let full_scale = depth.full_scale() as f32;
        let pixels = Scaling {
            size,
            crops: self.crop,
            keeps_alpha: channels == 4,
            full_scale,
        }
        .apply(picture)?;
        let is_planar = axes.channels < Some(axes.rows);
        let (pixel_stride, channel_stride) = if is_planar {
            (1, pixels.len())
        } else {
            (channels, 1)
        };
        let mut values = vec![0.0; pixels.len() * channels];
        for (n, &pixel) in pixels.iter().enumerate() {
            for (channel, Affine { mean, deviation }) in affines.iter().enumerate() {
                let stored = if channels == 1 {
                    grey(pixel)
                } else {
                    self.channel(pixel, channel)
                };
                // The libraries that models are trained with resize integers to integers.
                let stored = if depth.is_integer() {
                    stored.round()
                } else {
                    stored
                };
                values[n * pixel_stride + channel * channel_stride] =
                    (f64::from(stored) - mean) / deviation;
            }
        }
        // A quantised range is calibrated to clip the rare extremes of normalised photos.
        if port.quant.is_none() || matches!(normalize, Normalize::Raw(_)) {
            check_range(&values, port)?;
        }

        let mut lengths: Vec<_> = dims.iter().map(|dim| fixed(dim).unwrap_or(1)).collect();
        lengths[axes.rows..][..2].copy_from_slice(&size);
        Ok(port.encode(Shape::new(lengths)?, &values)?)
    }

    fn channel(&self, [red, green, blue, alpha]: Rgba, channel: usize) -> f32 {
        let ordered = if self.bgr {
            [blue, green, red, alpha]
        } else {
            [red, green, blue, alpha]
        };
        ordered[channel]
    }
}

impl Axes {
    fn of(dims: &[Dim]) -> Option<Self> {
        let is_channels = |axis: usize| matches!(fixed(&dims[axis]), Some(1 | 3 | 4));
        let is_single = |axis: usize| fixed(&dims[axis]).is_none_or(|length| length == 1);
        let (rows, channels) = match dims.len() {
            4 if !is_single(0) => return None,
            // Nothing tells which of the two is meant.
            4 if is_channels(1) && is_channels(3) => return None,
            4 if is_channels(3) => (1, Some(3)),
            4 if is_channels(1) => (2, Some(1)),
            3 if is_channels(2) => (0, Some(2)),
            3 if is_channels(0) => (1, Some(0)),
            3 if is_single(0) => (1, None),
            2 if !is_single(0) => (0, None),
            _ => return None,
        };
        // A single row is a vector of features.
        (fixed(&dims[rows]) != Some(1)).then_some(Self { rows, channels })
    }
}

/// The input's height or width, which is the picture's own where the model leaves it open.
fn side(dim: &Dim, own: u32) -> usize {
    match *dim {
        // A converter writes 1 where it has no length to suggest.
        Dim::Fixed(length)
        | Dim::Open {
            default: Some(length @ 2..),
            ..
        } => length,
        Dim::Open { .. } => own as usize,
    }
}

fn grey([red, green, blue, _]: Rgba) -> f32 {
    // The weighted sum would change the last digit of a float that is grey already.
    if red == green && green == blue {
        red
    } else {
        LUMA[0] * red + LUMA[1] * green + LUMA[2] * blue
    }
}

/// Refuses floats that an input of plain integers would round.
fn check_whole(picture: &DynamicImage, port: &Port) -> Result<()> {
    let floats = picture
        .as_flat_samples_f32()
        .map(|flat| flat.samples)
        .unwrap_or_default();
    match floats.iter().find(|value| value.fract() != 0.0) {
        Some(value) => bail!(
            "input {port} takes whole numbers, but the picture has {value}; \
             scale it, as with --normalize 0..255 or raw:MEAN/STD"
        ),
        None => Ok(()),
    }
}

/// Refuses values that the input would clip.
fn check_range(values: &[f64], port: &Port) -> Result<()> {
    let bits = 8 * port.dtype.size() as i32;
    let (range, step) = match port.dtype {
        DType::Bool | DType::F32 | DType::F64 => return Ok(()),
        DType::F16 => ([f16::MIN.to_f64(), f16::MAX.to_f64()], 0.0),
        DType::I8 | DType::I16 | DType::I32 | DType::I64 => {
            ([-2f64.powi(bits - 1), 2f64.powi(bits - 1) - 1.0], 1.0)
        }
        DType::U8 | DType::U16 | DType::U32 | DType::U64 => ([0.0, 2f64.powi(bits) - 1.0], 1.0),
    };
    let [least, most] = port.range().unwrap_or(range);
    // Half a step beyond either end still rounds to it.
    let margin = step / 2.0 * (most - least) / (range[1] - range[0]);
    let fits = |value: f64| {
        (least - margin..=most + margin).contains(&value)
            || port.dtype.is_float() && !value.is_finite()
    };
    match values.iter().find(|&&value| !fits(value)) {
        Some(value) => bail!(
            "input {port} holds {least} to {most}, but the picture gives {value}; choose a --normalize that fits"
        ),
        None => Ok(()),
    }
}

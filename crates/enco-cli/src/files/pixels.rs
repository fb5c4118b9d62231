//! Fits a picture to a model's input: its size, its channels and its order of axes.

use anyhow::{Context, Result};
use enco::{Dim, Port, Shape, Tensor};

use super::normalize::Normalize;
use super::picture::{Picture, check_size};
use super::resample::Filter;
use super::{HEADING, fixed};

#[derive(clap::Args)]
pub(super) struct Pixels {
    /// What becomes of the values 0 to 255: a range such as 0..1, -1..1 or 0..255, imagenet, or MEAN/STD
    #[arg(long, help_heading = HEADING, value_name = "HOW", allow_hyphen_values = true)]
    normalize: Option<Normalize>,
    /// Puts blue first and red last, as Caffe and OpenCV do
    #[arg(long, help_heading = HEADING)]
    bgr: bool,
    /// Cuts out a picture's middle where its proportions are not the input's [default: stretch it]
    #[arg(long, help_heading = HEADING)]
    crop: bool,
}

/// The positions of an input's axes. A grey one may have none for channels.
struct Axes {
    rows: usize,
    channels: Option<usize>,
}

impl Pixels {
    pub(super) fn is_given(&self) -> bool {
        self.normalize.is_some() || self.bgr || self.crop
    }

    pub(super) fn tensor(&self, mut picture: Picture, port: &Port, dims: &[Dim]) -> Result<Tensor> {
        let axes = Axes::of(dims).with_context(|| {
            format!("input {port} is not shaped like one picture of 1, 3 or 4 channels; give it a .npy file, or a --shape")
        })?;
        let channels = axes.channels.and_then(|axis| fixed(&dims[axis])).unwrap_or(1);
        let size = [0, 1].map(|n| match dims[axes.rows + n] {
            // A converter writes 1 where it has no length to suggest.
            Dim::Fixed(length) | Dim::Open { default: Some(length @ 2..), .. } => length,
            Dim::Open { .. } => picture.size[n],
        });
        check_size(size).with_context(|| format!("input {port}"))?;
        let normalize = self.normalize.clone().map_or_else(|| Normalize::implied_by(port), Ok)?;
        let pairs = normalize.pairs(port, channels, self.bgr)?;
        if self.crop {
            picture.crop(size);
        }

        let pixels = resize(&picture, size, channels == 4);
        let value = |pixel: usize, channel: usize| {
            let ([red, green, blue, _], (mean, deviation)) = (pixels[pixel], pairs[channel]);
            let value = match channel {
                _ if channels == 1 => 0.299 * red + 0.587 * green + 0.114 * blue,
                0..3 if self.bgr => pixels[pixel][2 - channel],
                _ => pixels[pixel][channel],
            };
            (f64::from(value.round()) - mean) / deviation
        };
        let is_planar = axes.channels < Some(axes.rows);
        let place =
            |n| if is_planar { (n % pixels.len(), n / pixels.len()) } else { (n / channels, n % channels) };
        let values: Vec<_> =
            (0..pixels.len() * channels).map(place).map(|(pixel, channel)| value(pixel, channel)).collect();

        let mut lengths: Vec<_> = dims.iter().map(|dim| fixed(dim).unwrap_or(1)).collect();
        lengths[axes.rows..][..2].copy_from_slice(&size);
        Ok(port.encode(Shape::new(lengths)?, &values)?)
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
            2 => (0, None),
            _ => return None,
        };
        // A single row is a vector of features.
        (fixed(&dims[rows]) != Some(1) && (dims.len() > 2 || !is_single(0)))
            .then_some(Self { rows, channels })
    }
}

/// Unless `keeps_alpha`, what is transparent shows white.
fn resize(picture: &Picture, size: [usize; 2], keeps_alpha: bool) -> Vec<[f32; 4]> {
    let [down, across] = [0, 1].map(|axis| {
        let (old, new) = (picture.size[axis], size[axis]);
        (0..new).map(|n| Filter::Triangle.taps(n, old as f64 / new as f64, old)).collect::<Vec<_>>()
    });
    let pixel = |row, column| {
        let pixel = picture.pixel(row, column);
        if keeps_alpha { pixel } else { pixel.map(|value| 255.0 + (value - 255.0) * pixel[3] / 255.0) }
    };
    let mut pixels = Vec::new();
    for rows in &down {
        let line: Vec<_> = (0..picture.size[1]).map(|column| blend(rows, |row| pixel(row, column))).collect();
        pixels.extend(across.iter().map(|columns| blend(columns, |column| line[column])));
    }
    pixels
}

fn blend(taps: &[(usize, f32)], pixel: impl Fn(usize) -> [f32; 4]) -> [f32; 4] {
    taps.iter().fold([0.0; 4], |sum, &(n, weight)| {
        let pixel = pixel(n);
        std::array::from_fn(|channel| sum[channel] + weight * pixel[channel])
    })
}

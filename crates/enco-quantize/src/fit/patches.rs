//! What a layer's filters see, at a fair draw of its positions.

use std::ops::Range;

use enco::Shape;
use fastrand::Rng;
use ndarray::Array2;
use nncc_core::op::{Conv, FeatureLayout};
use rayon::prelude::*;

use crate::Result;
use crate::network::{Layer, LayerKind, Value};

/// The inputs that are gathered for a layer, and the bounds on their rows. What is fitted to too few
/// rows is off in the same way at every position, and later layers add such errors up.
const ELEMENTS: usize = 1 << 25;
const ROWS: [usize; 2] = [1 << 12, 1 << 18];

/// The least rows for each weight of a filter, as long as they are no more than so many.
const ROWS_PER_WEIGHT: usize = 32;
const MOST_ROWS_FOR_WEIGHTS: usize = 1 << 14;

/// The last of so many parts of the samples judges what is fitted to the others.
const PARTS: usize = 5;

pub(super) struct Patches<'a> {
    samples: Vec<Draw<'a>>,
    taps: usize,
}

/// The positions in one sample.
struct Draw<'a> {
    /// The float network's input, and the quantised one's.
    inputs: [&'a [f32]; 2],
    /// For each position and each tap, where its first channel lies, unless that is in the padding.
    starts: Vec<Option<usize>>,
    channel_stride: usize,
}

impl<'a> Patches<'a> {
    /// A transposed convolution gets none, so its weights are merely rounded.
    pub(super) fn new(
        layer: &Layer,
        groups: usize,
        [exact, noisy]: [&'a [Value]; 2],
    ) -> Result<Self> {
        let len = layer.weights.ncols();
        let for_weights = (ROWS_PER_WEIGHT * len).min(MOST_ROWS_FOR_WEIGHTS);
        let rows = (ELEMENTS / (groups * len))
            .max(for_weights)
            .clamp(ROWS[0], ROWS[1]);
        let quota = rows.div_ceil(exact.len().max(1));
        let mut random = Rng::with_seed(0);
        let mut draw = |positions: usize| {
            let count = quota.min(positions);
            (0..count)
                .map(|n| (n * positions + random.usize(..positions)) / count)
                .collect::<Vec<_>>()
        };
        let mut samples = Vec::new();
        for (exact, noisy) in exact
            .iter()
            .zip(noisy)
            .filter(|(exact, noisy)| exact.dims() == noisy.dims())
        {
            let (starts, channel_stride) = match &layer.kind {
                LayerKind::Conv(conv) => windows(conv, &layer.dims, exact.dims(), &mut draw)?,
                LayerKind::Dense => {
                    let rows = draw(exact.floats().len() / len).into_iter();
                    (rows.map(|row| Some(row * len)).collect(), 1)
                }
                LayerKind::Transposed(_) => continue,
            };
            samples.push(Draw {
                inputs: [exact.floats(), noisy.floats()],
                starts,
                channel_stride,
            });
        }
        Ok(Self {
            samples,
            taps: len / layer.depth(),
        })
    }

    pub(super) fn training_rows(&self) -> usize {
        let training = self.samples.len() - self.samples.len().div_ceil(PARTS);
        self.rows(&self.samples[..training])
    }

    fn rows(&self, samples: &[Draw<'_>]) -> usize {
        samples
            .iter()
            .map(|sample| sample.starts.len() / self.taps)
            .sum()
    }

    /// For both inputs, a row for each position with these channels of each tap, over their factors.
    pub(super) fn gather(&self, channels: Range<usize>, factors: &[f32]) -> [Array2<f32>; 2] {
        let inverses: Vec<_> = channels
            .clone()
            .map(|channel| 1.0 / factors[channel % factors.len()])
            .collect();
        [0, 1].map(|input| {
            let mut rows = Array2::zeros((self.rows(&self.samples), self.taps * channels.len()));
            let mut rest = rows.as_slice_mut().expect("it is in order");
            let mut split =
                |sample: &Draw<'_>| rest.split_off_mut(..sample.starts.len() * channels.len());
            let parts: Vec<_> = self.samples.iter().filter_map(&mut split).collect();
            parts
                .into_par_iter()
                .zip(&self.samples)
                .for_each(|(part, sample)| {
                    for (tap, start) in part.chunks_exact_mut(channels.len()).zip(&sample.starts) {
                        let Some(start) = start else { continue };
                        let from =
                            &sample.inputs[input][start + channels.start * sample.channel_stride..];
                        let values = from.iter().step_by(sample.channel_stride).zip(&inverses);
                        tap.iter_mut()
                            .zip(values)
                            .for_each(|(into, (x, inverse))| *into = x * inverse);
                    }
                });
            rows
        })
    }
}

/// The starts and the channel stride of a convolution's windows, at the positions that are drawn.
fn windows(
    conv: &Conv,
    filter: &[usize],
    dims: &[usize],
    draw: impl FnOnce(usize) -> Vec<usize>,
) -> Result<(Vec<Option<usize>>, usize)> {
    let axes = conv.axes(&Shape::new(dims)?, &Shape::new(filter)?)?;
    let pixels: usize = axes.iter().map(|axis| axis.input).product();
    let channels = dims[conv.layout.channel_axis(dims.len())];
    let [pixel_stride, channel_stride] = match conv.layout {
        FeatureLayout::ChannelsLast => [channels, 1],
        FeatureLayout::ChannelsFirst => [1, pixels],
    };
    let start = |mut position: usize, mut tap: usize| {
        let mut start = 0;
        let mut stride = pixel_stride;
        for axis in axes.iter().rev() {
            let padded = position % axis.output * axis.stride + tap % axis.kernel * axis.dilation;
            start += stride
                * padded
                    .checked_sub(axis.before)
                    .filter(|&at| at < axis.input)?;
            stride *= axis.input;
            position /= axis.output;
            tap /= axis.kernel;
        }
        Some(start + position * pixels * channels)
    };
    let outputs: usize = axes.iter().map(|axis| axis.output).product();
    let taps: usize = axes.iter().map(|axis| axis.kernel).product();
    let positions = draw(dims[0] * outputs).into_iter();
    let starts = positions.flat_map(|position| (0..taps).map(move |tap| start(position, tap)));
    Ok((starts.collect(), channel_stride))
}

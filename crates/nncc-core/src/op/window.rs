//! Sliding windows, and pooling over them.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Clamp, is_default};
use crate::error::ensure;
use crate::{MAX_ELEMENTS, Result, Shape};

/// Where a feature map keeps its channels. The batch is always first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FeatureLayout {
    /// NHWC, as in TFLite.
    #[default]
    ChannelsLast,
    /// NCHW, as in ONNX and Caffe.
    ChannelsFirst,
}

impl FeatureLayout {
    /// The channel axis of a feature map of this rank, which is at least 2.
    pub fn channel_axis(self, rank: usize) -> usize {
        match self {
            Self::ChannelsLast => rank - 1,
            Self::ChannelsFirst => 1,
        }
    }

    /// The axes that are neither batch nor channel.
    pub fn spatial_axes(self, rank: usize) -> Range<usize> {
        match self {
            Self::ChannelsLast => 1..rank - 1,
            Self::ChannelsFirst => 2..rank,
        }
    }

    /// The spatial lengths of `x`, which must have some.
    pub(super) fn spatial(self, x: &Shape) -> Result<&[usize]> {
        ensure!(
            x.rank() >= 3,
            "expected a batch, channels and a spatial axis, found the shape {x}"
        );
        Ok(&x[self.spatial_axes(x.rank())])
    }

    /// The shape of `x` after a window has slid over it.
    pub(super) fn output(self, x: &Shape, axes: &[WindowAxis], channels: usize) -> Result<Shape> {
        let mut dims = x.to_vec();
        dims[self.channel_axis(x.rank())] = channels;
        dims.splice(
            self.spatial_axes(x.rank()),
            axes.iter().map(|axis| axis.output),
        );
        Shape::new(dims)
    }
}

/// How a kernel moves over the spatial axes. An empty list means 1 for every axis.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Window {
    /// The distance between positions of the kernel.
    #[serde(skip_serializing_if = "all_ones")]
    pub strides: Vec<usize>,
    /// The distance between the kernel's taps.
    #[serde(skip_serializing_if = "all_ones")]
    pub dilations: Vec<usize>,
    /// How far the kernel may reach past the edges.
    #[serde(skip_serializing_if = "is_default")]
    pub padding: Padding,
}

fn all_ones(values: &[usize]) -> bool {
    values.iter().all(|&value| value == 1)
}

/// What is added around a feature map.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Padding {
    /// Nothing.
    #[default]
    Valid,
    /// Enough for `ceil(input / stride)` positions, with an odd element at the end.
    SameUpper,
    /// The same, with an odd element at the start.
    SameLower,
    /// The amounts before and after, for each spatial axis.
    Explicit(Vec<[usize; 2]>),
}

/// A [`Window`] along one axis of a known length. No field, nor the kernel's span, is over
/// [`MAX_ELEMENTS`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct WindowAxis {
    pub input: usize,
    pub output: usize,
    pub kernel: usize,
    pub stride: usize,
    pub dilation: usize,
    /// Padding at the start.
    pub before: usize,
    /// Padding at the end.
    pub after: usize,
}

impl Window {
    /// Works out each axis. With `ceil`, a last position that starts inside but overhangs the
    /// padding counts.
    pub fn resolve(
        &self,
        input: &[usize],
        kernel: &[usize],
        ceil: bool,
    ) -> Result<Vec<WindowAxis>> {
        let rank = input.len();
        let fits = |list: &[usize]| list.is_empty() || list.len() == rank;
        let padding_fits =
            !matches!(&self.padding, Padding::Explicit(pairs) if pairs.len() != rank);
        ensure!(
            kernel.len() == rank && fits(&self.strides) && fits(&self.dilations) && padding_fits,
            "the window does not have the input's {rank} spatial axes"
        );
        (0..rank)
            .map(|axis| self.resolve_axis(axis, input[axis], kernel[axis], ceil))
            .collect()
    }

    fn resolve_axis(
        &self,
        axis: usize,
        input: usize,
        kernel: usize,
        ceil: bool,
    ) -> Result<WindowAxis> {
        let [stride, dilation] =
            [&self.strides, &self.dilations].map(|list| list.get(axis).copied().unwrap_or(1));
        let span = kernel
            .saturating_sub(1)
            .saturating_mul(dilation)
            .saturating_add(1);
        ensure!(
            [kernel, stride, dilation, span]
                .iter()
                .all(|value| (1..=MAX_ELEMENTS).contains(value)),
            "a kernel of {kernel} with stride {stride} and dilation {dilation} is out of range"
        );
        let same = (input.div_ceil(stride).saturating_sub(1) * stride + span).saturating_sub(input);
        let [before, after] = match &self.padding {
            Padding::Valid => [0, 0],
            Padding::SameUpper => [same / 2, same - same / 2],
            Padding::SameLower => [same - same / 2, same / 2],
            Padding::Explicit(pairs) => pairs[axis],
        };
        let padded = input.saturating_add(before).saturating_add(after);
        ensure!(
            padded <= MAX_ELEMENTS,
            "padding of {before} and {after} is out of range"
        );
        let room = if ceil { padded + stride - 1 } else { padded };
        ensure!(
            span <= room,
            "a window of {span} does not fit a padded length of {padded}"
        );
        let mut output = (room - span) / stride + 1;
        if ceil && (output - 1) * stride >= input + before {
            output -= 1;
        }
        Ok(WindowAxis {
            input,
            output,
            kernel,
            stride,
            dilation,
            before,
            after,
        })
    }
}

/// Reduces each channel over a sliding window. Quantised input and output share their parameters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Pool {
    /// The reduction.
    pub kind: PoolKind,
    /// The kernel's length along each spatial axis; empty for the whole map.
    pub size: Vec<usize>,
    /// How the kernel moves.
    #[serde(skip_serializing_if = "is_default")]
    pub window: Window,
    /// Rounds the number of positions up; see [`Window::resolve`].
    #[serde(skip_serializing_if = "is_default")]
    pub ceil: bool,
    /// Of the input and the output.
    #[serde(skip_serializing_if = "is_default")]
    pub layout: FeatureLayout,
    /// Applied to the result.
    #[serde(skip_serializing_if = "is_default")]
    pub clamp: Clamp,
}

/// The reductions of [`Pool`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum PoolKind {
    /// The greatest tap inside the map.
    #[default]
    Max,
    /// The mean of the taps inside the map.
    Average,
    /// The mean with padding counted as zeros.
    PaddedAverage,
}

impl Pool {
    /// The window along each spatial axis of `x`.
    pub fn axes(&self, x: &Shape) -> Result<Vec<WindowAxis>> {
        let spatial = self.layout.spatial(x)?;
        self.window.resolve(
            spatial,
            if self.size.is_empty() {
                spatial
            } else {
                &self.size
            },
            self.ceil,
        )
    }

    pub(super) fn infer(&self, x: &Shape) -> Result<Shape> {
        let axes = self.axes(x)?;
        self.layout
            .output(x, &axes, x[self.layout.channel_axis(x.rank())])
    }
}

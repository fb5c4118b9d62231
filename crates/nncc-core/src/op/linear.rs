//! Convolutions and matrix products.

use serde::{Deserialize, Serialize};

use super::{Clamp, FeatureLayout, Operands, Rounding, Window, WindowAxis, is_default};
use crate::error::ensure;
use crate::shape::Dims;
use crate::{Result, Shape};

/// A convolution over any number of spatial axes.
///
/// In either layout the filter is `[output channels, spatial..., input channels of a group]`. The
/// number of groups follows from that, so a depthwise filter is one whose last axis has length 1.
/// The bias has one element per output channel; a quantised one is in units of the input's scale
/// times the filter's. An empty bias stands for none.
///
/// With 8-bit inputs and a plain `int32` output it gives the sums themselves: zero points count and
/// scales do not. Only then may the input's zero point come as a tensor of its type, with one
/// element or one per image.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Conv {
    /// How the filter moves. Padding is a real zero.
    #[serde(skip_serializing_if = "is_default")]
    pub window: Window,
    /// Of the input and the output.
    #[serde(skip_serializing_if = "is_default")]
    pub layout: FeatureLayout,
    /// Applied to the result.
    #[serde(skip_serializing_if = "is_default")]
    pub clamp: Clamp,
    /// For a quantised output.
    #[serde(skip_serializing_if = "is_default")]
    pub rounding: Rounding,
}

impl Conv {
    /// The window along each spatial axis of `x`.
    pub fn axes(&self, x: &Shape, filter: &Shape) -> Result<Vec<WindowAxis>> {
        let spatial = self.layout.spatial(x)?;
        ensure!(
            filter.rank() == x.rank(),
            "the filter {filter} and the input {x} differ in rank"
        );
        self.window
            .resolve(spatial, &filter[1..filter.rank() - 1], false)
    }

    pub(super) fn infer(&self, inputs: Operands<'_>) -> Result<Shape> {
        let axes = self.axes(inputs.shape(0), inputs.shape(1))?;
        check_zero_points(inputs, inputs.shape(0)[0])?;
        self.output(inputs, &axes)
    }

    pub(super) fn output(&self, inputs: Operands<'_>, axes: &[WindowAxis]) -> Result<Shape> {
        let x = inputs.shape(0);
        let filter = inputs.shape(1);
        let channels = x[self.layout.channel_axis(x.rank())];
        let depth = filter[filter.rank() - 1];
        ensure!(
            channels > 0
                && channels.is_multiple_of(depth)
                && filter[0].is_multiple_of(channels / depth),
            "the filter {filter} does not suit an input with {channels} channels"
        );
        check_bias(inputs, filter[0])?;
        self.layout.output(x, axes, filter[0])
    }
}

/// NumPy's `matmul`: leading axes broadcast, and a vector is a row on the left or a column on the
/// right.
///
/// A fully connected layer is one whose `b` is a constant. The bias is as for [`Conv`], with one
/// element per column, and so is the zero point, with one element or one per row of `a`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MatMul {
    /// Swaps the last two axes of `a` first.
    #[serde(skip_serializing_if = "is_default")]
    pub transpose_a: bool,
    /// Swaps the last two axes of `b` first.
    #[serde(skip_serializing_if = "is_default")]
    pub transpose_b: bool,
    /// Applied to the result.
    #[serde(skip_serializing_if = "is_default")]
    pub clamp: Clamp,
    /// For a quantised output.
    #[serde(skip_serializing_if = "is_default")]
    pub rounding: Rounding,
}

impl MatMul {
    pub(super) fn infer(&self, inputs: Operands<'_>) -> Result<Shape> {
        let a = inputs.shape(0);
        let b = inputs.shape(1);
        let shape = self.product(a, b)?;
        let (batch, rows, _) = factor(a, self.transpose_a);
        let (_, columns, _) = factor(b, !self.transpose_b);
        check_bias(inputs, columns.unwrap_or(1))?;
        check_zero_points(inputs, batch.iter().chain(&rows).product())?;
        Ok(shape)
    }

    pub(super) fn product(&self, a: &Shape, b: &Shape) -> Result<Shape> {
        ensure!(
            a.rank() > 0 && b.rank() > 0,
            "cannot multiply {a} by {b}: one is a scalar"
        );
        let (a_batch, rows, a_depth) = factor(a, self.transpose_a);
        let (b_batch, columns, b_depth) = factor(b, !self.transpose_b);
        ensure!(
            a_depth == b_depth,
            "cannot multiply {a} by {b}: inner lengths {a_depth} and {b_depth} differ"
        );
        let mut dims = Dims::from_slice(&Shape::new(a_batch)?.broadcast(&Shape::new(b_batch)?)?);
        dims.extend(rows.into_iter().chain(columns));
        Shape::new(dims)
    }
}

/// The batch axes, the length that stays, and the length that is summed over.
fn factor(dims: &[usize], depth_first: bool) -> (&[usize], Option<usize>, usize) {
    match *dims {
        [ref batch @ .., depth, kept] if depth_first => (batch, Some(kept), depth),
        [ref batch @ .., kept, depth] => (batch, Some(kept), depth),
        _ => (&[], None, dims[0]),
    }
}

fn check_bias(inputs: Operands<'_>, channels: usize) -> Result<()> {
    if let Some(bias) = inputs.get(2) {
        ensure!(
            [0, channels].contains(&bias.ty.shape.count()),
            "the bias {} does not suit {channels} channels",
            bias.ty
        );
    }
    Ok(())
}

fn check_zero_points(inputs: Operands<'_>, most: usize) -> Result<()> {
    if let Some(points) = inputs.get(3) {
        ensure!(
            [1, most].contains(&points.ty.shape.count()),
            "expected 1 or {most} zero points, found {}",
            points.ty
        );
    }
    Ok(())
}

//! Resampling.

use serde::{Deserialize, Serialize};

use super::{Operand, Operands, is_default};
use crate::error::ensure;
use crate::{Result, Shape};

/// Resamples some axes of `x`. Quantised input and output share their parameters.
///
/// The second input, `sizes`, has one element for each of `axes`; `sizing` says what they mean. The
/// third, `region`, is read only by [`Coordinates::Crop`]. Both are parameters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Resize {
    /// The axes that the sizes are for, in their order. An empty list stands for all axes.
    pub axes: Vec<i64>,
    /// How an output is made from the inputs near it.
    pub interpolation: Interpolation,
    /// Where an output lies among the inputs.
    pub coordinates: Coordinates,
    /// What the sizes are.
    #[serde(skip_serializing_if = "is_default")]
    pub sizing: Sizing,
    /// Gives no weight to positions past an edge, and more to the others. Otherwise they read the
    /// edge.
    #[serde(skip_serializing_if = "is_default")]
    pub exclude_outside: bool,
    /// Widens a linear or cubic filter along an axis that shrinks, so that every input counts.
    #[serde(skip_serializing_if = "is_default")]
    pub antialias: bool,
}

/// What the second input of a [`Resize`] holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Sizing {
    /// The new lengths, with LiteRT's arithmetic: positions are multiplied by `input / output`.
    #[default]
    Lengths,
    /// The new lengths, with ONNX's arithmetic, as all that follow: positions are divided by the
    /// scale. The two round differently, which can decide the nearest element. ONNX's `sizes` with
    /// the policy `stretch`.
    Stretch,
    /// Lengths not to exceed: all listed axes take the least of their scales, and lengths are
    /// rounded.
    NotLarger,
    /// Lengths to reach: all listed axes take the greatest of their scales, and lengths are
    /// rounded.
    NotSmaller,
    /// The scales, as floats. Lengths are rounded down, and positions follow the scales as given.
    Scales,
}

/// How [`Resize`] makes a value at a fractional position.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Interpolation {
    /// The element at or before the position.
    #[default]
    Floor,
    /// The element at or after the position.
    Ceil,
    /// `Floor` along an axis that grows and `Ceil` along one that shrinks: ONNX's `nearest` before
    /// opset 11.
    FloorOrCeil,
    /// The closest element; the later one at a tie. ONNX's `round_prefer_ceil`.
    NearestUp,
    /// The closest element; the earlier one at a tie. ONNX's `round_prefer_floor`.
    NearestDown,
    /// The two closest elements along each axis, weighted by distance.
    Linear,
    /// The four closest, weighted by Keys' cubic with this coefficient, which is usually -0.75 or
    /// -0.5.
    Cubic(f32),
}

impl Interpolation {
    /// Whether each output is a copy of one input.
    pub fn is_nearest(self) -> bool {
        !matches!(self, Self::Linear | Self::Cubic(_))
    }
}

/// Where output `i` lies among the inputs. Unless it is given, `scale` is the output's length over
/// the input's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Coordinates {
    /// `i / scale`, which is the only rule of ONNX before opset 11.
    #[default]
    Asymmetric,
    /// `i * (input - 1) / (output - 1)`
    AlignCorners,
    /// `(i + 0.5) / scale - 0.5`
    HalfPixel,
    /// As `HalfPixel`, but 0 for an output of length 1. ONNX's `pytorch_half_pixel`.
    HalfPixelOrFirst,
    /// As `HalfPixel`, but centred where the output's length was rounded. ONNX's
    /// `half_pixel_symmetric`.
    HalfPixelSymmetric,
    /// `(i + 0.5) / scale`. ONNX's `tf_half_pixel_for_nn`.
    HalfPixelUnshifted,
    /// As `AlignCorners`, over the part that the third input gives: a float start for each of
    /// `axes` and then an end for each, where 0 is the first element and 1 the last. ONNX's
    /// `tf_crop_and_resize`.
    Crop {
        /// The stored value of outputs that lie outside the input.
        outside: f32,
    },
}

/// How a [`Resize`] changes one axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ResizeAxis {
    /// Which axis, from the start.
    pub axis: usize,
    /// Its length before.
    pub input: usize,
    /// Its length after.
    pub output: usize,
    /// See [`Coordinates`].
    pub scale: f32,
    /// The start and end for [`Coordinates::Crop`], and otherwise 0 and 1.
    pub region: [f32; 2],
}

impl Resize {
    /// What happens to each listed axis, given the operator's inputs.
    pub fn resolve(&self, inputs: &[Operand<'_>]) -> Result<Vec<ResizeAxis>> {
        let inputs = Operands::counted(inputs, (2, 3))?;
        let x = inputs.shape(0);
        let all: Vec<_> = (0..x.rank() as i64).collect();
        let axes = super::movement::distinct_axes(
            if self.axes.is_empty() {
                &all
            } else {
                &self.axes
            },
            x.rank(),
        )?;
        let count = axes.len();
        let given = inputs.shape(1).count();
        ensure!(
            given == count,
            "expected {count} new lengths or scales, found {given}"
        );
        let mut region = [vec![0.0; count], vec![1.0; count]].concat();
        if let (Coordinates::Crop { .. }, Some(given)) = (self.coordinates, inputs.get(2)) {
            ensure!(
                given.ty.shape.count() == 2 * count,
                "the region {} does not suit {count} axes",
                given.ty
            );
            region = inputs.value(2)?.numbers();
        }
        let lengths: Vec<_> = axes.iter().map(|&axis| x[axis]).collect();
        let resolve = |(n, (output, scale)): (usize, (usize, f32))| {
            let axis = axes[n];
            let region = [region[n] as f32, region[count + n] as f32];
            ensure!(
                x[axis] > 0 || output == 0,
                "cannot resize the empty axis {axis} of {x}"
            );
            Ok(ResizeAxis {
                axis,
                input: x[axis],
                output,
                scale,
                region,
            })
        };
        self.sizing
            .apply(&lengths, inputs)?
            .into_iter()
            .enumerate()
            .map(resolve)
            .collect()
    }

    pub(super) fn infer(&self, inputs: Operands<'_>) -> Result<Shape> {
        let mut dims = inputs.shape(0).to_vec();
        self.resolve(&inputs)?
            .iter()
            .for_each(|resized| dims[resized.axis] = resized.output);
        Shape::new(dims)
    }
}

impl Sizing {
    /// The new length and the scale of axes that have these lengths.
    fn apply(self, lengths: &[usize], inputs: Operands<'_>) -> Result<Vec<(usize, f32)>> {
        if self == Self::Scales {
            let scaled = |(&length, scale): (&usize, f64)| {
                ensure!(
                    scale.is_finite() && scale > 0.0,
                    "cannot resize by a scale of {scale}"
                );
                Ok(((length as f32 * scale as f32) as usize, scale as f32))
            };
            return lengths
                .iter()
                .zip(inputs.value(1)?.numbers())
                .map(scaled)
                .collect();
        }
        let sizes = Shape::from_signed(&inputs.integers(1)?)?;
        let scales = sizes
            .iter()
            .zip(lengths)
            .map(|(&size, &length)| size as f32 / length as f32);
        let scale = match self {
            Self::NotLarger => scales.fold(f32::INFINITY, f32::min),
            Self::NotSmaller => scales.fold(0.0, f32::max),
            _ => return Ok(sizes.iter().copied().zip(scales).collect()),
        };
        Ok(lengths
            .iter()
            .map(|&length| ((length as f32 * scale).round() as usize, scale))
            .collect())
    }
}

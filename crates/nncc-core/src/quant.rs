//! Affine quantisation.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::Result;
use crate::error::ensure;

/// `real = scale * (stored - zero_point)`, for the whole tensor or for each index of one axis.
///
/// Scales are finite and not negative. Only a per-axis scale may be zero: converters write that for
/// a channel whose weights are all zero.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Quant {
    parameters: Arc<Parameters>,
    axis: Option<usize>,
}

#[derive(Debug, PartialEq)]
struct Parameters {
    scales: Vec<f32>,
    zero_points: Vec<i32>,
    /// The least and the greatest of those.
    zero_point_range: [i32; 2],
}

// No scale is NaN or negative zero, so equal scales have equal bits.
impl Eq for Parameters {}

impl Quant {
    /// One scale and zero point for all elements.
    pub fn per_tensor(scale: f32, zero_point: i32) -> Result<Self> {
        ensure!(
            scale.is_finite() && scale > 0.0,
            "the quantisation scale {scale} is not a positive number"
        );
        Ok(Self::new(&[scale], &[zero_point], None))
    }

    /// A scale and zero point for each index of `axis`. A single pair is the same as `per_tensor`.
    pub fn per_axis(axis: usize, scales: &[f32], zero_points: &[i32]) -> Result<Self> {
        let counts = (scales.len(), zero_points.len());
        ensure!(
            counts.0 == counts.1 && counts.0 > 0,
            "{} scales come with {} zero points",
            counts.0,
            counts.1
        );
        if let ([scale], [zero_point]) = (scales, zero_points) {
            return Self::per_tensor(*scale, *zero_point);
        }
        for scale in scales {
            ensure!(
                scale.is_finite() && scale.is_sign_positive(),
                "{scale} is not a quantisation scale"
            );
        }
        Ok(Self::new(scales, zero_points, Some(axis)))
    }

    fn new(scales: &[f32], zero_points: &[i32], axis: Option<usize>) -> Self {
        let widen =
            |[least, greatest]: [i32; 2], &zero: &i32| [least.min(zero), greatest.max(zero)];
        let parameters = Parameters {
            scales: scales.to_vec(),
            zero_points: zero_points.to_vec(),
            zero_point_range: zero_points.iter().fold([i32::MAX, i32::MIN], widen),
        };
        Self {
            parameters: Arc::new(parameters),
            axis,
        }
    }

    /// The axis along which the parameters vary, if they do.
    pub fn axis(&self) -> Option<usize> {
        self.axis
    }

    /// The same parameters for a tensor whose quantised axis has moved to `axis`.
    pub fn along(&self, axis: usize) -> Self {
        Self {
            axis: self.axis.map(|_| axis),
            ..self.clone()
        }
    }

    /// The scale and zero point, if all elements share them.
    pub fn uniform(&self) -> Option<(f32, i32)> {
        self.axis.is_none().then(|| self.channel(0))
    }

    /// The scale and zero point at `index` of the quantised axis, or the shared ones.
    pub fn channel(&self, index: usize) -> (f32, i32) {
        let index = if self.axis.is_some() { index } else { 0 };
        (
            self.parameters.scales[index],
            self.parameters.zero_points[index],
        )
    }

    /// One scale, or one per index of the axis.
    pub fn scales(&self) -> &[f32] {
        &self.parameters.scales
    }

    /// The least and the greatest zero point.
    pub fn zero_point_range(&self) -> [i32; 2] {
        self.parameters.zero_point_range
    }

    /// As many zero points as scales.
    pub fn zero_points(&self) -> &[i32] {
        &self.parameters.zero_points
    }
}

/// Two channels tell nearly all apart, and take no time that grows with a model.
impl Hash for Quant {
    fn hash<H: Hasher>(&self, state: &mut H) {
        for channel in [0, self.parameters.scales.len() - 1] {
            (
                self.parameters.scales[channel].to_bits(),
                self.parameters.zero_points[channel],
            )
                .hash(state);
        }
        self.axis.hash(state);
    }
}

impl fmt::Display for Quant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.axis {
            None => write!(
                f,
                "scale {}, zero point {}",
                self.parameters.scales[0], self.parameters.zero_points[0]
            ),
            Some(axis) => write!(
                f,
                "{} scales along axis {axis}",
                self.parameters.scales.len()
            ),
        }
    }
}

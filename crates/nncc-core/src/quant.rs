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
#[derive(Clone, Debug, PartialEq)]
pub struct Quant {
    scales: Arc<[f32]>,
    zero_points: Arc<[i32]>,
    axis: Option<usize>,
}

impl Quant {
    /// One scale and zero point for all elements.
    pub fn per_tensor(scale: f32, zero_point: i32) -> Result<Self> {
        ensure!(
            scale.is_finite() && scale > 0.0,
            "the quantisation scale {scale} is not a positive number"
        );
        Ok(Self {
            scales: [scale].into(),
            zero_points: [zero_point].into(),
            axis: None,
        })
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
        Ok(Self {
            scales: scales.into(),
            zero_points: zero_points.into(),
            axis: Some(axis),
        })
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
        (self.scales[index], self.zero_points[index])
    }

    /// One scale, or one per index of the axis.
    pub fn scales(&self) -> &[f32] {
        &self.scales
    }

    /// As many zero points as scales.
    pub fn zero_points(&self) -> &[i32] {
        &self.zero_points
    }
}

// No scale is NaN or negative zero, so equal scales have equal bits.
impl Eq for Quant {}

impl Hash for Quant {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (
            bytemuck::cast_slice::<f32, u32>(&self.scales),
            &self.zero_points,
            self.axis,
        )
            .hash(state);
    }
}

impl fmt::Display for Quant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.axis {
            None => write!(
                f,
                "scale {}, zero point {}",
                self.scales[0], self.zero_points[0]
            ),
            Some(axis) => write!(f, "{} scales along axis {axis}", self.scales.len()),
        }
    }
}

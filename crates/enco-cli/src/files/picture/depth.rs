//! What a picture's stored values mean.

use image::DynamicImage;

/// The value of white in 8 bits, for which normalisations are usually written.
pub(super) const WHITE: f64 = 255.0;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Depth {
    Eight,
    Sixteen,
    /// Floats from 0 to 1.
    Fractions,
    /// Other numbers, such as heights or temperatures, of which none is black or white.
    Measurements,
}

impl Depth {
    pub(super) fn of(picture: &DynamicImage) -> Self {
        let is_outside = |value: &f32| *value < 0.0 || *value > 1.0;
        match picture.as_flat_samples_f32() {
            Some(floats) if floats.samples.iter().any(is_outside) => Self::Measurements,
            Some(_) => Self::Fractions,
            None if picture.as_flat_samples_u16().is_some() => Self::Sixteen,
            None => Self::Eight,
        }
    }

    pub(super) fn is_integer(self) -> bool {
        matches!(self, Self::Eight | Self::Sixteen)
    }

    /// The stored value of an opaque pixel's alpha, which is also that of white where there is one.
    pub(super) fn full_scale(self) -> f64 {
        match self {
            Self::Eight => WHITE,
            Self::Sixteen => u16::MAX.into(),
            Self::Fractions | Self::Measurements => 1.0,
        }
    }
}

//! The weights with which rows of pixels and sounds are brought to another length.

use std::f64::consts::PI;

#[derive(Clone, Copy)]
pub(super) enum Filter {
    /// Linear interpolation, which becomes an average where it shrinks.
    Triangle,
    /// A windowed sinc, which keeps high tones from folding back.
    Lanczos,
}

impl Filter {
    /// Which of `length` samples make the new sample `n`, and with what weights. New samples lie `step` apart.
    pub(super) fn taps(self, n: usize, step: f64, length: usize) -> Vec<(usize, f32)> {
        let sinc = |x: f64| if x == 0.0 { 1.0 } else { (PI * x).sin() / (PI * x) };
        let (radius, weight): (f64, &dyn Fn(f64) -> f64) = match self {
            Self::Triangle => (1.0, &|x| 1.0 - x.abs()),
            Self::Lanczos => (8.0, &|x| sinc(x) * sinc(x / 8.0)),
        };
        let (centre, width) = ((n as f64 + 0.5) * step - 0.5, step.max(1.0));
        let reach =
            (centre - radius * width).ceil() as usize..length.min((centre + radius * width) as usize + 1);
        let mut taps: Vec<_> = reach.map(|at| (at, weight((at as f64 - centre) / width) as f32)).collect();
        let total: f32 = taps.iter().map(|(_, weight)| weight).sum();
        taps.iter_mut().for_each(|(_, weight)| *weight /= total);
        taps
    }
}

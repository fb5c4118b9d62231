//! The moments and extremes of an operand's channels.

use rayon::prelude::*;

use crate::network::{Channels, Operand, Value};

/// Masks and the padding of pools use numbers from here on for infinity.
const UNBOUNDED: f32 = 1e30;

/// The next sample's extreme is expected within so many deviations of their mean.
const DEVIATIONS: f64 = 2.5;

/// The sum of some numbers, and of their squares.
#[derive(Clone, Copy, Default)]
struct Moments {
    count: f64,
    sum: f64,
    squares: f64,
}

impl Moments {
    fn of(x: f32) -> Self {
        Self {
            count: 1.0,
            sum: x.into(),
            squares: f64::from(x).powi(2),
        }
    }

    fn add(&mut self, other: Self) {
        self.count += other.count;
        self.sum += other.sum;
        self.squares += other.squares;
    }

    fn mean(self) -> f64 {
        self.sum / self.count.max(1.0)
    }

    fn mean_square(self) -> f64 {
        self.squares / self.count.max(1.0)
    }

    fn variance(self) -> f64 {
        (self.mean_square() - self.mean().powi(2)).max(0.0)
    }
}

/// Of its bounded values, with zero counting among the extremes.
#[derive(Clone, Copy, Default)]
pub(crate) struct Channel {
    pub(crate) min: f32,
    pub(crate) max: f32,
    values: Moments,
    zeros: f64,
    /// Of each sample's least and greatest.
    minima: Moments,
    maxima: Moments,
}

impl Channel {
    pub(crate) fn variance(&self) -> f64 {
        self.values.variance()
    }

    pub(crate) fn mean_square(&self) -> f64 {
        self.values.mean_square()
    }

    /// The share of its values that are not zero, and so get rounded.
    pub(crate) fn active_share(&self) -> f64 {
        1.0 - self.zeros / self.values.count.max(1.0)
    }

    /// Bounds that depend less on the draw of samples than the extremes do.
    pub(crate) fn expected_range(&self) -> [f32; 2] {
        let margin = |extremes: Moments| DEVIATIONS * extremes.variance().sqrt();
        let low = self.minima.mean() - margin(self.minima);
        let high = self.maxima.mean() + margin(self.maxima);
        [low as f32, high as f32]
    }

    /// From 0 if all samples have the same extremes, to 1 if they vary by as much as their size.
    pub(crate) fn unsteadiness(&self) -> f32 {
        let variance = self.minima.variance() + self.maxima.variance();
        let square = self.minima.mean().powi(2) + self.maxima.mean().powi(2);
        (variance / square).min(1.0) as f32
    }

    fn merge(&mut self, sample: &Self) {
        self.min = self.min.min(sample.min);
        self.max = self.max.max(sample.max);
        self.values.add(sample.values);
        self.zeros += sample.zeros;
        self.minima.add(Moments::of(sample.min));
        self.maxima.add(Moments::of(sample.max));
    }
}

pub(crate) struct Statistics {
    pub(crate) channels: Vec<Channel>,
    pub(crate) is_unbounded: bool,
    pub(super) has_nan: bool,
    /// The least among the greatest values of its rows.
    pub(super) least_row_peak: f32,
}

impl Statistics {
    pub(super) fn new(operand: &Operand) -> Self {
        let mut statistics = Self::empty(operand.channels);
        if let Some(constant) = &operand.constant {
            statistics.add(&[constant.into()], operand.channels);
        }
        statistics
    }

    fn empty(channels: Channels) -> Self {
        Self {
            channels: vec![Channel::default(); channels.count],
            is_unbounded: false,
            has_nan: false,
            least_row_peak: f32::INFINITY,
        }
    }

    pub(super) fn add(&mut self, values: &[Value], channels: Channels) {
        let samples: Vec<_> = values
            .par_iter()
            .map(|value| Self::of(value, channels))
            .collect();
        for sample in samples {
            self.channels
                .iter_mut()
                .zip(&sample.channels)
                .for_each(|(all, one)| all.merge(one));
            self.is_unbounded |= sample.is_unbounded;
            self.has_nan |= sample.has_nan;
            self.least_row_peak = self.least_row_peak.min(sample.least_row_peak);
        }
    }

    fn of(value: &Value, channels: Channels) -> Self {
        let mut sample = Self::empty(channels);
        value.for_each(channels, |n, x| {
            if x.abs() < UNBOUNDED {
                let channel = &mut sample.channels[n];
                channel.min = if x < channel.min { x } else { channel.min };
                channel.max = if x > channel.max { x } else { channel.max };
                channel.values.add(Moments::of(x));
                channel.zeros += f64::from(x == 0.0);
            } else {
                sample.is_unbounded = true;
                sample.has_nan |= x.is_nan();
            }
        });
        let row = value.dims().last().map_or(1, |&len| len.max(1));
        let peaks = value
            .floats()
            .chunks(row)
            .map(|row| row.iter().copied().fold(f32::MIN, f32::max));
        sample.least_row_peak = peaks.fold(f32::INFINITY, f32::min);
        sample
    }

    /// The greatest magnitude in any channel.
    pub(crate) fn amplitude(&self) -> f32 {
        let amplitudes = self
            .channels
            .iter()
            .map(|channel| channel.max.max(-channel.min));
        amplitudes.fold(0.0, f32::max)
    }
}

//! The range with the least squared error, from a weighted histogram.
//!
//! The next input may go further than any sample, and clipping it would cost far more than coarser
//! steps do. So each value stands for a spread of sizes, as wide as the greatest of the
//! samples' extremes differ.

use super::grids::STEPS;
use crate::survey::rounding_variance;

/// On each side of zero.
const BINS: usize = 512;

/// The deviation of a value's logarithm, as a multiple of the tail's index, and at most.
const SPREAD: f64 = 2.0;
const WIDEST_SPREAD: f64 = 0.5;

/// Clipping errs in one direction and in few samples, so it costs this many times what rounding
/// with the same squared error does.
const CLIPPING_WEIGHT: f64 = 2.0;

/// The extremes of one sample in so many make up the tail.
const TAIL: usize = 8;

/// The ends that are tried are this ratio apart, and reach so many of them inside and outside the
/// samples' extreme.
const RATIO: f64 = 1.02;
const INSIDE: i32 = 250;
const OUTSIDE: i32 = 80;

/// Each end's best place depends on the other's, but only a little.
const ROUNDS: usize = 3;

/// The magnitudes of the negative values, and of the positive ones.
pub(super) struct Histogram([Side; 2]);

struct Side {
    bound: f32,
    bins_per_unit: f32,
    weights: Vec<f64>,
    /// The greatest that has been added.
    extreme: f32,
    /// Those of the samples that have been merged.
    extremes: Vec<f32>,
}

impl Histogram {
    pub(super) fn new(bounds: [f32; 2]) -> Self {
        Self(bounds.map(|bound| Side {
            bound: bound.abs(),
            bins_per_unit: BINS as f32 / bound.abs(),
            weights: vec![0.0; BINS],
            extreme: 0.0,
            extremes: Vec::new(),
        }))
    }

    /// An empty one with its bins, for a sample.
    pub(super) fn emptied(&self) -> Self {
        Self::new(self.0.each_ref().map(|side| side.bound))
    }

    #[inline]
    pub(super) fn add(&mut self, x: f32, weight: f64) {
        let side = &mut self.0[usize::from(x > 0.0)];
        let bin = (x.abs() * side.bins_per_unit) as u32;
        side.weights[(bin as usize).min(BINS - 1)] += weight;
        if x.abs() > side.extreme {
            side.extreme = x.abs();
        }
    }

    pub(super) fn merge(&mut self, sample: &Self) {
        for (side, sample) in self.0.iter_mut().zip(&sample.0) {
            side.weights
                .iter_mut()
                .zip(&sample.weights)
                .for_each(|(total, weight)| *total += weight);
            if sample.extreme > 0.0 {
                side.extremes.push(sample.extreme.min(side.bound));
            }
        }
    }

    /// Neither end lies beyond its limit, past which no value can be or matter.
    pub(super) fn best_range(&self, limits: [f32; 2]) -> [f32; 2] {
        let total: f64 = self.0.iter().flat_map(|side| &side.weights).sum();
        let choices = [0, 1].map(|n| self.0[n].choices(limits[n].abs()));
        let mut ends = self.0.each_ref().map(|side| side.bound);
        for n in [0, 1].repeat(if total > 0.0 { ROUNDS } else { 0 }) {
            let cost = |&(end, clipped): &(f32, f64)| {
                let rounded = total * rounding_variance((end + ends[1 - n]) / STEPS);
                rounded + CLIPPING_WEIGHT * clipped
            };
            let best = choices[n].iter().min_by(|a, b| cost(a).total_cmp(&cost(b)));
            ends[n] = best.map_or(ends[n], |&(end, _)| end);
        }
        [-ends[0], ends[1]]
    }
}

impl Side {
    /// Ends, each with the squared error that clipping there is expected to make.
    fn choices(&self, limit: f32) -> Vec<(f32, f64)> {
        if self.bound == 0.0 {
            return Vec::new();
        }
        let end = |power: i32| f64::from(self.bound) * RATIO.powi(power);
        let clipped: Vec<_> = (-INSIDE..=0)
            .map(|power| self.clipped_at(end(power)))
            .collect();
        let spread = (SPREAD * self.tail_index()).clamp(RATIO.ln() / 4.0, WIDEST_SPREAD);
        let density = |power: i32| (-0.5 * (f64::from(power) * RATIO.ln() / spread).powi(2)).exp();
        let whole: f64 = (-OUTSIDE..=OUTSIDE).map(density).sum();
        // Values that have grown by a ratio lose what they would at an end that has shrunk by it.
        let expected = |power: i32| {
            let grown = (-OUTSIDE..=OUTSIDE).filter_map(|growth| {
                let lost = clipped.get((power - growth + INSIDE).max(0) as usize)?;
                Some(density(growth) * RATIO.powi(2 * growth) * lost)
            });
            grown.sum::<f64>() / whole
        };
        let choices = (-INSIDE..=OUTSIDE).map(|power| (end(power) as f32, expected(power)));
        let mut choices: Vec<_> = choices.collect();
        if let Some(first_beyond) = choices.iter().position(|&(end, _)| end >= limit) {
            choices.truncate(first_beyond);
            choices.push((limit, 0.0));
        }
        choices
    }

    /// Hill's estimate: the mean logarithm of the greatest extremes over the next one. It is near
    /// zero where the values have a bound, as pixels do.
    fn tail_index(&self) -> f64 {
        let mut logarithms: Vec<_> = self
            .extremes
            .iter()
            .map(|&extreme| f64::from(extreme).ln())
            .collect();
        logarithms.sort_by(|a, b| b.total_cmp(a));
        let count = (logarithms.len() / TAIL).max(2);
        logarithms.get(count).map_or(0.0, |next| {
            logarithms[..count].iter().sum::<f64>() / count as f64 - next
        })
    }

    fn clipped_at(&self, end: f64) -> f64 {
        let middles = (0..BINS).map(|bin| (bin as f64 + 0.5) / f64::from(self.bins_per_unit));
        middles
            .zip(&self.weights)
            .map(|(middle, weight)| weight * (middle - end).max(0.0).powi(2))
            .sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const UNLIMITED: [f32; 2] = [f32::INFINITY; 2];

    /// Of samples that are spread evenly from -1 to 3, times their sizes, with one more value.
    fn best(sizes: &[f32], (outlier, weight): (f32, f64), limits: [f32; 2]) -> [f32; 2] {
        let greatest = sizes.iter().copied().fold(0.0, f32::max);
        let mut all = Histogram::new([-greatest, outlier.max(3.0 * greatest)]);
        for size in sizes {
            let mut sample = all.emptied();
            (-1000..=3000).for_each(|n| sample.add(size * n as f32 / 1000.0, 1.0));
            sample.add(outlier, weight);
            all.merge(&sample);
        }
        all.best_range(limits)
    }

    #[test]
    fn steady_samples_keep_their_range() {
        let [low, high] = best(&[1.0; 5], (0.0, 0.0), UNLIMITED);
        assert!(
            (-1.03..-0.97).contains(&low) && (2.9..3.1).contains(&high),
            "{low} {high}"
        );
    }

    #[test]
    fn unsteady_ones_get_room_up_to_the_limit() {
        let sizes = [0.5, 0.6, 0.7, 0.8, 1.0];
        assert!(best(&sizes, (0.0, 0.0), UNLIMITED)[1] > 4.0);
        assert_eq!(best(&sizes, (0.0, 0.0), [-1.0, 3.5]), [-1.0, 3.5]);
    }

    #[test]
    fn an_outlier_is_clipped_only_if_it_matters_little() {
        let high = |weight| best(&[1.0], (100.0, weight), UNLIMITED)[1];
        assert!((2.9..4.0).contains(&high(1e-6)), "{}", high(1e-6));
        assert!(high(1.0) > 97.0);
    }

    #[test]
    fn a_tensor_of_zeros_has_no_range() {
        assert_eq!(best(&[0.0], (0.0, 0.0), UNLIMITED), [0.0, 0.0]);
    }
}

//! A bounded choice among any number of samples.
//!
//! Those with the least hashes stay. That is a fair draw which drops repeats, and depends neither on
//! the order in which they come nor on their names.

use std::collections::BTreeMap;

use enco::Tensor;

use crate::network::Value;
use crate::{Error, Result};

/// More do not make the ranges or the weights better.
const MOST: usize = 300;
const MOST_BYTES: usize = 512 << 20;

/// With fewer, the ranges would not hold for the next input, and the report would say nothing.
const LEAST: usize = 10;

/// One in so many is held back, within these bounds.
const HOLD_BACK_EVERY: usize = 8;
const HELD_BACK: [usize; 2] = [3, 32];

/// A sample is taken for damaged if its greatest magnitude is so many times what all but one in ten
/// stay below. A range that held it would leave the others a few steps.
const OUTLYING: f32 = 6.0;
const UNUSUAL_EVERY: usize = 10;

/// A value for each input of the model.
pub(crate) type Sample = Vec<Value>;

#[derive(Default)]
pub(crate) struct Samples {
    kept: BTreeMap<u64, Sample>,
    /// The least hash that has been dropped.
    bound: Option<u64>,
}

fn bytes(sample: &Sample) -> usize {
    sample.iter().map(Value::bytes).sum()
}

pub(crate) struct Split {
    pub(crate) calibration: Vec<Sample>,
    pub(crate) held_back: Vec<Sample>,
    /// The number that are left out.
    pub(crate) outliers: usize,
}

fn drop_outliers(samples: &mut Vec<Sample>) {
    for input in 0..samples[0].len() {
        let peak = |sample: &Sample| {
            sample[input]
                .floats()
                .iter()
                .fold(0f32, |peak, x| peak.max(x.abs()))
        };
        let mut peaks: Vec<_> = samples.iter().map(peak).collect();
        peaks.sort_by(|a, b| b.total_cmp(a));
        let usual = peaks[peaks.len() / UNUSUAL_EVERY];
        samples.retain(|sample| usual == 0.0 || peak(sample) <= OUTLYING * usual);
    }
}

impl Samples {
    pub(crate) fn add(&mut self, tensors: &[Tensor]) {
        let hash = |seed, tensor: &Tensor| farmhash::hash64_with_seed(tensor.bytes(), seed);
        let hash = tensors.iter().fold(0, hash);
        if self.bound.is_some_and(|bound| hash >= bound) {
            return;
        }
        self.kept
            .insert(hash, tensors.iter().map(Value::from).collect());
        while self.is_over() {
            self.bound = self.kept.pop_last().map(|(hash, _)| hash);
        }
    }

    fn is_over(&self) -> bool {
        let total: usize = self.kept.values().map(bytes).sum();
        self.kept.len() > MOST || self.kept.len() > LEAST && total > MOST_BYTES
    }

    pub(crate) fn split(self) -> Result<Split> {
        let mut samples: Vec<_> = self.kept.into_values().collect();
        let count = samples.len();
        if count < LEAST {
            return Err(Error::Argument(format!(
                "too few samples: found {count} that differ, and it takes at least {LEAST}; about 100 real inputs are best"
            )));
        }
        drop_outliers(&mut samples);
        let outliers = count - samples.len();
        let held_back = (samples.len() / HOLD_BACK_EVERY).clamp(HELD_BACK[0], HELD_BACK[1]);
        let held_back = samples.split_off(samples.len() - held_back);
        Ok(Split {
            calibration: samples,
            held_back,
            outliers,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(numbers: impl Iterator<Item = usize>) -> Vec<f32> {
        let mut samples = Samples::default();
        for number in numbers {
            samples.add(&[Tensor::scalar(number as f32).unwrap()]);
        }
        let split = samples.split().unwrap();
        let all = [split.calibration, split.held_back].concat();
        all.iter().map(|sample| sample[0].floats()[0]).collect()
    }

    #[test]
    fn the_choice_is_bounded_and_ignores_order_and_repeats() {
        let forwards = chosen(0..2000);
        assert_eq!(forwards.len(), MOST);
        assert_eq!(forwards, chosen((0..2000).rev().chain(0..500)));
        let early = forwards.iter().filter(|&&number| number < 1000.0).count();
        assert!((120..180).contains(&early), "{early}");
    }
}

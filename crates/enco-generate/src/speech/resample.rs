//! Changing a sound's rate.

use std::ops::RangeInclusive;

use rubato::audioadapter_buffers::direct::InterleavedSlice;
use rubato::{Fft, FixedSync, Resampler};

use crate::{Error, Result};

const RATES: RangeInclusive<u32> = 1000..=768_000;

/// The fewest samples in the filter, at either rate.
const FILTER_LENGTH: usize = 512;

/// The samples of one channel at another rate, with their timing kept. Both rates are in Hz.
pub fn resample(samples: &[f32], old: u32, new: u32) -> Result<Vec<f32>> {
    if let Some(rate) = [old, new].into_iter().find(|rate| !RATES.contains(rate)) {
        return Err(Error::Argument(format!(
            "the rate of {rate} Hz is outside {RATES:?}"
        )));
    }
    if old == new {
        return Ok(samples.to_vec());
    }
    // The filter delays the sound by half a block. If a block has an even length at both rates,
    // that delay is a whole number of samples, and the resampler takes all of it off.
    let [old, new] = [old, new].map(|rate| rate as usize);
    let common = num_integer::gcd(old, new);
    let periods = FILTER_LENGTH
        .div_ceil(old.min(new) / common)
        .next_multiple_of(2);
    let block = periods * (old / common);
    let convert = || -> Result<_, Box<dyn std::error::Error>> {
        let mut resampler = Fft::<f32>::new(old, new, block, 1, FixedSync::Both)?;
        let channel = InterleavedSlice::new(samples, 1, samples.len())?;
        Ok(resampler
            .process_all(&channel, samples.len(), None)?
            .take_data())
    };
    convert().map_err(|cause| Error::Argument(format!("the sound cannot be resampled: {cause}")))
}

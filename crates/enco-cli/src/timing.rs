//! Repeated measurements, and their units.

use std::time::{Duration, Instant};

use anyhow::Result;

pub(crate) const GIGA: f64 = 1e9;
/// A multiply-accumulate counts as a multiplication and an addition.
pub(crate) const FLOPS_PER_MAC: f64 = 2.0;

/// The fewest runs that are timed, and that warm up before them.
const MIN_RUNS: usize = 3;

/// The results of calling `run` for about this long.
pub(crate) fn repeat<T>(period: Duration, mut run: impl FnMut() -> Result<T>) -> Result<Vec<T>> {
    let start = Instant::now();
    let mut results = Vec::new();
    while results.len() < MIN_RUNS || start.elapsed() < period {
        results.push(run()?);
    }
    Ok(results)
}

pub(crate) fn median(times: impl Iterator<Item = Duration>) -> Option<Duration> {
    let mut times: Vec<_> = times.collect();
    times.sort_unstable();
    times.get(times.len() / 2).copied()
}

pub(crate) fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

pub(crate) fn microseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1e6
}

/// Thousands of millions of `amount` in a second.
pub(crate) fn giga_rate(amount: f64, time: Duration) -> f64 {
    amount / time.as_secs_f64() / GIGA
}

pub(crate) fn parse_seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

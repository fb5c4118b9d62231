//! Picks a token by its logits.

use crate::{Error, Result, Settings};

/// A token whose weight is this far below the best one's, as an exponent, has none in f32.
const NEGLIGIBLE: f32 = -104.0;

pub(crate) struct Sampler {
    /// It is 0 for picking the likeliest.
    temperature: f32,
    top_k: usize,
    top_p: f32,
    penalty: f32,
    random: fastrand::Rng,
    /// Tokens with their logits or weights.
    candidates: Vec<(u32, f32)>,
}

impl Sampler {
    pub(crate) fn new(settings: &Settings) -> Self {
        let samples = settings.top_k.is_some() || settings.top_p.is_some();
        Self {
            temperature: settings.temperature.unwrap_or(f32::from(samples)),
            top_k: settings.top_k.unwrap_or(usize::MAX),
            top_p: settings.top_p.unwrap_or(1.0),
            penalty: settings.repetition_penalty,
            random: fastrand::Rng::with_seed(settings.seed),
            candidates: Vec::new(),
        }
    }

    /// Applies the repetition penalty, once for each token that has been `seen`.
    pub(crate) fn penalise(&mut self, logits: &mut [f32], seen: &[u32]) {
        if self.penalty == 1.0 {
            return;
        }
        self.candidates.clear();
        self.candidates.extend(
            seen.iter()
                .filter_map(|&token| Some((token, *logits.get(token as usize)?))),
        );
        for &(token, logit) in &self.candidates {
            logits[token as usize] = if logit > 0.0 {
                logit / self.penalty
            } else {
                logit * self.penalty
            };
        }
    }

    pub(crate) fn pick(&mut self, logits: &[f32]) -> Result<u32> {
        let (best, peak) = likeliest(logits)?;
        if self.temperature == 0.0 {
            return Ok(best);
        }
        let candidates = &mut self.candidates;
        candidates.clear();
        candidates.reserve(logits.len());
        let exponents = logits.iter().map(|logit| (logit - peak) / self.temperature);
        candidates.extend(
            (0..)
                .zip(exponents)
                .filter(|&(_, exponent)| exponent > NEGLIGIBLE),
        );
        let by_likelihood =
            |a: &(u32, f32), b: &(u32, f32)| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0));
        if self.top_k < candidates.len() {
            candidates.select_nth_unstable_by(self.top_k, by_likelihood);
            candidates.truncate(self.top_k);
        }
        candidates
            .iter_mut()
            .for_each(|(_, weight)| *weight = weight.exp());
        if self.top_p < 1.0 {
            // Tokens that are lighter than this cannot together make up what is left out.
            let whole = total(candidates);
            let least = (1.0 - f64::from(self.top_p)) * whole / candidates.len() as f64;
            candidates.retain(|&(_, weight)| f64::from(weight) >= least);
            candidates.sort_unstable_by(by_likelihood);
            let last = reaching(candidates, f64::from(self.top_p) * whole);
            candidates.truncate(last + 1);
        }
        let drawn = reaching(candidates, self.random.f64() * total(candidates));
        Ok(candidates[drawn].0)
    }
}

/// The first token with the greatest logit, and that.
pub(crate) fn likeliest(logits: &[f32]) -> Result<(u32, f32)> {
    // As integers in the order of the floats, the greatest is found in vectors. A NaN is beyond all.
    let rank = |logit: &f32| {
        let bits = logit.to_bits().cast_signed();
        let magnitude = bits & i32::MAX;
        if bits < 0 && magnitude <= f32::INFINITY.to_bits().cast_signed() {
            -magnitude
        } else {
            magnitude
        }
    };
    const BLOCK: usize = 256;
    let peaks = logits
        .chunks(BLOCK)
        .map(|block| (block.iter().map(rank).max(), block));
    let best = peaks.enumerate().rev().max_by_key(|&(_, (peak, _))| peak);
    let found = best.and_then(|(number, (peak, block))| {
        Some(number * BLOCK + block.iter().position(|logit| Some(rank(logit)) == peak)?)
    });
    match found.map(|token| (token as u32, logits[token])) {
        Some((token, logit)) if logit.is_finite() => Ok((token, logit)),
        _ => Err(Error::Argument(
            "the model gives no finite logits for this input".into(),
        )),
    }
}

pub(crate) fn forbid(logits: &mut [f32], tokens: impl IntoIterator<Item = u32>) {
    for token in tokens {
        if let Some(logit) = logits.get_mut(token as usize) {
            *logit = f32::NEG_INFINITY;
        }
    }
}

fn total(candidates: &[(u32, f32)]) -> f64 {
    candidates
        .iter()
        .map(|&(_, weight)| f64::from(weight))
        .sum()
}

/// The position at which the weights add up to `sum`, or else the last.
fn reaching(candidates: &[(u32, f32)], sum: f64) -> usize {
    let mut left = sum;
    let reaches = |&(_, weight): &(u32, f32)| {
        left -= f64::from(weight);
        left <= 0.0
    };
    candidates
        .iter()
        .position(reaches)
        .unwrap_or(candidates.len() - 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How often each of four tokens comes, in percent. Their probabilities are 10 to 40%.
    fn shares(settings: Settings) -> [f32; 4] {
        let mut sampler = Sampler::new(&settings);
        let logits = [0.1f32, 0.2, 0.3, 0.4].map(f32::ln);
        let mut shares = [0.0; 4];
        (0..20_000).for_each(|_| shares[sampler.pick(&logits).unwrap() as usize] += 0.005);
        shares
    }

    #[test]
    fn tokens_come_as_often_as_the_settings_say() {
        let plain = Settings::default;
        let cases = [
            (plain(), [0.0, 0.0, 0.0, 100.0]),
            (plain().temperature(1.0), [10.0, 20.0, 30.0, 40.0]),
            (plain().temperature(0.5), [3.3, 13.3, 30.0, 53.3]),
            (plain().top_k(2), [0.0, 0.0, 42.9, 57.1]),
            (plain().top_p(0.75), [0.0, 22.2, 33.3, 44.4]),
            (plain().top_p(0.01), [0.0, 0.0, 0.0, 100.0]),
            (plain().top_k(3).temperature(0.0), [0.0, 0.0, 0.0, 100.0]),
        ];
        for (settings, expected) in cases {
            let found = shares(settings);
            let is_near = |(found, expected): (&f32, f32)| {
                (found - expected).abs() < 1.5 && (*found == 0.0) == (expected == 0.0)
            };
            assert!(
                found.iter().zip(expected).all(is_near),
                "{found:?}, not {expected:?}"
            );
        }
    }

    #[test]
    fn a_token_is_penalised_once() {
        let mut logits = [4.0, -1.0, 3.0];
        Sampler::new(&Settings::default().repetition_penalty(2.0))
            .penalise(&mut logits, &[0, 1, 0, 9]);
        assert_eq!(logits, [2.0, -2.0, 3.0]);
    }

    #[test]
    fn the_first_of_the_likeliest_wins_and_a_nan_is_refused() {
        let mut logits = vec![-3.0; 1000];
        logits[0] = f32::NEG_INFINITY;
        logits[300] = -1.0;
        logits[900] = -1.0;
        assert_eq!(likeliest(&logits).unwrap(), (300, -1.0));
        for nan in [f32::NAN, -f32::NAN] {
            logits[999] = nan;
            assert!(likeliest(&logits).is_err());
        }
    }
}

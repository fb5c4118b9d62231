//! How tokens are picked, and when that ends.

use crate::{Error, Result};

/// With the token before them, they make one vector of rows for the kernels that decode.
const DRAFT_TOKENS: usize = 7;

/// More would not be computed just as single tokens are.
const MAX_DRAFT_TOKENS: usize = 11;

/// The default picks the likeliest token until the model ends its text or its context is full.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub(crate) max_tokens: usize,
    pub(crate) temperature: Option<f32>,
    pub(crate) top_k: Option<usize>,
    pub(crate) top_p: Option<f32>,
    pub(crate) repetition_penalty: f32,
    pub(crate) stops: Vec<String>,
    pub(crate) seed: u64,
    pub(crate) ignore_eos: bool,
    pub(crate) draft: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            max_tokens: usize::MAX,
            temperature: None,
            top_k: None,
            top_p: None,
            repetition_penalty: 1.0,
            stops: Vec::new(),
            seed: 0,
            ignore_eos: false,
            draft: DRAFT_TOKENS,
        }
    }
}

impl Settings {
    /// The most new tokens.
    #[must_use]
    pub fn max_tokens(self, max_tokens: usize) -> Self {
        Self { max_tokens, ..self }
    }

    /// Samples, from the logits divided by this. With 0 it picks the likeliest token.
    #[must_use]
    pub fn temperature(self, temperature: f32) -> Self {
        Self {
            temperature: Some(temperature),
            ..self
        }
    }

    /// Samples among this many of the likeliest tokens, at a temperature of 1 unless one is set.
    #[must_use]
    pub fn top_k(self, count: usize) -> Self {
        Self {
            top_k: Some(count),
            ..self
        }
    }

    /// Likewise among the fewest tokens that together have this probability.
    #[must_use]
    pub fn top_p(self, probability: f32) -> Self {
        Self {
            top_p: Some(probability),
            ..self
        }
    }

    /// Above 1, it makes the tokens of the prompt and of the text so far less likely. Their positive
    /// logits are divided by it, and their negative ones multiplied.
    #[must_use]
    pub fn repetition_penalty(self, repetition_penalty: f32) -> Self {
        Self {
            repetition_penalty,
            ..self
        }
    }

    /// Ends the text just before this, or before any other that has been added.
    #[must_use]
    pub fn stop(mut self, text: impl Into<String>) -> Self {
        self.stops.push(text.into());
        self
    }

    /// Chooses the random numbers for sampling: 0 unless set.
    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Treats the end token like any other.
    #[must_use]
    pub fn ignore_eos(self, ignore_eos: bool) -> Self {
        Self { ignore_eos, ..self }
    }

    /// How many tokens are guessed at a time where the text repeats itself or its prompt: 7 unless
    /// set, at most 11, and 0 for none. It changes only the speed.
    #[must_use]
    pub fn draft(self, draft: usize) -> Self {
        Self { draft, ..self }
    }

    pub(crate) fn check(&self) -> Result<()> {
        let is_positive = |x: f32| x.is_finite() && x > 0.0;
        let rules = [
            (
                self.temperature.is_none_or(|t| t == 0.0 || is_positive(t)),
                "the temperature must be 0 or more",
            ),
            (self.top_k != Some(0), "top-k must be at least 1"),
            (
                self.top_p.is_none_or(|p| p > 0.0 && p <= 1.0),
                "top-p must be above 0 and at most 1",
            ),
            (
                is_positive(self.repetition_penalty),
                "the repetition penalty must be above 0",
            ),
            (
                self.stops.iter().all(|stop| !stop.is_empty()),
                "a stop string must not be empty",
            ),
            (
                self.draft <= MAX_DRAFT_TOKENS,
                "a draft has at most 11 tokens",
            ),
        ];
        let broken = rules.into_iter().find(|(holds, _)| !holds);
        broken.map_or(Ok(()), |(_, rule)| Err(Error::Argument(rule.to_owned())))
    }
}

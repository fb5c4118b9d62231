//! The token loop.

use std::fmt;

use crate::decoder::{Decoder, Source};
use crate::draft::Drafter;
use crate::sampling::{Sampler, forbid};
use crate::{Error, Generator, Result, Settings};

/// Why a text has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum End {
    /// The model has picked its end token.
    Eos,
    /// It has met a [stop string](Settings::stop).
    Stop,
    /// It has the [most tokens](Settings::max_tokens) that were allowed.
    MaxTokens,
    /// The model's [context](Generator::context) is full.
    Context,
}

impl fmt::Display for End {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Eos => "eos",
            Self::Stop => "stop",
            Self::MaxTokens => "max_tokens",
            Self::Context => "context",
        })
    }
}

/// A cache, and an iterator over the tokens that follow the last prompt. Each is computed when it is
/// asked for, so to stop is to ask for no more. An end token is the last that it gives.
pub struct Tokens {
    generator: Generator,
    decoder: Decoder,
    settings: Settings,
    sampler: Sampler,
    drafter: Drafter,
    /// All that the decoder is to see: its prompt, and then what has been picked.
    text: Vec<u32>,
    prompt_len: usize,
    /// How many of the text's tokens are the prompt's or have been handed out.
    given: usize,
    /// Why no more will be picked.
    end: Option<End>,
    is_started: bool,
}

impl Tokens {
    pub(crate) fn new(generator: Generator) -> Self {
        let settings = Settings::default();
        Self {
            decoder: Decoder::new(generator.0.networks.clone()),
            generator,
            sampler: Sampler::new(&settings),
            settings,
            drafter: Drafter::default(),
            text: Vec::new(),
            prompt_len: 0,
            given: 0,
            end: None,
            is_started: false,
        }
    }

    /// Starts on a prompt. The cache keeps what that shares with the start of the last text. Stop
    /// strings mean nothing here.
    pub fn start(&mut self, prompt: &[u32], settings: &Settings) -> Result<&mut Self> {
        settings.check()?;
        self.check(prompt)?;
        self.is_started = false;
        let loaded = &*self.generator.0;
        if loaded.networks.has_encoder() {
            let special = &loaded.config.tokens;
            let start = special.decoder_start_token_id.ok_or_else(|| {
                Error::folder(
                    &loaded.path,
                    "its configuration has no decoder_start_token_id",
                )
            })?;
            self.decoder.encode(Source::Tokens(prompt))?;
            self.text = [start]
                .into_iter()
                .chain(special.forced_bos_token_id)
                .collect();
        } else {
            // The last token is always run, for its logits.
            let pairs = self.text.iter().zip(&prompt[..prompt.len() - 1]);
            self.decoder
                .rewind(pairs.take_while(|(old, new)| old == new).count())?;
            self.text = prompt.to_vec();
        }
        self.settings = settings.clone();
        self.sampler = Sampler::new(settings);
        self.drafter = Drafter::default();
        self.prompt_len = self.text.len();
        self.given = self.text.len();
        self.end = (settings.max_tokens == 0).then_some(End::MaxTokens);
        self.is_started = true;
        Ok(self)
    }

    /// Why the text has ended, once its last token has been given.
    pub fn end(&self) -> Option<End> {
        self.end.filter(|_| self.given == self.text.len())
    }

    /// How many tokens the cache holds.
    pub fn cached(&self) -> usize {
        self.decoder.len()
    }

    fn check(&self, prompt: &[u32]) -> Result<()> {
        let refusal = match self.generator.context() {
            _ if self.generator.takes_speech() => {
                "this model takes speech, and no prompt".to_owned()
            }
            _ if prompt.is_empty() => "the prompt has no tokens".to_owned(),
            Some(context) if prompt.len() > context => {
                format!(
                    "the prompt has {} tokens, but the model's context holds {context}; shorten it",
                    prompt.len()
                )
            }
            _ => return Ok(()),
        };
        Err(Error::Argument(refusal))
    }

    /// Picks one token, or several if a draft was right.
    fn advance(&mut self) -> Result<()> {
        let known = self.text.len();
        let count = self.settings.draft;
        let room = self.generator.context().unwrap_or(usize::MAX) - known;
        let wanted = self.settings.max_tokens - (known - self.prompt_len);
        if known > self.prompt_len
            && wanted > 2
            && (1..=room).contains(&count)
            && self.decoder.takes_drafts()
        {
            self.drafter.propose(&mut self.text, count);
        }
        let drafted = self.text.len() - known;
        self.decoder.run(&self.text, 1 + drafted)?;

        // Each row of logits is for the token after one that has proved right.
        let special = &self.generator.0.config.tokens;
        let mut len = known;
        loop {
            let logits = self.decoder.logits(len - known);
            self.sampler.penalise(logits, &self.text[..len]);
            forbid(logits, special.suppressed(len == self.prompt_len));
            let token = self.sampler.pick(logits)?;
            let was_drafted = self.text.get(len) == Some(&token);
            len += 1;
            self.end = match self.generator.context() {
                _ if special.ends().contains(&token) && !self.settings.ignore_eos => Some(End::Eos),
                _ if len - self.prompt_len == self.settings.max_tokens => Some(End::MaxTokens),
                Some(context) if len > context => Some(End::Context),
                _ => None,
            };
            if !was_drafted || self.end.is_some() {
                self.text.truncate(len - 1);
                self.text.push(token);
                break;
            }
        }
        if drafted > 0 {
            self.drafter.learn(len - known - 1, drafted);
        }
        self.decoder.rewind(len - 1)
    }
}

impl Iterator for Tokens {
    type Item = Result<u32>;

    fn next(&mut self) -> Option<Result<u32>> {
        if !self.is_started || self.end().is_some() {
            return None;
        }
        if self.given == self.text.len()
            && let Err(error) = self.advance()
        {
            self.is_started = false;
            self.text.clear();
            return Some(Err(error));
        }
        self.given += 1;
        Some(Ok(self.text[self.given - 1]))
    }
}

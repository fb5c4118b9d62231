//! Transcribes a sound, one window of its spectrogram after the other.

mod features;
mod resample;
mod timestamps;

use std::collections::VecDeque;

use enco::Input;

pub(crate) use self::features::Features;
use self::features::Spectrogram;
pub use self::resample::resample;
use self::timestamps::Timestamps;
use crate::decoder::{Decoder, Source};
use crate::sampling::{Sampler, forbid};
use crate::text::TextStream;
use crate::{End, Error, Generator, Piece, Result, Settings};

/// The tokens of a window, if the configuration does not say.
const USUAL_CONTEXT: usize = 448;

/// What is known of a sound, and what is wanted of it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Speech {
    language: Option<String>,
    translate: bool,
}

impl Speech {
    /// The language that is spoken, by a code such as `en`. Unless it is set, the model tells it
    /// from the first window.
    #[must_use]
    pub fn language(self, code: impl Into<String>) -> Self {
        Self {
            language: Some(code.into()),
            ..self
        }
    }

    /// Asks for an English translation instead.
    #[must_use]
    pub fn translate(self, translate: bool) -> Self {
        Self { translate, ..self }
    }
}

/// An iterator over the pieces of a sound's text. They are computed a window at a time, when the first
/// of them is asked for.
pub struct Transcript {
    generator: Generator,
    decoder: Decoder,
    settings: Settings,
    sampler: Sampler,
    spectrogram: Spectrogram,
    /// The frame at which the next window starts.
    next_frame: usize,
    /// What each window's text starts with.
    prompt: Vec<u32>,
    /// Whether the prompt still lacks its second token, the language.
    detects_language: bool,
    /// If the sound is longer than a window.
    timestamps: Option<Timestamps>,
    ready: VecDeque<u32>,
    given: usize,
    stream: TextStream,
    /// Whether the end of a window was lost for want of room.
    has_overflowed: bool,
    has_failed: bool,
}

impl Transcript {
    pub(crate) fn new(
        generator: Generator,
        samples: &[f32],
        rate: u32,
        speech: &Speech,
        settings: &Settings,
    ) -> Result<Self> {
        settings.check()?;
        let loaded = &*generator.0;
        let features = loaded
            .features
            .as_ref()
            .ok_or_else(|| Error::Argument("this model takes text, and no speech".into()))?;
        if samples.is_empty() || !samples.iter().all(|sample| sample.is_finite()) {
            return Err(Error::Argument(
                "a sound needs samples, and all must be finite".into(),
            ));
        }
        let mut samples = resample(samples, rate, features.sampling_rate)?;
        samples.resize(samples.len().max(features.window_samples()), 0.0);
        let spectrogram = features.spectrogram(&samples);

        let special = &loaded.config.tokens;
        let need = |token: Option<u32>, key: &str| {
            token.ok_or_else(|| {
                Error::folder(
                    &loaded.path,
                    format!("its generation_config.json has no {key}"),
                )
            })
        };
        let without_times = need(special.no_timestamps_token_id, "no_timestamps_token_id")?;
        let timestamps = Timestamps {
            first: without_times.saturating_add(1),
            end: need(special.ends().first().copied(), "eos_token_id")?,
            latest_start: special.max_initial_timestamp_index,
        };
        let timestamps = (spectrogram.frames > features.window_frames()).then_some(timestamps);

        let mut prompt = vec![need(
            special.decoder_start_token_id,
            "decoder_start_token_id",
        )?];
        let is_multilingual = !special.lang_to_id.is_empty();
        let code = speech.language.as_deref().map(str::to_lowercase);
        if is_multilingual {
            let task = if speech.translate {
                "translate"
            } else {
                "transcribe"
            };
            prompt.extend(
                code.as_deref()
                    .map(|code| language(&generator, code))
                    .transpose()?,
            );
            prompt.push(need(
                special.task_to_id.get(task).copied(),
                &format!("task {task:?}"),
            )?);
        } else if speech.translate || code.as_deref().is_some_and(|code| code != "en") {
            return Err(Error::Argument("this model knows only English".into()));
        }
        prompt.extend(timestamps.is_none().then_some(without_times));
        Ok(Self {
            decoder: Decoder::new(loaded.networks.clone()),
            settings: settings.clone(),
            sampler: Sampler::new(settings),
            spectrogram,
            next_frame: 0,
            prompt,
            detects_language: is_multilingual && code.is_none(),
            timestamps,
            ready: VecDeque::new(),
            given: 0,
            stream: loaded.tokenizer.stream(&[], &settings.stops),
            has_overflowed: false,
            has_failed: false,
            generator,
        })
    }

    /// The tokens that each window's text starts with. After the first piece they include the language.
    pub fn prompt(&self) -> &[u32] {
        &self.prompt
    }

    /// Why the text has ended, once its last piece has been given. [`End::Context`] says that the end
    /// of some window is missing.
    pub fn end(&self) -> Option<End> {
        let is_complete = self.ready.is_empty() && self.next_frame >= self.spectrogram.frames;
        match self.stream.has_stopped() {
            true => Some(End::Stop),
            _ if is_complete && self.has_overflowed => Some(End::Context),
            _ if is_complete => Some(End::Eos),
            _ => (self.given == self.settings.max_tokens).then_some(End::MaxTokens),
        }
    }

    fn window(&mut self) -> Result<()> {
        let loaded = self.generator.0.clone();
        let features = loaded
            .features
            .as_ref()
            .expect("it has made the spectrogram");
        let (dims, window) = features.window(&self.spectrogram, self.next_frame);
        self.decoder
            .encode(Source::Features(Input::new(&dims, &window)))?;
        if std::mem::take(&mut self.detects_language) {
            self.decoder.run(&self.prompt[..1], 1)?;
            let logits = self.decoder.logits(0);
            let logit = |token: &u32| {
                logits
                    .get(*token as usize)
                    .copied()
                    .unwrap_or(f32::NEG_INFINITY)
            };
            let languages = loaded.config.tokens.lang_to_id.values().copied();
            self.prompt.insert(
                1,
                languages
                    .max_by(|a, b| logit(a).total_cmp(&logit(b)))
                    .expect("it is multilingual"),
            );
        }
        let (mut tokens, has_ended) = self.decode()?;

        let unfinished = self
            .timestamps
            .as_ref()
            .and_then(|timestamps| timestamps.unfinished(&tokens));
        match unfinished.filter(|&(_, time)| time > 0) {
            Some((count, time)) => {
                tokens.truncate(count);
                self.next_frame += time * features.timestamp_frames();
            }
            None => {
                self.has_overflowed |= !has_ended;
                self.next_frame += features.window_frames();
            }
        }
        let is_text = |&token: &u32| {
            !self
                .timestamps
                .as_ref()
                .is_some_and(|timestamps| timestamps.is_time(token))
        };
        self.ready.extend(tokens.into_iter().filter(is_text));
        Ok(())
    }

    /// The tokens of the window that has been encoded, and whether the model has ended them.
    fn decode(&mut self) -> Result<(Vec<u32>, bool)> {
        let config = &self.generator.0.config;
        let start = self.prompt.len();
        let mut text = self.prompt.clone();
        while text.len() < config.context.unwrap_or(USUAL_CONTEXT) {
            self.decoder.run(&text, 1)?;
            let logits = self.decoder.logits(0);
            self.sampler.penalise(logits, &text);
            forbid(logits, config.tokens.suppressed(text.len() == start));
            if let Some(timestamps) = &self.timestamps {
                timestamps.constrain(logits, &text[start..]);
            }
            let token = self.sampler.pick(logits)?;
            if config.tokens.ends().contains(&token) && !self.settings.ignore_eos {
                return Ok((text.split_off(start), true));
            }
            text.push(token);
        }
        Ok((text.split_off(start), false))
    }

    fn piece(&mut self) -> Result<Option<Piece>> {
        while self.end().is_none() {
            let Some(token) = self.ready.pop_front() else {
                self.window()?;
                continue;
            };
            self.given += 1;
            let mut text = self.stream.push(token)?;
            // Only a later window can tell whether this was the last token.
            while self.ready.is_empty() && self.stream.holds_text() && self.end().is_none() {
                self.window()?;
            }
            if self.end().is_some() {
                text += &self.stream.flush()?;
            }
            return Ok(Some(Piece { token, text }));
        }
        Ok(None)
    }
}

impl Iterator for Transcript {
    type Item = Result<Piece>;

    fn next(&mut self) -> Option<Result<Piece>> {
        if self.has_failed {
            return None;
        }
        self.piece()
            .inspect_err(|_| self.has_failed = true)
            .transpose()
    }
}

fn language(generator: &Generator, code: &str) -> Result<u32> {
    let languages = &generator.0.config.tokens.lang_to_id;
    languages
        .get(&format!("<|{code}|>"))
        .copied()
        .ok_or_else(|| {
            let codes: Vec<_> = languages
                .keys()
                .map(|token| {
                    token
                        .trim_matches(['<', '|', '>'])
                        .escape_debug()
                        .to_string()
                })
                .collect();
            Error::Argument(format!(
                "the model has no language {code:?}, only {}",
                codes.join(", ")
            ))
        })
}

//! Between text and tokens.

use tokenizers::{DecodeOptions, DecodeStream, EncodeOptions, Override};

use crate::folder::Folder;
use crate::{Error, Result};

const FILE: &str = "tokenizer.json";

/// The tokens before a text that are enough to tell how it joins them, as by a space.
const LEAD_IN: usize = 6;

pub(crate) struct Tokenizer(tokenizers::Tokenizer);

impl Tokenizer {
    pub(crate) fn load(folder: &Folder) -> Result<Self> {
        let json = folder.text(FILE)?.ok_or_else(|| folder.lacks(FILE))?;
        tokenizers::from_str(&json)
            .map(Self)
            .map_err(|cause| folder.blame(FILE, cause))
    }

    /// A chat template has written the special tokens itself. Nothing is cut or padded, whatever the
    /// file says.
    pub(crate) fn encode(&self, text: &str, add_special_tokens: bool) -> Result<Vec<u32>> {
        let mut options = EncodeOptions::default();
        options.add_special_tokens = add_special_tokens;
        options.padding = Override::Off;
        options.truncation = Override::Off;
        let encodings = self.0.encode(text, &options).wait().map_err(fault)?;
        Ok(encodings
            .iter()
            .flat_map(|encoding| encoding.ids())
            .copied()
            .collect())
    }

    /// For the text that goes on from the tokens `before`.
    pub(crate) fn stream(&self, before: &[u32], stops: &[String]) -> TextStream {
        let lead_in = before[before.len().saturating_sub(LEAD_IN)..].to_vec();
        TextStream {
            tokenizer: self.0.clone(),
            stream: self.0.decode_stream(lead_in, DecodeOptions::default()),
            undecoded: Vec::new(),
            stops: stops.to_vec(),
            held: String::new(),
            has_stopped: false,
        }
    }
}

/// Gives text as soon as its characters are whole, and it cannot be the start of a stop string.
pub(crate) struct TextStream {
    tokenizer: tokenizers::Tokenizer,
    stream: DecodeStream,
    /// The tokens since the last whole character.
    undecoded: Vec<u32>,
    stops: Vec<String>,
    held: String,
    has_stopped: bool,
}

impl TextStream {
    pub(crate) fn push(&mut self, token: u32) -> Result<String> {
        self.undecoded.push(token);
        // A bad byte can spoil the decoding of whole characters before it, which have been given.
        let text = self.stream.step(&[token]).or_else(|_| {
            self.stream = self
                .tokenizer
                .decode_stream(Vec::new(), DecodeOptions::default());
            self.stream.step(&self.undecoded)
        });
        if let Some(text) = text.map_err(fault)? {
            self.undecoded.clear();
            self.held += &text;
        }
        let held = &mut self.held;
        if let Some(end) = self.stops.iter().filter_map(|stop| held.find(stop)).min() {
            self.has_stopped = true;
            self.undecoded.clear();
            held.truncate(end);
            return Ok(std::mem::take(held));
        }
        let may_stop = |&at: &usize| self.stops.iter().any(|stop| stop.starts_with(&held[at..]));
        let safe = held.char_indices().map(|(at, _)| at).find(may_stop);
        Ok(held.drain(..safe.unwrap_or(held.len())).collect())
    }

    /// Whether it has met a stop string.
    pub(crate) fn has_stopped(&self) -> bool {
        self.has_stopped
    }

    pub(crate) fn holds_text(&self) -> bool {
        !self.held.is_empty() || !self.undecoded.is_empty()
    }

    /// All that it holds back, but for a character whose last bytes never came.
    pub(crate) fn flush(&mut self) -> Result<String> {
        let rest = self
            .tokenizer
            .decode(
                &std::mem::take(&mut self.undecoded),
                &DecodeOptions::default(),
            )
            .map_err(fault)?;
        Ok(std::mem::take(&mut self.held) + rest.trim_end_matches(char::REPLACEMENT_CHARACTER))
    }
}

fn fault(cause: tokenizers::Error) -> Error {
    Error::Argument(format!("the tokeniser fails: {cause}"))
}

//! The token loop on text.

use crate::chat::Message;
use crate::text::TextStream;
use crate::{End, Error, Generator, Result, Settings, Tokens};

/// A token, and the text that it completes. That is whole characters, and may be empty.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Piece {
    /// Its number in the vocabulary.
    pub token: u32,
    /// What to add to the text so far.
    pub text: String,
}

/// The messages of a chat with their cache, and an iterator over the pieces of the text that was
/// last asked for. To stop is to ask for no more of them.
pub struct Conversation {
    generator: Generator,
    tokens: Tokens,
    messages: Vec<Message>,
    prompt: Vec<u32>,
    stream: Option<TextStream>,
    /// Whether the text goes into the last message.
    is_reply: bool,
}

impl Conversation {
    pub(crate) fn new(generator: Generator) -> Self {
        Self {
            tokens: generator.tokens(),
            generator,
            messages: Vec::new(),
            prompt: Vec::new(),
            stream: None,
            is_reply: false,
        }
    }

    /// Adds a system message, which mostly comes first.
    pub fn instruct(&mut self, text: &str) -> Result<()> {
        if self.generator.0.template.is_none() {
            return Err(Error::Argument(
                "the folder has no chat template, so there is no place for a system message".into(),
            ));
        }
        self.is_reply = false;
        self.messages.push(Message {
            role: "system",
            content: text.to_owned(),
        });
        Ok(())
    }

    /// Adds a message of the user's, and starts the reply. As much of that as is taken becomes a
    /// message too. If the folder has no chat template, it is [`complete`](Self::complete).
    pub fn reply(&mut self, text: &str, settings: &Settings) -> Result<&mut Self> {
        let generator = self.generator.clone();
        let Some(template) = &generator.0.template else {
            return self.complete(text, settings);
        };
        self.messages.push(Message {
            role: "user",
            content: text.to_owned(),
        });
        let prompt = template
            .render(&self.messages)
            .and_then(|prompt| generator.0.tokenizer.encode(&prompt, false));
        if let Err(error) = prompt.and_then(|prompt| self.start(prompt, settings, true)) {
            self.messages.pop();
            return Err(error);
        }
        self.messages.push(Message {
            role: "assistant",
            content: String::new(),
        });
        Ok(self)
    }

    /// Starts on a text just as it is, apart from the messages. An encoder-decoder gives its answer
    /// to that, and any other model goes on with it.
    pub fn complete(&mut self, text: &str, settings: &Settings) -> Result<&mut Self> {
        self.start(self.generator.tokenize(text)?, settings, false)?;
        Ok(self)
    }

    /// The tokens of the last prompt, with all the messages in it.
    pub fn prompt(&self) -> &[u32] {
        &self.prompt
    }

    /// Why the text has ended, once its last piece has been given.
    pub fn end(&self) -> Option<End> {
        match self.stream.as_ref()?.has_stopped() {
            true => Some(End::Stop),
            false => self.tokens.end(),
        }
    }

    /// How many tokens the cache holds.
    pub fn cached(&self) -> usize {
        self.tokens.cached()
    }

    fn start(&mut self, prompt: Vec<u32>, settings: &Settings, is_reply: bool) -> Result<()> {
        self.tokens.start(&prompt, settings)?;
        let loaded = &self.generator.0;
        let goes_on = !is_reply && !loaded.networks.has_encoder();
        self.stream = Some(
            loaded
                .tokenizer
                .stream(if goes_on { &prompt } else { &[] }, &settings.stops),
        );
        self.prompt = prompt;
        self.is_reply = is_reply;
        Ok(())
    }
}

impl Iterator for Conversation {
    type Item = Result<Piece>;

    fn next(&mut self) -> Option<Result<Piece>> {
        let stream = self
            .stream
            .as_mut()
            .filter(|stream| !stream.has_stopped())?;
        let piece = self.tokens.next()?.and_then(|token| {
            let end = self.tokens.end();
            let mut text = if end == Some(End::Eos) {
                String::new()
            } else {
                stream.push(token)?
            };
            if end.is_some() {
                text += &stream.flush()?;
            }
            Ok(Piece { token, text })
        });
        if let (Ok(piece), Some(reply), true) = (&piece, self.messages.last_mut(), self.is_reply) {
            reply.content += &piece.text;
        }
        Some(piece)
    }
}

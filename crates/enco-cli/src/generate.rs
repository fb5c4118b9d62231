//! `enco generate`

use std::io::{self, IsTerminal, Read, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use enco::{Options, Target};
use enco_generate::{Conversation, End, Generator, Piece, Settings, Speech};
use serde_json::json;

use crate::files::{self, Contents};
use crate::load::isa_parser;
use crate::terminal::{self, Misuse, STRONG, note, printable};
use crate::timing::milliseconds;

const SAMPLING: &str = "Sampling";
const SPEECH: &str = "Speech";

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  enco generate smollm2 --prompt \"Why is the sky blue?\"
  enco generate smollm2 --temperature 0.7 --top-p 0.9
  enco generate gpt2 --raw --max-tokens 50 < beginning.txt
  enco generate whisper-tiny -i speech.wav

Without --prompt it reads the prompt from standard input or, on a terminal, chats.")]
pub(crate) struct Generate {
    /// A model as optimum or ONNX Runtime GenAI's builder exports it
    folder: PathBuf,
    /// The user's message, or the text to go on with
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// A system message for the chat template
    #[arg(long, value_name = "TEXT", conflicts_with = "raw")]
    system: Option<String>,
    /// Leaves out the chat template
    #[arg(long)]
    raw: bool,
    /// The most new tokens [default: until the text ends or the context is full]
    #[arg(long, value_name = "N")]
    max_tokens: Option<usize>,
    /// Ends the text just before this. It may be given several times
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    stop: Vec<String>,
    /// Treats the end token like any other
    #[arg(long)]
    ignore_eos: bool,
    /// The tokens to guess at a time where the text repeats, from 0 to 11. It changes no output [default: 7]
    #[arg(long, value_name = "N")]
    draft: Option<usize>,
    /// The most threads to use [default: one per core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// The instruction set to use
    #[arg(long, default_value = "auto", value_parser = isa_parser())]
    isa: std::option::Option<Target>,
    /// Prints one object at the end, with the text, its tokens and the times
    #[arg(long)]
    json: bool,

    /// Samples, from the logits divided by this [default: the likeliest token]
    #[arg(long, value_name = "T", help_heading = SAMPLING)]
    temperature: Option<f32>,
    /// Samples among this many of the likeliest tokens
    #[arg(long, value_name = "K", help_heading = SAMPLING)]
    top_k: Option<usize>,
    /// Samples among the fewest tokens that together have this probability
    #[arg(long, value_name = "P", help_heading = SAMPLING)]
    top_p: Option<f32>,
    /// Above 1, makes tokens that have come before less likely
    #[arg(long, value_name = "R", default_value_t = 1.0, help_heading = SAMPLING)]
    repetition_penalty: f32,
    /// Chooses the random numbers
    #[arg(long, value_name = "N", default_value_t = 0, help_heading = SAMPLING)]
    seed: u64,

    /// A sound to transcribe, as WAV or FLAC
    #[arg(short, long, value_name = "FILE", conflicts_with_all = ["prompt", "system", "raw"], help_heading = SPEECH)]
    input: Option<PathBuf>,
    /// Its language, as in en [default: detected]
    #[arg(long, value_name = "CODE", requires = "input", help_heading = SPEECH)]
    language: Option<String>,
    /// Translates it into English
    #[arg(long, requires = "input", help_heading = SPEECH)]
    translate: bool,
}

/// What has been generated, and when.
struct Record {
    text: String,
    tokens: Vec<u32>,
    first_token: Instant,
    last_token: Instant,
}

impl Generate {
    pub(crate) fn execute(self, out: &mut dyn Write) -> Result<()> {
        let chats = self.prompt.is_none() && self.input.is_none() && io::stdin().is_terminal();
        if chats && self.json {
            bail!(Misuse("--json needs --prompt or -i"));
        }
        let start = Instant::now();
        let sound = self.input.as_deref().map(sound).transpose()?;
        let generator = Generator::load_with(&self.folder, &self.options())?;
        let load = start.elapsed();
        if let Some((samples, rate)) = sound {
            let start = Instant::now();
            let speech = self
                .language
                .iter()
                .fold(Speech::default(), Speech::language)
                .translate(self.translate);
            let mut transcript = generator.transcribe(&samples, rate, &speech, &self.settings())?;
            let record = self.print(&mut transcript, out)?;
            return self.finish(
                &record,
                transcript.prompt(),
                transcript.end(),
                (load, start),
                out,
            );
        }
        if generator.takes_speech() {
            bail!(
                "{} takes speech; give it a sound with -i",
                self.folder.display()
            );
        }
        let mut conversation = generator.conversation();
        self.system
            .iter()
            .try_for_each(|text| conversation.instruct(text))?;
        if chats {
            return self.chat(&mut conversation, out);
        }
        let prompt = self.prompt.clone().map_or_else(standard_input, Ok)?;
        self.answer(&mut conversation, &prompt, load, out)
    }

    fn chat(&self, conversation: &mut Conversation, out: &mut dyn Write) -> Result<()> {
        note("each line is a message, and Ctrl-D ends the chat");
        loop {
            write!(anstream::stderr(), "{STRONG}>{STRONG:#} ")?;
            let Some(line) = io::stdin().lines().next().transpose()? else {
                return Ok(writeln!(anstream::stderr())?);
            };
            if line.trim().is_empty() {
                continue;
            }
            match self.answer(conversation, &line, Duration::ZERO, out) {
                // A shorter message may still fit.
                Err(error)
                    if matches!(
                        error.downcast_ref(),
                        Some(enco_generate::Error::Argument(_))
                    ) =>
                {
                    terminal::error(error)
                }
                other => other?,
            }
        }
    }

    fn answer(
        &self,
        conversation: &mut Conversation,
        prompt: &str,
        load: Duration,
        out: &mut dyn Write,
    ) -> Result<()> {
        let start = Instant::now();
        let pieces = match self.raw {
            true => conversation.complete(prompt, &self.settings())?,
            false => conversation.reply(prompt, &self.settings())?,
        };
        let record = self.print(pieces, out)?;
        self.finish(
            &record,
            conversation.prompt(),
            conversation.end(),
            (load, start),
            out,
        )
    }

    /// Shows the text as it comes, unless it is to be JSON.
    fn print(
        &self,
        pieces: impl Iterator<Item = enco_generate::Result<Piece>>,
        out: &mut dyn Write,
    ) -> Result<Record> {
        let mut text = String::new();
        let mut tokens = Vec::new();
        let mut first_token = None;
        for piece in pieces {
            let piece = piece?;
            first_token.get_or_insert_with(Instant::now);
            // A speech model starts each word with a space.
            let new = if self.input.is_some() && text.is_empty() {
                piece.text.trim_start()
            } else {
                &piece.text
            };
            if !self.json {
                out.write_all(prose(new).as_bytes())?;
                out.flush()?;
            }
            text += new;
            tokens.push(piece.token);
        }
        let last_token = Instant::now();
        Ok(Record {
            text,
            tokens,
            first_token: first_token.unwrap_or(last_token),
            last_token,
        })
    }

    fn finish(
        &self,
        record: &Record,
        prompt: &[u32],
        end: Option<End>,
        (load, start): (Duration, Instant),
        out: &mut dyn Write,
    ) -> Result<()> {
        if self.json {
            let report = json!({
                "text": record.text,
                "prompt_tokens": prompt,
                "tokens": record.tokens,
                "end": end.map(|end| end.to_string()),
                "load_ms": milliseconds(load),
                "prefill_ms": milliseconds(record.first_token - start),
                "decode_ms": milliseconds(record.last_token - record.first_token),
            });
            write!(out, "{report}")?;
        }
        writeln!(out)?;
        out.flush()?;
        if end == Some(End::Context) {
            note("the text is cut short, since the model's context was full");
        }
        Ok(())
    }

    fn options(&self) -> Options {
        let options = self
            .threads
            .into_iter()
            .fold(Options::default(), Options::threads);
        self.isa.into_iter().fold(options, Options::isa)
    }

    fn settings(&self) -> Settings {
        let mut settings = Settings::default()
            .ignore_eos(self.ignore_eos)
            .repetition_penalty(self.repetition_penalty)
            .seed(self.seed);
        settings = self
            .max_tokens
            .into_iter()
            .fold(settings, Settings::max_tokens);
        settings = self.draft.into_iter().fold(settings, Settings::draft);
        settings = self
            .temperature
            .into_iter()
            .fold(settings, Settings::temperature);
        settings = self.top_k.into_iter().fold(settings, Settings::top_k);
        settings = self.top_p.into_iter().fold(settings, Settings::top_p);
        self.stop.iter().fold(settings, Settings::stop)
    }
}

/// Its samples as one channel, and their rate.
fn sound(path: &Path) -> Result<(Vec<f32>, u32)> {
    match files::read(path)
        .with_context(|| path.display().to_string())?
        .pop()
    {
        Some((_, Contents::Sound(sound))) => Ok(sound.into_mono()),
        _ => bail!("{}: expected a sound, as WAV or FLAC", path.display()),
    }
}

fn standard_input() -> Result<String> {
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
    if is_damaged {
        bail!("standard input is not UTF-8");
    }
    Ok(text.replace("\r\n", "\n"))
}

/// Text that cannot steer a terminal, but keeps its lines and tabs.
fn prose(text: &str) -> String {
    let line = |line: &str| {
        line.split('\t')
            .map(printable)
            .collect::<Vec<_>>()
            .join("\t")
    };
    text.split('\n').map(line).collect::<Vec<_>>().join("\n")
}

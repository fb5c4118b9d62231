//! The native halves of `enco.Generator` and of what it starts.

use std::path::PathBuf;
use std::sync::Mutex;

use enco_generate::{Piece, Settings, Speech};
use pyo3::prelude::*;

use crate::buffer::Array;
use crate::error::{ArgumentError, exception, generation_exception};
use crate::options::Choices;
use crate::release::{released, sole};

#[pyclass(frozen, module = "enco._native")]
pub(crate) struct Generator(enco_generate::Generator);

#[pyclass(frozen, module = "enco._native")]
pub(crate) struct Conversation(Mutex<enco_generate::Conversation>);

#[pyclass(frozen, module = "enco._native")]
pub(crate) struct Transcript(Mutex<enco_generate::Transcript>);

/// `enco._generate.Picking`
#[derive(FromPyObject)]
struct Picking {
    max_tokens: Option<usize>,
    temperature: Option<f32>,
    top_k: Option<usize>,
    top_p: Option<f32>,
    repetition_penalty: f32,
    stops: Vec<String>,
    seed: u64,
    ignore_eos: bool,
    draft: Option<usize>,
}

/// A piece's token and text, if there was another, and why the text has ended.
type Step = (Option<(u32, String)>, Option<String>);

#[pymethods]
impl Generator {
    #[new]
    fn new(py: Python<'_>, folder: PathBuf, choices: Choices<'_>) -> PyResult<Self> {
        let options = choices.options()?;
        generating(py, || enco_generate::Generator::load_with(folder, &options)).map(Self)
    }

    fn conversation(&self) -> Conversation {
        Conversation(Mutex::new(self.0.conversation()))
    }

    fn transcribe(
        &self,
        samples: &Bound<'_, PyAny>,
        rate: u32,
        language: Option<String>,
        translate: bool,
        picking: Picking,
    ) -> PyResult<Transcript> {
        let py = samples.py();
        let array = Array::borrow(samples)
            .ok_or_else(|| ArgumentError::new_err("expected an array of samples"))?;
        let samples = array
            .input()
            .to_tensor()
            .map_err(|error| exception(py, error))?;
        let speech = language
            .into_iter()
            .fold(Speech::default(), Speech::language)
            .translate(translate);
        let transcript = generating(py, || {
            self.0
                .transcribe(samples.values()?, rate, &speech, &picking.settings())
        })?;
        Ok(Transcript(Mutex::new(transcript)))
    }

    fn context(&self) -> Option<usize> {
        self.0.context()
    }
}

#[pymethods]
impl Conversation {
    fn instruct(&self, py: Python<'_>, text: &str) -> PyResult<()> {
        sole(&self.0, "conversation")?
            .instruct(text)
            .map_err(|error| generation_exception(py, error))
    }

    fn start(&self, py: Python<'_>, text: &str, is_raw: bool, picking: Picking) -> PyResult<()> {
        let conversation = &mut *sole(&self.0, "conversation")?;
        generating(py, || match is_raw {
            true => conversation.complete(text, &picking.settings()).map(drop),
            false => conversation.reply(text, &picking.settings()).map(drop),
        })
    }

    fn step(&self, py: Python<'_>) -> PyResult<Step> {
        let conversation = &mut *sole(&self.0, "conversation")?;
        let piece = next(py, conversation)?;
        Ok((piece, conversation.end().map(|end| end.to_string())))
    }
}

#[pymethods]
impl Transcript {
    fn step(&self, py: Python<'_>) -> PyResult<Step> {
        let transcript = &mut *sole(&self.0, "transcript")?;
        let piece = next(py, transcript)?;
        Ok((piece, transcript.end().map(|end| end.to_string())))
    }
}

impl Picking {
    fn settings(self) -> Settings {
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
        self.stops.into_iter().fold(settings, Settings::stop)
    }
}

fn next(
    py: Python<'_>,
    pieces: &mut (impl Iterator<Item = enco_generate::Result<Piece>> + Send),
) -> PyResult<Option<(u32, String)>> {
    let piece = generating(py, || pieces.next().transpose())?;
    Ok(piece.map(|piece| (piece.token, piece.text)))
}

fn generating<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> enco_generate::Result<T> + Send,
) -> PyResult<T> {
    released(py, |_| Ok(work()))?.map_err(|error| generation_exception(py, error))
}

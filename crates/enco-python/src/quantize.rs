//! The native half of `enco.quantize`.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use enco::Input;
use enco_generate::TextInputs;
use enco_quantize::{Error, Quantizer, Settings, Weights, check_destination};
use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple};
use pythonize::pythonize;

use crate::error::{ArgumentError, choose, generation_exception, quantization_exception};
use crate::inputs::Inputs;
use crate::release::{Watch, released};

/// The fields of the report, and its text. Each sample is a text, or a tuple of the arguments of a
/// run.
#[pyfunction]
pub(crate) fn quantize<'py>(
    model: PathBuf,
    samples: &Bound<'py, PyAny>,
    output: PathBuf,
    weights: Option<&str>,
    max_error: Option<f64>,
    threads: Option<i64>,
) -> PyResult<(Bound<'py, PyAny>, String)> {
    let py = samples.py();
    let settings = settings(weights, max_error, threads)?;
    let mut quantizer = quantizing(py, |_| {
        let quantizer = Quantizer::open(&model, &settings)?;
        check_destination(&output).map(|()| quantizer)
    })?;
    let mut texts = None;
    for (number, sample) in samples.try_iter()?.enumerate() {
        let sample = sample?;
        let added = match sample.cast::<PyString>() {
            Ok(text) => add_text(&mut quantizer, &model, &mut texts, text),
            Err(_) => {
                let arrays =
                    Inputs::gather(quantizer.model().inputs(), sample.cast::<PyTuple>()?, None)?;
                let inputs = arrays.borrow();
                quantizing(py, |_| quantizer.add(&inputs))
            }
        };
        if let Err(error) = added {
            error.add_note(py, format!("in sample {number}"))?;
            return Err(error);
        }
        py.check_signals()?;
    }
    let report = quantizing(py, |watch| {
        let quantized = quantizer.finish_watched(|_| watch.pause())?;
        quantized.save(&output).map(|()| quantized.report)
    })?;
    Ok((pythonize(py, &report)?, report.to_string()))
}

fn settings(
    weights: Option<&str>,
    max_error: Option<f64>,
    threads: Option<i64>,
) -> PyResult<Settings> {
    let mut settings = Settings::default();
    if let Some(name) = weights {
        settings = settings.weights(choose(
            "weights",
            name,
            &[("int4", Weights::Int4), ("int8", Weights::Int8)],
        )?);
    }
    if let Some(share) = max_error {
        settings = settings.max_error(share);
    }
    if let Some(threads) = threads {
        let count = usize::try_from(threads).ok().and_then(NonZeroUsize::new);
        settings = settings.threads(
            count.ok_or_else(|| ArgumentError::new_err(format!("threads cannot be {threads}")))?,
        );
    }
    Ok(settings)
}

fn add_text(
    quantizer: &mut Quantizer,
    model: &Path,
    texts: &mut Option<TextInputs>,
    text: &Bound<'_, PyString>,
) -> PyResult<()> {
    let py = text.py();
    let refusal = |error| generation_exception(py, error);
    let texts = match texts {
        Some(texts) => texts,
        None => texts.insert(TextInputs::beside(model, quantizer.model()).map_err(refusal)?),
    };
    for tensors in texts.of(text.to_str()?).map_err(refusal)? {
        let tensors = tensors.map_err(refusal)?;
        quantizing(py, |_| {
            quantizer.add(&tensors.iter().map(Input::from).collect::<Vec<_>>())
        })?;
    }
    Ok(())
}

fn quantizing<T: Send>(
    py: Python<'_>,
    work: impl FnOnce(&mut Watch) -> enco_quantize::Result<T> + Send,
) -> PyResult<T> {
    // Only the driver's errors can stand for Ctrl-C.
    let outcome = released(py, |watch| match work(watch) {
        Err(Error::Model(error)) => Err(error),
        other => Ok(other),
    });
    outcome?.map_err(|error| quantization_exception(py, error))
}

//! The choices that a model is loaded with.

use std::num::NonZeroUsize;

use enco::{Options, Rounding, Target};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::error::{ArgumentError, choose};
use crate::inputs::{by_name, tensor};

/// `enco._model.Options`
#[derive(FromPyObject)]
pub(crate) struct Choices<'py> {
    threads: Option<i64>,
    isa: Option<String>,
    unoptimized: bool,
    frugal: bool,
    seed: u64,
    rounding: String,
    constants: Bound<'py, PyDict>,
}

impl Choices<'_> {
    pub(crate) fn options(&self) -> PyResult<Options> {
        let rules = [
            ("standard", Rounding::Standard),
            ("tflite-micro", Rounding::TfliteMicro),
        ];
        let rounding = choose("rounding", &self.rounding, &rules)?;
        let mut options = Options::default()
            .unoptimized(self.unoptimized)
            .frugal(self.frugal)
            .seed(self.seed)
            .rounding(rounding);
        if let Some(threads) = self.threads {
            let count = threads.try_into().ok().and_then(NonZeroUsize::new);
            let too_few =
                || ArgumentError::new_err(format!("threads must be at least 1, not {threads}"));
            options = options.threads(count.ok_or_else(too_few)?);
        }
        if let Some(name) = &self.isa {
            options = options.isa(isa(name)?);
        }
        for (name, array) in by_name(&[], &self.constants)? {
            options = options.set(&*name, tensor(self.constants.py(), &array)?);
        }
        Ok(options)
    }
}

pub(crate) fn isa(name: &str) -> PyResult<Target> {
    choose(
        "isa",
        name,
        &Target::ALL.map(|target| (target.name(), target)),
    )
}

//! The choices that a model is loaded with.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use enco::{Adapter, Gpu, GpuError, Options, Rounding, Shape, Target};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::error::{ArgumentError, choose};
use crate::inputs::{by_name, tensor};
use crate::release::released;

/// `enco._model.Options`
#[derive(FromPyObject)]
pub(crate) struct Choices<'py> {
    threads: Option<i64>,
    isa: Option<String>,
    unoptimized: bool,
    frugal: bool,
    seed: u64,
    backend: String,
    adapter: i64,
    rounding: String,
    signature: Option<String>,
    resize: BTreeMap<usize, Vec<i64>>,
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
        if choose("backend", &self.backend, &[("cpu", false), ("gpu", true)])? {
            let adapter = self.adapter;
            options = options.backend(released(self.constants.py(), |_| gpu(adapter))?);
        }
        if let Some(key) = &self.signature {
            options = options.signature(key);
        }
        for (&input, lengths) in &self.resize {
            let shape = Shape::from_signed(lengths)
                .map_err(|error| ArgumentError::new_err(error.to_string()))?;
            options = options.resize(input, shape);
        }
        for (name, array) in by_name(&[], &self.constants)? {
            options = options.set(&*name, tensor(self.constants.py(), &array)?);
        }
        Ok(options)
    }
}

fn gpu(position: i64) -> enco::Result<Gpu> {
    let adapters = Adapter::all();
    if adapters.is_empty() {
        return Err(GpuError::NoAdapter.into());
    }
    let adapter = usize::try_from(position).ok().and_then(|n| adapters.get(n));
    let missing = || enco::Error::Argument(format!("`enco devices` lists no GPU {position}"));
    Ok(adapter.ok_or_else(missing)?.open()?)
}

pub(crate) fn isa(name: &str) -> PyResult<Target> {
    choose(
        "isa",
        name,
        &Target::ALL.map(|target| (target.name(), target)),
    )
}

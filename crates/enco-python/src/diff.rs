//! The native half of `enco.Model.diff`.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use pythonize::pythonize;

use crate::inputs::{Inputs, by_name, tensor};
use crate::model::Model;
use crate::release::released;

#[derive(FromPyObject)]
pub(crate) enum Reference<'py> {
    Model(Bound<'py, Model>),
    Saved(Bound<'py, PyDict>),
}

/// The fields, and the text. Each sample is a tuple of the arguments of a run.
#[pyfunction]
pub(crate) fn diff<'py>(
    model: &Model,
    reference: Reference<'py>,
    samples: &Bound<'py, PyAny>,
    tolerance: Option<f64>,
) -> PyResult<(Bound<'py, PyAny>, String)> {
    let (py, model) = (samples.py(), &model.0);
    let (mut comparison, ports) = match &reference {
        Reference::Model(reference) => {
            let reference = &reference.get().0;
            (released(py, |_| enco::Comparison::new(reference, model))?, reference.inputs())
        }
        Reference::Saved(saved) => {
            let saved =
                by_name(&[], saved)?.into_iter().map(|(name, x)| Ok((name.to_string(), tensor(py, &x)?)));
            let saved = saved.collect::<PyResult<Vec<_>>>()?;
            (released(py, |_| enco::Comparison::with_saved(&saved, model))?, model.inputs())
        }
    };
    if let Some(tolerance) = tolerance {
        comparison = comparison.tolerance(tolerance);
    }
    for sample in samples.try_iter()? {
        let arrays = Inputs::gather(ports, sample?.cast::<PyTuple>()?, None)?;
        let inputs = arrays.borrow();
        released(py, |watch| comparison.add_watched(&inputs, &mut |_| watch.pause()))?;
    }
    let diff = comparison.diff();
    Ok((pythonize(py, &diff)?, diff.to_string()))
}

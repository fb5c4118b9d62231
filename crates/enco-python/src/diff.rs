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
    let py = samples.py();
    let model = &model.0;
    // The samples are the reference's inputs, where it has any.
    let ports = match &reference {
        Reference::Model(reference) => reference.get().0.inputs(),
        Reference::Saved(_) => model.inputs(),
    };
    let mut comparison = match &reference {
        Reference::Model(reference) => {
            let reference = &reference.get().0;
            released(py, |_| enco::Comparison::new(reference, model))?
        }
        Reference::Saved(arrays) => {
            let mut saved = Vec::new();
            for (name, array) in by_name(&[], arrays)? {
                saved.push((name.to_string(), tensor(py, &array)?));
            }
            released(py, |_| enco::Comparison::with_saved(&saved, model))?
        }
    };
    if let Some(tolerance) = tolerance {
        comparison = comparison.tolerance(tolerance);
    }
    for sample in samples.try_iter()? {
        let arrays = Inputs::gather(ports, sample?.cast::<PyTuple>()?, None)?;
        let inputs = arrays.borrow();
        released(py, |watch| {
            comparison.add_watched(&inputs, &mut |_| watch.pause())
        })?;
    }
    let diff = comparison.diff();
    Ok((pythonize(py, &diff)?, diff.to_string()))
}

//! `enco.Session`

use std::sync::Mutex;

use enco::Output;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};

use crate::buffer::{array, handed_over};
use crate::inputs::Inputs;
use crate::release::{released, sole};

/// An output of fewer bytes is copied sooner than it is handed over.
const LEAST_HANDED_OVER: usize = 32 << 10;

/// The memory and the state of one line of runs, from `Model.session`. It serves one thread at a
/// time.
#[pyclass(frozen, module = "enco")]
pub(crate) struct Session(Mutex<enco::Session>);

#[pymethods]
impl Session {
    /// Runs the model on arrays, given by position or by name, and returns its outputs. State
    /// carries over.
    #[pyo3(signature = (*inputs, **named))]
    fn run<'py>(
        &self,
        inputs: &Bound<'py, PyTuple>,
        named: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyList>> {
        let py = inputs.py();
        let session = &mut *sole(&self.0, "session")?;
        let arrays = Inputs::gather(session.model().inputs(), inputs, named)?;
        let inputs = arrays.borrow();
        let running = &mut *session;
        let outputs = released(py, move |watch| {
            running.run_watched(&inputs, |_| watch.pause())
        })?;
        let copy = |output: &Output| {
            let is_small = output.bytes().len() < LEAST_HANDED_OVER;
            is_small
                .then(|| array(py, output.ty(), output.bytes()))
                .transpose()
        };
        let copies = outputs.iter().map(copy).collect::<PyResult<Vec<_>>>()?;
        let list = PyList::empty(py);
        for (index, copy) in copies.into_iter().enumerate() {
            let mut taken =
                || handed_over(py, session.take_output(index).expect("it has just run"));
            list.append(copy.map_or_else(&mut taken, Ok)?)?;
        }
        Ok(list)
    }

    /// Gives the state its first values again.
    fn reset(&self) -> PyResult<()> {
        sole(&self.0, "session").map(|mut session| session.reset())
    }
}

impl Session {
    pub(crate) fn new(model: &enco::Model) -> Self {
        Self(Mutex::new(model.session()))
    }
}

//! `enco.Session`

use std::sync::Mutex;
use std::time::{Duration, Instant};

use enco::{Canceller, Output};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};

use crate::buffer::{array, handed_over};
use crate::error::ArgumentError;
use crate::imports;
use crate::inputs::Inputs;
use crate::release::{released, sole};

/// An output of fewer bytes is copied sooner than it is handed over.
const LEAST_HANDED_OVER: usize = 32 << 10;

/// The memory and the state of one line of runs, from `Model.session`. It serves one thread at a
/// time.
#[pyclass(frozen, module = "enco")]
pub(crate) struct Session {
    session: Mutex<enco::Session>,
    /// It is outside the lock, which a run holds.
    canceller: Canceller,
}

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
        let session = &mut *sole(&self.session, "session")?;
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
        sole(&self.session, "session").map(|mut session| session.reset())
    }

    /// From this reading of `time.monotonic()` on, runs raise `StoppedError` before their next step.
    fn set_deadline(&self, py: Python<'_>, deadline: Option<f64>) -> PyResult<()> {
        let instant = match deadline {
            Some(reading) => instant(py, reading)?,
            None => None,
        };
        sole(&self.session, "session").map(|mut session| session.set_deadline(instant))
    }

    /// Makes the run in progress, or else the next one, raise `StoppedError`. Any thread may call it.
    fn cancel(&self) {
        self.canceller.cancel();
    }
}

impl Session {
    pub(crate) fn new(model: &enco::Model) -> Self {
        let session = model.session();
        Self {
            canceller: session.canceller(),
            session: Mutex::new(session),
        }
    }
}

/// When Python's clock will show `reading`, unless that is too far off to count.
fn instant(py: Python<'_>, reading: f64) -> PyResult<Option<Instant>> {
    if reading.is_nan() {
        return Err(ArgumentError::new_err("the deadline cannot be NaN"));
    }
    let now: f64 = imports::get().monotonic.bind(py).call0()?.extract()?;
    let left = Duration::try_from_secs_f64((reading - now).max(0.0)).ok();
    Ok(left.and_then(|left| Instant::now().checked_add(left)))
}

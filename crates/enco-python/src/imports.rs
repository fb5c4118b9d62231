//! What the module takes from Python, fetched while it is imported.
//!
//! PyO3's lazy cells let go of the GIL while they are filled, so a fork could leave one locked for
//! ever.

use std::path::Path;
use std::sync::OnceLock;

use enco::DType;
use pyo3::panic::PanicException;
use pyo3::prelude::*;

use crate::buffer::Memory;
use crate::error::{ArgumentError, CompileError, ModelError, StoppedError};

static IMPORTS: OnceLock<Imports> = OnceLock::new();

pub(crate) struct Imports {
    /// `numpy.empty`
    pub(crate) empty: Py<PyAny>,
    /// `numpy.ndarray`
    pub(crate) ndarray: Py<PyAny>,
    /// NumPy's form of each of [`DType::ALL`].
    pub(crate) dtypes: Vec<Py<PyAny>>,
    /// `enco._arrays.conform`
    pub(crate) conform: Py<PyAny>,
    /// `time.monotonic`
    pub(crate) monotonic: Py<PyAny>,
}

pub(crate) fn get() -> &'static Imports {
    IMPORTS.get().expect("the module has been imported")
}

pub(crate) fn fetch(py: Python<'_>) -> PyResult<()> {
    let numpy = py.import("numpy")?;
    let dtypes = DType::ALL
        .iter()
        .map(|dtype| Ok(numpy.call_method1("dtype", (dtype.name(),))?.unbind()));
    let _ = IMPORTS.set(Imports {
        empty: numpy.getattr("empty")?.unbind(),
        ndarray: numpy.getattr("ndarray")?.unbind(),
        dtypes: dtypes.collect::<PyResult<_>>()?,
        conform: py.import("enco._arrays")?.getattr("conform")?.unbind(),
        monotonic: py.import("time")?.getattr("monotonic")?.unbind(),
    });
    // These fill the cells that PyO3 itself would on first use.
    let _ = [
        py.get_type::<ArgumentError>(),
        py.get_type::<CompileError>(),
        py.get_type::<ModelError>(),
        py.get_type::<StoppedError>(),
        py.get_type::<Memory>(),
    ];
    let _ = (
        py.get_type::<PanicException>(),
        Path::new("").into_pyobject(py)?,
    );
    Ok(())
}

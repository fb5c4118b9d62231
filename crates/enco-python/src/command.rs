//! The `enco` command, which the wheel installs.

use std::ffi::OsString;

use pyo3::prelude::*;

/// The exit status.
#[pyfunction]
pub(crate) fn command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| enco_cli::execute(arguments))
}

//! Which exception stands for which refusal.

use std::io;
use std::path::Path;

use enco::Error;
use pyo3::exceptions::{PyFileExistsError, PyOSError};
use pyo3::import_exception;
use pyo3::prelude::*;

import_exception!(enco._errors, ArgumentError);
import_exception!(enco._errors, CompileError);
import_exception!(enco._errors, ModelError);
import_exception!(enco._errors, StoppedError);

pub(crate) fn exception(py: Python<'_>, error: Error) -> PyErr {
    use enco_codegen::Error as Codegen;
    let message = error.to_string();
    let (cause, path) = match &error {
        Error::File { path, cause } => (&**cause, Some(&**path)),
        cause => (cause, None),
    };
    match cause {
        Error::Io(cause) => {
            os_error(py, cause, path).unwrap_or_else(|| PyOSError::new_err(message))
        }
        Error::Compile(Codegen::File { path, cause }) => {
            os_error(py, cause, Some(path)).unwrap_or_else(|| PyOSError::new_err(message))
        }
        Error::Argument(_)
        | Error::Isa(_)
        | Error::Gpu(_)
        | Error::Compile(Codegen::Argument(_)) => ArgumentError::new_err(message),
        Error::Compile(_) | Error::Dynamic(_) => CompileError::new_err(message),
        Error::Stopped => StoppedError::new_err(message),
        _ => ModelError::new_err(message),
    }
}

pub(crate) fn generation_exception(py: Python<'_>, error: enco_generate::Error) -> PyErr {
    use enco_generate::Error;
    let message = error.to_string();
    match error {
        Error::Model(error) => exception(py, error),
        Error::Io { path, cause } => {
            os_error(py, &cause, Some(&path)).unwrap_or_else(|| PyOSError::new_err(message))
        }
        Error::Argument(_) => ArgumentError::new_err(message),
        _ => ModelError::new_err(message),
    }
}

pub(crate) fn quantization_exception(py: Python<'_>, error: enco_quantize::Error) -> PyErr {
    use enco_quantize::Error;
    let message = error.to_string();
    match error {
        Error::Model(error) => exception(py, error),
        Error::Io { cause, .. } if cause.kind() == io::ErrorKind::AlreadyExists => {
            PyFileExistsError::new_err(message)
        }
        Error::Io { path, cause } => {
            os_error(py, &cause, Some(&path)).unwrap_or_else(|| PyOSError::new_err(message))
        }
        Error::Argument(_) => ArgumentError::new_err(message),
        _ => ModelError::new_err(message),
    }
}

/// As `open` would raise it. The constructor picks the subclass by the code: the first argument, or
/// on Windows the fourth.
fn os_error(py: Python<'_>, cause: &io::Error, path: Option<&Path>) -> Option<PyErr> {
    let code = cause.raw_os_error()?;
    let text = cause.to_string();
    // Python adds the code itself.
    let description = text.split(" (os error").next();
    let arguments = (code, description, path.map(Path::as_os_str), code);
    py.get_type::<PyOSError>()
        .call1(arguments)
        .ok()
        .map(PyErr::from_value)
}

/// The item that is called `given`.
pub(crate) fn choose<T: Copy>(argument: &str, given: &str, items: &[(&str, T)]) -> PyResult<T> {
    items
        .iter()
        .find(|(name, _)| *name == given)
        .map(|&(_, item)| item)
        .ok_or_else(|| {
            let names: Vec<_> = items.iter().map(|(name, _)| name).collect();
            ArgumentError::new_err(format!(
                "{argument} must be one of {names:?}, not {given:?}"
            ))
        })
}

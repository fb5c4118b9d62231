//! `enco._native`, the part of the Python package that calls the driver. The rest is in
//! `python/enco`.

#![cfg(feature = "bindings")]
#![deny(unsafe_code)]

mod buffer;
mod command;
mod compile;
mod diff;
mod error;
mod fork;
mod generate;
mod headers;
mod imports;
mod inputs;
mod model;
mod options;
mod quantize;
mod release;
mod session;

#[pyo3::pymodule(name = "_native")]
mod native {
    #[pymodule_export]
    use crate::command::command;
    #[pymodule_export]
    use crate::compile::compile;
    #[pymodule_export]
    use crate::diff::diff;
    #[pymodule_export]
    use crate::fork::{after_fork_in_child, after_fork_in_parent, before_fork};
    #[pymodule_export]
    use crate::generate::{Conversation, Generator, Transcript};
    #[pymodule_export]
    use crate::headers::{onnx_header, tflite_interfaces};
    #[pymodule_export]
    use crate::model::Model;
    #[pymodule_export]
    use crate::quantize::quantize;
    #[pymodule_export]
    use crate::session::Session;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_init]
    fn init(py: pyo3::Python<'_>) -> pyo3::PyResult<()> {
        crate::imports::fetch(py)
    }
}

//! What a file says in its format's own terms, for the modules that stand in for other engines.

use std::collections::BTreeMap;

use enco::Error;
use enco_onnx::Header;
use nncc_core::Blob;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use pythonize::pythonize;

use crate::buffer::Array;
use crate::error::{ArgumentError, ModelError};
use crate::release::released;

/// The fields of `enco.onnxruntime.ModelMetadata`, or none if these are not the bytes of an ONNX file.
#[pyfunction]
pub(crate) fn onnx_header<'py>(file: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyDict>> {
    let fields = PyDict::new(file.py());
    let array = Array::borrow(file).ok_or_else(|| ArgumentError::new_err("expected bytes"))?;
    let bytes = array.input().bytes();
    if !enco_onnx::recognises(bytes) {
        return Ok(fields);
    }
    let header = Header::read(bytes).map_err(|error| ModelError::new_err(error.to_string()))?;
    let text = String::from_utf8_lossy;
    let graph = header.graph.clone().unwrap_or_default();
    let entries = header
        .entries()
        .map(|(key, value)| (text(key), text(value)));
    fields.set_item("custom_metadata_map", entries.collect::<BTreeMap<_, _>>())?;
    fields.set_item("producer_name", text(&header.producer))?;
    fields.set_item("domain", text(&header.domain))?;
    fields.set_item("description", text(&header.description))?;
    fields.set_item("graph_name", text(&graph.name))?;
    fields.set_item("graph_description", text(&graph.description))?;
    if let Some(version) = header.version {
        fields.set_item("version", version)?;
    }
    Ok(fields)
}

/// The ports of the first subgraph, and then those of each signature.
#[pyfunction]
pub(crate) fn tflite_interfaces<'py>(py: Python<'py>, file: &[u8]) -> PyResult<Bound<'py, PyAny>> {
    let interfaces = released(py, |_| {
        let file = Blob::copy_of(file)?;
        enco_tflite::interfaces(&file).map_err(|error| Error::Import(error.into()))
    })?;
    Ok(pythonize(py, &interfaces)?)
}

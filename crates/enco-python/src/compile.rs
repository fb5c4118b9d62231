//! The native half of `enco.Model.compile`.

use std::path::PathBuf;

use enco::{Compile, Emit, Error, Optimize};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::error::{choose, exception};
use crate::inputs::{Inputs, shapes};
use crate::model::Model;
use crate::options::isa;
use crate::release::released;

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct Request<'py> {
    emit: String,
    name: String,
    target: Option<String>,
    cpu: Option<String>,
    isa: Option<String>,
    optimize: Option<String>,
    feature_level: String,
    shapes: Bound<'py, PyDict>,
    max_ram: Option<usize>,
    self_test: Option<Bound<'py, PyTuple>>,
}

/// The fields of `enco.Library`.
#[derive(IntoPyObject)]
pub(crate) struct Library {
    files: Vec<PathBuf>,
    ram_bytes: usize,
    scratch_bytes: usize,
    state_bytes: usize,
    weight_bytes: usize,
    code_bytes: Option<usize>,
}

#[pyfunction]
pub(crate) fn compile(
    py: Python<'_>,
    model: &Model,
    folder: PathBuf,
    given: Request<'_>,
) -> PyResult<Library> {
    let model = &model.0;
    let arrays = given
        .self_test
        .map(|sample| Inputs::gather(model.inputs(), &sample, None))
        .transpose()?;
    let inputs = arrays.as_ref().map(Inputs::borrow);
    let shapes = inputs
        .is_none()
        .then(|| shapes(model.inputs(), &given.shapes))
        .transpose()?;

    let forms = [("c", Emit::C), ("rust", Emit::Rust), ("nnapi", Emit::Nnapi)];
    let mut request = Compile::new(choose("emit", &given.emit, &forms)?, &given.name);
    let goals = [("speed", Optimize::Speed), ("size", Optimize::Size)];
    request.optimize = given
        .optimize
        .map(|goal| choose("optimize", &goal, &goals))
        .transpose()?;
    request.feature_level = given
        .feature_level
        .parse()
        .map_err(|error| exception(py, Error::Compile(error)))?;
    request.isa = given.isa.as_deref().map(isa).transpose()?;
    request.target = given.target.as_deref();
    request.cpu = given.cpu.as_deref();
    request.shapes = shapes.as_deref();
    request.self_test = inputs.as_deref();
    request.max_ram = given.max_ram;

    let library = released(py, |_| model.compile(&request))?;
    // After Ctrl-C, nothing is written.
    py.check_signals()?;
    released(py, |_| Ok(library.files.write(&folder)?))?;
    Ok(Library {
        files: library
            .files
            .iter()
            .map(|(path, _)| folder.join(path))
            .collect(),
        ram_bytes: library.ram.total(),
        scratch_bytes: library.ram.scratch,
        state_bytes: library.ram.state,
        weight_bytes: library.flash.weights,
        code_bytes: library.flash.code,
    })
}

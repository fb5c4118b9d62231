//! Python's values as the driver's inputs and tensors.

use enco::{Input, Port, Shape, Tensor};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::{PyDict, PyTuple};

use crate::buffer::Array;
use crate::error::{ArgumentError, exception};
use crate::imports;

/// The arguments of a run. The driver checks that they suit the model.
pub(crate) struct Inputs<'py> {
    named: Vec<(PyBackedStr, Array<'py>)>,
    unnamed: Vec<Array<'py>>,
}

impl<'py> Inputs<'py> {
    /// A dictionary among the positional arguments also gives arrays by name.
    pub(crate) fn gather(
        ports: &[Port],
        positional: &Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Self> {
        let mut named = Vec::new();
        let dictionaries = positional.iter().filter_map(|value| value.cast_into().ok());
        for dictionary in dictionaries.chain(keywords.cloned()) {
            named.extend(by_name(ports, &dictionary)?);
        }
        // The other arrays go, in order, to the inputs that nothing names.
        let mut free = ports
            .iter()
            .filter(|port| named.iter().all(|(name, _)| **name != port.name));
        let unnamed = positional
            .iter()
            .filter(|value| !value.is_instance_of::<PyDict>());
        let unnamed = unnamed
            .map(|value| {
                let port = free.next();
                convert(&value, || port)
            })
            .collect::<PyResult<_>>()?;
        Ok(Self { named, unnamed })
    }

    pub(crate) fn borrow(&self) -> Vec<Input<'_>> {
        let named = self
            .named
            .iter()
            .map(|(name, array)| array.input().named(name));
        self.unnamed.iter().map(Array::input).chain(named).collect()
    }
}

pub(crate) fn by_name<'py>(
    ports: &[Port],
    values: &Bound<'py, PyDict>,
) -> PyResult<Vec<(PyBackedStr, Array<'py>)>> {
    // The items are a copy, since converting a value runs Python code, during which the dictionary
    // may change.
    let arrays = values.items().into_iter().map(|item| {
        let (name, value): (PyBackedStr, Bound<'_, PyAny>) = item.extract()?;
        convert(&value, || ports.iter().find(|port| port.name == *name)).map(|array| (name, array))
    });
    arrays.collect()
}

pub(crate) fn tensor(py: Python<'_>, array: &Array<'_>) -> PyResult<Tensor> {
    array
        .input()
        .to_tensor()
        .map_err(|error| exception(py, error))
}

/// The shape of each input: the one that is given under its name or position, or else the model's
/// own.
pub(crate) fn shapes(ports: &[Port], given: &Bound<'_, PyDict>) -> PyResult<Vec<Shape>> {
    let mut shapes: Vec<_> = ports
        .iter()
        .map(|port| {
            port.default_shape()
                .map_err(|error| format!("{error}; give it in shapes={{{:?}: (...)}}", port.name))
        })
        .collect();
    for item in given.items() {
        let (key, dims): (Bound<'_, PyAny>, Vec<i64>) = item.extract()?;
        let position = match key.extract::<PyBackedStr>() {
            Ok(name) => ports.iter().position(|port| port.name == *name),
            Err(_) => key.extract().ok().filter(|&n| n < ports.len()),
        };
        let names = || ports.iter().map(|port| &port.name).collect::<Vec<_>>();
        let missing =
            || ArgumentError::new_err(format!("there is no input {key:?}, only {:?}", names()));
        let position = position.ok_or_else(missing)?;
        shapes[position] = Shape::from_signed(&dims).map_err(|error| error.to_string());
    }
    shapes
        .into_iter()
        .map(|shape| shape.map_err(ArgumentError::new_err))
        .collect()
}

/// `value` itself if the kernels can read it, and else NumPy's copy. Only then is the `port`
/// looked for.
fn convert<'py, 'a>(
    value: &Bound<'py, PyAny>,
    port: impl FnOnce() -> Option<&'a Port>,
) -> PyResult<Array<'py>> {
    if let Some(array) = Array::borrow(value) {
        return Ok(array);
    }
    let port = port();
    let conform = imports::get().conform.bind(value.py());
    let copy = conform.call1((value, port.map(|port| port.dtype.name())))?;
    Array::borrow(&copy).ok_or_else(|| {
        let found = copy
            .getattr("dtype")
            .map(|dtype| dtype.to_string())
            .unwrap_or_default();
        ArgumentError::new_err(match port {
            Some(port) => format!(
                "input {:?}: expected {} elements, found {found}",
                port.name, port.dtype
            ),
            None => format!("no tensor holds {found} elements"),
        })
    })
}

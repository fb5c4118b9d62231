//! The native half of `enco.Model`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use coco_ir::{BagKind, Code};
use enco::Error;
use nncc_core::Blob;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBytes, PyDict};
use pythonize::pythonize;

use crate::inputs::shapes;
use crate::options::Choices;
use crate::release::released;
use crate::session::Session;

#[pyclass(frozen, module = "enco._native")]
pub(crate) struct Model(pub(crate) enco::Model);

#[pymethods]
impl Model {
    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf, choices: Choices<'_>) -> PyResult<Self> {
        let options = choices.options()?;
        released(py, |_| enco::Model::load_with(path, &options)).map(Self)
    }

    #[staticmethod]
    fn from_bytes(py: Python<'_>, bytes: &[u8], choices: Choices<'_>) -> PyResult<Self> {
        let options = choices.options()?;
        released(py, |_| enco::Model::from_bytes(bytes, &options)).map(Self)
    }

    /// The imported code as text and its weights as bytes. They stand for all of its files.
    fn detach<'py>(&self, py: Python<'py>) -> (String, Vec<Bound<'py, PyBytes>>) {
        let (text, values) = self.0.source().detach();
        (
            text,
            values.iter().map(|bytes| PyBytes::new(py, bytes)).collect(),
        )
    }

    #[staticmethod]
    fn attach(
        py: Python<'_>,
        text: &str,
        values: Vec<PyBackedBytes>,
        choices: Choices<'_>,
    ) -> PyResult<Self> {
        let options = choices.options()?;
        let attach = || {
            let values = values
                .iter()
                .map(|bytes| Blob::copy_of(bytes))
                .collect::<Result<Vec<_>, _>>()?;
            let code = Code::attach(text, &values).map_err(|error| Error::Import(error.into()))?;
            enco::Model::from_code(code, &options)
        };
        released(py, |_| attach()).map(Self)
    }

    fn with_options(&self, py: Python<'_>, choices: Choices<'_>) -> PyResult<Self> {
        let options = choices.options()?;
        released(py, |_| self.0.with_options(&options)).map(Self)
    }

    fn with_outputs(&self, py: Python<'_>, names: Vec<String>) -> PyResult<Self> {
        released(py, |_| self.0.with_outputs(&names)).map(Self)
    }

    fn session(&self) -> Session {
        Session::new(&self.0)
    }

    fn name(&self) -> &str {
        self.0.name()
    }

    fn metadata(&self) -> &BTreeMap<String, String> {
        self.0.metadata()
    }

    fn ports<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize(py, &(self.0.inputs(), self.0.outputs()))?)
    }

    fn tensors(&self) -> Vec<&str> {
        self.0.tensors()
    }

    /// For each piece of state that has a name, whether a run may change it.
    fn variables(&self) -> BTreeMap<&str, bool> {
        let module = &self.0.source().module;
        let bags = module.bags().map(|bag| &module[bag]);
        bags.filter(|bag| bag.kind() == BagKind::State)
            .map(|bag| (module[bag.home()].name(), bag.updates().len() > 0))
            .filter(|(name, _)| !name.is_empty())
            .collect()
    }

    fn isa(&self) -> &str {
        self.0.isa().name()
    }

    fn threads(&self) -> usize {
        self.0.threads()
    }

    /// The fields, and the text.
    fn summary<'py>(&self, given: &Bound<'py, PyDict>) -> PyResult<(Bound<'py, PyAny>, String)> {
        let shapes = (!given.is_empty())
            .then(|| shapes(self.0.inputs(), given))
            .transpose()?;
        let summary = released(given.py(), |_| self.0.summary(shapes.as_deref()))?;
        Ok((pythonize(given.py(), &summary)?, summary.to_string()))
    }
}

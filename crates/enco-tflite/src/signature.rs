//! Signatures: the names under which callers know a subgraph and its ports.

use std::collections::{BTreeMap, HashMap};

use nncc_compose::{Error, invalid};
use nncc_core::{Blob, Shape};
use serde::Serialize;

use crate::error::Result;
use crate::file::{File, pick};
use crate::schema::{NamedTensorRef, TensorRef};

/// What to import from a file. The default is its first subgraph, as it is declared.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct EntryPoint {
    /// The key of a signature.
    pub signature: Option<String>,
    /// Shapes that replace the declared ones, by the position of their input.
    pub shapes: BTreeMap<usize, Shape>,
}

/// The ports of a subgraph, in the file's own terms and in the order of the imported code's.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Interface {
    /// The key of the signature that leads to it.
    pub signature: Option<String>,
    /// Its position among the file's subgraphs.
    pub subgraph: u32,
    /// What it takes.
    pub inputs: Vec<DeclaredTensor>,
    /// What it gives.
    pub outputs: Vec<DeclaredTensor>,
}

/// A port's entry in the table of tensors.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct DeclaredTensor {
    /// The signature's name for it.
    pub alias: Option<String>,
    /// Its own name.
    pub name: String,
    /// Its position in the table.
    pub index: i32,
    /// The stored lengths.
    pub shape: Vec<i32>,
    /// The same with -1 for each open length, or empty.
    pub shape_signature: Vec<i32>,
    /// Empty unless it is quantised.
    pub scales: Vec<f32>,
    /// As many as the scales.
    pub zero_points: Vec<i64>,
    /// The axis that several scales lie along.
    pub axis: i32,
}

/// The interface of the first subgraph, and then that of each signature.
pub fn interfaces(file: &Blob) -> Result<Vec<Interface>, Error> {
    let file = File::open(file)?;
    let mut signatures = vec![Signature::default()];
    signatures.extend(Signature::all(&file)?);
    let interfaces = signatures
        .iter()
        .map(|signature| signature.interface(&file));
    Ok(interfaces.collect::<Result<_>>()?)
}

/// The default stands for the first subgraph, and renames nothing.
#[derive(Default)]
pub(crate) struct Signature<'a> {
    key: Option<String>,
    pub(crate) subgraph: u32,
    inputs: Vec<NamedTensorRef<'a>>,
    outputs: Vec<NamedTensorRef<'a>>,
}

impl<'a> Signature<'a> {
    pub(crate) fn all(file: &File<'a>) -> Result<Vec<Self>> {
        let tables = file.tables(file.model.signatures()?)?;
        let signatures = tables.into_iter().map(|table| {
            Ok(Self {
                key: Some(file.text(table.key()?)?),
                subgraph: table.subgraph()?,
                inputs: file.tables(table.inputs()?)?,
                outputs: file.tables(table.outputs()?)?,
            })
        });
        signatures.collect()
    }

    pub(crate) fn keys(signatures: &[Self]) -> Vec<&str> {
        let keys = signatures.iter().map(|signature| signature.key.as_deref());
        keys.flatten().collect()
    }

    /// The one with this key, or without a key that of the first subgraph.
    pub(crate) fn choose(mut signatures: Vec<Self>, key: Option<&str>) -> Result<Self> {
        let Some(key) = key else {
            let first = signatures
                .into_iter()
                .find(|signature| signature.subgraph == 0);
            return Ok(first.unwrap_or_default());
        };
        let keys = Self::keys(&signatures);
        let position = keys.iter().position(|&other| other == key);
        let position =
            position.ok_or_else(|| invalid!("there is no signature {key:?}, only {keys:?}"))?;
        Ok(signatures.swap_remove(position))
    }

    pub(crate) fn input_names(
        &self,
        file: &File<'a>,
        ports: &[i32],
    ) -> Result<Vec<Option<String>>> {
        aliases(file, &self.inputs, ports)
    }

    pub(crate) fn output_names(
        &self,
        file: &File<'a>,
        ports: &[i32],
    ) -> Result<Vec<Option<String>>> {
        aliases(file, &self.outputs, ports)
    }

    fn interface(&self, file: &File<'a>) -> Result<Interface> {
        let subgraphs = file.tables(file.model.subgraphs()?)?;
        let subgraph = pick(&subgraphs, self.subgraph.into(), "subgraph")?;
        let tensors = file.tables(subgraph.tensors()?)?;
        let describe = |named, ports: Vec<i32>| {
            let ports = ports.iter().zip(aliases(file, named, &ports)?);
            let described = ports.map(|(&index, alias)| declared(file, &tensors, index, alias));
            described.collect::<Result<_>>()
        };
        Ok(Interface {
            signature: self.key.clone(),
            subgraph: self.subgraph,
            inputs: describe(&self.inputs, file.list(subgraph.inputs()?)?)?,
            outputs: describe(&self.outputs, file.list(subgraph.outputs()?)?)?,
        })
    }
}

fn declared<'a>(
    file: &File<'a>,
    tensors: &[TensorRef<'a>],
    index: i32,
    alias: Option<String>,
) -> Result<DeclaredTensor> {
    let tensor = pick(tensors, index.into(), "tensor")?;
    file.spend(size_of::<DeclaredTensor>())?;
    let (scales, zero_points, axis) = match tensor.quantization()? {
        Some(table) => (
            file.list(table.scales()?)?,
            file.list(table.zero_points()?)?,
            table.axis()?,
        ),
        None => Default::default(),
    };
    Ok(DeclaredTensor {
        alias,
        name: file.text(tensor.name()?)?,
        index,
        shape: file.list(tensor.shape()?)?,
        shape_signature: file.list(tensor.shape_signature()?)?,
        scales,
        zero_points,
        axis,
    })
}

/// The signature's name for each port. A tensor that is listed twice may have two.
fn aliases<'a>(
    file: &File<'a>,
    named: &[NamedTensorRef<'a>],
    ports: &[i32],
) -> Result<Vec<Option<String>>> {
    let mut names = HashMap::<_, Vec<_>>::new();
    for entry in named.iter().rev() {
        names
            .entry(entry.tensor()? as i32)
            .or_default()
            .push(file.text(entry.name()?)?);
    }
    Ok(ports
        .iter()
        .map(|index| names.get_mut(index)?.pop().filter(|name| !name.is_empty()))
        .collect())
}

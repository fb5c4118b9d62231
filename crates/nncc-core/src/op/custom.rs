//! Operators that enco does not define.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{DType, Result, Shape};

/// An operator known only by name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Custom {
    /// The name by which a backend recognises it.
    pub name: String,
    /// Its parameters, as the file gives them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub attributes: BTreeMap<String, Attribute>,
    /// The type and shape of each output, since no rule can tell them.
    pub outputs: Vec<(DType, Vec<usize>)>,
}

impl Custom {
    pub(super) fn infer(&self) -> Result<Vec<Shape>> {
        self.outputs.iter().map(|(_, dims)| Shape::new(dims.clone())).collect()
    }
}

/// A parameter of a [`Custom`] operator. A single number is a list of one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Attribute {
    Integers(Vec<i64>),
    Floats(Vec<f32>),
    Text(String),
    Bytes(Vec<u8>),
}

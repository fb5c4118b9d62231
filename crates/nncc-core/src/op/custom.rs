//! Operators that enco does not define.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{DType, Operand, Result, Shape};

/// An operator known only by name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Custom {
    /// The name by which a backend recognises it.
    pub name: String,
    /// Its parameters, as the file gives them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub attributes: Attributes,
    /// The type and shape of each output, unless a definition tells them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outputs: Vec<(DType, Vec<usize>)>,
    /// The rules for its outputs. They are code, so the text form lacks them.
    #[serde(skip)]
    pub definition: Option<Definition>,
}

impl Custom {
    pub(super) fn infer(&self, inputs: &[Operand<'_>]) -> Result<Vec<Shape>> {
        match self.definition {
            Some(definition) => (definition.shapes)(&self.attributes, inputs),
            None => self
                .outputs
                .iter()
                .map(|(_, dims)| Shape::new(dims.clone()))
                .collect(),
        }
    }
}

/// What an importer must know to read a [`Custom`] operator from a file.
///
/// The rules see what the file holds, so they may assume nothing about it, not even the number of
/// inputs.
#[derive(Clone, Copy, Debug)]
pub struct Definition {
    /// TFLite's custom code, or `domain.Operator` in ONNX. The importer's own operators come first.
    pub name: &'static str,
    /// The element type of each output from those of the inputs. TFLite declares them, so only ONNX
    /// asks.
    pub types: fn(&Attributes, &[DType]) -> Vec<DType>,
    /// The shape of each output. It is asked anew for each set of input shapes.
    pub shapes: fn(&Attributes, &[Operand<'_>]) -> Result<Vec<Shape>>,
}

impl Definition {
    /// The operator with these attributes.
    pub fn with(self, attributes: Attributes) -> Custom {
        Custom {
            name: self.name.to_owned(),
            attributes,
            outputs: Vec::new(),
            definition: Some(self),
        }
    }
}

impl PartialEq for Definition {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

/// The parameters of a [`Custom`] operator. From TFLite there is one: the bytes of its `options`.
pub type Attributes = BTreeMap<String, Attribute>;

/// A parameter of a [`Custom`] operator. A single number is a list of one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Attribute {
    Integers(Vec<i64>),
    Floats(Vec<f32>),
    Text(String),
    Bytes(Vec<u8>),
}

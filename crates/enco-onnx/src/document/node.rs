//! A node that can be changed.

use nncc_compose::Result;
use prost::Message;
use prost::bytes::Bytes;

use super::wire::{self, damaged};
use crate::{order, proto};

/// The fields that are decoded.
#[derive(Message)]
struct Known {
    #[prost(string, repeated, tag = "1")]
    inputs: Vec<String>,
    #[prost(string, repeated, tag = "2")]
    outputs: Vec<String>,
    #[prost(string, tag = "3")]
    name: String,
    #[prost(string, tag = "4")]
    operator: String,
    #[prost(bytes = "bytes", repeated, tag = "5")]
    attributes: Vec<Bytes>,
    #[prost(string, tag = "7")]
    domain: String,
}

const KNOWN: [usize; 6] = [1, 2, 3, 4, 5, 7];

/// The value of an attribute.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Value {
    Float(f32),
    Int(i64),
    Text(Vec<u8>),
    Floats(Vec<f32>),
    Ints(Vec<i64>),
}

/// The schema's numbers for those types.
const FLOAT: i32 = 1;
const INT: i32 = 2;
const TEXT: i32 = 3;
const FLOATS: i32 = 6;
const INTS: i32 = 7;

/// A node of the main graph.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs)]
pub struct Node {
    pub name: String,
    /// Empty for the standard operators.
    pub domain: String,
    pub operator: String,
    /// An empty name leaves an optional one out.
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    /// Each as it was decoded, and as it is written.
    attributes: Vec<(proto::Attribute, Bytes)>,
    others: Vec<u8>,
}

impl Node {
    /// One of a standard operator, which has the name of its only output.
    pub fn new(operator: &str, inputs: &[&str], output: &str) -> Self {
        Self {
            name: output.to_owned(),
            operator: operator.to_owned(),
            inputs: inputs.iter().map(|&name| name.to_owned()).collect(),
            outputs: vec![output.to_owned()],
            ..Self::default()
        }
    }

    pub(super) fn decode(message: &Bytes) -> Result<Self> {
        let known = Known::decode(message.clone()).map_err(damaged)?;
        let attribute = |bytes: Bytes| {
            Ok((
                proto::Attribute::decode(bytes.clone()).map_err(damaged)?,
                bytes,
            ))
        };
        Ok(Self {
            name: known.name,
            domain: known.domain,
            operator: known.operator,
            inputs: known.inputs,
            outputs: known.outputs,
            attributes: known
                .attributes
                .into_iter()
                .map(attribute)
                .collect::<Result<_>>()?,
            others: wire::without(message, &KNOWN)?,
        })
    }

    pub(super) fn encode(&self) -> Bytes {
        let Self {
            name,
            domain,
            operator,
            inputs,
            outputs,
            attributes,
            others,
        } = self.clone();
        let attributes = attributes.into_iter().map(|(_, bytes)| bytes).collect();
        wire::join(
            &Known {
                inputs,
                outputs,
                name,
                operator,
                attributes,
                domain,
            },
            &others,
        )
    }

    /// Whether its operator is one of ONNX's own.
    pub fn is_standard(&self) -> bool {
        crate::operators::is_standard(&self.domain)
    }

    /// The attribute of this name, if it is a number, a list of them or a text.
    pub fn attribute(&self, name: &str) -> Option<Value> {
        let (found, _) = self
            .attributes
            .iter()
            .find(|(attribute, _)| attribute.name == name)?;
        Some(match found.kind {
            FLOAT => Value::Float(found.float),
            INT => Value::Int(found.int),
            TEXT => Value::Text(found.string.clone()),
            FLOATS => Value::Floats(found.floats.clone()),
            INTS => Value::Ints(found.ints.clone()),
            _ => return None,
        })
    }

    /// Removes an attribute, and returns what [`attribute`](Self::attribute) would have.
    pub fn take(&mut self, name: &str) -> Option<Value> {
        let value = self.attribute(name);
        self.attributes
            .retain(|(attribute, _)| attribute.name != name);
        value
    }

    /// Adds or replaces an attribute.
    pub fn set(&mut self, name: &str, value: Value) {
        self.take(name);
        let mut attribute = proto::Attribute {
            name: name.to_owned(),
            ..Default::default()
        };
        match value {
            Value::Float(float) => (attribute.kind, attribute.float) = (FLOAT, float),
            Value::Int(int) => (attribute.kind, attribute.int) = (INT, int),
            Value::Text(text) => (attribute.kind, attribute.string) = (TEXT, text),
            Value::Floats(floats) => (attribute.kind, attribute.floats) = (FLOATS, floats),
            Value::Ints(ints) => (attribute.kind, attribute.ints) = (INTS, ints),
        }
        let bytes = attribute.encode_to_vec().into();
        self.attributes.push((attribute, bytes));
    }

    /// Whether it is a branch or a loop.
    pub fn has_subgraphs(&self) -> bool {
        self.subgraphs().next().is_some()
    }

    /// The names that it reads, as inputs or from inside its subgraphs.
    pub(super) fn reads(&self) -> impl Iterator<Item = &[u8]> {
        let inputs = self.inputs.iter().map(String::as_bytes);
        inputs.chain(self.subgraphs().flat_map(order::captures))
    }

    fn subgraphs(&self) -> impl Iterator<Item = &proto::Graph> {
        self.attributes
            .iter()
            .filter_map(|(attribute, _)| attribute.graph.as_deref())
    }
}

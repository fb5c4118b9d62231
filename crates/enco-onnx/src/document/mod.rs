//! A file whose main graph can be changed and written again. All else stays as it was, whether enco
//! knows it or not.
//!
//! ```
//! use enco_onnx::document::Document;
//!
//! // A model of opset 13 that applies `Relu` to the floats `x`.
//! let file = b"\x08\x07\x3a\x1e\x0a\x0c\x0a\x01x\x12\x01y\x22\x04Relu\
//!     \x5a\x09\x0a\x01x\x12\x04\x0a\x02\x08\x01\x62\x03\x0a\x01y\x42\x02\x10\x0d";
//! let mut document = Document::read(nncc_core::Blob::copy_of(file)?, None)?;
//! document.nodes[0].operator = "Tanh".into();
//! let code = enco_onnx::import(nncc_core::Buffer::copy_of(&document.write()?)?, None)?;
//! assert!(code.to_string().contains("Unary(Tanh) %x"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod inline;
mod node;
mod wire;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use nncc_compose::{Result, ensure};
use nncc_core::{Blob, Tensor};
use prost::Message;
use prost::bytes::Bytes;

pub use self::node::{Node, Value};
use self::wire::damaged;
use crate::external::External;
use crate::{operators, proto, tensor};

/// The fields of the model that are decoded.
#[derive(Message)]
struct Model {
    #[prost(int64, tag = "1")]
    ir_version: i64,
    #[prost(bytes = "bytes", tag = "7")]
    graph: Bytes,
    #[prost(message, repeated, tag = "8")]
    opsets: Vec<proto::Opset>,
}

const MODEL: [usize; 3] = [1, 7, 8];

/// Those of its graph.
#[derive(Message)]
struct Graph {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    nodes: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "5")]
    initializers: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "11")]
    inputs: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "12")]
    outputs: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "13")]
    value_infos: Vec<Bytes>,
}

const GRAPH: [usize; 5] = [1, 5, 11, 12, 13];

/// The first version of the format in which an initializer need not be an input.
const FREE_INITIALIZERS: i64 = 4;

/// A message that is kept as it is, with its name.
#[derive(Clone, Debug)]
struct Named {
    name: Vec<u8>,
    message: Bytes,
}

/// All that an `.onnx` file holds.
#[derive(Clone, Debug)]
pub struct Document {
    /// In the file's order.
    pub nodes: Vec<Node>,
    ir_version: i64,
    opsets: Vec<proto::Opset>,
    initializers: Vec<Named>,
    inputs: Vec<Named>,
    outputs: Vec<Named>,
    value_infos: Vec<Named>,
    model_others: Vec<u8>,
    graph_others: Vec<u8>,
    folder: Option<PathBuf>,
}

impl Document {
    /// Reads a file that can be [imported](crate::import), and whose names are UTF-8. External data
    /// is in `folder`.
    pub fn read(file: Blob, folder: Option<&Path>) -> Result<Self> {
        let file = Bytes::from_owner(file);
        let model = Model::decode(file.clone()).map_err(damaged)?;
        let graph = Graph::decode(model.graph.clone()).map_err(damaged)?;
        let tensor_name = |bytes| proto::Tensor::decode(bytes).map(|tensor| tensor.name);
        let port_name = |bytes| proto::Port::decode(bytes).map(|port| port.name);
        Ok(Self {
            nodes: graph
                .nodes
                .iter()
                .map(Node::decode)
                .collect::<Result<_>>()?,
            ir_version: model.ir_version,
            opsets: model.opsets,
            initializers: named(graph.initializers, tensor_name)?,
            inputs: named(graph.inputs, port_name)?,
            outputs: named(graph.outputs, port_name)?,
            value_infos: named(graph.value_infos, port_name)?,
            model_others: wire::without(&file, &MODEL)?,
            graph_others: wire::without(&model.graph, &GRAPH)?,
            folder: folder.map(Path::to_owned),
        })
    }

    /// The bytes of the file, with all external data inside.
    pub fn write(&self) -> Result<Vec<u8>> {
        let messages = |list: &[Named]| list.iter().map(|named| named.message.clone()).collect();
        let graph = Graph {
            nodes: self.nodes.iter().map(Node::encode).collect(),
            initializers: messages(&self.initializers),
            inputs: messages(&self.inputs),
            outputs: messages(&self.outputs),
            value_infos: messages(&self.value_infos),
        };
        let model = Model {
            ir_version: self.ir_version,
            graph: wire::join(&graph, &self.graph_others),
            opsets: self.opsets.clone(),
        };
        let model = wire::join(&model, &self.model_others);
        let mut external = External::new(self.folder.as_deref());
        let file = inline::inline(&model, inline::Kind::Model, &mut external)?;
        ensure!(
            i32::try_from(file.len()).is_ok(),
            "the file would be over the format's limit of 2 GiB"
        );
        Ok(file.into())
    }

    /// The version of the standard operators.
    pub fn opset(&self) -> i64 {
        let standard = self
            .opsets
            .iter()
            .filter(|opset| operators::is_standard(&opset.domain));
        standard.map(|opset| opset.version).max().unwrap_or(0)
    }

    /// Declares at least this version of a domain's operators. The nodes must be made to suit it.
    pub fn require_opset(&mut self, domain: &str, version: i64) {
        let is_standard = operators::is_standard;
        let is_it = |opset: &proto::Opset| {
            opset.domain == domain || is_standard(domain) && is_standard(&opset.domain)
        };
        if !self.opsets.iter().any(is_it) {
            self.opsets.push(proto::Opset {
                domain: domain.to_owned(),
                version,
            });
        }
        for opset in self.opsets.iter_mut().filter(|opset| is_it(opset)) {
            opset.version = opset.version.max(version);
        }
    }

    /// Declares at least this version of the format.
    pub fn require_ir_version(&mut self, version: i64) {
        if self.ir_version < FREE_INITIALIZERS && version >= FREE_INITIALIZERS {
            // As inputs they would now be open to being overridden, and so no longer constants.
            let constants: HashSet<_> = self.initializers.iter().map(|named| &named.name).collect();
            self.inputs.retain(|input| !constants.contains(&input.name));
        }
        self.ir_version = self.ir_version.max(version);
    }

    /// Every name that a node or a tensor of the main graph has.
    pub fn names(&self) -> HashSet<String> {
        let given = self.inputs.iter().chain(&self.initializers);
        let given = given.map(|named| String::from_utf8_lossy(&named.name).into_owned());
        let of_nodes = self
            .nodes
            .iter()
            .flat_map(|node| node.outputs.iter().chain([&node.name]));
        given.chain(of_nodes.cloned()).collect()
    }

    /// Adds an initializer.
    pub fn add_constant(&mut self, name: &str, value: &Tensor) {
        self.require_ir_version(FREE_INITIALIZERS);
        let stored = proto::Tensor {
            name: name.into(),
            dims: value.shape().iter().map(|&length| length as i64).collect(),
            data_type: tensor::code(value.dtype()),
            raw: Bytes::from_owner(value.bytes().clone()),
            ..Default::default()
        };
        self.initializers.push(Named {
            message: stored.encode_to_vec().into(),
            name: stored.name,
        });
    }

    /// Removes the nodes and initializers that no output depends on.
    pub fn prune(&mut self) {
        let outputs = self
            .nodes
            .iter()
            .flat_map(|node| node.outputs.iter().map(move |name| (name.as_bytes(), node)));
        let producers: HashMap<_, _> = outputs.collect();
        let mut pending: Vec<_> = self.outputs.iter().map(|port| &port.name[..]).collect();
        let mut needed = HashSet::new();
        while let Some(name) = pending.pop() {
            if !name.is_empty() && needed.insert(name.to_vec()) {
                pending.extend(
                    producers
                        .get(name)
                        .into_iter()
                        .flat_map(|node| node.reads()),
                );
            }
        }
        let unused = self
            .initializers
            .extract_if(.., |named| !needed.contains(&named.name));
        let unused: HashSet<_> = unused.map(|named| named.name).collect();
        self.inputs.retain(|input| !unused.contains(&input.name));
        self.value_infos.retain(|info| needed.contains(&info.name));
        self.nodes.retain(|node| {
            node.outputs
                .iter()
                .any(|name| needed.contains(name.as_bytes()))
        });
    }
}

fn named(
    messages: Vec<Bytes>,
    name: impl Fn(Bytes) -> Result<Vec<u8>, prost::DecodeError>,
) -> Result<Vec<Named>> {
    let read = |message: Bytes| {
        Ok(Named {
            name: name(message.clone()).map_err(damaged)?,
            message,
        })
    };
    messages.into_iter().map(read).collect()
}

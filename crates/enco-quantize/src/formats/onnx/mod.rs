//! ONNX with `QuantizeLinear` and `DequantizeLinear`, or with `MatMulNBits`.

mod blocks;
mod graph;
mod opset;
mod write;

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use coco_ir::Code;
use enco::{DType, Tensor};
use enco_onnx::document::{Document, Node, Value};
use nncc_core::Blob;

use super::{Entry, Format, Outline, Rule, Style};
use crate::fit::Parameters;
use crate::network::Network;
use crate::plan::Plan;
use crate::{Error, Result, Settings};

/// A smaller table of embeddings is not worth its extra nodes.
const LEAST_TABLE: usize = 1 << 12;

/// The schema's numbers for these types.
const FLOAT16: i64 = 10;
const BFLOAT16: i64 = 16;

pub(super) struct Onnx {
    document: Document,
    inputs: Vec<String>,
    /// The large float matrices that nodes pick rows from, by name.
    tables: BTreeMap<String, Tensor>,
    bytes: usize,
}

impl Onnx {
    pub(super) fn read(
        file: Blob,
        folder: Option<&Path>,
        code: &Code,
        settings: &Settings,
    ) -> Result<Self> {
        let weights: usize = code.data.iter().map(|(_, value)| value.ty().bytes()).sum();
        let bytes = file.len().max(weights);
        let document = Document::read(file, folder)?;
        let casts_down = |node: &Node| {
            node.operator == "Cast"
                && matches!(node.attribute("to"), Some(Value::Int(FLOAT16 | BFLOAT16)))
        };
        let takes_halves = code
            .module
            .inputs()
            .iter()
            .any(|port| code.module[port.object].dtype() == DType::F16);
        if takes_halves || document.nodes.iter().any(casts_down) {
            return Err(Error::Unsuitable(
                "it computes in 16-bit floats; start from the float32 model".into(),
            ));
        }
        if settings.weights.is_none() {
            opset::check(&document)?;
        }
        let named = code
            .data
            .iter()
            .map(|(bag, value)| (code.module.home(bag).name(), value));
        let is_table = |value: &Tensor| {
            value.dtype() == DType::F32
                && value.shape().rank() == 2
                && value.shape().count() >= LEAST_TABLE
        };
        let picked: HashSet<_> = document.nodes.iter().filter_map(picked_table).collect();
        let tables = named.filter(|(name, value)| picked.contains(name) && is_table(value));
        Ok(Self {
            inputs: code
                .module
                .inputs()
                .iter()
                .map(|port| port.name.clone())
                .collect(),
            tables: tables
                .map(|(name, value)| (name.to_owned(), value.clone()))
                .collect(),
            document,
            bytes,
        })
    }
}

/// The tensor from which the node picks rows, if it does.
fn picked_table(node: &Node) -> Option<&str> {
    let picks_rows = node
        .attribute("axis")
        .is_none_or(|axis| axis == Value::Int(0));
    (node.operator == "Gather" && node.is_standard() && picks_rows).then(|| node.inputs[0].as_str())
}

/// Its rule, and how many of its inputs hold data.
fn rule(node: &Node) -> (Rule, usize) {
    let is = |name, default: Value| node.attribute(name).is_none_or(|value| value == default);
    let layer = |takes_bias| (Rule::Layer { takes_bias }, 1);
    match node.operator.as_str() {
        _ if !node.is_standard() => (Rule::Float, 0),
        "Conv" => layer(true),
        "ConvTranspose" if is("group", Value::Int(1)) => layer(true),
        "Gemm" if is("alpha", Value::Float(1.0)) && is("beta", Value::Float(1.0)) => layer(true),
        "MatMul" => layer(false),
        "BatchNormalization" => (Rule::Affine, 1),
        "Add" | "Mul" => (Rule::Free, 2),
        "AveragePool" | "GlobalAveragePool" | "ReduceMean" => (Rule::Free, 1),
        "Concat" => (Rule::Shared, node.inputs.len()),
        "Flatten" | "MaxPool" | "Reshape" | "Resize" | "Slice" | "Split" | "Squeeze"
        | "Transpose" | "Unsqueeze" => (Rule::Shared, 1),
        _ => (Rule::Float, 0),
    }
}

impl Format for Onnx {
    fn outline(&self) -> Outline {
        let entry = |node: &Node| {
            let (rule, count) = rule(node);
            let name = [&node.name]
                .into_iter()
                .chain(&node.outputs)
                .find(|name| !name.is_empty());
            Entry {
                name: name.cloned().unwrap_or_default(),
                rule,
                inputs: node.inputs.iter().take(count).cloned().collect(),
                constants: Vec::new(),
                outputs: node.outputs.clone(),
            }
        };
        Outline {
            style: Style::Qdq,
            inputs: self.inputs.clone(),
            entries: self.document.nodes.iter().map(entry).collect(),
            tables: self.tables.clone(),
        }
    }

    fn write(&self, network: &Network, plan: &Plan, parameters: &Parameters) -> Result<Vec<u8>> {
        Ok(write::rewrite(self, network, plan, parameters)?.write()?)
    }

    fn bytes(&self) -> usize {
        self.bytes
    }
}

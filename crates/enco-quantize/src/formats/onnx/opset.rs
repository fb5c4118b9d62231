//! Raises old files to the first opset that has a scale for each channel.

use enco::Tensor;
use enco_onnx::document::{Document, Node, Value};

use super::graph::Graph;
use crate::{Error, Result};

pub(super) const PER_CHANNEL: i64 = 13;

/// The version of the format that came with it.
pub(super) const IR_VERSION: i64 = 7;

/// Operators whose attributes became their further inputs, in this order, and from which opset.
const MOVED: &[(&str, i64, &[&str])] = &[
    ("Clip", 11, &["min", "max"]),
    ("Dropout", 12, &["ratio"]),
    ("Pad", 11, &["pads", "value"]),
    ("ReduceSum", 13, &["axes"]),
    ("Slice", 10, &["starts", "ends", "axes"]),
    ("Split", 13, &["split"]),
    ("Squeeze", 13, &["axes"]),
    ("TopK", 10, &["k"]),
    ("Unsqueeze", 13, &["axes"]),
    ("Upsample", 9, &["scales"]),
];

/// Experimental operators, which later opsets lack.
const REMOVED: &[&str] = &[
    "Affine",
    "ConstantFill",
    "Crop",
    "DynamicSlice",
    "ImageScaler",
    "ParametricSoftplus",
    "Scale",
    "ScaledTanh",
];

fn refusal(node: &Node, opset: i64) -> Error {
    let Node { operator, name, .. } = node;
    Error::Unsuitable(format!(
        "its {operator} node {name:?} cannot be raised from opset {opset}; export the model at opset {PER_CHANNEL} or later"
    ))
}

pub(super) fn check(document: &Document) -> Result<()> {
    let opset = document.opset();
    let is_stuck = |node: &&Node| {
        node.has_subgraphs() || node.is_standard() && REMOVED.contains(&node.operator.as_str())
    };
    let stuck = document
        .nodes
        .iter()
        .find(is_stuck)
        .filter(|_| opset < PER_CHANNEL);
    stuck.map_or(Ok(()), |node| Err(refusal(node, opset)))
}

/// Makes a node of `opset` mean the same in [`PER_CHANNEL`]. `dims` are those of its first output.
pub(super) fn raise(
    graph: &mut Graph,
    node: &mut Node,
    opset: i64,
    dims: Option<&[usize]>,
) -> Result<()> {
    if opset >= PER_CHANNEL || !node.is_standard() {
        return Ok(());
    }
    let moved = MOVED
        .iter()
        .find(|&&(operator, since, _)| operator == node.operator && opset < since);
    for name in moved.map_or(&[][..], |(.., names)| names) {
        let value = match node.take(name) {
            Some(Value::Float(number)) => Some(Tensor::scalar(number)?),
            Some(Value::Int(number)) => Some(Tensor::vector(&[number])?),
            Some(Value::Floats(numbers)) => Some(Tensor::vector(&numbers)?),
            Some(Value::Ints(numbers)) => Some(Tensor::vector(&numbers)?),
            _ => None,
        };
        let wanted = format!("{}_{name}", node.outputs[0]);
        node.inputs
            .push(value.map_or(String::new(), |value| graph.constant(&wanted, &value)));
    }
    while node.inputs.pop_if(|name| name.is_empty()).is_some() {}

    match node.operator.as_str() {
        "BatchNormalization" => drop(node.take("spatial")),
        "Scatter" => node.operator = "ScatterElements".into(),
        "Upsample" | "Resize" if opset < 11 => {
            node.operator = "Resize".into();
            node.inputs.insert(1, String::new());
            node.set(
                "coordinate_transformation_mode",
                Value::Text("asymmetric".into()),
            );
            node.set("nearest_mode", Value::Text("floor".into()));
        }
        // These worked on all axes from theirs on, and now work on one.
        "Softmax" | "LogSoftmax" | "Hardmax" => {
            let dims = dims.ok_or_else(|| refusal(node, opset))?;
            let first = match node.attribute("axis") {
                Some(Value::Int(axis)) => axis.rem_euclid(dims.len() as i64) as usize,
                _ => 1,
            };
            let long: Vec<_> = (first..dims.len())
                .filter(|&axis| dims[axis] != 1)
                .collect();
            let axis = match long[..] {
                [] => first,
                [only] => only,
                _ => return Err(refusal(node, opset)),
            };
            node.set("axis", Value::Int(axis as i64));
        }
        _ => {}
    }
    Ok(())
}

//! The two formats: what their nodes can do on integers, and how a plan is written into a file.

mod onnx;
mod tflite;

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use ndarray::ArrayD;
use nncc_core::Blob;

use crate::fit::{Fitted, Parameters};
use crate::network::{Layer, Network, Node, NodeId};
use crate::plan::{Grid, Plan};
use crate::{Error, Result, Settings};

/// Added to the name of a tensor that is computed with factors, and so no longer is the float
/// model's tensor of that name.
const RESCALED: &str = "_rescaled";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Style {
    /// Every node gives floats, and those on bytes read theirs through a quantisation and a
    /// dequantisation, which engines fuse.
    Qdq,
    /// A node on bytes gives bytes.
    Integer,
}

/// How a kind of node works on bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Rule {
    /// Not at all.
    Float,
    /// Nor this, but with constants it may fold into the layer before it.
    Affine,
    /// With weights, if they are constant.
    Layer { takes_bias: bool },
    /// Its output has a grid of its own.
    Free,
    /// Its inputs and outputs have one grid.
    Shared,
    /// Its output has this grid.
    Fixed(Grid),
}

/// A file's main graph. Names are those of the imported code.
pub(crate) struct Outline {
    pub(crate) style: Style,
    pub(crate) inputs: Vec<String>,
    pub(crate) entries: Vec<Entry>,
    /// The tables of embeddings that could share their bytes with a layer, by name.
    pub(crate) tables: BTreeMap<String, enco::Tensor>,
}

/// One of its nodes.
pub(crate) struct Entry {
    pub(crate) name: String,
    pub(crate) rule: Rule,
    /// The inputs that hold its data, rather than parameters.
    pub(crate) inputs: Vec<String>,
    /// The inputs that have to be quantised with it, if they are float constants.
    pub(crate) constants: Vec<String>,
    pub(crate) outputs: Vec<String>,
}

pub(crate) trait Format: Send + Sync {
    fn outline(&self) -> Outline;

    fn write(&self, network: &Network, plan: &Plan, parameters: &Parameters) -> Result<Vec<u8>>;

    /// The size of the float model.
    fn bytes(&self) -> usize;
}

pub(crate) fn open(
    path: &Path,
    model: &enco::Model,
    settings: &Settings,
) -> Result<Box<dyn Format>> {
    let unreadable = |cause| Error::Io {
        path: path.to_owned(),
        cause,
    };
    let file = Blob::copy_of(&std::fs::read(path).map_err(unreadable)?)?;
    let refuse = |cause: &str| Err(Error::Unsuitable(cause.to_owned()));
    if file.get(4..8) == Some(b"TFL3") {
        if settings.weights.is_some() {
            return refuse(
                "weights in blocks are written only to ONNX files, and this is a TFLite file",
            );
        }
        Ok(Box::new(tflite::Tflite::read(&file)?))
    } else if enco_onnx::recognises(&file) && !enco_tflite::recognises(&file) {
        Ok(Box::new(onnx::Onnx::read(
            file,
            path.parent(),
            model.source(),
            settings,
        )?))
    } else {
        refuse("only ONNX and TFLite files can be quantised")
    }
}

/// The parameters of a layer on bytes, as both formats store them.
struct IntegerLayer {
    /// `[filters, taps..., channels of a group]`
    weights: ArrayD<i8>,
    weight_scales: Vec<f32>,
    bias: Vec<i32>,
    bias_scales: Vec<f32>,
    /// The same before it is rounded.
    real_bias: Vec<f32>,
}

impl IntegerLayer {
    fn new(node: &Node, plan: &Plan, fitted: &Fitted) -> Self {
        let Layer { dims, .. } = node.layer.as_ref().expect("only layers are fitted");
        let input_scale = plan.grids[node.inputs[0]]
            .expect("its input is quantised")
            .scale;
        let folded = plan.factors[node.outputs[0]]
            .as_ref()
            .filter(|factors| factors.is_folded);
        let factors = folded.map_or(&[1.0][..], |factors| &factors.values);
        let weight_scales: Vec<_> = fitted
            .scales
            .iter()
            .zip(factors.iter().cycle())
            .map(|(scale, factor)| scale / factor.abs())
            .collect();
        let real_bias: Vec<_> = fitted
            .bias
            .iter()
            .zip(factors.iter().cycle())
            .map(|(bias, factor)| bias / factor)
            .collect();
        let bias_scales: Vec<_> = weight_scales
            .iter()
            .map(|scale| scale * input_scale)
            .collect();
        let mut weights = fitted.codes.mapv(|code| code as i8);
        for (mut row, factor) in weights.rows_mut().into_iter().zip(factors) {
            row *= factor.signum() as i8;
        }
        let weights = weights.into_shape_with_order(&dims[..]);
        Self {
            weights: weights.expect("there is a code for each weight"),
            bias: real_bias
                .iter()
                .zip(&bias_scales)
                .map(|(bias, scale)| (bias / scale).round() as i32)
                .collect(),
            weight_scales,
            bias_scales,
            real_bias,
        }
    }

    /// The weights, with their axes in this order.
    fn weights(&self, order: &[usize]) -> Result<enco::Tensor> {
        let permuted = self.weights.view().permuted_axes(order);
        let values: Vec<_> = permuted.iter().copied().collect();
        Ok(enco::Tensor::from_slice(permuted.shape(), &values)?)
    }
}

/// For each node of the file, the node of the network that it is, or is folded into.
fn placed(network: &Network) -> HashMap<usize, NodeId> {
    let places = network
        .nodes
        .iter_enumerated()
        .flat_map(|(id, node)| node.places.iter().map(move |&place| (place, id)));
    places.collect()
}

//! All-integer TFLite, with the operators and grids that LiteRT and TensorFlow Lite Micro accept.

mod graph;
mod write;

use enco_tflite::document::{Document, Operator};
use nncc_core::Blob;

use super::{Entry, Format, Outline, Rule, Style};
use crate::Result;
use crate::fit::Parameters;
use crate::network::Network;
use crate::plan::{Grid, Plan};

const LAYER: Rule = Rule::Layer { takes_bias: true };
const PROBABILITY: Grid = Grid {
    scale: 1.0 / 256.0,
    zero_point: -128,
};
const UNIT: Grid = Grid {
    scale: 1.0 / 128.0,
    zero_point: 0,
};
const LOGARITHM: Grid = Grid {
    scale: 16.0 / 256.0,
    zero_point: 127,
};

/// The operators that take int8, by their rule and by the version from which they do.
#[rustfmt::skip]
const OPERATORS: &[(Rule, i32, &[&str])] = &[
    (LAYER, 3, &["CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"]),
    (LAYER, 12, &["FULLY_CONNECTED"]),
    (Rule::Free, 1, &["HARD_SWISH", "PRELU", "RELU_0_TO_1", "RELU_N1_TO_1", "SHAPE"]),
    (Rule::Free, 2, &[
        "ABS", "ADD", "ARG_MAX", "ARG_MIN", "BATCH_MATMUL", "EQUAL", "EXP", "GELU", "GREATER", "GREATER_EQUAL", "LESS",
        "LESS_EQUAL", "LOG", "MEAN", "MUL", "NOT_EQUAL", "RELU", "RELU6", "RSQRT", "SQUARED_DIFFERENCE", "SUB", "SUM",
    ]),
    (Rule::Free, 1, &["ELU", "LEAKY_RELU"]),
    (Rule::Shared, 1, &["EXPAND_DIMS", "RESHAPE", "SQUEEZE"]),
    (Rule::Shared, 2, &[
        "AVERAGE_POOL_2D", "BATCH_TO_SPACE_ND", "CONCATENATION", "DEPTH_TO_SPACE", "GATHER", "MAXIMUM", "MAX_POOL_2D",
        "MINIMUM", "MIRROR_PAD", "PACK", "PAD", "PADV2", "REDUCE_MAX", "REDUCE_MIN", "RESIZE_BILINEAR",
        "RESIZE_NEAREST_NEIGHBOR", "SELECT", "SELECT_V2", "SLICE", "SPACE_TO_BATCH_ND", "SPACE_TO_DEPTH", "SPLIT", "SPLIT_V",
        "STRIDED_SLICE", "TOPK_V2", "TRANSPOSE", "UNPACK",
    ]),
    (Rule::Shared, 3, &["BROADCAST_TO", "EMBEDDING_LOOKUP", "GATHER_ND", "REVERSE_V2", "TILE"]),
    (Rule::Fixed(PROBABILITY), 2, &["LOGISTIC", "SOFTMAX"]),
    (Rule::Fixed(UNIT), 2, &["L2_NORMALIZATION", "TANH"]),
    (Rule::Fixed(LOGARITHM), 2, &["LOG_SOFTMAX"]),
];

pub(super) struct Tflite {
    document: Document,
    bytes: usize,
}

impl Tflite {
    pub(super) fn read(file: &Blob) -> Result<Self> {
        Ok(Self {
            document: Document::read(file)?,
            bytes: file.len(),
        })
    }

    fn kind(&self, operator: &Operator) -> &str {
        &self.document.operator_names[operator.code_index as usize]
    }

    /// Its rule, and the least version for it.
    fn on_bytes(&self, operator: &Operator) -> (Rule, i32) {
        let found = OPERATORS
            .iter()
            .find(|(.., names)| names.contains(&self.kind(operator)));
        found.map_or((Rule::Float, 1), |&(rule, version, _)| (rule, version))
    }

    fn names(&self, indices: &[i32]) -> Vec<String> {
        let present = indices
            .iter()
            .filter_map(|&index| usize::try_from(index).ok());
        present
            .filter_map(|index| self.document.tensor_names.get(index))
            .cloned()
            .collect()
    }
}

impl Format for Tflite {
    fn outline(&self) -> Outline {
        let main = &self.document.model.subgraphs[0];
        let entry = |operator: &Operator| {
            let (rule, _) = self.on_bytes(operator);
            let inputs = self.names(&operator.inputs);
            let outputs = self.names(&operator.outputs);
            let has_constants = !matches!(rule, Rule::Float | Rule::Layer { .. });
            Entry {
                name: outputs.first().cloned().unwrap_or_default(),
                rule,
                constants: if has_constants {
                    inputs.clone()
                } else {
                    Vec::new()
                },
                inputs,
                outputs,
            }
        };
        Outline {
            style: Style::Integer,
            inputs: self.names(&main.inputs),
            entries: main.operators.iter().map(entry).collect(),
            tables: Default::default(),
        }
    }

    fn write(&self, network: &Network, plan: &Plan, parameters: &Parameters) -> Result<Vec<u8>> {
        Ok(write::rewrite(self, network, plan, parameters)?.write()?)
    }

    fn bytes(&self) -> usize {
        self.bytes
    }
}

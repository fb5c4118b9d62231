//! States a graph in NNAPI's operations. Each module here has the rules for one family of
//! operators.
//!
//! Writing is its own test: an instruction goes into a subnet if it can be written, and the failure
//! is the reason why it stays on the host. Integer arithmetic is only ever written as the one
//! operation that Android's own CPU code rounds in the same way.

/// Leaves an operation on the host, with a formatted reason.
macro_rules! refuse {
    ($($reason:tt)+) => {
        return Err(format!($($reason)+).into())
    };
}

/// The same unless the condition holds.
macro_rules! require {
    ($condition:expr, $($reason:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            refuse!($($reason)+);
        }
    };
}

mod binary;
mod fixed_point;
mod linear;
mod movement;
mod operators;
mod reduce;
mod spatial;
mod tensor;
mod unary;
mod view;
mod writer;

use std::collections::HashMap;

use neurun_core::{Cause, Graph, OperandId, Operation};
use nncc_core::{Op, Operand, TensorType};

use self::tensor::{NnapiTensor, Source};
use self::writer::Writer;
use super::FeatureLevel;
use super::model::Model;

type Result<T = (), E = Cause> = std::result::Result<T, E>;

#[derive(Clone, Copy)]
pub(super) struct Rules {
    pub(super) level: FeatureLevel,
    /// Whether the last bit of a float may decide an integer.
    pub(super) exact_floats: bool,
}

/// The graph's feature maps must have their channels last, and the CPU must have accepted its
/// operations.
pub(super) fn express(graph: &Graph, rules: Rules) -> Result<Model> {
    let mut writer = Writer::new(rules, graph.inputs().iter().map(|&x| graph[x].ty.clone()));
    let mut values = HashMap::new();
    for (position, &x) in graph.inputs().iter().enumerate() {
        values.insert(
            x,
            NnapiTensor {
                ty: graph[x].ty.clone(),
                source: Source::Input(position),
            },
        );
    }
    // An alias that cannot be written says less than whatever is wrong with its reader, so that is
    // asked first.
    let mut aliases = Ok(());
    for &id in graph.order() {
        let Operation {
            name,
            op,
            inputs: reads,
            outputs,
        } = &graph[id];
        let value = |x: OperandId| {
            graph[x]
                .value
                .clone()
                .map_or_else(|| values[&x].clone(), NnapiTensor::from)
        };
        let inputs: Vec<_> = reads.iter().copied().map(value).collect();
        let types: Vec<_> = outputs.iter().map(|&y| &graph[y].ty).collect();
        if graph.is_alias(id) {
            aliases = aliases.and(writer.alias(&inputs[0], types[0]));
            values.insert(
                outputs[0],
                NnapiTensor {
                    ty: types[0].clone(),
                    source: inputs[0].source.clone(),
                },
            );
            continue;
        }
        require!(
            types.iter().all(|ty| ty.shape.count() > 0),
            "NNAPI has no empty tensors"
        );
        writer.node.clone_from(name);
        let result = writer.write(op, &inputs, &graph.describe(reads), &types)?;
        values.insert(outputs[0], writer.result(result, types[0])?);
    }
    aliases?;
    for y in graph.outputs() {
        let Source::Computed(tensor) = values[y].source else {
            refuse!("it only copies memory")
        };
        writer.model.outputs.push(tensor);
    }
    require!(!writer.model.inputs.is_empty(), "it reads only constants");
    Ok(writer.model)
}

impl Writer {
    /// `operands` are the inputs once more, for the rules that read parameters.
    fn write(
        &mut self,
        op: &Op,
        inputs: &[NnapiTensor],
        operands: &[Operand<'_>],
        outputs: &[&TensorType],
    ) -> Result<NnapiTensor> {
        require!(
            !matches!(op, Op::TopK(_)),
            "Android would put the higher index first among ties"
        );
        let ([x, ..], &[y]) = (inputs, outputs) else {
            refuse!("NNAPI has no such operation")
        };
        if let Some(view) = op.view(operands)? {
            return self.view(x, &view, y);
        }
        match op {
            Op::Conv(conv) => self.conv(conv, inputs, y),
            Op::ConvTranspose(transpose) => self.conv_transpose(transpose, inputs, y),
            Op::MatMul(product) => self.matmul(product, inputs, y),
            Op::Pool(pool) => self.pool(pool, x, y),
            Op::Resize(resize) => self.resize(resize, &resize.resolve(operands)?, x, y),
            Op::Unary(function) => self.unary(*function, x, y),
            Op::Binary(binary) => self.binary(*binary, x, &inputs[1], y),
            Op::Affine(axis) => self.affine(*axis, inputs),
            Op::Select => self.select(inputs, y),
            Op::Cast => self.cast(x, y),
            Op::Requantize(rounding) => self.requantize(*rounding, x, y),
            Op::Reduce(reduce) => self.reduce(*reduce, &reduce.mask(operands)?, x, y),
            Op::Softmax(softmax) => self.softmax(*softmax, x, y),
            Op::Normalize(normalize) => self.normalize(*normalize, inputs),
            Op::Gather(indexing) => self.gather(*indexing, x, &inputs[1], y),
            Op::Tile => self.tile(x, y),
            Op::Concat(axis) => self.concat(*axis, inputs, y),
            Op::Pad(mode) => self.pad(*mode, inputs, y),
            _ => refuse!("NNAPI has no such operation"),
        }
    }
}

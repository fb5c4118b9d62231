//! A file's graph in terms that both formats share. Each node is code that runs by itself, so that a
//! pass can take all samples through one node before it decides on the next.

mod build;
mod layer;
mod shapes;
mod stream;
mod value;

use std::num::NonZeroUsize;

use coco_ir::Code;
use enco::{Model, Options, Tensor};
use nncc_core::Op;
use nncc_core::op::{BinaryKind, Clamp, Unary};
use typed_index_collections::TiVec;

pub(crate) use self::layer::{Layer, LayerKind};
pub(crate) use self::stream::{Stream, Visit, run};
pub(crate) use self::value::{Channels, Value};
use crate::Result;
use crate::formats::{Rule, Style};

macro_rules! index {
    ($name:ident) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub(crate) struct $name(usize);

        impl From<usize> for $name {
            fn from(index: usize) -> Self {
                Self(index)
            }
        }

        impl From<$name> for usize {
            fn from(id: $name) -> Self {
                id.0
            }
        }
    };
}

index!(NodeId);
index!(OperandId);

pub(crate) type ByNode<T> = TiVec<NodeId, T>;
pub(crate) type ByOperand<T> = TiVec<OperandId, T>;

pub(crate) struct Network {
    pub(crate) style: Style,
    /// In an order in which they can run. Those that compute constants are left out.
    pub(crate) nodes: ByNode<Node>,
    pub(crate) operands: ByOperand<Operand>,
    pub(crate) inputs: Vec<OperandId>,
}

/// A tensor of the file.
#[derive(Default)]
pub(crate) struct Operand {
    pub(crate) name: String,
    /// Whether it is f32, as all that can be quantised is.
    pub(crate) is_float: bool,
    /// A constant has an operand for each node that reads it.
    pub(crate) constant: Option<Tensor>,
    pub(crate) producer: Option<NodeId>,
    /// Those that read its values, each once.
    pub(crate) readers: Vec<NodeId>,
    pub(crate) is_output: bool,
    /// For the first sample.
    pub(crate) dims: Vec<usize>,
    pub(crate) channels: Channels,
}

pub(crate) struct Node {
    pub(crate) name: String,
    /// Its position in the file, then those of the nodes that are folded into its weights.
    pub(crate) places: Vec<usize>,
    pub(crate) rule: Rule,
    /// What it reads that is computed.
    pub(crate) inputs: Vec<OperandId>,
    /// The constants that are quantised along with those. A layer's weights are not among them.
    pub(crate) constants: Vec<OperandId>,
    pub(crate) outputs: Vec<OperandId>,
    pub(crate) layer: Option<Layer>,
    /// The operators that it applies to what it reads.
    pub(crate) ops: Vec<Op>,
    /// It takes the inputs and then the constants.
    code: Code,
}

impl Network {
    pub(crate) fn by_operand<T: Clone>(&self, value: T) -> ByOperand<T> {
        vec![value; self.operands.len()].into()
    }

    pub(crate) fn producer(&self, id: OperandId) -> Option<&Node> {
        self.operands[id].producer.map(|node| &self.nodes[node])
    }

    pub(crate) fn floats<'a>(
        &'a self,
        ids: &'a [OperandId],
    ) -> impl Iterator<Item = OperandId> + 'a {
        ids.iter().copied().filter(|&id| self.operands[id].is_float)
    }

    /// Whether the node multiplies its first input by a function of that, as a swish does.
    pub(crate) fn is_self_gated(&self, node: &Node) -> bool {
        let is_gate_of = |gate, x| {
            let producer = self.producer(gate);
            producer.is_some_and(|gate| gate.function().is_some() && gate.inputs == [x])
        };
        let is_product =
            matches!(node.ops[..], [Op::Binary(binary)] if binary.kind == BinaryKind::Mul);
        is_product && matches!(node.inputs[..], [x, gate] if is_gate_of(gate, x))
    }

    /// If the node adds or subtracts a number for each row of channels, as a layer normalisation
    /// does: the operand with those.
    pub(crate) fn addend_of_rows(&self, node: &Node) -> Option<OperandId> {
        let is_sum = matches!(node.ops[..], [Op::Binary(binary)] if matches!(binary.kind, BinaryKind::Add | BinaryKind::Sub));
        let width = |id: OperandId| self.operands[id].dims.last().copied();
        let addend = node.inputs.iter().copied().find(|&x| width(x) == Some(1));
        addend.filter(|_| is_sum && node.inputs.len() == 2 && width(node.outputs[0]) != Some(1))
    }

    /// For each operand, whether a layer depends on it.
    pub(crate) fn feeds_layers(&self) -> ByOperand<bool> {
        let mut feeds = self.by_operand(false);
        for node in self.nodes.iter().rev() {
            if node.layer.is_some() || node.outputs.iter().any(|&y| feeds[y]) {
                node.inputs.iter().for_each(|&x| feeds[x] = true);
            }
        }
        feeds
    }

    /// The node in floats.
    pub(crate) fn model(&self, node: &Node) -> Result<Model> {
        let Some(layer) = &node.layer else {
            let constants = node.constants.iter().map(|&id| &self.operands[id].constant);
            return node.with_constants(constants.flatten().cloned());
        };
        node.with_weights(layer.weights.view(), &layer.bias)
    }
}

/// Samples share the threads, so each run has one.
fn options() -> Options {
    Options::default().threads(NonZeroUsize::MIN)
}

impl Node {
    pub(crate) fn with_constants(&self, values: impl Iterator<Item = Tensor>) -> Result<Model> {
        let ports = &self.code.module.inputs()[self.inputs.len()..];
        let set =
            |options: Options, (port, value): (&coco_ir::Port, _)| options.set(&port.name, value);
        let options = ports.iter().zip(values).fold(options(), set);
        Ok(Model::from_code(self.code.clone(), &options)?)
    }

    /// The function of one element that it is, if any.
    pub(crate) fn function(&self) -> Option<Unary> {
        match self.ops[..] {
            [Op::Unary(function)] => Some(function),
            _ => None,
        }
    }

    /// What its result is limited to.
    pub(crate) fn clamp(&self) -> Clamp {
        let clamp = |op: &Op| match op {
            Op::Unary(Unary::Clamp(clamp)) => Some(*clamp),
            op => op.clone().clamp_mut().copied(),
        };
        self.ops.last().and_then(clamp).unwrap_or(Clamp::NONE)
    }

    /// Whether its results are elements of its inputs, wherever their values lie.
    pub(crate) fn only_moves(&self) -> bool {
        let moves = |op: &Op| {
            matches!(
                op,
                Op::Reshape(_) | Op::Transpose | Op::Slice | Op::Part { .. } | Op::Concat(_)
            )
        };
        self.ops.iter().all(moves)
    }
}

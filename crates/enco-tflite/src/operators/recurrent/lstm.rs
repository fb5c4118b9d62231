//! The operands and options of the LSTM operators.

use coco_ir::ObjectId;
use nncc_core::{DType, Op};

use super::sequence::Steps;
use crate::error::{Result, ensure, unsupported};
use crate::node::Node;
use crate::options::BidirectionalLstmOptions;
use crate::schema::{LstmOptionsRef, SequenceLstmOptionsRef};

pub(super) struct Lstm {
    /// Input, forget, cell and output. Without the first, the input gate is one less the forget gate.
    pub(super) gates: Vec<Gate>,
    pub(super) projection: Option<ObjectId>,
    pub(super) projection_bias: Option<ObjectId>,
    /// The output and the cell.
    pub(super) states: [ObjectId; 2],
    pub(super) settings: Settings,
}

pub(super) struct Gate {
    pub(super) input: ObjectId,
    pub(super) recurrent: ObjectId,
    pub(super) bias: ObjectId,
    pub(super) peephole: Option<ObjectId>,
    pub(super) norm: Option<ObjectId>,
}

#[derive(Clone, Copy)]
pub(super) struct Settings {
    pub(super) steps: Steps,
    /// The code of the function on the cell and its gate.
    pub(super) activation: i8,
    /// These two limit magnitudes if they are positive.
    pub(super) cell_clip: f32,
    pub(super) projection_clip: f32,
    /// How inputs are quantised for 8-bit weights.
    pub(super) asymmetric: bool,
}

/// The option tables name these fields alike.
macro_rules! settings {
    ($options:ident, $steps:expr) => {
        Settings {
            steps: $steps,
            activation: $options.activation()?,
            cell_clip: $options.cell_clip()?,
            projection_clip: $options.projection_clip()?,
            asymmetric: $options.asymmetric_inputs()?,
        }
    };
}

pub(crate) fn lstm(node: &Node) -> Result<()> {
    let options: LstmOptionsRef = node.options()?;
    if options.kernel()? != 0 {
        unsupported!("LSTM cells with joined weights");
    }
    node.give(0, layer(node, [1, 18], Some(20), settings!(options, Steps::Single))?)
}

pub(crate) fn sequence_lstm(node: &Node) -> Result<()> {
    let options: SequenceLstmOptionsRef = node.options()?;
    if options.diagonal_recurrence()? {
        unsupported!("diagonal recurrent weights");
    }
    let steps = Steps::Along { time_major: options.time_major()?, backwards: false };
    node.give(0, layer(node, [1, 18], Some(20), settings!(options, steps))?)
}

pub(crate) fn bidirectional_lstm(node: &Node) -> Result<()> {
    let options: BidirectionalLstmOptions = node.options()?;
    if optional(node, 39)?.is_some() {
        unsupported!("auxiliary inputs");
    }
    let direction = |positions, backwards| {
        layer(
            node,
            positions,
            None,
            settings!(options, Steps::Along { time_major: options.time_major()?, backwards }),
        )
    };
    let outputs = [direction([1, 35], false)?, direction([18, 37], true)?];
    match options.merge_outputs()? {
        true => node.give(0, node.apply(Op::Concat(2), &outputs)?),
        false => node.give(0, outputs[0]).and_then(|()| node.give(1, outputs[1])),
    }
}

/// The output of a layer whose weights, states and normalisations start at these inputs.
fn layer(
    node: &Node,
    [weights, states]: [usize; 2],
    norms: Option<usize>,
    settings: Settings,
) -> Result<ObjectId> {
    let gate = |n: usize| {
        Ok(Gate {
            input: node.input(weights + n)?,
            recurrent: node.input(weights + 4 + n)?,
            // The cell's own gate has no peephole.
            peephole: if n == 2 { None } else { optional(node, weights + 8 + n.min(2))? },
            bias: node.input(weights + 11 + n)?,
            norm: norms.map_or(Ok(None), |norms| optional(node, norms + n))?,
        })
    };
    let lstm = Lstm {
        gates: (usize::from(optional(node, weights)?.is_none())..4).map(gate).collect::<Result<_>>()?,
        projection: optional(node, weights + 15)?,
        projection_bias: optional(node, weights + 16)?,
        states: [node.input(states)?, node.input(states + 1)?],
        settings,
    };
    let normalised = lstm.gates.iter().filter(|gate| gate.norm.is_some()).count();
    ensure!([0, lstm.gates.len()].contains(&normalised), "only some of the gates are normalised");
    let x = node.input_like_output(0)?;
    match node.element(x).dtype {
        DType::F32 => lstm.float(node, x),
        _ if node.follows_micro() => lstm.micro(node, x),
        _ => lstm.integer(node, x),
    }
}

/// Old converters give an empty tensor for an input that is left out.
fn optional(node: &Node, n: usize) -> Result<Option<ObjectId>> {
    Ok(node.optional_input(n)?.filter(|&input| node.shape(input).is_none_or(|shape| shape.count() > 0)))
}

impl Lstm {
    /// One tensor of each gate.
    pub(super) fn each(&self, field: impl Fn(&Gate) -> ObjectId) -> Vec<ObjectId> {
        self.gates.iter().map(field).collect()
    }

    pub(super) fn is_normalised(&self) -> bool {
        self.gates[0].norm.is_some()
    }
}

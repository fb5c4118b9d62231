//! The operands and options of the LSTM operators.

use nncc_compose::{ensure, unsupported};
use nncc_core::DType;

use super::sequence::Steps;
use crate::error::Result;
use crate::importer::Expr;
use crate::operator::Operator;
use crate::schema::{BidirectionalLstmOptionsRef, LstmOptionsRef, SequenceLstmOptionsRef};

/// Input, forget, cell and output, in the order of their operands.
pub(super) const GATES: usize = 4;

/// The inputs at which the operands of one direction start.
#[derive(Clone, Copy)]
struct Positions {
    weights: usize,
    states: usize,
    norms: Option<usize>,
}

const ONE_WAY: Positions = Positions {
    weights: 1,
    states: 18,
    norms: Some(20),
};
const FORWARD: Positions = Positions {
    weights: 1,
    states: 35,
    norms: None,
};
const BACKWARD: Positions = Positions {
    weights: 18,
    states: 37,
    norms: None,
};
const AUXILIARY_INPUT: usize = 39;

// How far these lie after the first weights. The cell's own gate has no peephole.
const RECURRENT: usize = 4;
const PEEPHOLES: [Option<usize>; GATES] = [Some(8), Some(9), None, Some(10)];
const BIASES: usize = 11;
const PROJECTION: usize = 15;

pub(super) struct Lstm<'a> {
    /// Input, forget, cell and output. Without the first, the input gate is one less the forget
    /// gate.
    pub(super) gates: Vec<GateWeights<'a>>,
    pub(super) projection: Option<Expr<'a>>,
    pub(super) projection_bias: Option<Expr<'a>>,
    /// The output and the cell.
    pub(super) states: [Expr<'a>; 2],
    pub(super) settings: Settings,
}

pub(super) struct GateWeights<'a> {
    pub(super) input: Expr<'a>,
    pub(super) recurrent: Expr<'a>,
    pub(super) bias: Expr<'a>,
    pub(super) peephole: Option<Expr<'a>>,
    pub(super) norm: Option<Expr<'a>>,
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

pub(crate) fn lstm(operator: &Operator<'_>) -> Result<()> {
    let options: LstmOptionsRef = operator.options()?;
    if options.kernel()? != 0 {
        unsupported!("LSTM cells with joined weights");
    }
    operator.give(
        0,
        layer(operator, ONE_WAY, settings!(options, Steps::Single))?,
    )
}

pub(crate) fn sequence_lstm(operator: &Operator<'_>) -> Result<()> {
    let options: SequenceLstmOptionsRef = operator.options()?;
    if options.diagonal_recurrence()? {
        unsupported!("diagonal recurrent weights");
    }
    let steps = Steps::Along {
        time_major: options.time_major()?,
        backwards: false,
    };
    operator.give(0, layer(operator, ONE_WAY, settings!(options, steps))?)
}

pub(crate) fn bidirectional_lstm(operator: &Operator<'_>) -> Result<()> {
    let options: BidirectionalLstmOptionsRef = operator.options()?;
    if optional(operator, AUXILIARY_INPUT)?.is_some() {
        unsupported!("auxiliary inputs");
    }
    let time_major = options.time_major()?;
    let forward = layer(
        operator,
        FORWARD,
        settings!(
            options,
            Steps::Along {
                time_major,
                backwards: false
            }
        ),
    )?;
    let backward = layer(
        operator,
        BACKWARD,
        settings!(
            options,
            Steps::Along {
                time_major,
                backwards: true
            }
        ),
    )?;
    if options.merge_outputs()? {
        return operator.give(0, forward.concat(2, &[backward]));
    }
    operator.give(0, forward)?;
    operator.give(1, backward)
}

/// The output of one direction.
fn layer<'a>(operator: &Operator<'a>, at: Positions, settings: Settings) -> Result<Expr<'a>> {
    let gate = |n: usize| {
        Ok(GateWeights {
            input: operator.input(at.weights + n)?,
            recurrent: operator.input(at.weights + RECURRENT + n)?,
            peephole: PEEPHOLES[n].map_or(Ok(None), |peephole| {
                optional(operator, at.weights + peephole)
            })?,
            bias: operator.input(at.weights + BIASES + n)?,
            norm: at
                .norms
                .map_or(Ok(None), |norms| optional(operator, norms + n))?,
        })
    };
    let first_gate = usize::from(optional(operator, at.weights)?.is_none());
    let lstm = Lstm {
        gates: (first_gate..GATES).map(gate).collect::<Result<_>>()?,
        projection: optional(operator, at.weights + PROJECTION)?,
        projection_bias: optional(operator, at.weights + PROJECTION + 1)?,
        states: [operator.input(at.states)?, operator.input(at.states + 1)?],
        settings,
    };
    let normalised = lstm.gates.iter().filter(|gate| gate.norm.is_some()).count();
    ensure!(
        [0, lstm.gates.len()].contains(&normalised),
        "only some of the gates are normalised"
    );
    let x = operator.input_like_output(0)?;
    match x.dtype() {
        DType::F32 => lstm.float(operator, x),
        _ if operator.follows_micro() => lstm.micro(operator, x),
        _ => lstm.integer(operator, x),
    }
}

/// Old converters give an empty tensor for an input that is left out.
fn optional<'a>(operator: &Operator<'a>, n: usize) -> Result<Option<Expr<'a>>> {
    Ok(operator
        .optional_input(n)?
        .filter(|input| input.fixed_count() != Some(0)))
}

//! One step of an LSTM on floats, from the sums of its gates on.
//!
//! The products with the weights are left to each format, since they decide the order of the sums
//! and may be quantised.

use nncc_core::op::{Binary, BinaryKind, Clamp};
use nncc_core::{Build, Op};

use crate::Expr;

/// What TFLite and NNAPI add to the variance of a normalised gate.
const NORM_EPSILON: f32 = 1e-8;

/// The limit on magnitudes that a recurrent layer's clip stands for. One that is not positive is
/// none.
pub fn symmetric_clamp(limit: f32) -> Clamp {
    if limit > 0.0 {
        Clamp {
            min: -limit,
            max: limit,
        }
    } else {
        Clamp::NONE
    }
}

/// The gates of a cell, in the order in which TFLite and NNAPI list their operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GateRole {
    /// How much of the candidate the cell takes in.
    Input,
    /// How much of itself it keeps.
    Forget,
    /// What it may take in.
    Candidate,
    /// How much of it goes out. Its peephole sees the new cell.
    Output,
}

/// What goes into the activation of one gate, in the order of the fields.
#[derive(Clone)]
pub struct Gate<'c, B: Build> {
    /// The products of the input and of the last output with the gate's weights, as
    /// `[batch, units]`.
    pub sums: Expr<'c, B>,
    /// Weights for the cell.
    pub peephole: Option<Expr<'c, B>>,
    /// The scale of a layer normalisation, and perhaps its bias. Without either there is none.
    pub norm: Vec<Expr<'c, B>>,
    /// A bias that is neither in the sums nor in the normalisation.
    pub bias: Option<Expr<'c, B>>,
}

impl<'c, B: Build> Gate<'c, B> {
    /// A gate that has only its sums.
    pub fn new(sums: Expr<'c, B>) -> Self {
        Self {
            sums,
            peephole: None,
            norm: Vec::new(),
            bias: None,
        }
    }

    fn total(&self, cell: Expr<'c, B>) -> Expr<'c, B> {
        let mut total = self.sums.plus(self.peephole.map(|weights| cell * weights));
        if !self.norm.is_empty() {
            total = total.normalize(-1, NORM_EPSILON, false, &self.norm);
        }
        total.plus(self.bias)
    }
}

/// A function of each element.
type Activation<'f, 'c, B> = &'f dyn Fn(Expr<'c, B>) -> Expr<'c, B>;

/// One step of a cell.
pub struct FloatLstm<'f, 'c, B: Build> {
    /// Gives each gate when the step comes to it, which keeps few sums alive at once.
    pub gate: &'f dyn Fn(GateRole) -> Gate<'c, B>,
    /// The input gate or the forget gate, if it is one less the other and has no sums of its own.
    pub coupled: Option<GateRole>,
    /// Of the input, forget and output gates: usually the sigmoid.
    pub gate_activation: Activation<'f, 'c, B>,
    /// Usually tanh.
    pub candidate_activation: Activation<'f, 'c, B>,
    /// Of the cell on its way to the output: usually tanh.
    pub cell_activation: Activation<'f, 'c, B>,
    /// Applied to the new cell.
    pub cell_clamp: Clamp,
}

/// The results of a step.
pub struct LstmStep<'c, B: Build> {
    /// The output, before any projection.
    pub hidden: Expr<'c, B>,
    /// The new cell.
    pub cell: Expr<'c, B>,
    /// The activated input gate, candidate, forget gate and output gate, without those that the
    /// cell lacks.
    pub gates: Vec<Expr<'c, B>>,
}

impl<'c, B: Build> FloatLstm<'_, 'c, B> {
    /// Advances from the last cell. Backends recognise the products in this order of their factors.
    pub fn step(&self, last: Expr<'c, B>) -> LstmStep<'c, B> {
        let open = |role, cell| (self.gate_activation)((self.gate)(role).total(cell));
        let [forget, input] = [GateRole::Forget, GateRole::Input]
            .map(|role| (self.coupled != Some(role)).then(|| open(role, last)));
        let or_complement = |own: Option<Expr<'c, B>>, other: Option<Expr<'c, B>>| {
            own.unwrap_or_else(|| last.same_type(1) - other.expect("only one gate is coupled"))
        };
        let intake = or_complement(input, forget);
        let candidate = (self.candidate_activation)((self.gate)(GateRole::Candidate).total(last));

        let added = intake * candidate;
        let kept = or_complement(forget, input) * last;
        let cell = kept.apply(
            Op::Binary(Binary {
                kind: BinaryKind::Add,
                clamp: self.cell_clamp,
            }),
            &[added],
        );

        let output = open(GateRole::Output, cell);
        let gates = [input, Some(candidate), forget, Some(output)]
            .into_iter()
            .flatten()
            .collect();
        LstmStep {
            hidden: output * (self.cell_activation)(cell),
            cell,
            gates,
        }
    }
}

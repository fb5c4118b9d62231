//! Recurrent cells in float. The client carries their state from one execution to the next.

use neurun_core::GraphBuilder;
use nncc_compose::END;
use nncc_compose::operators::{FloatLstm, Gate, GateRole, LstmStep, symmetric_clamp};
use nncc_core::op::{Clamp, Unary};

use super::call::RELU1;
use super::sequence::{Cell, Links, one_way, two_ways};
use super::{Call, Expr};
use crate::error::{Result, refuse};

/// Where a cell's operands are among the inputs. Its weights, recurrent weights, bias and state lie
/// together.
struct Rnn {
    weights: usize,
    auxiliary: usize,
    activation: usize,
}

const RNN: Rnn = Rnn {
    weights: 1,
    auxiliary: 0,
    activation: 5,
};

impl Cell<1> for Rnn {
    fn states(&self) -> usize {
        self.weights + 3
    }

    fn step<'a>(
        &self,
        call: &Call<'a>,
        x: &[Expr<'a>],
        [hidden]: [Expr<'a>; 1],
    ) -> Result<[Expr<'a>; 1]> {
        let recurrent = matrix(call, self.weights + 1)?;
        let bias = call.input(self.weights + 2)?;
        let sums = inflow(call, x, [self.weights, self.auxiliary], Some(bias))?
            + hidden.project(recurrent, None);
        Ok([sums.activated(activation(call, self.activation)?)])
    }
}

pub(super) fn rnn(call: &Call) -> Result {
    let [y] = RNN.step(call, &[matrix(call, 0)?], [call.input(RNN.states())?])?;
    (0..2).try_for_each(|n| call.give(n, y))
}

pub(super) fn sequence_rnn(call: &Call) -> Result {
    one_way(call, &RNN, 6)
}

pub(super) fn bidirectional_rnn(call: &Call) -> Result {
    let cells = [0, 1].map(|n| Rnn {
        weights: 1 + 4 * n,
        auxiliary: 10 + n,
        activation: 12,
    });
    let is_crossed = call.optional(cells[0].auxiliary)?.is_some();
    two_ways(
        call,
        cells,
        Links {
            auxiliary: 9,
            is_crossed,
            time_major: 13,
            merged: 14,
        },
    )
}

/// The state holds each filter's last results, oldest first, and then a free place for the next.
pub(super) fn svdf(call: &Call) -> Result {
    let x = matrix(call, 0)?;
    let by_age = matrix(call, 2)?;
    let rows = x.dim(0);
    let filters = by_age.dim(0);
    let memory = by_age.dim(1);
    // The number of filters for each unit.
    let rank = call.at_least(5, 1)? as i64;
    let older = call
        .input(4)?
        .reshape((rows, filters, memory))
        .slice(2, 0, -1);
    let newest = x
        .project(matrix(call, 1)?, None)
        .reshape((rows, filters, 1));
    let history = older.concat(2, &[newest]);
    let aged = history.zero_padded([0, 0, 0, 0, 0, 1]).slice(2, 1, END);
    call.give(0, aged.reshape((rows, filters * memory)))?;

    let sums = (history * by_age)
        .reshape((rows, filters / rank, memory * rank))
        .sum([2]);
    call.give(
        1,
        sums.plus(call.optional(3)?).activated(activation(call, 6)?),
    )
}

/// Where a cell's operands are among the inputs. Each family lists the gates in the order of
/// [`GateRole`].
struct Lstm {
    weights: usize,
    auxiliary: usize,
    states: usize,
    /// The clips of the cell and of the projection follow it.
    activation: usize,
    norms: usize,
}

const LSTM: Lstm = Lstm {
    weights: 1,
    auxiliary: 0,
    states: 18,
    activation: 20,
    norms: 23,
};

// How far these lie after the first weights. The candidate has no peephole, and the projection's
// bias follows it.
pub(super) const RECURRENT: usize = 4;
pub(super) const PEEPHOLES: [Option<usize>; 4] = [Some(8), Some(9), None, Some(10)];
pub(super) const BIASES: usize = 11;
pub(super) const PROJECTION: usize = 15;

/// The first output is scratch, and gets the gates.
pub(super) fn lstm(call: &Call) -> Result {
    let states = [call.input(LSTM.states)?, call.input(LSTM.states + 1)?];
    let LstmStep {
        hidden,
        cell,
        gates,
    } = LSTM.advance(call, &[matrix(call, 0)?], states)?;
    let scratch = gates[0].concat(1, &gates[1..]);
    [scratch, hidden, cell, hidden]
        .into_iter()
        .enumerate()
        .try_for_each(|(n, y)| call.give(n, y))
}

pub(super) fn sequence_lstm(call: &Call) -> Result {
    one_way(call, &Lstm { norms: 24, ..LSTM }, 23)
}

pub(super) fn bidirectional_lstm(call: &Call) -> Result {
    let cells = [0, 1].map(|n| Lstm {
        weights: 1 + 17 * n,
        auxiliary: 40 + 4 * n,
        states: 35 + 2 * n,
        activation: 48,
        norms: 53 + 4 * n,
    });
    let is_crossed = call
        .optional(cells[0].auxiliary + GateRole::Forget as usize)?
        .is_some();
    two_ways(
        call,
        cells,
        Links {
            auxiliary: 39,
            is_crossed,
            time_major: 52,
            merged: 51,
        },
    )
}

impl Cell<2> for Lstm {
    fn states(&self) -> usize {
        self.states
    }

    fn step<'a>(
        &self,
        call: &Call<'a>,
        x: &[Expr<'a>],
        states: [Expr<'a>; 2],
    ) -> Result<[Expr<'a>; 2]> {
        self.advance(call, x, states)
            .map(|step| [step.hidden, step.cell])
    }
}

impl Lstm {
    /// One step, with any projection.
    fn advance<'a>(
        &self,
        call: &Call<'a>,
        x: &[Expr<'a>],
        [hidden, cell]: [Expr<'a>; 2],
    ) -> Result<LstmStep<'a, GraphBuilder>> {
        let gate = |n: usize| -> Result<_> {
            let inflow = inflow(call, x, [self.weights + n, self.auxiliary + n], None)?;
            Ok(Gate {
                sums: inflow + hidden.project(matrix(call, self.weights + RECURRENT + n)?, None),
                peephole: PEEPHOLES[n]
                    .map_or(Ok(None), |peephole| call.optional(self.weights + peephole))?,
                norm: call.optional(self.norms + n)?.into_iter().collect(),
                bias: Some(call.input(self.weights + BIASES + n)?),
            })
        };
        let coupled = call
            .optional(self.weights)?
            .is_none()
            .then_some(GateRole::Input);
        let first = usize::from(coupled.is_some());
        let gates = (first..=GateRole::Output as usize)
            .map(gate)
            .collect::<Result<Vec<_>>>()?;
        let function = activation(call, self.activation)?;
        let lstm = FloatLstm {
            gate: &|role| gates[role as usize - first].clone(),
            coupled,
            gate_activation: &Expr::sigmoid,
            candidate_activation: &|x| x.activated(function),
            cell_activation: &|x| x.activated(function),
            cell_clamp: symmetric_clamp(call.float(self.activation + 1)?),
        };
        let mut step = lstm.step(cell);
        let projection = self.weights + PROJECTION;
        if call.optional(projection)?.is_some() {
            let clamp = symmetric_clamp(call.float(self.activation + 2)?);
            let projected = step
                .hidden
                .project(matrix(call, projection)?, call.optional(projection + 1)?);
            step.hidden =
                projected.activated((clamp != Clamp::NONE).then_some(Unary::Clamp(clamp)));
        }
        Ok(step)
    }
}

/// The input, and any auxiliary input, each times its weights.
fn inflow<'a>(
    call: &Call<'a>,
    x: &[Expr<'a>],
    weights: [usize; 2],
    bias: Option<Expr<'a>>,
) -> Result<Expr<'a>> {
    let own = x[0].project(matrix(call, weights[0])?, bias);
    let Some(auxiliary) = x.get(1) else {
        return Ok(own);
    };
    Ok(own + auxiliary.project(matrix(call, weights[1])?, None))
}

pub(super) fn matrix<'a>(call: &Call<'a>, n: usize) -> Result<Expr<'a>> {
    Ok(call.ranked::<2>(n)?.0)
}

/// The function that input `n` names.
fn activation(call: &Call, n: usize) -> Result<Option<Unary>> {
    Ok(Some(match call.integer(n)? {
        0 => return Ok(None),
        1 => Unary::Clamp(Clamp::RELU),
        2 => Unary::Clamp(RELU1),
        3 => Unary::Clamp(Clamp::RELU6),
        4 => Unary::Tanh,
        6 => Unary::Sigmoid,
        code => refuse!("{code} is not an activation"),
    }))
}

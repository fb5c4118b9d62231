//! Recurrent cells in float. The client carries their state from one execution to the next.

use neurun_core::OperandId;
use nncc_core::Op;
use nncc_core::op::BinaryKind::{Add, Mul, Sub};
use nncc_core::op::{Clamp, MatMul, Normalize, PadMode, Reduce, ReduceKind, Unary};

use super::Node;
use super::node::RELU1;
use super::sequence::{Cell, Links, one_way, two_ways};
use crate::error::{Result, refuse};

/// Where a cell's operands are among the inputs. Its weights, recurrent weights, bias and state lie together.
struct Rnn {
    weights: usize,
    auxiliary: usize,
    activation: usize,
}

const RNN: Rnn = Rnn { weights: 1, auxiliary: 0, activation: 5 };

impl Cell<1> for Rnn {
    fn states(&self) -> usize {
        self.weights + 3
    }

    fn step(&self, node: &Node, x: &[OperandId], [hidden]: [OperandId; 1]) -> Result<[OperandId; 1]> {
        let inflow = inflow(node, x, [self.weights, self.auxiliary], Some(node.input(self.weights + 2)?))?;
        Ok([activate(
            node,
            self.activation,
            node.binary(inflow, Add, dense(node, hidden, self.weights + 1, None)?)?,
        )?])
    }
}

pub(super) fn rnn(node: &Node) -> Result {
    let [y] = RNN.step(node, &[node.ranked::<2>(0)?.0], [node.input(4)?])?;
    (0..2).try_for_each(|n| node.give(n, y))
}

pub(super) fn sequence_rnn(node: &Node) -> Result {
    one_way(node, &RNN, 6)
}

pub(super) fn bidirectional_rnn(node: &Node) -> Result {
    let cells = [0, 1].map(|n| Rnn { weights: 1 + 4 * n, auxiliary: 10 + n, activation: 12 });
    two_ways(
        node,
        cells,
        Links { auxiliary: 9, is_crossed: node.optional(10)?.is_some(), time_major: 13, merged: 14 },
    )
}

/// The state holds each filter's last results, oldest first, and then a free place for the next.
pub(super) fn svdf(node: &Node) -> Result {
    let ((x, [rows, _]), (by_age, [filters, memory]), rank) =
        (node.ranked(0)?, node.ranked(2)?, node.at_least(5, 1)?);
    let state = node.reshape(node.input(4)?, &[rows, filters, memory])?;
    let newest = node.reshape(dense(node, x, 1, None)?, &[rows, filters, 1])?;
    let history = node.apply(Op::Concat(2), &[node.slice(state, 2, 0, memory.saturating_sub(1))?, newest])?;
    let aged = node.apply(Op::Pad(PadMode::Constant), &[history, node.vector(&[0i64, 0, 0, 0, 0, 1])?])?;
    node.give(0, node.reshape(node.slice(aged, 2, 1, memory + 1)?, &[rows, filters * memory])?)?;

    let terms = node
        .reshape(node.binary(history, Mul, by_age)?, &[rows, filters / rank, rank.saturating_mul(memory)])?;
    let sum = Op::Reduce(Reduce { kind: ReduceKind::Sum, keep_dims: false });
    let y = node.apply(sum, &[terms, node.vector(&[2i64])?])?;
    node.give(1, activate(node, 6, node.optional(3)?.map_or(Ok(y), |bias| node.binary(y, Add, bias))?)?)
}

/// Where a cell's operands are among the inputs. Each family lists the gates as input, forget, cell and output.
struct Lstm {
    /// From here on: 4 weights, 4 recurrent weights, 3 peepholes, 4 biases, and the projection with its bias.
    weights: usize,
    auxiliary: usize,
    states: usize,
    /// The clips of the cell and of the projection follow it.
    activation: usize,
    norms: usize,
}

const LSTM: Lstm = Lstm { weights: 1, auxiliary: 0, states: 18, activation: 20, norms: 23 };

/// The first output is scratch, and gets the gates.
pub(super) fn lstm(node: &Node) -> Result {
    let ([hidden, cell], gates) =
        LSTM.advance(node, &[node.ranked::<2>(0)?.0], [node.input(18)?, node.input(19)?])?;
    let scratch = node.apply(Op::Concat(1), &gates)?;
    [scratch, hidden, cell, hidden].into_iter().enumerate().try_for_each(|(n, y)| node.give(n, y))
}

pub(super) fn sequence_lstm(node: &Node) -> Result {
    one_way(node, &Lstm { norms: 24, ..LSTM }, 23)
}

pub(super) fn bidirectional_lstm(node: &Node) -> Result {
    let cells = [0, 1].map(|n| Lstm {
        weights: 1 + 17 * n,
        auxiliary: 40 + 4 * n,
        states: 35 + 2 * n,
        activation: 48,
        norms: 53 + 4 * n,
    });
    two_ways(
        node,
        cells,
        Links { auxiliary: 39, is_crossed: node.optional(41)?.is_some(), time_major: 52, merged: 51 },
    )
}

impl Cell<2> for Lstm {
    fn states(&self) -> usize {
        self.states
    }

    fn step(&self, node: &Node, x: &[OperandId], states: [OperandId; 2]) -> Result<[OperandId; 2]> {
        Ok(self.advance(node, x, states)?.0)
    }
}

impl Lstm {
    /// The new state, and the gates.
    fn advance(
        &self,
        node: &Node,
        x: &[OperandId],
        [hidden, cell]: [OperandId; 2],
    ) -> Result<([OperandId; 2], Vec<OperandId>)> {
        let &Self { weights, auxiliary, activation, norms, .. } = self;
        let sums = |gate: usize, peephole: Option<(usize, OperandId)>| -> Result<OperandId> {
            let inflow = inflow(node, x, [weights + gate, auxiliary + gate], None)?;
            let mut sum = node.binary(inflow, Add, dense(node, hidden, weights + 4 + gate, None)?)?;
            if let Some((n, cell)) = peephole
                && let Some(factors) = node.optional(weights + 8 + n)?
            {
                sum = node.binary(sum, Add, node.binary(cell, Mul, factors)?)?;
            }
            if let Some(factors) = node.optional(norms + gate)? {
                sum = node.apply(
                    Op::Normalize(Normalize { axes: [-1, -1], epsilon: 1e-8, rms: false }),
                    &[sum, factors],
                )?;
            }
            node.binary(sum, Add, node.input(weights + 11 + gate)?)
        };
        let gate =
            |gate: usize, n: usize, cell: OperandId| node.unary(Unary::Sigmoid, sums(gate, Some((n, cell)))?);
        let clip = |n: usize, x: OperandId| -> Result<OperandId> {
            let max = node.float(activation + n)?;
            if max > 0.0 { node.unary(Unary::Clamp(Clamp { min: -max, max }), x) } else { Ok(x) }
        };

        let (forget, candidate) = (gate(1, 1, cell)?, activate(node, activation, sums(2, None)?)?);
        let input = node.optional(weights)?.map(|_| gate(0, 0, cell)).transpose()?;
        // Without an input gate, the cell takes in as much as it forgets.
        let intake = input.map_or_else(|| node.binary(node.number(1.0, x[0])?, Sub, forget), Ok)?;
        let cell = clip(
            1,
            node.binary(node.binary(cell, Mul, forget)?, Add, node.binary(candidate, Mul, intake)?)?,
        )?;
        let output = gate(3, 2, cell)?;
        let mut hidden = node.binary(output, Mul, activate(node, activation, cell)?)?;
        if node.optional(weights + 15)?.is_some() {
            hidden = clip(2, dense(node, hidden, weights + 15, node.optional(weights + 16)?)?)?;
        }
        Ok(([hidden, cell], input.into_iter().chain([candidate, forget, output]).collect()))
    }
}

/// The input, and any auxiliary input, each times its weights.
fn inflow(node: &Node, x: &[OperandId], weights: [usize; 2], bias: Option<OperandId>) -> Result<OperandId> {
    let own = dense(node, x[0], weights[0], bias)?;
    x.get(1).map_or(Ok(own), |&other| node.binary(own, Add, dense(node, other, weights[1], None)?))
}

/// `x` times the rows of input `n`.
fn dense(node: &Node, x: OperandId, n: usize, bias: Option<OperandId>) -> Result<OperandId> {
    let inputs: Vec<_> = [x, node.ranked::<2>(n)?.0].into_iter().chain(bias).collect();
    node.apply(Op::MatMul(MatMul { transpose_b: true, ..MatMul::default() }), &inputs)
}

/// Applies the function that input `n` names.
fn activate(node: &Node, n: usize, x: OperandId) -> Result<OperandId> {
    let function = match node.integer(n)? {
        0 => return Ok(x),
        1 => Unary::Clamp(Clamp::RELU),
        2 => Unary::Clamp(RELU1),
        3 => Unary::Clamp(Clamp::RELU6),
        4 => Unary::Tanh,
        6 => Unary::Sigmoid,
        code => refuse!("{code} is not an activation"),
    };
    node.unary(function, x)
}

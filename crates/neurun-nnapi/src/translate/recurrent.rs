//! Recurrent cells in float. The client carries their state from one execution to the next.

use neurun_core::OperandId;
use nncc_core::Op;
use nncc_core::op::BinaryKind::{Add, Mul, Sub};
use nncc_core::op::{Clamp, MatMul, Normalize, PadMode, Reduce, ReduceKind, Unary};

use super::Node;
use super::node::RELU1;
use crate::error::{Result, ensure, refuse};

/// The longest sequence that is unrolled.
const MAX_STEPS: usize = 4096;

pub(super) fn rnn(node: &Node) -> Result {
    let y = rnn_step(node, node.ranked::<2>(0)?.0, node.input(4)?)?;
    (0..2).try_for_each(|n| node.give(n, y))
}

pub(super) fn sequence_rnn(node: &Node) -> Result {
    sequence(node, 6, [node.input(4)?], |x, [hidden]| Ok([rnn_step(node, x, hidden)?]))
}

fn rnn_step(node: &Node, x: OperandId, hidden: OperandId) -> Result<OperandId> {
    let sum = node.binary(dense(node, x, 1, Some(node.input(3)?))?, Add, dense(node, hidden, 2, None)?)?;
    activate(node, 5, sum)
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

/// The first output is scratch, and gets the gates.
pub(super) fn lstm(node: &Node) -> Result {
    let ([hidden, cell], gates) =
        lstm_step(node, 23, node.ranked::<2>(0)?.0, [node.input(18)?, node.input(19)?])?;
    let scratch = node.apply(Op::Concat(1), &gates)?;
    [scratch, hidden, cell, hidden].into_iter().enumerate().try_for_each(|(n, y)| node.give(n, y))
}

pub(super) fn sequence_lstm(node: &Node) -> Result {
    sequence(node, 23, [node.input(18)?, node.input(19)?], |x, state| Ok(lstm_step(node, 24, x, state)?.0))
}

/// The new state, and the gates. Each family of inputs lists them as input, forget, cell and output, and the
/// weights of layer normalisation start at input `norms`.
fn lstm_step(
    node: &Node,
    norms: usize,
    x: OperandId,
    [hidden, cell]: [OperandId; 2],
) -> Result<([OperandId; 2], Vec<OperandId>)> {
    let sums = |gate: usize, peephole: Option<(usize, OperandId)>| -> Result<OperandId> {
        let mut sum =
            node.binary(dense(node, x, 1 + gate, None)?, Add, dense(node, hidden, 5 + gate, None)?)?;
        if let Some((n, cell)) = peephole
            && let Some(weights) = node.optional(n)?
        {
            sum = node.binary(sum, Add, node.binary(cell, Mul, weights)?)?;
        }
        if let Some(weights) = node.optional(norms + gate)? {
            sum = node.apply(
                Op::Normalize(Normalize { axes: [-1, -1], epsilon: 1e-8, rms: false }),
                &[sum, weights],
            )?;
        }
        node.binary(sum, Add, node.input(12 + gate)?)
    };
    let gate =
        |gate: usize, n: usize, cell: OperandId| node.unary(Unary::Sigmoid, sums(gate, Some((n, cell)))?);
    let clip = |n: usize, x: OperandId| -> Result<OperandId> {
        let max = node.float(n)?;
        if max > 0.0 { node.unary(Unary::Clamp(Clamp { min: -max, max }), x) } else { Ok(x) }
    };

    let (forget, candidate) = (gate(1, 10, cell)?, activate(node, 20, sums(2, None)?)?);
    let input = node.optional(1)?.map(|_| gate(0, 9, cell)).transpose()?;
    // Without an input gate, the cell takes in as much as it forgets.
    let intake = input.map_or_else(|| node.binary(node.number(1.0, x)?, Sub, forget), Ok)?;
    let cell =
        clip(21, node.binary(node.binary(cell, Mul, forget)?, Add, node.binary(candidate, Mul, intake)?)?)?;
    let output = gate(3, 11, cell)?;
    let mut hidden = node.binary(output, Mul, activate(node, 20, cell)?)?;
    if node.optional(16)?.is_some() {
        hidden = clip(22, dense(node, hidden, 16, node.optional(17)?)?)?;
    }
    Ok(([hidden, cell], input.into_iter().chain([candidate, forget, output]).collect()))
}

/// Unrolls `step`. The outputs are the first state at every time, and then the last states if the model wants them.
fn sequence<const N: usize>(
    node: &Node,
    time_major: usize,
    mut state: [OperandId; N],
    step: impl Fn(OperandId, [OperandId; N]) -> Result<[OperandId; N]>,
) -> Result {
    let ((x, dims), axis) = (node.ranked::<3>(0)?, usize::from(!node.flag(time_major)?));
    ensure!((1..=MAX_STEPS).contains(&dims[axis]), "a sequence must have 1 to {MAX_STEPS} steps");
    let mut results = Vec::new();
    for time in 0..dims[axis] {
        state = step(
            node.reshape(node.slice(x, axis as i64, time, time + 1)?, &[dims[1 - axis], dims[2]])?,
            state,
        )?;
        let mut lengths = node.shape(state[0])?.to_vec();
        lengths.insert(axis, 1);
        results.push(node.reshape(state[0], &lengths)?);
    }
    node.finish(Op::Concat(axis as i64), &results)?;
    (1..node.operation.outputs.len()).try_for_each(|n| node.give(n, state[n - 1]))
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

//! Unrolls a recurrent cell over time, in one direction or in both.

use neurun_core::OperandId;
use nncc_core::Op;

use super::Node;
use crate::error::{Result, ensure};

/// The longest sequence that is unrolled.
const MAX_STEPS: usize = 4096;

/// One direction of a layer, whose first state is also its output.
pub(super) trait Cell<const STATES: usize> {
    /// The input at which its first states start.
    fn states(&self) -> usize;

    /// The next states. `x` is the input at one time, and then the auxiliary input if that has weights.
    fn step(&self, node: &Node, x: &[OperandId], states: [OperandId; STATES]) -> Result<[OperandId; STATES]>;
}

/// The outputs are the sequence, and then the last states if the model wants them.
pub(super) fn one_way<const N: usize>(node: &Node, cell: &impl Cell<N>, time_major: usize) -> Result {
    let (sequence, states) = unroll(node, cell, &[0], time_major, false)?;
    give_all(node, &[sequence], &states)
}

/// The inputs of a layer with two directions.
pub(super) struct Links {
    pub(super) auxiliary: usize,
    /// Whether both cells have weights for the auxiliary input. Otherwise it is the backward cell's only input.
    pub(super) is_crossed: bool,
    pub(super) time_major: usize,
    pub(super) merged: usize,
}

pub(super) fn two_ways<const N: usize>(node: &Node, cells: [impl Cell<N>; 2], links: Links) -> Result {
    let Links { auxiliary, is_crossed, time_major, merged } = links;
    let sources = match node.optional(auxiliary)? {
        _ if is_crossed => [vec![0, auxiliary], vec![0, auxiliary]],
        Some(_) => [vec![0], vec![auxiliary]],
        None => [vec![0], vec![0]],
    };
    let (forward, first) = unroll(node, &cells[0], &sources[0], time_major, false)?;
    let (backward, second) = unroll(node, &cells[1], &sources[1], time_major, true)?;
    let mut sequences = vec![forward, backward];
    if node.flag(merged)? {
        sequences = vec![node.apply(Op::Concat(2), &sequences)?];
    }
    give_all(node, &sequences, &[first, second].concat())
}

fn give_all(node: &Node, sequences: &[OperandId], states: &[OperandId]) -> Result {
    let (all, count) = ([sequences, states].concat(), node.operation.outputs.len());
    ensure!(
        count == sequences.len() || count == all.len(),
        "expected {} or {} outputs",
        sequences.len(),
        all.len()
    );
    (0..count).try_for_each(|n| node.give(n, all[n]))
}

/// The first state at every time, and the last states.
fn unroll<const N: usize>(
    node: &Node,
    cell: &impl Cell<N>,
    sources: &[usize],
    time_major: usize,
    backwards: bool,
) -> Result<(OperandId, [OperandId; N])> {
    let ((x, dims), axis) = (node.ranked::<3>(0)?, usize::from(!node.flag(time_major)?));
    ensure!((1..=MAX_STEPS).contains(&dims[axis]), "a sequence must have 1 to {MAX_STEPS} steps");
    let (mut states, mut results) = ([x; N], vec![x; dims[axis]]);
    for (n, state) in states.iter_mut().enumerate() {
        *state = node.input(cell.states() + n)?;
    }
    for time in (0..dims[axis]).map(|n| if backwards { dims[axis] - 1 - n } else { n }) {
        let now = |&source: &usize| {
            let (x, [first, second, depth]) = node.ranked(source)?;
            ensure!([first, second] == dims[..2], "input {source} has other steps or batches than the first");
            node.reshape(node.slice(x, axis as i64, time, time + 1)?, &[dims[1 - axis], depth])
        };
        states = cell.step(node, &sources.iter().map(now).collect::<Result<Vec<_>>>()?, states)?;
        let mut lengths = node.shape(states[0])?.to_vec();
        lengths.insert(axis, 1);
        results[time] = node.reshape(states[0], &lengths)?;
    }
    Ok((node.apply(Op::Concat(axis as i64), &results)?, states))
}

//! Unrolls a recurrent cell over time, in one direction or in both.

use super::{Call, Expr};
use crate::error::{Result, ensure};

/// The longest sequence that is unrolled.
const MAX_STEPS: usize = 4096;

/// One direction of a layer, whose first state is also its output.
pub(super) trait Cell<const STATES: usize> {
    /// The input at which its first states start.
    fn states(&self) -> usize;

    /// The next states. `x` is the input at one time, and then the auxiliary input if that has
    /// weights.
    fn step<'a>(
        &self,
        call: &Call<'a>,
        x: &[Expr<'a>],
        states: [Expr<'a>; STATES],
    ) -> Result<[Expr<'a>; STATES]>;
}

/// The outputs are the sequence, and then the last states if the model wants them.
pub(super) fn one_way<const N: usize>(
    call: &Call,
    cell: &impl Cell<N>,
    time_major: usize,
) -> Result {
    let (sequence, states) = unroll(call, cell, &[0], time_major, false)?;
    give_all(call, &[sequence], &states)
}

/// The inputs of a layer with two directions.
pub(super) struct Links {
    pub(super) auxiliary: usize,
    /// Whether both cells have weights for the auxiliary input. Otherwise it is the backward cell's
    /// only input.
    pub(super) is_crossed: bool,
    pub(super) time_major: usize,
    pub(super) merged: usize,
}

pub(super) fn two_ways<const N: usize>(
    call: &Call,
    cells: [impl Cell<N>; 2],
    links: Links,
) -> Result {
    let Links {
        auxiliary,
        is_crossed,
        time_major,
        merged,
    } = links;
    let sources = match call.optional(auxiliary)? {
        _ if is_crossed => [vec![0, auxiliary], vec![0, auxiliary]],
        Some(_) => [vec![0], vec![auxiliary]],
        None => [vec![0], vec![0]],
    };
    let (forward, first) = unroll(call, &cells[0], &sources[0], time_major, false)?;
    let (backward, second) = unroll(call, &cells[1], &sources[1], time_major, true)?;
    let sequences = if call.flag(merged)? {
        vec![forward.concat(2, &[backward])]
    } else {
        vec![forward, backward]
    };
    give_all(call, &sequences, &[first, second].concat())
}

fn give_all<'a>(call: &Call<'a>, sequences: &[Expr<'a>], states: &[Expr<'a>]) -> Result {
    let all = [sequences, states].concat();
    let count = call.operation.outputs.len();
    ensure!(
        count == sequences.len() || count == all.len(),
        "expected {} or {} outputs",
        sequences.len(),
        all.len()
    );
    (0..count).try_for_each(|n| call.give(n, all[n]))
}

/// The first state at every time, and the last states.
fn unroll<'a, const N: usize>(
    call: &Call<'a>,
    cell: &impl Cell<N>,
    sources: &[usize],
    time_major: usize,
    backwards: bool,
) -> Result<(Expr<'a>, [Expr<'a>; N])> {
    let (x, dims) = call.ranked::<3>(0)?;
    let axis = i64::from(!call.flag(time_major)?);
    let steps = dims[axis as usize];
    ensure!(
        (1..=MAX_STEPS).contains(&steps),
        "a sequence must have 1 to {MAX_STEPS} steps"
    );
    let mut sequences = Vec::new();
    for &source in sources {
        let (sequence, [first, second, _]) = call.ranked(source)?;
        ensure!(
            [first, second] == dims[..2],
            "input {source} has other steps or batches than the first"
        );
        sequences.push(sequence);
    }
    let mut states = [x; N];
    for (n, state) in states.iter_mut().enumerate() {
        *state = call.input(cell.states() + n)?;
    }
    let mut results = vec![x; steps];
    for time in (0..steps).map(|n| if backwards { steps - 1 - n } else { n }) {
        let at = time as i64;
        let now: Vec<_> = sequences
            .iter()
            .map(|x| x.slice(axis, at, at + 1).squeeze([axis]))
            .collect();
        states = cell.step(call, &now, states)?;
        results[time] = states[0];
    }
    Ok((results[0].stack(axis, &results[1..]), states))
}

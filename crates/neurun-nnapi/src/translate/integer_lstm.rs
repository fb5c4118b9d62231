//! One step of an LSTM with 8-bit inputs and weights and a 16-bit cell.

use nncc_compose::operators::{GateRole, IntegerGate, IntegerLstm};
use nncc_core::{DType, ElementType, Quant};

use super::Call;
use super::recurrent::{BIASES, PEEPHOLES, PROJECTION, RECURRENT, matrix};
use crate::error::{Result, ensure};
use crate::operand::Code;

// The positions of the inputs. Those of the gates start here, in the order of `GateRole`.
const WEIGHTS: usize = 1;
const NORMS: usize = 20;
const SUM_SCALES: usize = 26;
// The others.
const LAST_OUTPUT: usize = 18;
const LAST_CELL: usize = 19;
const CELL_CLIP: usize = 24;
const PROJECTION_CLIP: usize = 25;
const HIDDEN_ZERO_POINT: usize = 30;
const HIDDEN_SCALE: usize = 31;

pub(super) fn quantized_lstm(call: &Call) -> Result {
    let weights = |n: usize| {
        ensure!(
            call.declared(n).code == Code::Quant8Symm,
            "input {n} must be symmetric int8"
        );
        matrix(call, n)
    };
    // Every cell has a forget gate, so that one tells what the others have.
    let forget = GateRole::Forget as usize;
    let is_normalised = call.optional(NORMS + forget)?.is_some();
    let has_peepholes = PEEPHOLES[forget]
        .map_or(Ok(None), |n| call.optional(WEIGHTS + n))?
        .is_some();
    let gate = |n: usize| -> Result<_> {
        let norm = || -> Result<_> { Ok((call.input(NORMS + n)?, call.float(SUM_SCALES + n)?)) };
        Ok(IntegerGate {
            input: weights(WEIGHTS + n)?,
            recurrent: weights(WEIGHTS + RECURRENT + n)?,
            bias: call.input(WEIGHTS + BIASES + n)?,
            peephole: PEEPHOLES[n]
                .filter(|_| has_peepholes)
                .map(|n| call.input(WEIGHTS + n))
                .transpose()?,
            norm: is_normalised.then(norm).transpose()?,
        })
    };
    let clip = |n: usize| call.optional(n)?.map_or(Ok(0.0), |_| call.float(n));

    let first = usize::from(call.optional(WEIGHTS)?.is_none());
    let hidden = Quant::per_tensor(
        call.float(HIDDEN_SCALE)?,
        call.integer(HIDDEN_ZERO_POINT)? as i32,
    )?;
    let lstm = IntegerLstm {
        gates: (first..=GateRole::Output as usize)
            .map(gate)
            .collect::<Result<_>>()?,
        projection: call
            .optional(WEIGHTS + PROJECTION)?
            .map(|_| weights(WEIGHTS + PROJECTION))
            .transpose()?,
        projection_bias: call.optional(WEIGHTS + PROJECTION + 1)?,
        hidden: ElementType {
            dtype: DType::I8,
            quant: Some(hidden),
        },
        cell_clip: clip(CELL_CLIP)?,
        projection_clip: clip(PROJECTION_CLIP)?,
    };
    let states = [call.input(LAST_OUTPUT)?, call.input(LAST_CELL)?];
    let (input_sums, step) = lstm.prepare(call.input(0)?, states)?;
    let [output, cell] = step.run(input_sums, states)?;
    let output = output.relabel(call.output());
    [output, cell, output]
        .into_iter()
        .enumerate()
        .try_for_each(|(n, y)| call.give(n, y))
}

//! The step of an integer LSTM.

use neurun_kernels::{GateScales, IntegerLstm, IntegerLstmOperands, List};
use nncc_core::DType;
use nncc_core::op::{Clamp, LstmCell, LstmGate};

use crate::select::quant::multiplier;
use crate::select::tensor::no_kernel;
use crate::select::{HostTensor, Result, Selector};

impl Selector<'_> {
    pub(super) fn lstm_cell(
        &mut self,
        cell: &LstmCell,
        inputs: &[HostTensor],
        outputs: &[HostTensor],
    ) -> Result {
        use DType::{I8, I16, I32};
        let operands = outputs.iter().chain(inputs);
        let hidden = &outputs[0];
        let memory = &outputs[1];
        let types = [I8, I16, I32, I32, I16, I16, I16, I32];
        if operands
            .clone()
            .zip(types)
            .any(|(x, dtype)| x.dtype() != dtype && !x.is_empty())
            || inputs[2].ty != memory.ty
        {
            return no_kernel(&operands.collect::<Vec<_>>());
        }
        let scale = memory.symmetric_scale()?;
        let bits = scale.log2() + 15.0;
        if !(0.0..=6.0).contains(&bits.round()) || (bits - bits.round()).abs() >= 1e-3 {
            decline!("the cell's scale, {scale}, is not a power of two from 2^-15 to 2^-9");
        }
        let scales = |gate: &LstmGate| {
            Ok(GateScales {
                input: multiplier(gate.input.into())?,
                recurrent: multiplier(gate.recurrent.into())?,
                peephole: multiplier(gate.peephole.into())?,
                norm: multiplier(f64::from(gate.norm) * 4096.0)?,
                least_variance: ((10000.0 * gate.norm) as i32).max(1),
            })
        };
        let kernel = IntegerLstm {
            units: memory.shape()[1],
            gates: List::of(&cell.gates.iter().map(scales).collect::<Result<Vec<_>>>()?),
            cell_bits: bits.round() as u32,
            clip: match (cell.clip / scale) as i16 {
                limit @ 1.. => limit.into(),
                _ => 1 << 15,
            },
            hidden: multiplier(f64::from(1.0 / hidden.quant()?.0) / f64::from(1 << 30))?,
            output: hidden.step_output(Clamp::NONE)?,
        };
        let work = self.opaque(kernel.work_bytes())?;
        let [peepholes, norm_weights, norm_biases] =
            [3, 4, 5].map(|n| HostTensor::optional(inputs.get(n)));
        let operands = IntegerLstmOperands {
            input_sums: &inputs[0],
            recurrent_sums: &inputs[1],
            cell: &inputs[2],
            peepholes,
            norm_weights,
            norm_biases,
            hidden,
            next_cell: memory,
            work: &work,
        };
        self.push(kernel, operands).map(drop)
    }
}

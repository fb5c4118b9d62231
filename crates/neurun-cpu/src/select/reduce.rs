//! Reductions.

use neurun_kernels::{FloatSum, IntegerSum, Multiplier};
use nncc_core::DType;
use nncc_core::op::{Clamp, Reduce, ReduceKind};

use super::quant::multiplier;
use super::value::no_kernel;
use super::{Result, Selector, Value};

impl Selector<'_> {
    pub(super) fn reduce(&mut self, reduce: &Reduce, inputs: &[Value], y: &Value) -> Result {
        let mask = reduce.mask(&Value::operands(inputs))?;
        let (x, [outer, len, inner]) = self.gathered(&inputs[0], &mask)?;
        let (tasks, mean) = (self.vector_tasks(x.count(), 1).min(outer), reduce.kind == ReduceKind::Mean);
        if [x.dtype(), y.dtype()] == [DType::F32; 2] {
            let divisor = if mean { len as f32 } else { 1.0 };
            self.push(FloatSum { outer, len, inner, tasks, divisor }, &[&x], &[y])?;
        } else if x.is_bytes() && y.is_bytes() {
            let ratio = multiplier(f64::from(x.quant()?.0) / f64::from(y.quant()?.0))?;
            let multiplier = if mean { divided(ratio, len.max(1)) } else { ratio };
            let (input, output) = (x.byte_input()?, y.byte_output(Clamp::NONE)?);
            self.push(IntegerSum { outer, len, inner, tasks, input, multiplier, output }, &[&x], &[y])?;
        } else {
            return no_kernel(&[&x, y]);
        }
        Ok(())
    }

    /// `x` with the marked axes side by side, and the element counts before, along and after them.
    pub(super) fn gathered(&mut self, x: &Value, mask: &[bool]) -> Result<(Value, [usize; 3])> {
        let last = mask.iter().rposition(|&marked| marked).map_or(0, |axis| axis + 1);
        let (marked, before): (Vec<_>, Vec<_>) = (0..last).partition(|&axis| mask[axis]);
        let parts = [before, marked, (last..mask.len()).collect()];
        let counts = parts.each_ref().map(|axes| axes.iter().map(|&axis| x.shape()[axis]).product());
        Ok((self.permuted(x, &parts.concat())?, counts))
    }
}

/// Folds `1 / count` into a multiplier, as LiteRT does.
fn divided(Multiplier { mantissa, exponent }: Multiplier, count: usize) -> Multiplier {
    let shift = (count.ilog2() as i32).min(31 + exponent);
    Multiplier {
        mantissa: ((i64::from(mantissa) << shift) / count as i64) as i32,
        exponent: exponent - shift,
    }
}

//! Changes of element type and of quantisation.

use neurun_kernels::{Cast, Dequantize, Number, Quantize};
use nncc_core::op::{BinaryKind, Clamp, Rounding};
use nncc_core::{DType, Op};

use super::value::no_kernel;
use super::{Result, Selector, Value, lookup};

pub(super) fn number(dtype: DType) -> Number {
    match dtype {
        DType::Bool => Number::Bool,
        DType::I8 => Number::I8,
        DType::U8 => Number::U8,
        DType::I16 => Number::I16,
        DType::U16 => Number::U16,
        DType::I32 => Number::I32,
        DType::U32 => Number::U32,
        DType::I64 => Number::I64,
        DType::U64 => Number::U64,
        DType::F16 => Number::F16,
        DType::F32 => Number::F32,
        DType::F64 => Number::F64,
    }
}

impl Selector<'_> {
    pub(super) fn cast(&mut self, x: &Value, y: &Value) -> Result {
        self.push(Cast { from: number(x.dtype()), into: number(y.dtype()) }, &[x], &[y])?;
        Ok(())
    }

    /// The stored values of `x` as `dtype`.
    pub(super) fn converted(&mut self, x: &Value, dtype: DType) -> Result<Value> {
        if x.dtype() == dtype {
            return x.stored();
        }
        self.ahead(dtype, &[x], |selector| selector.apply(&Op::Cast, std::slice::from_ref(x), dtype))
    }

    pub(super) fn requantize(&mut self, rounding: Rounding, x: &Value, y: &Value) -> Result {
        let (count, tasks) = (x.count(), self.vector_tasks(x.count(), 3));
        let per_axis = x.ty.quant.as_ref().and_then(|quant| Some((quant, quant.axis()?)));
        if x.is_bytes() && y.is_bytes() {
            return self.look_up(&lookup::requantize(rounding, x, y)?, x, y);
        } else if x.dtype() == DType::F32 && y.is_bytes() {
            let (scale, output) = (y.quant()?.0, y.byte_output(Clamp::NONE)?);
            let ties_to_even = rounding == Rounding::HalfEven;
            self.push(Quantize { count, tasks, scale, ties_to_even, output }, &[x], &[y])?;
        } else if let (Some((quant, axis)), DType::F32) = (per_axis, y.dtype()) {
            let along = |values: Vec<f32>| {
                Value::table(&values)?
                    .reshaped([vec![values.len()], vec![1; x.shape().rank() - axis - 1]].concat())
            };
            let zero_points = along(quant.zero_points().iter().map(|&zero| zero as f32).collect())?;
            let stored = self.converted(x, DType::F32)?;
            let centred =
                self.apply(&Op::Binary(BinaryKind::Sub.into()), &[stored, zero_points], DType::F32)?;
            self.binary(BinaryKind::Mul.into(), &centred, &along(quant.scales().to_vec())?, y)?;
        } else if x.is_bytes() && y.dtype() == DType::F32 {
            self.push(Dequantize { count, tasks, input: x.byte_input()?, scale: x.quant()?.0 }, &[x], &[y])?;
        } else {
            return no_kernel(&[x, y]);
        }
        Ok(())
    }
}

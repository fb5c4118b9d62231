//! The integer arithmetic that is LiteRT's own. It has the first say on any operation with a
//! quantised operand.
//!
//! Where a factor is worked out in f32 and where in f64 is part of the results.

mod binary;
mod linear;
mod lstm;
mod rows;
mod spatial;
mod unary;

use neurun_kernels::{StepInput, StepOutput};
use nncc_core::op::{BinaryKind, Clamp, ReduceKind, Rounding};
use nncc_core::{DType, Op};

use super::convert::number;
use super::{HostTensor, Result, Selector, lookup, quant};

impl Selector<'_> {
    /// Appends the calls for `op` and returns true, if it has a rule here.
    pub(super) fn fixed_point(
        &mut self,
        op: &Op,
        inputs: &[HostTensor],
        outputs: &[HostTensor],
    ) -> Result<bool> {
        let x = &inputs[0];
        let y = &outputs[0];
        let bytes = x.is_bytes() && y.is_bytes();
        let wide = x.is_wide() && y.is_wide();
        match op {
            Op::Unary(unary) if bytes => self.look_up(&lookup::unary(*unary, x, y)?, x, y)?,
            Op::Unary(unary) if wide => self.wide_unary(*unary, x, y)?,
            Op::Requantize(Rounding::FixedPoint) if x.is_stepped() && y.is_stepped() && !bytes => {
                self.rescale(x, y)?
            }
            Op::Requantize(Rounding::FixedPoint)
                if x.dtype() == DType::F32 && y.is_stepped() && !y.is_bytes() =>
            {
                self.wide_quantize(x, y, false)?
            }
            Op::Concat(axis)
                if y.dtype() == DType::U8 && inputs.iter().any(|x| x.ty.quant != y.ty.quant) =>
            {
                self.rescaled_concat(*axis, inputs, y)?
            }
            Op::Binary(binary) if binary.kind == BinaryKind::FusedAdd => return Ok(false),
            Op::Binary(binary) if x.is_narrow() && inputs[1].is_narrow() => {
                let is_tuned = self.has_byte_binary(binary.kind, [x, &inputs[1], y]);
                return Ok(!is_tuned && self.zip_steps(*binary, x, &inputs[1], y)?);
            }
            Op::Conv(_) | Op::MatMul(_) if x.is_narrow() && y.is_narrow() && !bytes => {
                self.wide_linear(op, inputs, y)?
            }
            Op::Pool(pool) if wide => self.wide_pool(pool, x, y)?,
            Op::Resize(resize) if wide && !resize.interpolation.is_nearest() => {
                self.wide_resize(resize, x, y)?
            }
            Op::Reduce(reduce) if (bytes || wide) && reduce.kind == ReduceKind::Product => {
                self.step_product(reduce, inputs, y)?
            }
            Op::Reduce(reduce)
                if wide && matches!(reduce.kind, ReduceKind::Sum | ReduceKind::Mean) =>
            {
                self.wide_sum(reduce, inputs, y)?
            }
            // Any other axis is moved to the end first.
            Op::Softmax(softmax) if x.shape().around(x.shape().axis(softmax.axis)?)[2] > 1 => {
                return Ok(false);
            }
            Op::Softmax(softmax) if wide && !softmax.log => self.wide_softmax(softmax, x, y)?,
            Op::Softmax(softmax) if x.is_bytes() && (y.is_wide() || softmax.log) => {
                self.fine_softmax(softmax, x, y)?
            }
            Op::Normalize(normalize) if bytes && inputs.len() == 1 => {
                self.unit_rows(normalize, x, y)?
            }
            Op::LstmCell(cell) => self.lstm_cell(cell, inputs, outputs)?,
            _ => return Ok(false),
        }
        Ok(true)
    }
}

impl HostTensor {
    /// Whether it is quantised int16.
    fn is_wide(&self) -> bool {
        self.ty.quant.is_some() && self.dtype() == DType::I16
    }

    /// Whether it is quantised int16 whose zero points are all 0.
    fn is_symmetric(&self) -> bool {
        self.is_wide()
            && self
                .ty
                .quant
                .iter()
                .all(|quant| quant.zero_points().iter().all(|&zero| zero == 0))
    }

    /// Whether it is quantised to 8 bits or to int16.
    fn is_narrow(&self) -> bool {
        self.is_bytes() || self.is_wide()
    }

    /// Whether it has one scale, and the kernels can read and write its steps.
    fn is_stepped(&self) -> bool {
        self.quant().is_ok() && (self.is_narrow() || self.dtype() == DType::I32)
    }

    fn step_input(&self) -> Result<StepInput> {
        Ok(StepInput {
            number: number(self.dtype()),
            zero_point: self.zero_point()?,
        })
    }

    fn step_output(&self, clamp: Clamp) -> Result<StepOutput> {
        let [min, max] = quant::bounds(self, clamp)?;
        Ok(StepOutput {
            element_bytes: self.dtype().size(),
            zero_point: self.quant()?.1,
            min,
            max,
        })
    }

    /// The scale of an operand that has no zero point.
    fn symmetric_scale(&self) -> Result<f32> {
        match self.quant()? {
            (scale, 0) => Ok(scale),
            (_, zero_point) => decline!(
                "expected a zero point of 0 for {}, found {zero_point}",
                self.ty
            ),
        }
    }

    /// Declines unless the output has the parameters that LiteRT fixes for an operator.
    fn expect_quant(&self, scale: f32, zero_point: i32) -> Result {
        let found = self.quant()?;
        if (found.0 / scale - 1.0).abs() > 0.001 || found.1 != zero_point {
            decline!("the output must have the scale {scale} and the zero point {zero_point}");
        }
        Ok(())
    }
}

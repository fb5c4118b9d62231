//! Operators that work along whole axes.

use std::convert::identity;

use neurun_kernels::{
    FineSoftmax, FineSoftmaxOperands, StepInput, StepProduct, UnaryOperands, UnitRows, WideSoftmax,
    WideSoftmaxOperands,
};
use nncc_core::op::{Clamp, Normalize, Reduce, ReduceKind, Softmax};
use nncc_core::{DType, Op};

use super::linear::short_multiplier;
use super::unary::samples;
use crate::select::quant::multiplier;
use crate::select::reduce::divided;
use crate::select::softmax::{logits, powers};
use crate::select::{HostTensor, Result, Selector};

impl Selector<'_> {
    pub(super) fn wide_sum(
        &mut self,
        reduce: &Reduce,
        inputs: &[HostTensor],
        y: &HostTensor,
    ) -> Result {
        let x = &inputs[0];
        let sum = Op::Reduce(Reduce {
            kind: ReduceKind::Sum,
            ..*reduce
        });
        let terms = x.count() / y.count();
        let ratio = multiplier(f64::from(x.quant()?.0) / f64::from(y.quant()?.0))?;
        let operands = [&[self.converted(x, DType::I32)?], &inputs[1..]].concat();
        let sums = self.apply(&sum, &operands, DType::I32)?;
        let input = StepInput {
            zero_point: x.quant()?.1.wrapping_mul(terms as i32),
            ..sums.step_input()?
        };
        let factor = if reduce.kind == ReduceKind::Mean {
            divided(ratio, terms.max(1))
        } else {
            ratio
        };
        self.scale_steps(input, factor, &sums, y)
    }

    pub(super) fn step_product(
        &mut self,
        reduce: &Reduce,
        inputs: &[HostTensor],
        y: &HostTensor,
    ) -> Result {
        let (x, [_, len, inner]) =
            self.gathered(&inputs[0], &reduce.mask(&HostTensor::operands(inputs))?)?;
        if len == 0 {
            decline!("a quantised product needs a factor");
        }
        let factor = f64::from(x.quant()?.0) / libm::pow(y.quant()?.0.into(), 1.0 / len as f64);
        let input = x.step_input()?;
        let output = y.step_output(Clamp::NONE)?;
        self.push(
            StepProduct {
                len,
                inner,
                input,
                multiplier: short_multiplier(factor)?,
                output,
            },
            UnaryOperands { x: &x, y },
        )
        .map(drop)
    }

    pub(super) fn fine_softmax(
        &mut self,
        softmax: &Softmax,
        x: &HostTensor,
        y: &HostTensor,
    ) -> Result {
        let step = f64::from(softmax.beta) * f64::from(x.quant()?.0);
        let logits = if softmax.log {
            y.expect_quant(1.0 / 16.0, if y.dtype() == DType::U8 { 255 } else { 127 })?;
            HostTensor::table(&logits(step)?.map(|logit| logit.unwrap_or(i32::MIN)))?
        } else {
            y.expect_quant(1.0 / 65536.0, -32768)?;
            HostTensor::absent().clone()
        };
        let len = x.shape()[x.shape().axis(softmax.axis)?];
        let kernel = FineSoftmax {
            len,
            input: x.step_input()?,
            output: y.step_output(Clamp::NONE)?,
        };
        self.push(
            kernel,
            FineSoftmaxOperands {
                x,
                powers: &HostTensor::table(&powers(step)?)?,
                logits: &logits,
                y,
            },
        )
        .map(drop)
    }

    pub(super) fn wide_softmax(
        &mut self,
        softmax: &Softmax,
        x: &HostTensor,
        y: &HostTensor,
    ) -> Result {
        y.expect_quant(1.0 / 32768.0, 0)?;
        let step = f64::from(x.quant()?.0) * f64::from(softmax.beta);
        let multiplier = multiplier(step / (10.0 / 65535.0))?;
        if multiplier.exponent > 15 {
            decline!("the input's scale is too coarse");
        }
        let powers = samples(
            |half| libm::exp(10.0 * (half as f64 / 1024.0 - 1.0)) * 32768.0,
            identity,
        );
        let reciprocals = samples(|half| 32768.0 / (1.0 + half as f64 / 1024.0), identity);
        let kernel = WideSoftmax {
            len: x.shape()[x.shape().axis(softmax.axis)?],
            multiplier,
        };
        self.push(
            kernel,
            WideSoftmaxOperands {
                x,
                powers: &HostTensor::table(&powers)?,
                reciprocals: &HostTensor::table(&reciprocals)?,
                y,
            },
        )
        .map(drop)
    }

    /// L2 normalisation, which is division by the root mean square under a scale that takes in the
    /// row's length.
    pub(super) fn unit_rows(
        &mut self,
        normalize: &Normalize,
        x: &HostTensor,
        y: &HostTensor,
    ) -> Result {
        let [_, len, inner] = x.shape().around(x.shape().axis(normalize.axes[0])?);
        if inner > 1 || !normalize.rms || normalize.epsilon != 0.0 || x.dtype() != y.dtype() {
            decline!("quantised values can only be divided by the length of their row");
        }
        y.expect_quant(
            (len as f32).sqrt() / 128.0,
            if y.dtype() == DType::U8 { 128 } else { 0 },
        )?;
        self.push(
            UnitRows {
                len,
                input: x.byte_input()?,
            },
            UnaryOperands { x, y },
        )
        .map(drop)
    }
}

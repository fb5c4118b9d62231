//! The sum of quantised bytes, as ONNX Runtime rounds it.

use neurun_kernels::{BinaryOperands, ByteOutput, FusedSum};
use nncc_core::op::Clamp;

use super::binary::broadcast;
use super::tensor::no_kernel;
use super::{HostTensor, Result, Selector};

impl Selector<'_> {
    pub(super) fn fused_sum(
        &mut self,
        clamp: Clamp,
        a: &HostTensor,
        b: &HostTensor,
        y: &HostTensor,
    ) -> Result {
        if [a, b, y]
            .iter()
            .any(|x| !x.is_bytes() || x.dtype() != y.dtype())
        {
            return no_kernel(&[a, b, y]);
        }
        let (a, b) = if broadcast(a, b, y)?.last().is_some_and(|inner| inner.a == 0) {
            (b, a)
        } else {
            (a, b)
        };
        let (a_scale, a_zero) = a.quant()?;
        let (b_scale, b_zero) = b.quant()?;
        let (scale, zero) = y.quant()?;
        let ratios = [a_scale / scale, b_scale / scale];
        if !ratios.iter().all(|ratio| (ratio * 1024.0).is_finite()) {
            decline!("its scales are too far apart");
        }
        let [a, b, y] = &self.with_long_runs(a, b, y)?;
        let kernel = FusedSum {
            nest: broadcast(a, b, y)?,
            tasks: self.vector_tasks(y.count(), 8),
            signed: a.byte_input()?.signed,
            ratios,
            offset: zero as f32 - ratios[0].mul_add(a_zero as f32, ratios[1] * b_zero as f32),
            output: ByteOutput {
                zero_point: 0,
                ..y.byte_output(clamp)?
            },
        };
        if !self.micro_fused_sum(&kernel, [a, b, y])? {
            self.push(kernel, BinaryOperands { a, b, y })?;
        }
        Ok(())
    }
}

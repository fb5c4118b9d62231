//! Normalisation.

use neurun_kernels::{FloatReduce, NormalizeOperands, NormalizeRows, Reduction, UnaryOperands};
use nncc_core::op::{BinaryKind, Normalize, Reduce, ReduceKind, Unary};
use nncc_core::{DType, Op, Shape, TensorType};

use super::tensor::no_kernel;
use super::{HostTensor, Result, Selector};

impl Selector<'_> {
    pub(super) fn normalize(
        &mut self,
        normalize: &Normalize,
        inputs: &[HostTensor],
        y: &HostTensor,
    ) -> Result {
        let x = &inputs[0];
        let dtype = y.dtype();
        let Normalize { axes, epsilon, rms } = *normalize;
        if !dtype.is_float() || inputs.iter().any(|x| x.dtype() != dtype) {
            return no_kernel(&inputs.iter().collect::<Vec<_>>());
        }
        if dtype == DType::F16 {
            // The squares would overflow from 256 on.
            return self.through(DType::F32, &Op::Normalize(*normalize), inputs, y);
        }
        let axes = x.shape().axis(axes[0])?..x.shape().axis(axes[1])? + 1;
        let len: usize = x.shape()[axes.clone()].iter().product();
        let rows = x.count() / len;
        let inner = x.shape()[axes.end..].iter().product::<usize>();
        let is_row = |factor: &HostTensor| {
            let before = factor
                .shape()
                .rank()
                .saturating_sub(x.shape().rank() - axes.start);
            factor.count() == len && factor.shape()[..before].iter().all(|&dim| dim == 1)
        };
        if dtype == DType::F32 && inner == 1 && inputs[1..].iter().all(is_row) {
            let kernel = NormalizeRows {
                rows,
                len,
                tasks: self.vector_tasks(x.count(), 4).min(rows),
                epsilon,
                rms,
            };
            let [scale, bias] = [inputs.get(1), inputs.get(2)].map(HostTensor::optional);
            self.push(kernel, NormalizeOperands { x, scale, bias, y })?;
            return Ok(());
        }
        let bare = Op::Normalize(*normalize);
        let (kind, a, b) = match inputs {
            [_, scale, bias] => {
                let normalized = self.apply(&bare, &inputs[..1], dtype)?;
                return self.scale_and_shift(&normalized, scale, bias, y);
            }
            [_, scale] => (
                BinaryKind::Mul,
                self.apply(&bare, &inputs[..1], dtype)?,
                scale.clone(),
            ),
            _ => {
                let mut kept = x.shape().to_vec();
                kept[axes.clone()].fill(1);
                let axes = HostTensor::table(&axes.map(|axis| axis as i64).collect::<Vec<_>>())?;
                let mean = |selector: &mut Self, x: &HostTensor| {
                    selector.apply(
                        &Op::Reduce(Reduce {
                            kind: ReduceKind::Mean,
                            keep_dims: true,
                        }),
                        &[x.clone(), axes.clone()],
                        dtype,
                    )
                };
                let mut centred = x.clone();
                if !rms {
                    let mean = match dtype {
                        DType::F32 => self
                            .shifted_means(x, [rows / inner, len, inner])?
                            .reshaped(kept)?,
                        _ => mean(self, x)?,
                    };
                    centred = self.combined(BinaryKind::Sub, x, &mean)?;
                }
                let squares = self.combined(BinaryKind::Mul, &centred, &centred)?;
                let variance = mean(self, &squares)?;
                let padded = self.combined(
                    BinaryKind::Add,
                    &variance,
                    &HostTensor::number(dtype, epsilon.into())?,
                )?;
                (
                    BinaryKind::Mul,
                    centred,
                    self.apply(&Op::Unary(Unary::Rsqrt), &[padded], dtype)?,
                )
            }
        };
        self.binary(kind.into(), &a, &b, y)
    }

    /// The means along the middle of three axes, which leave nothing of equal elements when they
    /// are taken from them.
    fn shifted_means(
        &mut self,
        x: &HostTensor,
        [outer, len, inner]: [usize; 3],
    ) -> Result<HostTensor> {
        let means = self.temporary(TensorType::new(DType::F32, Shape::new([outer, inner])?));
        let tasks = self.vector_tasks(x.count(), 1).min(outer);
        let kernel = FloatReduce {
            outer,
            len,
            inner,
            tasks,
            reduction: Reduction::ShiftedMean,
            divisor: len as f32,
        };
        self.push(kernel, UnaryOperands { x, y: &means })?;
        Ok(means)
    }
}

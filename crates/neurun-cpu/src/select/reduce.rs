//! Reductions.

use neurun_kernels::{
    Axis, Best, ByteBest, FloatBest, FloatReduce, Fold, FoldOperands, IntegerPool, IntegerSum,
    Multiplier, Reduction, Scan, SumResult, UnaryOperands, Window,
};
use nncc_core::op::{BinaryKind, Clamp, Cumulate, Reduce, ReduceKind};
use nncc_core::{DType, Op};

use super::binary::arithmetic;
use super::convert::{number, widened};
use super::quant::{bounds, multiplier};
use super::tensor::no_kernel;
use super::{HostTensor, Result, Selector};

impl Selector<'_> {
    pub(super) fn reduce(
        &mut self,
        reduce: &Reduce,
        inputs: &[HostTensor],
        y: &HostTensor,
    ) -> Result {
        let mask = reduce.mask(&HostTensor::operands(inputs))?;
        let (x, [outer, len, inner]) = self.gathered(&inputs[0], &mask)?;
        let tasks = self.vector_tasks(x.count(), 1).min(outer);
        // The sum of nothing is zero.
        let mean =
            reduce.kind == ReduceKind::Mean || reduce.kind == ReduceKind::MeanOrZero && len > 0;
        let (kind, reduction) = match reduce.kind {
            ReduceKind::Sum | ReduceKind::Mean | ReduceKind::MeanOrZero => {
                (BinaryKind::Add, Some(Reduction::Sum))
            }
            ReduceKind::Product => (BinaryKind::Mul, None),
            ReduceKind::Max => (BinaryKind::Max, Some(Reduction::Max)),
            ReduceKind::Min => (BinaryKind::Min, Some(Reduction::Min)),
            ReduceKind::ArgMax | ReduceKind::ArgMin => {
                return self.best(
                    reduce.kind == ReduceKind::ArgMax,
                    &x.reshaped([outer, len, inner])?,
                    y,
                );
            }
        };
        if x.is_bytes() && y.is_bytes() && kind == BinaryKind::Add {
            let multiplier = sum_multiplier(&x, y, mean.then_some(len.max(1)))?;
            let input = x.byte_input()?;
            let output = y.byte_output(Clamp::NONE)?;
            self.push(
                IntegerSum {
                    outer,
                    len,
                    inner,
                    tasks,
                    input,
                    result: SumResult::Bytes { multiplier, output },
                },
                UnaryOperands { x: &x, y },
            )?;
        } else if x.ty.element() != y.ty.element()
            || x.ty.quant.is_some() && matches!(kind, BinaryKind::Add | BinaryKind::Mul)
        {
            return no_kernel(&[&x, y]);
        } else if x.is_bytes() && kind == BinaryKind::Max && len > 0 && inner >= 16 {
            self.greatest_bytes(&x, [outer, len, inner], y)?;
        } else if let (Some(reduction), DType::F32) = (reduction, x.dtype()) {
            let divisor = if mean { len as f32 } else { 1.0 };
            self.push(
                FloatReduce {
                    outer,
                    len,
                    inner,
                    tasks,
                    reduction,
                    divisor,
                },
                UnaryOperands { x: &x, y },
            )?;
        } else if mean {
            let wide = if x.dtype().is_float() {
                DType::F64
            } else {
                DType::I64
            };
            let widened = [&[self.converted(&inputs[0], wide)?], &inputs[1..]].concat();
            let sums = self.apply(
                &Op::Reduce(Reduce {
                    kind: ReduceKind::Sum,
                    ..*reduce
                }),
                &widened,
                wide,
            )?;
            let means = self.combined(
                BinaryKind::Div,
                &sums,
                &HostTensor::number(wide, len as f64)?,
            )?;
            self.cast(&means, y)?;
        } else {
            let (fold, [x, identity]) = self.fold(kind, &x, len, inner)?;
            self.written_as(x.dtype(), y, |selector, y| {
                selector
                    .push(
                        fold,
                        FoldOperands {
                            x: &x,
                            identity: &identity,
                            y,
                        },
                    )
                    .map(drop)
            })?;
        }
        Ok(())
    }

    /// The greatest bytes along the middle of three axes, as a pool with one window.
    fn greatest_bytes(
        &mut self,
        x: &HostTensor,
        [outer, len, inner]: [usize; 3],
        y: &HostTensor,
    ) -> Result {
        let columns = Axis {
            output: 1,
            kernel: len,
            ..Axis::pointwise(len)
        };
        let [min, max] = bounds(y, Clamp::NONE)?;
        let kernel = IntegerPool {
            window: Window {
                images: outer,
                rows: Axis::pointwise(1),
                columns,
                channels: inner,
            },
            tasks: self.vector_tasks(x.count(), 1).min(outer),
            average: false,
            signed: x.dtype() == DType::I8,
            min,
            max,
        };
        self.push(kernel, UnaryOperands { x, y }).map(drop)
    }

    /// A sum or a mean in f32: of the real values of bytes, or else of the squares of floats.
    pub(crate) fn sum_of_terms(
        &mut self,
        reduce: &Reduce,
        inputs: &[HostTensor],
        y: &HostTensor,
    ) -> Result {
        let mask = reduce.mask(&HostTensor::operands(inputs))?;
        let (x, [outer, len, inner]) = self.gathered(&inputs[0], &mask)?;
        let tasks = self.vector_tasks(x.count(), 1).min(outer);
        let divisor = if reduce.kind == ReduceKind::Sum {
            1.0
        } else {
            len as f32
        };
        let operands = UnaryOperands { x: &x, y };
        if x.is_bytes() {
            let result = SumResult::Real {
                scale: x.quant()?.0,
                divisor,
            };
            self.push(
                IntegerSum {
                    outer,
                    len,
                    inner,
                    tasks,
                    input: x.byte_input()?,
                    result,
                },
                operands,
            )?;
        } else {
            self.push(
                FloatReduce {
                    outer,
                    len,
                    inner,
                    tasks,
                    reduction: Reduction::SumOfSquares,
                    divisor,
                },
                operands,
            )?;
        }
        Ok(())
    }

    pub(super) fn cumulate(
        &mut self,
        Cumulate {
            kind,
            exclusive,
            reverse,
        }: Cumulate,
        inputs: &[HostTensor],
        y: &HostTensor,
    ) -> Result {
        let x = &inputs[0];
        if x.ty != y.ty || x.ty.quant.is_some() {
            return no_kernel(&[x, y]);
        }
        let [_, len, inner] = x.shape().around(x.shape().axis(inputs[1].integers()?[0])?);
        let (fold, [x, identity]) = self.fold(kind, x, len, inner)?;
        self.written_as(x.dtype(), y, |selector, y| {
            selector
                .push(
                    Scan {
                        fold,
                        exclusive,
                        reverse,
                    },
                    FoldOperands {
                        x: &x,
                        identity: &identity,
                        y,
                    },
                )
                .map(drop)
        })
    }

    /// The kernel for totals of `x`, and its inputs.
    fn fold(
        &mut self,
        kind: BinaryKind,
        x: &HostTensor,
        len: usize,
        inner: usize,
    ) -> Result<(Fold, [HostTensor; 2])> {
        let identity = match kind {
            BinaryKind::Add => 0.0,
            BinaryKind::Mul => 1.0,
            BinaryKind::Max | BinaryKind::LogAddExp => f64::NEG_INFINITY,
            BinaryKind::Min => f64::INFINITY,
            _ => decline!("there is no total by {kind:?}"),
        };
        let wide = widened(x.dtype());
        let identity = HostTensor::number(x.dtype(), identity)?;
        let fold = Fold {
            len,
            inner,
            number: number(wide),
            arithmetic: arithmetic(kind, wide)?,
        };
        Ok((
            fold,
            [self.converted(x, wide)?, self.converted(&identity, wide)?],
        ))
    }

    /// The position of the best element along the middle of three axes.
    fn best(&mut self, greatest: bool, x: &HostTensor, y: &HostTensor) -> Result {
        let len = x.shape()[1];
        let wide = widened(x.dtype());
        if len == 0 {
            decline!("an empty axis has no best element");
        }
        let lanes = self.target().lanes();
        let [outer, _, inner] = x.shape().around(1);
        let tasks = self
            .vector_tasks(x.count(), 2)
            .min(outer * inner.div_ceil(lanes));
        if x.dtype() == DType::F32 && lanes > 1 {
            let kernel = FloatBest {
                outer,
                len,
                inner,
                tasks,
                greatest,
            };
            return self.written_as(DType::I64, y, |selector, y| {
                selector.push(kernel, UnaryOperands { x, y }).map(drop)
            });
        }
        if matches!(x.dtype(), DType::I8 | DType::U8) && len <= ByteBest::MAX_LEN && lanes > 1 {
            let signed = x.dtype() == DType::I8;
            let kernel = ByteBest {
                outer,
                len,
                inner,
                tasks,
                greatest,
                signed,
            };
            return self.written_as(DType::I64, y, |selector, y| {
                selector.push(kernel, UnaryOperands { x, y }).map(drop)
            });
        }
        let rows = self.permuted(x, &[0, 2, 1])?;
        let rows = self.converted(&rows, wide)?;
        let kernel = Best {
            len,
            number: number(wide),
            greatest,
        };
        self.written_as(DType::I64, y, |selector, y| {
            selector
                .push(kernel, UnaryOperands { x: &rows, y })
                .map(drop)
        })
    }

    /// `x` with the marked axes side by side, and the element counts before, along and after them.
    pub(super) fn gathered(
        &mut self,
        x: &HostTensor,
        mask: &[bool],
    ) -> Result<(HostTensor, [usize; 3])> {
        let last = mask
            .iter()
            .rposition(|&marked| marked)
            .map_or(0, |axis| axis + 1);
        let (marked, before): (Vec<_>, Vec<_>) = (0..last).partition(|&axis| mask[axis]);
        let parts = [before, marked, (last..mask.len()).collect()];
        let counts = parts
            .each_ref()
            .map(|axes| axes.iter().map(|&axis| x.shape()[axis]).product());
        Ok((self.permuted(x, &parts.concat())?, counts))
    }
}

/// That of a sum of bytes, or of the mean of so many.
pub(super) fn sum_multiplier(
    x: &HostTensor,
    y: &HostTensor,
    count: Option<usize>,
) -> Result<Multiplier> {
    let ratio = multiplier(f64::from(x.quant()?.0) / f64::from(y.quant()?.0))?;
    Ok(count.map_or(ratio, |count| divided(ratio, count)))
}

/// Folds `1 / count` into a multiplier, as LiteRT does.
pub(super) fn divided(Multiplier { mantissa, exponent }: Multiplier, count: usize) -> Multiplier {
    let shift = (count.ilog2() as i32).min(31 + exponent);
    Multiplier {
        mantissa: ((i64::from(mantissa) << shift) / count as i64) as i32,
        exponent: exponent - shift,
    }
}

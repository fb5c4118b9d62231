//! Softmax.

use neurun_kernels::{
    FloatSoftmax, IntegerSoftmax, RequantizedSoftmax, SoftmaxOperands, TableOperands, fixed,
};
use nncc_core::op::{BinaryKind, Clamp, Reduce, ReduceKind, Softmax, Unary};
use nncc_core::{DType, Op, View};

use super::nest::nest;
use super::quant::multiplier;
use super::tensor::no_kernel;
use super::{HostTensor, Result, Selector};

/// The integer bits of a scaled difference of logits.
const DIFFERENCE_BITS: u32 = 5;

impl Selector<'_> {
    pub(super) fn softmax(&mut self, softmax: &Softmax, x: &HostTensor, y: &HostTensor) -> Result {
        let [outer, len, inner] = x.shape().around(x.shape().axis(softmax.axis)?);
        if [x.dtype(), y.dtype()] == [DType::F32; 2] && !softmax.log && softmax.beta == 1.0 {
            // Vectors run across the rows if those are strided or short.
            if inner >= self.target().lanes().max(2) {
                return self.softmax_across(
                    &x.reshaped([outer, len, inner])?,
                    &y.reshaped([outer, len, inner])?,
                );
            } else if inner == 1
                && 2 * len <= self.target().lanes()
                && outer >= 4 * self.target().lanes()
            {
                let columns = self.permuted(&x.reshaped([1, outer, len])?, &[0, 2, 1])?;
                let results = self.temporary(columns.ty.clone());
                self.softmax_across(&columns, &results)?;
                return self.copy_view(
                    &results,
                    &View::dense(results.shape()).permuted(&[0, 2, 1]),
                    y,
                );
            }
        }
        if inner > 1 {
            let rows = self.permuted(&x.reshaped([outer, len, inner])?, &[0, 2, 1])?;
            let rows = self.apply(
                &Op::Softmax(Softmax {
                    axis: -1,
                    ..*softmax
                }),
                &[rows],
                y.ty.element(),
            )?;
            return self.copy_view(&rows, &View::dense(rows.shape()).permuted(&[0, 2, 1]), y);
        }
        let Softmax { beta, log, .. } = *softmax;
        if [x.dtype(), y.dtype()] == [DType::F32; 2] {
            self.softmax_of_sum(softmax, x, None, &y.reshaped([outer, len])?)?;
        } else if x.is_bytes() && y.is_bytes() && x.dtype() == y.dtype() && !log {
            let signed = x.dtype() == DType::I8;
            let (scale, zero_point) = y.quant()?;
            if (scale * 256.0 - 1.0).abs() > 0.001 || zero_point != if signed { -128 } else { 0 } {
                decline!("the output must run from 0 to 1 in steps of 1/256");
            }
            let powers = HostTensor::table(&powers(f64::from(beta) * f64::from(x.quant()?.0))?)?;
            self.push(
                IntegerSoftmax { len, signed },
                TableOperands {
                    x,
                    table: &powers,
                    y,
                },
            )?;
        } else if x.dtype().is_float() && y.dtype().is_float() {
            self.through(
                DType::F32,
                &Op::Softmax(*softmax),
                std::slice::from_ref(x),
                y,
            )?;
        } else {
            return no_kernel(&[x, y]);
        }
        Ok(())
    }

    /// The softmax of `beta * x + addend` along the last axis, in f32. The addend has whole rows.
    pub(crate) fn softmax_of_sum(
        &mut self,
        &Softmax { beta, log, .. }: &Softmax,
        x: &HostTensor,
        addend: Option<&HostTensor>,
        y: &HostTensor,
    ) -> Result {
        if y.is_empty() {
            return Ok(());
        }
        let (&len, rows) = y.shape().split_last().ok_or("a scalar has no rows")?;
        let strides = View::broadcast(addend.unwrap_or(y).shape(), y.shape())?.strides;
        let rows = nest(rows, &strides, &strides);
        let kernel = FloatSoftmax {
            rows,
            len,
            tasks: self.vector_tasks(y.count(), 12).min(rows.count()),
            beta,
            log,
        };
        self.push(
            kernel,
            SoftmaxOperands {
                x,
                addend: HostTensor::optional(addend),
                y,
            },
        )?;
        Ok(())
    }

    /// A float softmax along the last axis, whose input was the bytes `x` and whose result becomes
    /// the bytes `y`.
    pub(crate) fn requantized_softmax(
        &mut self,
        beta: f32,
        x: &HostTensor,
        y: &HostTensor,
    ) -> Result {
        let step = f64::from(beta) * f64::from(x.quant()?.0);
        let table = HostTensor::tabulate(256, |n| {
            (libm::exp(-step * n as f64) * f64::from(i32::MAX)).round() as i32
        })?;
        let kernel = RequantizedSoftmax {
            len: y.pixels_and_channels()[1],
            signed: x.dtype() == DType::I8,
            scale: y.quant()?.0,
            output: y.byte_output(Clamp::NONE)?,
        };
        self.push(
            kernel,
            TableOperands {
                x,
                table: &table,
                y,
            },
        )
        .map(drop)
    }

    /// Along the middle one of three axes.
    fn softmax_across(&mut self, x: &HostTensor, y: &HostTensor) -> Result {
        let total = |selector: &mut Self, kind, x: &HostTensor| {
            selector.apply(
                &Op::Reduce(Reduce {
                    kind,
                    keep_dims: true,
                }),
                &[x.clone(), HostTensor::table(&[1i64])?],
                DType::F32,
            )
        };
        let most = total(self, ReduceKind::Max, x)?;
        let shifted = self.combined(BinaryKind::Sub, x, &most)?;
        let powers = self.apply(&Op::Unary(Unary::Exp), &[shifted], DType::F32)?;
        let sums = total(self, ReduceKind::Sum, &powers)?;
        self.binary(BinaryKind::Div.into(), &powers, &sums, y)
    }
}

/// `exp(-step * n)` for each `n`, in LiteRT's fixed point.
pub(super) fn powers(step: f64) -> Result<[i32; 256]> {
    Ok(logits(step)?
        .map(|logit| logit.map_or(0, |logit| fixed::exp_of_negative(logit, DIFFERENCE_BITS))))
}

/// `-step * n` for each `n`, as far as it fits.
pub(super) fn logits(step: f64) -> Result<[Option<i32>; 256]> {
    let one = 1 << (31 - DIFFERENCE_BITS);
    let scale = multiplier((step * f64::from(one)).min(f64::from((1 << 30) - 1)))?;
    let radius = (((1 << DIFFERENCE_BITS) - 1) * one) >> scale.exponent.max(0);
    Ok(std::array::from_fn(|n| {
        (n as i32 <= radius).then(|| scale.apply(-(n as i32)))
    }))
}

//! Convolutions with so few filters that most lanes would idle.
//!
//! Several neighbouring outputs then count as one pixel, whose filters are the old ones at each of
//! their offsets in a wider window.

use neurun_kernels::{Axis, FilterOperands, List, RepairConv, Window};
use nncc_core::op::PadMode;
use nncc_core::{DType, Op, Shape, Tensor, View};

use super::Linear;
use crate::cache::Recipe;
use crate::select::{HostTensor, Result, Selector};

impl Selector<'_> {
    /// How many outputs to take together, if that saves a fifth of the work.
    pub(super) fn thin_fold(&self, linear: &Linear) -> Option<usize> {
        let Axis {
            output,
            kernel,
            stride,
            dilation,
            ..
        } = linear.window.columns;
        let lanes = self.target().lanes();
        let plain = linear.groups == 1
            && dilation == 1
            && !linear.by_columns
            && linear.fused().addend.is_none();
        if !plain || linear.x.dtype() != DType::F32 || linear.filters.constant.is_none() {
            return None;
        }
        let taps = |fold: usize| output / fold * (kernel + (fold - 1) * stride);
        let folds = (2..=lanes / linear.channels).filter(|&fold| output.is_multiple_of(fold));
        folds
            .min_by_key(|&fold| taps(fold))
            .filter(|&fold| 5 * taps(fold) <= 4 * taps(1))
    }

    pub(super) fn thin(&mut self, linear: &Linear, fold: usize, y: &HostTensor) -> Result {
        let Linear {
            window: window @ Window { rows, columns, .. },
            channels,
            ref filters,
            ..
        } = *linear;
        let wide = columns.kernel + (fold - 1) * columns.stride;
        let filters = self.ahead(
            Recipe::Widened {
                outputs: fold,
                stride: columns.stride,
            },
            &[filters],
            |selector| {
                let lines =
                    filters.reshaped([channels * rows.kernel, columns.kernel, window.channels])?;
                let with_zeros = selector.apply(
                    &Op::Pad(PadMode::Constant),
                    &[lines, HostTensor::table(&[0i64, 0, 0, 1, 0, 0])?],
                    DType::F32,
                )?;
                let taps = (0..fold * wide).map(|at| {
                    (at % wide)
                        .wrapping_sub(at / wide * columns.stride)
                        .min(columns.kernel) as i64
                });
                let shifted = selector.taken(
                    &with_zeros,
                    1,
                    Tensor::from_slice([fold, wide], &taps.collect::<Vec<_>>())?.into(),
                )?;
                selector.permuted(&shifted, &[1, 0, 2, 3])
            },
        )?;
        let bias = linear
            .bias
            .as_ref()
            .map(|bias| self.repeated(bias, fold))
            .transpose()?;
        let folded = Axis {
            output: columns.output / fold,
            kernel: wide,
            stride: fold * columns.stride,
            ..columns
        };
        self.dense(
            &Linear {
                window: Window {
                    columns: folded,
                    ..window
                },
                filters,
                bias,
                channels: fold * channels,
                ..linear.clone()
            },
            y,
        )?;
        let fused = linear.fused();
        let repair = RepairConv {
            images: window.images,
            axes: List::of(&[rows, columns]),
            transposed: false,
            groups: 1,
            channels: window.channels,
            filters: channels,
            tasks: self.vector_tasks(y.count(), 1),
            min: fused.clamp.min,
            max: fused.clamp.max,
            functions: fused.functions()?,
        };
        self.push(
            repair,
            FilterOperands {
                x: &linear.x,
                filters: &linear.filters,
                bias: HostTensor::optional(linear.bias.as_ref()),
                y,
            },
        )?;
        Ok(())
    }

    /// The stored values of `x`, this many times over.
    pub(in crate::select) fn repeated(
        &mut self,
        x: &HostTensor,
        times: usize,
    ) -> Result<HostTensor> {
        let row = x.stored()?.reshaped([x.count()])?;
        let rows = Shape::new([times, x.count()])?;
        self.ahead(Recipe::Repeated(times), &[x], |selector| {
            selector.viewed(&row, View::broadcast(row.shape(), &rows)?)
        })
    }
}

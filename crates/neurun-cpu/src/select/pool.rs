//! Pooling.

use neurun_kernels::{Axis, FloatPool, IntegerPool, MAX_AVERAGE_TAPS, Pooling, Window};
use nncc_core::DType;
use nncc_core::op::{FeatureLayout, Pool, PoolKind};

use super::conv::axis;
use super::value::no_kernel;
use super::{Result, Selector, Value, quant};

impl Selector<'_> {
    pub(super) fn pool(&mut self, pool: &Pool, x: &Value, y: &Value) -> Result {
        if pool.layout != FeatureLayout::ChannelsLast {
            decline!("the channels must come last");
        }
        let axes = pool.axes(x.shape())?;
        let padded = |n: usize| axes.get(n).map_or(1, |axis| axis.before + axis.input + axis.after);
        let (rows, columns) = match &axes[..] {
            [line] => (axis(line), Axis::pointwise(1)),
            [rows, columns] => (axis(rows), axis(columns)),
            _ => decline!("it has {} spatial axes", axes.len()),
        };
        let window = Window { images: x.shape()[0], rows, columns, channels: x.shape()[axes.len() + 1] };
        let taps = rows.kernel.min(rows.input) * columns.kernel.min(columns.input);
        let tasks = self.vector_tasks(y.count(), taps + 2).min(window.images * rows.output);
        if [x.dtype(), y.dtype()] == [DType::F32; 2] {
            let pooling = match pool.kind {
                PoolKind::Max => Pooling::Max,
                PoolKind::Average => Pooling::Average,
                PoolKind::PaddedAverage => Pooling::PaddedAverage { rows: padded(0), columns: padded(1) },
            };
            self.push(
                FloatPool { window, tasks, pooling, min: pool.clamp.min, max: pool.clamp.max },
                &[x],
                &[y],
            )?;
        } else if x.is_bytes() && x.ty.element() == y.ty.element() && pool.kind != PoolKind::PaddedAverage {
            let (average, [min, max]) = (pool.kind == PoolKind::Average, quant::bounds(y, pool.clamp)?);
            if average && taps > MAX_AVERAGE_TAPS {
                decline!("its window is over the limit of {MAX_AVERAGE_TAPS} taps");
            }
            let signed = x.dtype() == DType::I8;
            self.push(IntegerPool { window, tasks, average, signed, min, max }, &[x], &[y])?;
        } else {
            return no_kernel(&[x, y]);
        }
        Ok(())
    }
}

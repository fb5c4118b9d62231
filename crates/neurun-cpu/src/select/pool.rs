//! Pooling.

use neurun_kernels::{
    Axis, FloatPool, IntegerPool, MAX_AVERAGE_TAPS, PlanarPool, Pooling, UnaryOperands, Window,
};
use nncc_core::op::{self, Clamp, FeatureLayout, Padding, Pool, PoolKind, WindowAxis};
use nncc_core::{DType, Op};

use super::linear::axis;
use super::tensor::no_kernel;
use super::{HostTensor, Result, Selector, quant};

fn float_pool(pool: &Pool, axes: &[WindowAxis], window: Window, tasks: usize) -> FloatPool {
    let padded = |n: usize| {
        axes.get(n)
            .map_or(1, |axis| axis.before + axis.input + axis.after)
    };
    let pooling = match pool.kind {
        PoolKind::Max => Pooling::Max,
        PoolKind::Average => Pooling::Average,
        PoolKind::PaddedAverage => Pooling::PaddedAverage {
            rows: padded(0),
            columns: padded(1),
        },
    };
    FloatPool {
        window,
        tasks,
        pooling,
        min: pool.clamp.min,
        max: pool.clamp.max,
    }
}

impl Selector<'_> {
    pub(super) fn pool(&mut self, pool: &Pool, x: &HostTensor, y: &HostTensor) -> Result {
        let axes = pool.axes(x.shape())?;
        if pool.layout != FeatureLayout::ChannelsLast {
            return self.planar_pool(pool, &axes, x, y);
        }
        // A large window is quicker one axis at a time.
        if let [rows, columns] = &axes[..]
            && pool.kind == PoolKind::Max
            && !self.is_frugal()
            && rows.kernel * columns.kernel > 2 * (rows.kernel * columns.stride + columns.kernel)
            && columns.input <= 2 * columns.output * columns.stride
        {
            return self.deep_pool(pool, &axes, x, y);
        }
        let (rows, columns) = match &axes[..] {
            [line] => (axis(line), Axis::pointwise(1)),
            [rows, columns] => (axis(rows), axis(columns)),
            _ => return self.deep_pool(pool, &axes, x, y),
        };
        let window = Window {
            images: x.shape()[0],
            rows,
            columns,
            channels: x.shape()[axes.len() + 1],
        };
        let taps = rows.kernel.min(rows.input) * columns.kernel.min(columns.input);
        let tasks = self
            .vector_tasks(y.count(), taps + 2)
            .min(window.images * rows.output);
        if [x.dtype(), y.dtype()] == [DType::F32; 2] {
            self.push(
                float_pool(pool, &axes, window, tasks),
                UnaryOperands { x, y },
            )?;
        } else if x.ty.element() != y.ty.element() {
            return no_kernel(&[x, y]);
        } else if x.dtype().is_float()
            || x.dtype().size() == 2 && pool.kind == PoolKind::Max && x.ty.quant.is_none()
        {
            self.through(
                DType::F32,
                &Op::Pool(pool.clone()),
                std::slice::from_ref(x),
                y,
            )?;
        } else if matches!(x.dtype(), DType::I8 | DType::U8) && pool.kind != PoolKind::PaddedAverage
        {
            let average = pool.kind == PoolKind::Average;
            let [min, max] = quant::bounds(y, pool.clamp)?;
            if average && taps > MAX_AVERAGE_TAPS {
                decline!("its window is over the limit of {MAX_AVERAGE_TAPS} taps");
            }
            if self.target().is_microcontroller() {
                return self.micro_pool(window, pool.kind, [min, max], x, y);
            }
            let signed = x.dtype() == DType::I8;
            self.push(
                IntegerPool {
                    window,
                    tasks,
                    average,
                    signed,
                    min,
                    max,
                },
                UnaryOperands { x, y },
            )?;
        } else {
            return no_kernel(&[x, y]);
        }
        Ok(())
    }

    /// Pools images whose channels come first, if their rows fill the vectors.
    fn planar_pool(
        &mut self,
        pool: &Pool,
        axes: &[WindowAxis],
        x: &HostTensor,
        y: &HostTensor,
    ) -> Result {
        let lanes = self.target().lanes();
        let [rows, columns] = axes else {
            decline!("the channels must come last")
        };
        let [rows, columns] = [rows, columns].map(axis);
        let suits = [x.dtype(), y.dtype()] == [DType::F32; 2]
            && lanes > 1
            && !self.is_frugal()
            && columns.output >= lanes
            && columns.stride <= 2
            && columns.span(columns.output).max(columns.before) <= 2 * columns.input;
        if !suits {
            decline!("the channels must come last");
        }
        let window = Window {
            images: x.shape()[0] * x.shape()[1],
            rows,
            columns,
            channels: 1,
        };
        let tasks = self.vector_tasks(x.count(), rows.kernel.min(rows.input) + columns.kernel);
        let kernel = PlanarPool {
            pool: float_pool(pool, axes, window, tasks),
            tasks,
        };
        self.push(kernel, UnaryOperands { x, y }).map(drop)
    }

    /// Pools the first spatial axis by itself, and then the rest.
    fn deep_pool(
        &mut self,
        pool: &Pool,
        axes: &[WindowAxis],
        x: &HostTensor,
        y: &HostTensor,
    ) -> Result {
        if pool.kind != PoolKind::Max && !x.dtype().is_float() {
            decline!("a mean of integers allows only two spatial axes");
        }
        let over = |axes: &[WindowAxis], clamp| {
            let window = op::Window {
                strides: axes.iter().map(|axis| axis.stride).collect(),
                dilations: axes.iter().map(|axis| axis.dilation).collect(),
                padding: Padding::Explicit(
                    axes.iter().map(|axis| [axis.before, axis.after]).collect(),
                ),
            };
            Pool {
                size: axes.iter().map(|axis| axis.kernel).collect(),
                window,
                clamp,
                ..pool.clone()
            }
        };
        let lines = x.reshaped(x.shape().around(1))?;
        let lines = self.apply(
            &Op::Pool(over(&axes[..1], Clamp::NONE)),
            &[lines],
            x.ty.element(),
        )?;
        let merged = |x: &HostTensor| [&[y.shape()[0] * y.shape()[1]], &x.shape()[2..]].concat();
        self.pool(
            &over(&axes[1..], pool.clamp),
            &lines.reshaped(merged(x))?,
            &y.reshaped(merged(y))?,
        )
    }
}

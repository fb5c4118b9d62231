//! Pooling and resizing of 16-bit images.

use neurun_kernels::{
    BilinearOperands, MAX_WIDE_TAPS, UnaryOperands, WideBilinear, WidePool, Window,
};
use nncc_core::op::{
    FeatureLayout, Interpolation, Pool, PoolKind, Resize, ResizeAxis, ResizeLine, Sizing,
};

use crate::select::linear::axis;
use crate::select::tensor::table_len;
use crate::select::{HostTensor, Result, Selector, quant};

impl Selector<'_> {
    pub(super) fn wide_pool(&mut self, pool: &Pool, x: &HostTensor, y: &HostTensor) -> Result {
        let [images, .., channels] = image(x, y)?;
        if pool.layout != FeatureLayout::ChannelsLast || pool.kind == PoolKind::PaddedAverage {
            decline!("the channels must come last, and padding must not count");
        }
        let axes = pool.axes(x.shape())?;
        let average = pool.kind == PoolKind::Average;
        if average
            && axes
                .iter()
                .map(|axis| axis.kernel.min(axis.input))
                .product::<usize>()
                > MAX_WIDE_TAPS
        {
            decline!("its window is over the limit of {MAX_WIDE_TAPS} taps");
        }
        let window = Window {
            images,
            rows: axis(&axes[0]),
            columns: axis(&axes[1]),
            channels,
        };
        let [min, max] = quant::bounds(y, pool.clamp)?;
        self.push(
            WidePool {
                window,
                average,
                min,
                max,
            },
            UnaryOperands { x, y },
        )
        .map(drop)
    }

    pub(super) fn wide_resize(
        &mut self,
        resize: &Resize,
        x: &HostTensor,
        y: &HostTensor,
    ) -> Result {
        let [_, rows, columns, channels] = image(x, y)?;
        if resize.interpolation != Interpolation::Linear
            || resize.sizing != Sizing::Lengths
            || resize.antialias
        {
            decline!("16-bit images can only be interpolated by LiteRT's bilinear rule");
        }
        let [down, across] = [1, 2].map(|axis| {
            let input = x.shape()[axis];
            let output = y.shape()[axis];
            let axis = ResizeAxis {
                axis,
                input,
                output,
                scale: output as f32 / input as f32,
                region: [0.0, 1.0],
            };
            table_len(output.saturating_mul(3))?;
            HostTensor::table(&ResizeLine { resize, axis }.byte_table(true))
        });
        self.push(
            WideBilinear {
                rows,
                columns,
                channels,
            },
            BilinearOperands {
                x,
                rows: &down?,
                columns: &across?,
                y,
            },
        )
        .map(drop)
    }
}

/// The lengths of `x`, from which `y` may differ only in its rows and columns.
fn image(x: &HostTensor, y: &HostTensor) -> Result<[usize; 4]> {
    match (<[usize; 4]>::try_from(x.shape().dims()), y.shape().dims()) {
        (Ok(dims), &[images, _, _, channels])
            if [images, channels] == [dims[0], dims[3]] && x.ty.quant == y.ty.quant =>
        {
            Ok(dims)
        }
        _ => decline!("expected images with two spatial axes and one quantisation"),
    }
}

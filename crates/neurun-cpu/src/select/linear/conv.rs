//! Convolutions.

use neurun_kernels::{Axis, Window};
use nncc_core::op::{Conv, FeatureLayout, WindowAxis};

use super::{Epilogue, Linear};
use crate::select::{HostTensor, Result, Selector};

pub(crate) fn axis(axis: &WindowAxis) -> Axis {
    let WindowAxis {
        input,
        output,
        kernel,
        stride,
        dilation,
        before,
        ..
    } = *axis;
    let stride = if output == 1 { 1 } else { stride };
    let dilation = if kernel == 1 { 1 } else { dilation };
    Axis {
        input,
        output,
        kernel,
        stride,
        dilation,
        before,
    }
}

impl Selector<'_> {
    pub(super) fn conv(
        &mut self,
        conv: &Conv,
        inputs: &[HostTensor],
        y: &HostTensor,
        epilogue: Epilogue,
    ) -> Result {
        let depthwise = Self::is_depthwise(&inputs[0], &inputs[1]);
        match Linear::of_conv(conv, inputs, epilogue.clone(), depthwise)? {
            Some(linear) if depthwise => self.depthwise(&linear, y),
            Some(linear) => self.dense(&linear, y),
            None => self.deep_conv(conv, inputs, y, epilogue),
        }
    }
}

impl Linear {
    /// Unless it has more than two spatial axes.
    pub(super) fn of_conv(
        conv: &Conv,
        inputs: &[HostTensor],
        epilogue: Epilogue,
        depthwise: bool,
    ) -> Result<Option<Self>> {
        if conv.layout != FeatureLayout::ChannelsLast {
            decline!("the channels must come last");
        }
        let x = &inputs[0];
        let filters = &inputs[1];
        let last = x.shape().rank() - 1;
        let images = x.shape()[0];
        let channels = x.shape()[last];
        let depth = filters.shape()[last];
        let axes: Vec<_> = conv
            .axes(x.shape(), filters.shape())?
            .iter()
            .map(axis)
            .collect();
        let one = Axis::pointwise(1);
        // Kernels know two spatial axes. A pointwise convolution is a matrix product, with all
        // pixels as its rows.
        let (images, rows, columns) = match axes[..] {
            _ if !depthwise
                && inputs.get(3).is_none_or(|zero| zero.count() == 1)
                && axes.iter().all(|axis| *axis == Axis::pointwise(axis.input)) =>
            {
                (1, Axis::pointwise(x.count() / channels), one)
            }
            [line] if depthwise => (images, one, line),
            [line] => (images, line, one),
            [rows, columns] => (images, rows, columns),
            _ => return Ok(None),
        };
        Ok(Some(Self {
            window: Window {
                images,
                rows,
                columns,
                channels,
            },
            x: x.clone(),
            filters: filters.clone(),
            by_columns: false,
            groups: channels / depth,
            channels: filters.shape()[0],
            channel_axis: 0,
            bias: inputs.get(2).filter(|bias| !bias.is_empty()).cloned(),
            zero_points: inputs.get(3).cloned(),
            epilogue,
            rounding: conv.rounding,
        }))
    }
}

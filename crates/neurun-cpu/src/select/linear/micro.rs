//! Convolutions on microcontrollers. Integer ones that have no rule here go to the general kernels,
//! with one lane.

use neurun_kernels::{ConvOperands, FilterLayout, FloatEpilogue, MicroFloatConv, Packing};

use super::Linear;
use crate::select::{HostTensor, Result, Selector};

impl Selector<'_> {
    /// Appends the calls and returns true, if the target is a microcontroller and has a rule here.
    pub(super) fn micro(
        &mut self,
        linear: &Linear,
        is_depthwise: bool,
        y: &HostTensor,
    ) -> Result<bool> {
        if !self.target().is_microcontroller() {
            return Ok(false);
        }
        let ops = linear.epilogue.ops();
        // The integer kernels here give bytes or sums, and never floats.
        let gives_floats = linear.fused().factor.is_some()
            && linear.zero_points.is_none()
            && linear.filters.constant.is_some();
        let (first, functions) = ops.split_at(if gives_floats {
            0
        } else {
            ops.len() - linear.fused().rest.len()
        });
        if !functions.is_empty() {
            // As steps of their own, they are linked only where they are used.
            let linear = Linear {
                epilogue: first.iter().cloned().collect(),
                ..linear.clone()
            };
            self.with_epilogue(functions, y, |selector, before| {
                if is_depthwise {
                    selector.depthwise(&linear, before)
                } else {
                    selector.dense(&linear, before)
                }
            })?;
        } else if !linear.is_integer() {
            self.micro_float(linear, is_depthwise, y)?;
        } else {
            return self.micro_integer(linear, is_depthwise, y);
        }
        Ok(true)
    }

    fn micro_float(&mut self, linear: &Linear, is_depthwise: bool, y: &HostTensor) -> Result {
        let Linear { window, x, .. } = linear;
        let groups = if is_depthwise { 1 } else { linear.groups };
        let filters = linear.channels / groups;
        let fused = linear.fused();
        let FloatEpilogue {
            addend_channels,
            min,
            max,
            ..
        } = fused.for_floats(y)?;
        let layout = FilterLayout {
            target: self.target(),
            packing: Packing::Floats,
            panel_vectors: MicroFloatConv::PANEL,
            groups,
            filters,
            segments: 1,
            segment_len: linear.terms(),
        };
        let kernel = MicroFloatConv {
            window: *window,
            groups,
            is_depthwise,
            depth: window.channels / linear.groups,
            filters,
            filters_per_image: linear.filters.count() > linear.channels * linear.terms(),
            addend_channels,
            min,
            max,
        };
        let packed = self.packed(linear, layout)?;
        let [bias, addend] = [linear.bias.as_ref(), fused.addend].map(HostTensor::optional);
        self.push(
            kernel,
            ConvOperands {
                x,
                filters: &packed,
                bias,
                addend,
                y,
            },
        )?
        .does(linear.work(y));
        Ok(())
    }
}

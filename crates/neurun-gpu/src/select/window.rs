//! Windows that slide over each channel by itself.

use nncc_core::op::{FeatureLayout, Pool, PoolKind, ReduceKind, WindowAxis};

use super::{Call, Selector};
use crate::Result;
use crate::epilogue::{Epilogue, Output};
use crate::shader::Shader;
use crate::tensor::DeviceTensor;

/// What is made of the taps.
pub(super) enum Combine {
    Pool(PoolKind),
    /// Their sum, with a weight for each tap and channel.
    Weighted(DeviceTensor),
    /// The sum of the patches of a transposed convolution that cover an output.
    Overlaps,
}

impl Selector<'_> {
    pub(super) fn pool(&mut self, pool: &Pool, call: Call<'_>) -> Result {
        require_channels_last(pool.layout)?;
        let axes = pool.axes(call.input_shape(0))?;
        let rank = call.shape.rank();
        let call = Call {
            y: call.y.after(Epilogue::clamp(pool.clamp)),
            ..call
        };
        // A window over the whole map has few results, so threads must share each one.
        let whole =
            |axis: &WindowAxis| [axis.kernel, axis.output, axis.before] == [axis.input, 1, 0];
        if axes.iter().all(|axis| whole(axis) && axis.dilation == 1) {
            let kind = if pool.kind == PoolKind::Max {
                ReduceKind::Max
            } else {
                ReduceKind::Mean
            };
            let mask: Vec<_> = (0..rank)
                .map(|axis| (1..rank - 1).contains(&axis))
                .collect();
            return self.reduce(kind, &mask, call);
        }
        self.window(
            Combine::Pool(pool.kind),
            &axes,
            call.shape[rank - 1],
            &call.inputs[0],
            &call.y,
        )
    }

    pub(super) fn window(
        &mut self,
        combine: Combine,
        axes: &[WindowAxis],
        channels: usize,
        x: &DeviceTensor,
        y: &Output,
    ) -> Result {
        let taps = axes
            .iter()
            .fold(1usize, |taps, axis| taps.saturating_mul(axis.kernel));
        let mut shader = Shader::new(channels);
        define_taps(&mut shader, axes, matches!(combine, Combine::Overlaps))?;
        shader.numbers([("TAPS", taps), ("CHANNELS", channels)]);
        shader.define("GREATEST", matches!(combine, Combine::Pool(PoolKind::Max)));
        shader.define(
            "MEAN",
            matches!(
                combine,
                Combine::Pool(PoolKind::Average | PoolKind::PaddedAverage)
            ),
        );
        shader.define(
            "COUNTS_PADDING",
            matches!(combine, Combine::Pool(PoolKind::PaddedAverage)),
        );
        shader.read("x", x)?;
        match &combine {
            Combine::Weighted(weights) => shader.read("weight", weights)?,
            _ => shader.read_number("weight", 1.0),
        }
        shader.line(include_str!("../shaders/window.wgsl"));
        match combine {
            Combine::Pool(_) => self.map("Pool", shader, taps, y).map(drop),
            Combine::Overlaps => self.map("Overlap", shader, taps, y).map(drop),
            Combine::Weighted(_) => {
                self.map("Depthwise", shader, taps, y)?.macs =
                    Some(y.value.count() as u64 * taps as u64);
                Ok(())
            }
        }
    }
}

pub(super) fn require_channels_last(layout: FeatureLayout) -> Result {
    if layout != FeatureLayout::ChannelsLast {
        decline!("the channels must come last");
    }
    Ok(())
}

/// Adds `taps.wgsl` for a window. Without axes, each output pixel reads the input pixel of its own
/// number.
pub(super) fn define_taps(shader: &mut Shader, axes: &[WindowAxis], transposed: bool) -> Result {
    if axes.len() > 3 {
        decline!("the GPU has no kernel for over three spatial axes");
    }
    let mut define = |name, absent: usize, field: fn(&WindowAxis) -> usize| {
        let [x, y, z] = [3, 2, 1].map(|back| {
            axes.len()
                .checked_sub(back)
                .map_or(absent, |n| field(&axes[n]))
        });
        shader.define(name, format_args!("vec3u({x}, {y}, {z})"));
    };
    define("INPUT", 1, |axis| axis.input);
    define("OUTPUT", 1, |axis| axis.output);
    define("KERNEL", 1, |axis| axis.kernel);
    define("STRIDE", 1, |axis| axis.stride);
    define("DILATION", 1, |axis| axis.dilation);
    define("BEFORE", 0, |axis| axis.before);
    define("PADDED", 1, |axis| {
        (axis.before + axis.input + axis.after).min(u32::MAX as usize)
    });
    shader.define("TRANSPOSED", transposed);
    shader.line(include_str!("../shaders/taps.wgsl"));
    Ok(())
}

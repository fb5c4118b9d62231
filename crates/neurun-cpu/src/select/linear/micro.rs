//! Convolutions on microcontrollers. Those of bytes that are not plain `i8` go to the general
//! kernels, with one lane.

use neurun_kernels::{
    Axis, ConvOperands, FilterLayout, FloatEpilogue, MicroConv, MicroDepthwise, MicroFloatConv,
    MicroGemv, MicroOperands, MicroRequantize, Multiplier, Packing, Rescale,
};
use nncc_core::DType;

use super::Linear;
use crate::select::{HostTensor, Result, Selector};

/// Longer rows of a matrix are not staged, which would take four bytes for each element.
const MAX_STAGED_DEPTH: usize = 512;

/// One filter, with the input's zero point taken off its bias.
struct Filter {
    bias: i32,
    weights: Vec<i8>,
}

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
        let (first, functions) = ops.split_at(ops.len() - linear.fused().rest.len());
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
        } else if !y.is_bytes()
            || !linear.is_plain_int8()
            || y.quant().is_err()
            || linear.x.quant().is_err()
        {
            return Ok(false);
        } else if is_depthwise && linear.channels >= 4 {
            self.micro_depthwise(linear, y)?;
        } else {
            self.micro_dense(linear, y)?;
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

    fn micro_dense(&mut self, linear: &Linear, y: &HostTensor) -> Result {
        let &Linear {
            window,
            groups,
            channels,
            ref x,
            ..
        } = linear;
        let depth = linear.terms();
        let mut packed = Vec::new();
        let filters = channels / groups;
        for two in linear
            .centred_filters()?
            .chunks(filters)
            .flat_map(|group| group.chunks(2))
        {
            let weight = |n: usize, k: usize| {
                two.get(n)
                    .and_then(|one| one.weights.get(k))
                    .copied()
                    .unwrap_or(0)
            };
            packed.extend([0, 1].map(|n| two.get(n).map_or(0, |filter| filter.bias)));
            for k in (0..depth).step_by(4).flat_map(|k| [k, k + 1]) {
                packed.push(word([
                    weight(0, k),
                    weight(1, k),
                    weight(0, k + 2),
                    weight(1, k + 2),
                ]));
            }
        }
        let packed = HostTensor::table(&packed)?;
        let (requantizer, scales) = linear.micro_requantize(y)?;
        let is_whole = |axis: Axis| {
            (axis.output, axis.kernel, axis.before, axis.dilation) == (1, axis.input, 0, 1)
        };
        let is_long = window.rows == Axis::pointwise(window.rows.input) && depth > MAX_STAGED_DEPTH;
        let call = if groups == 1
            && depth >= 4
            && is_whole(window.columns)
            && (is_whole(window.rows) || is_long)
        {
            let kernel = MicroGemv {
                rows: y.count() / channels,
                depth,
                filters,
                requantizer,
            };
            self.push(
                kernel,
                MicroOperands {
                    x,
                    filters: &packed,
                    scales: &scales,
                    y,
                },
            )?
        } else {
            let depth = window.channels / groups;
            let zero_point = x.zero_point()? as i8;
            let kernel = MicroConv {
                window,
                groups,
                depth,
                filters,
                zero_point,
                requantizer,
            };
            self.push(
                kernel,
                MicroOperands {
                    x,
                    filters: &packed,
                    scales: &scales,
                    y,
                },
            )?
        };
        call.does(linear.work(y));
        Ok(())
    }

    fn micro_depthwise(&mut self, linear: &Linear, y: &HostTensor) -> Result {
        let Linear {
            window,
            channels,
            ref x,
            ..
        } = *linear;
        let mut packed = Vec::new();
        let filters = linear.centred_filters()?;
        for four in (0..channels)
            .step_by(4)
            .map(|first| &filters[first.min(channels - 4)..][..4])
        {
            packed.extend(four.iter().map(|filter| filter.bias));
            packed.extend(
                (0..linear.terms()).map(|tap| word([0, 1, 2, 3].map(|n| four[n].weights[tap]))),
            );
        }
        let (requantizer, scales) = linear.micro_requantize(y)?;
        let kernel = MicroDepthwise {
            window,
            zero_point: x.zero_point()? as i8,
            requantizer,
        };
        self.push(
            kernel,
            MicroOperands {
                x,
                filters: &HostTensor::table(&packed)?,
                scales: &scales,
                y,
            },
        )?
        .does(linear.work(y));
        Ok(())
    }
}

fn word(weights: [i8; 4]) -> i32 {
    i32::from_le_bytes(weights.map(i8::cast_unsigned))
}

impl Linear {
    /// Whether it multiplies `i8` by one constant set of `i8` filters, whose zero point is 0.
    fn is_plain_int8(&self) -> bool {
        [self.x.dtype(), self.filters.dtype()] == [DType::I8; 2]
            && self
                .bias
                .iter()
                .chain([&self.filters])
                .all(|value| value.constant.is_some())
            && self.filters.count() == self.channels * self.terms()
            && self
                .weight_zero_points()
                .is_ok_and(|points| points.iter().all(|&point| point == 0))
    }

    fn centred_filters(&self) -> Result<Vec<Filter>> {
        let all = self
            .filters
            .constant
            .as_ref()
            .ok_or("expected a constant")?;
        let terms = self.terms();
        let all = all.values::<i8>()?;
        let zero_point = self.x.zero_point()?;
        let biases = self.bias.as_ref().map(HostTensor::integers).transpose()?;
        let (filter_step, step) = if self.by_columns {
            (1, self.channels)
        } else {
            (terms, 1)
        };
        let filter = |n: usize| {
            let weights: Vec<_> = (0..terms)
                .map(|k| all[n * filter_step + k * step])
                .collect();
            let bias = biases.as_ref().map_or(0, |biases| biases[n] as i32);
            let bias = weights.iter().fold(bias, |bias, &weight| {
                bias.wrapping_sub(zero_point * i32::from(weight))
            });
            Filter { bias, weights }
        };
        Ok((0..self.channels).map(filter).collect())
    }

    /// The last stage, and the table that it reads.
    fn micro_requantize(&self, y: &HostTensor) -> Result<(MicroRequantize, HostTensor)> {
        let (requantize, table) = self.requantize(y, 1)?;
        let table = table.constant.ok_or("expected a constant")?;
        let words: &[i32] = bytemuck::cast_slice(table.bytes());
        let entry = |n: usize| match requantize.rescale {
            Rescale::FixedPoint => [words[n], words[self.channels + n]],
            Rescale::HalfAway => [words[2 * n], words[2 * n + 1]],
            _ => [words[n], 0],
        };
        let per_channel = (1..self.channels).any(|n| entry(n) != entry(0));
        let entries: Vec<_> = (0..if per_channel { self.channels } else { 1 })
            .map(entry)
            .collect();
        let quick = |&[mantissa, exponent]: &[i32; 2]| {
            MicroRequantize::quick(Multiplier { mantissa, exponent })
        };
        let quick = entries.iter().map(quick).collect::<Option<Vec<_>>>();
        let quick = quick.filter(|_| requantize.rescale == Rescale::FixedPoint);
        let requantizer = MicroRequantize {
            requantize,
            per_channel,
            is_quick: quick.is_some(),
        };
        Ok((
            requantizer,
            HostTensor::table(quick.unwrap_or(entries).as_flattened())?,
        ))
    }
}

//! Convolutions that are restated as ordinary ones over at most two axes.

use neurun_kernels::{Axis, FilterOperands, List, RepairConv};
use nncc_core::op::{Conv, ConvTranspose, FeatureLayout, PadMode, Padding, Window, WindowAxis};
use nncc_core::{DType, Op, Quant, Shape, Tensor, TensorType, View};

use super::{Epilogue, FusedEpilogue};
use crate::cache::Recipe;
use crate::select::tensor::{no_kernel, table_len};
use crate::select::{HostTensor, Result, Selector};

/// The most convolutions that one transposed convolution becomes.
const MAX_PHASES: usize = 16;

impl Selector<'_> {
    /// Moves the taps along the first spatial axis into the channels, and that axis into the batch.
    pub(super) fn deep_conv(
        &mut self,
        conv: &Conv,
        inputs: &[HostTensor],
        y: &HostTensor,
        epilogue: Epilogue,
    ) -> Result {
        let x = &inputs[0];
        let filters = &inputs[1];
        let zero_point = inputs.get(3);
        if zero_point.is_some_and(|zero_point| zero_point.count() != 1) {
            decline!("a zero point for each image allows only two spatial axes");
        }
        if FusedEpilogue::of(&epilogue, filters.shape()[0])
            .addend
            .is_some()
        {
            return self.with_epilogue(epilogue.ops(), y, |selector, sums| {
                selector.deep_conv(conv, inputs, sums, Epilogue::default())
            });
        }
        let axes = conv.axes(x.shape(), filters.shape())?;
        let last = x.shape().rank() - 1;
        let WindowAxis {
            input,
            output,
            kernel,
            stride,
            dilation,
            before,
            after,
        } = axes[0];
        let images = x.shape()[0];
        let channels = x.shape()[last];
        let depth = filters.shape()[last];
        let plane = x.count() / (images * input);
        let amounts = HostTensor::table(&[0, 0, before as i64, after as i64, 0, 0])?;
        let mut operands = vec![x.reshaped([images, input, plane])?, amounts];
        operands.extend(zero_point.cloned());
        let padded = self.apply(&Op::Pad(PadMode::Constant), &operands, x.ty.element())?;
        let (dims, strides) = [
            (images, padded.count() / images),
            (output, stride * plane),
            (plane / depth, depth),
            (kernel, dilation * plane),
            (depth, 1),
        ]
        .map(|(len, stride)| (len, if len > 1 { stride as isize } else { 0 }))
        .into_iter()
        .unzip();
        let stacked = self.viewed(
            &padded,
            View {
                offset: 0,
                dims,
                strides,
            },
        )?;
        let merged = |x: &HostTensor, first: usize, channels: usize| {
            [&[first], &x.shape()[2..last], &[channels]].concat()
        };

        let count = filters.shape()[0];
        let reordered = self.ahead(Recipe::Flattened, &[filters], |selector| {
            let taps = filters.count() / (count * kernel * depth);
            selector.permuted(
                &filters.stored()?.reshaped([count, kernel, taps, depth])?,
                &[0, 2, 1, 3],
            )
        })?;
        let reordered = reordered.retyped(filters.ty.element().shaped(Shape::new(merged(
            filters,
            count,
            kernel * depth,
        ))?))?;
        let window = Window {
            strides: axes[1..].iter().map(|axis| axis.stride).collect(),
            dilations: axes[1..].iter().map(|axis| axis.dilation).collect(),
            padding: Padding::Explicit(
                axes[1..]
                    .iter()
                    .map(|axis| [axis.before, axis.after])
                    .collect(),
            ),
        };
        let inputs = [
            &[
                stacked.reshaped(merged(x, images * output, kernel * channels))?,
                reordered,
            ],
            &inputs[2..],
        ]
        .concat();
        let y = y.reshaped(merged(y, images * output, count))?;
        self.linear(
            &Op::Conv(Conv {
                window,
                ..conv.clone()
            }),
            &inputs,
            &y,
            epilogue,
        )
    }

    pub(crate) fn conv_transpose(
        &mut self,
        transpose: &ConvTranspose,
        inputs: &[HostTensor],
        y: &HostTensor,
    ) -> Result {
        if transpose.conv.layout != FeatureLayout::ChannelsLast {
            decline!("the channels must come last");
        }
        let x = &inputs[0];
        let filters = &inputs[1];
        let last = y.shape().rank() - 1;
        let axes = transpose.axes(x.shape(), filters.shape(), Some(&y.shape()[1..last]))?;
        let has_gaps = |axis: &WindowAxis| {
            !axis.kernel.is_multiple_of(axis.stride) || axis.kernel > 1 && axis.dilation > 1
        };
        if !y.dtype().is_float() || !axes.iter().any(has_gaps) {
            return self.by_phases(transpose, &axes, inputs, y);
        }
        if inputs
            .iter()
            .take(3)
            .chain([y])
            .any(|value| value.dtype() != DType::F32 && !value.is_empty())
        {
            if x.dtype() != y.dtype() || filters.dtype() != y.dtype() {
                return no_kernel(&[x, filters, y]);
            }
            return self.through(DType::F32, &Op::ConvTranspose(transpose.clone()), inputs, y);
        }
        let fills_vectors =
            filters.shape()[0] * filters.shape()[last] / x.shape()[last] >= self.target().lanes();
        let has_all_phases = |axis: &WindowAxis| {
            axis.dilation == 1
                && (axis.stride..).contains(&axis.kernel)
                && axis.stride <= MAX_PHASES
        };
        let phases = axes.iter().map(|axis| axis.stride);
        if fills_vectors
            && !self.is_frugal()
            && axes.iter().all(has_all_phases)
            && phases.product::<usize>() <= MAX_PHASES
        {
            return self.phase_by_phase(transpose, &axes, inputs, y);
        }
        self.by_phases(transpose, &axes, inputs, y)?;
        let plain = |&WindowAxis {
                         input,
                         output,
                         kernel,
                         stride,
                         dilation,
                         before,
                         ..
                     }| Axis {
            input,
            output,
            kernel,
            stride,
            dilation,
            before,
        };
        let repair = RepairConv {
            images: x.shape()[0],
            axes: List::of(&axes.iter().map(plain).collect::<Vec<_>>()),
            transposed: true,
            groups: x.shape()[last] / filters.shape()[last],
            channels: x.shape()[last],
            filters: filters.shape()[0],
            tasks: self.vector_tasks(y.count(), 1),
            min: transpose.conv.clamp.min,
            max: transpose.conv.clamp.max,
            functions: Default::default(),
        };
        self.push(
            repair,
            FilterOperands {
                x,
                filters,
                bias: HostTensor::optional(inputs.get(2)),
                y,
            },
        )?;
        Ok(())
    }

    /// As [`by_phases`](Self::by_phases), with a convolution for each phase, which has only its own
    /// taps.
    fn phase_by_phase(
        &mut self,
        transpose: &ConvTranspose,
        axes: &[WindowAxis],
        inputs: &[HostTensor],
        y: &HostTensor,
    ) -> Result {
        let filters = &inputs[1];
        let phases: usize = axes.iter().map(|axis| axis.stride).product();
        for mut number in 0..phases {
            let mut taps = View::dense(filters.shape());
            let mut into = View::dense(y.shape());
            let mut padding = Vec::new();
            let mut skipped = Vec::new();
            for (axis, n) in axes.iter().zip(1..) {
                // Output `first + stride * m` has tap `tap + stride * j` on input `m + lead - j`.
                let first = number % axis.stride;
                number /= axis.stride;
                let tap = (first + axis.before) % axis.stride;
                let lead = (first + axis.before) / axis.stride;
                let count = (axis.kernel - tap).div_ceil(axis.stride);
                let outputs = axis.output.saturating_sub(first).div_ceil(axis.stride);
                taps.offset += (tap + (count - 1) * axis.stride) * taps.strides[n] as usize;
                taps.strides[n] *= -(axis.stride as isize);
                taps.dims[n] = count;
                into.offset += first * into.strides[n] as usize;
                into.strides[n] *= axis.stride as isize;
                into.dims[n] = outputs;
                padding.push([
                    (count - 1).saturating_sub(lead),
                    (outputs + lead).saturating_sub(axis.input),
                ]);
                skipped.push(lead.saturating_sub(count - 1));
            }
            if into.count() == 0 {
                continue;
            }
            let mut operands = inputs[..inputs.len().min(3)].to_vec();
            let recipe = Recipe::Viewed(taps.clone());
            operands[1] = self.ahead(recipe, &[filters], |selector| {
                selector.viewed(filters, taps)
            })?;
            let window = Window {
                padding: Padding::Explicit(padding),
                ..Window::default()
            };
            let sums = self.apply(
                &Op::Conv(Conv {
                    window,
                    ..transpose.conv.clone()
                }),
                &operands,
                y.ty.element(),
            )?;
            let mut from = View {
                dims: into.dims.clone(),
                ..View::dense(sums.shape())
            };
            from.offset = skipped
                .iter()
                .zip(&from.strides[1..])
                .map(|(skipped, &stride)| skipped * stride as usize)
                .sum();
            self.copy((&sums, &from), (y, &into))?;
        }
        Ok(())
    }

    /// Outputs whose positions differ by whole strides use the same taps. So there is an ordinary
    /// convolution with a filter for each such phase and channel, whose results are then
    /// interleaved. Phases that have fewer taps than others are filled out with zeros.
    fn by_phases(
        &mut self,
        transpose: &ConvTranspose,
        axes: &[WindowAxis],
        inputs: &[HostTensor],
        y: &HostTensor,
    ) -> Result {
        let x = &inputs[0];
        let filters = &inputs[1];
        let last = y.shape().rank() - 1;
        let spatial = axes.len();
        let depth = filters.shape()[last];
        let groups = x.shape()[last] / depth;
        let each = filters.shape()[0] / groups;
        let taps: Vec<_> = axes
            .iter()
            .map(|axis| ((axis.kernel - 1) * axis.dilation + 1).div_ceil(axis.stride))
            .collect();
        let strides = Shape::new(axes.iter().map(|axis| axis.stride).collect::<Vec<_>>())?;
        let phases = strides.count();
        let shape =
            Shape::new([&[phases.saturating_mul(groups * each)], &taps[..], &[depth]].concat())?;

        // Strides and dilations spread the filter out, with zeros between its taps.
        table_len(
            shape
                .count()
                .saturating_sub(filters.count().saturating_mul(8)),
        )?;
        // Channel `n` of the convolution is this one of the output.
        let channels = || (0..shape[0]).map(|n| n / (phases * each) * each + n % each);
        let mut quant = None;
        let mut zero_point = 0;
        if let Some(old) = &filters.ty.quant {
            zero_point = old.zero_points()[0];
            if old.axis().is_some_and(|axis| axis != 0)
                || old.zero_points().iter().any(|&other| other != zero_point)
            {
                decline!(
                    "the weights must share a zero point, and have their scales along the output's channels"
                );
            }
            quant = Some(Quant::per_axis(
                0,
                &channels().map(|n| old.channel(n).0).collect::<Vec<_>>(),
                &vec![zero_point; shape[0]],
            )?);
        }
        let recipe = Recipe::PhaseFilters {
            axes: axes
                .iter()
                .map(|axis| [axis.stride, axis.dilation])
                .collect(),
            groups,
        };
        let phased = self.ahead(recipe, &[filters], |selector| {
            let amounts: Vec<i64> = (0..=last)
                .flat_map(|axis| [0, i64::from(axis != 0 && axis != last)])
                .collect();
            let with_zeros = [
                filters.stored()?,
                HostTensor::table(&amounts)?,
                HostTensor::number(filters.dtype(), zero_point.into())?,
            ];
            let mut phased =
                selector.apply(&Op::Pad(PadMode::Constant), &with_zeros, filters.dtype())?;
            for (n, (axis, &taps)) in axes.iter().zip(&taps).enumerate().rev() {
                let sources = (0..axis.stride * taps).map(|at| {
                    match (taps - 1 - at % taps) * axis.stride + at / taps {
                        reach if reach.is_multiple_of(axis.dilation) => {
                            (reach / axis.dilation).min(axis.kernel) as i64
                        }
                        _ => axis.kernel as i64,
                    }
                });
                phased = selector.taken(
                    &phased,
                    n + 1,
                    Tensor::from_slice([axis.stride, taps], &sources.collect::<Vec<_>>())?.into(),
                )?;
            }
            let grouped = phased.reshaped([&[groups, each], &phased.shape()[1..]].concat())?;
            let pairs = |part: usize| (0..spatial).map(move |n| 2 + 2 * n + part);
            selector.permuted(
                &grouped,
                &[0].into_iter()
                    .chain(pairs(0))
                    .chain([1])
                    .chain(pairs(1))
                    .chain([2 + 2 * spatial])
                    .collect::<Vec<_>>(),
            )
        })?;
        let mut operands = vec![
            x.clone(),
            phased.retyped(TensorType {
                dtype: filters.dtype(),
                quant,
                shape: shape.clone(),
            })?,
        ];
        if let Some(bias) = inputs.get(2).filter(|bias| !bias.is_empty()) {
            let sources = HostTensor::table(&channels().map(|n| n as i64).collect::<Vec<_>>())?;
            operands.push(self.ahead(
                Recipe::PhaseBias { groups, phases },
                &[bias],
                |selector| selector.taken(&bias.stored()?.reshaped([bias.count()])?, 0, sources),
            )?);
        }

        // Whole strides of cropping are not computed at all.
        let skipped: Vec<_> = axes
            .iter()
            .zip(&taps)
            .map(|(axis, taps)| (axis.before / axis.stride).min(taps - 1))
            .collect();
        let padding = (0..spatial).map(|n| {
            let needed = (axes[n].before + axes[n].output).div_ceil(axes[n].stride);
            [
                taps[n] - 1 - skipped[n],
                needed.saturating_sub(axes[n].input),
            ]
        });
        let window = Window {
            padding: Padding::Explicit(padding.collect()),
            ..Window::default()
        };
        let sums = self.apply(
            &Op::Conv(Conv {
                window,
                ..transpose.conv.clone()
            }),
            &operands,
            y.ty.element(),
        )?;

        let blocks =
            Shape::new([&sums.shape()[..last], &[groups], &strides[..], &[each]].concat())?;
        let order = (0..spatial).flat_map(|n| [1 + n, spatial + 2 + n]);
        let order: Vec<_> = [0]
            .into_iter()
            .chain(order)
            .chain([spatial + 1, 2 * spatial + 2])
            .collect();
        let interleaved = View::dense(&blocks).permuted(&order);
        if sums.count() == y.count() {
            return self.copy_view(&sums, &interleaved, y);
        }
        let mut dims = y.shape().to_vec();
        (0..spatial).for_each(|n| dims[n + 1] = sums.shape()[n + 1] * strides[n]);
        let mut crop = View {
            dims: y.shape().to_vec(),
            ..View::dense(&Shape::new(dims)?)
        };
        crop.offset = (0..spatial)
            .map(|n| (axes[n].before - skipped[n] * strides[n]) * crop.strides[n + 1] as usize)
            .sum();
        let full = self.viewed(&sums, interleaved)?;
        self.copy_view(&full, &crop, y)
    }
}

//! Convolutions in which each filter reads one channel of its own.

use neurun_kernels::{
    ByteInput, ConvShape, FilterOperands, FloatDepthwise, IntegerDepthwise,
    IntegerDepthwiseOperands, Window,
};
use nncc_core::{DType, Shape};

use super::Linear;
use super::blocking::{CACHED_BYTES, NEAR_BYTES};
use crate::cache::Recipe;
use crate::select::tensor::table_len;
use crate::select::{HostTensor, Result, Selector};

impl Selector<'_> {
    /// Whether a kernel here takes a convolution with these operands.
    pub(super) fn is_depthwise(x: &HostTensor, filters: &HostTensor) -> bool {
        let packable =
            x.dtype() == DType::F32 || x.dtype().size() == 1 && filters.constant.is_some();
        packable && Self::has_depthwise_shape(x, filters)
    }

    pub(super) fn has_depthwise_shape(x: &HostTensor, filters: &HostTensor) -> bool {
        let channels = x.shape()[x.shape().rank() - 1];
        let shape = filters.shape();
        channels > 1 && shape[0] == channels && shape[shape.rank() - 1] == 1
    }

    pub(super) fn depthwise(&mut self, linear: &Linear, y: &HostTensor) -> Result {
        let Linear {
            window,
            ref x,
            ref filters,
            ref epilogue,
            channels,
            ..
        } = *linear;
        let fused = linear.fused();
        if fused.addend.is_some() || fused.factor.is_some() && !fused.quantizes {
            return self.with_epilogue(epilogue.ops(), y, |selector, sums| {
                selector.depthwise(&linear.bare(), sums)
            });
        }
        let is_depthwise = true;
        if self.micro(linear, is_depthwise, y)? {
            return Ok(());
        }
        let tasks = self
            .vector_tasks(y.count(), linear.terms() / 2 + 2)
            .min(window.images * window.rows.output);
        if linear.is_integer() {
            return self.integer_depthwise(linear, tasks, y);
        }
        let by_taps = self.ahead(Recipe::ChannelsLast, &[filters], |selector| {
            selector.permuted(&filters.reshaped([channels, linear.terms()])?, &[1, 0])
        })?;
        let row_bytes = x.ty.bytes() / (window.images * window.rows.output);
        let band_rows = (CACHED_BYTES / 6 / row_bytes.max(1)).max(1);
        let is_far = x.ty.bytes() + y.ty.bytes() > 2 * CACHED_BYTES;
        let kernel = FloatDepthwise {
            window,
            band_rows,
            is_far,
            tasks,
            min: fused.clamp.min,
            max: fused.clamp.max,
            functions: fused.functions()?,
        };
        self.push(
            kernel,
            FilterOperands {
                x,
                filters: &by_taps,
                bias: HostTensor::optional(linear.bias.as_ref()),
                y,
            },
        )?
        .does(linear.work(y));
        Ok(())
    }

    fn integer_depthwise(&mut self, linear: &Linear, tasks: usize, y: &HostTensor) -> Result {
        let window @ Window {
            rows,
            columns,
            channels,
            ..
        } = linear.window;
        let target = self.target();
        let mut fold = 1;
        while columns.stride == 1
            && !(fold * channels).is_multiple_of(target.lanes())
            && columns.output.is_multiple_of(2 * fold)
            && fold * channels < 4 * target.lanes()
        {
            fold *= 2;
        }
        let (requantize, scales) = linear.requantize(y, fold)?;
        let zero_points = match &linear.x.ty.quant {
            Some(quant) if quant.axis() == Some(linear.x.shape().rank() - 1) => {
                Some(quant.zero_points())
            }
            _ => None,
        };
        let mut kernel = IntegerDepthwise {
            window,
            target,
            terms: 0,
            fold,
            band_rows: 1,
            tasks,
            input: match zero_points {
                Some(_) => ByteInput {
                    signed: linear.x.dtype() == DType::I8,
                    zero_point: 0,
                },
                None => linear.x.byte_input()?,
            },
            requantize,
            functions: linear.fused().functions()?,
        };
        let row_lanes =
            Shape::new([kernel.planes(), columns.span(columns.output), channels])?.count();
        // Each band reads all filters and scales anew, which a few pixels do not pay for.
        let enough = ConvShape::WHOLE_TILES.div_ceil(columns.output / fold);
        if !self.is_frugal() {
            kernel.band_rows = (NEAR_BYTES / (row_lanes * size_of::<i32>()))
                .max(enough)
                .min(rows.output);
        }
        Shape::new([kernel.band_rows, row_lanes])?;

        let (filter, mut offsets) = pack(linear, &kernel)?;
        kernel.terms = offsets.len();
        let width = columns.output / fold;
        let pixels = (0..table_len(kernel.band_rows * width)?)
            .map(|n| n / width * row_lanes + n % width * fold * columns.stride * channels);
        offsets.extend(
            pixels
                .map(|offset| offset as u32)
                .chain([0; IntegerDepthwise::SPARE_PIXELS]),
        );
        let mut bias = HostTensor::optional(linear.bias.as_ref()).clone();
        let mut padding = HostTensor::absent().clone();
        if let Some(zero_points) = zero_points {
            padding = HostTensor::tabulate(kernel.plane_lanes(), |n| {
                zero_points[n % zero_points.len()] as u8
            })?;
            bias = centred_bias(linear, zero_points)?;
        }
        if fold > 1 && !bias.is_empty() {
            bias = self.repeated(&bias, fold)?;
        }
        let operands = IntegerDepthwiseOperands {
            x: &linear.x,
            filters: &HostTensor::table(&filter)?,
            bias: &bias,
            scales: &scales,
            zero_points: HostTensor::optional(linear.zero_points.as_ref()),
            padding: &padding,
            offsets: &HostTensor::table(&offsets)?,
            y,
        };
        self.push(kernel, operands)?.does(linear.work(y));
        Ok(())
    }
}

/// The bias, less what each channel's zero point adds to a sum.
fn centred_bias(linear: &Linear, zero_points: &[i32]) -> Result<HostTensor> {
    let weights = linear.filters.integers()?;
    let weight_zero_points = linear.weight_zero_points()?;
    let bias = linear.bias.as_ref().map(HostTensor::integers).transpose()?;
    let taps = linear.terms();
    HostTensor::tabulate(linear.channels, |n| {
        let weight_zero = i64::from(weight_zero_points[n % weight_zero_points.len()]);
        let sum: i64 = weights[n * taps..][..taps]
            .iter()
            .map(|weight| weight - weight_zero)
            .sum();
        let offset = i64::from(zero_points[n % zero_points.len()]);
        (bias.as_ref().map_or(0, |bias| bias[n]) - offset * sum) as i32
    })
}

/// The filter as [`IntegerDepthwise`] reads it, and the offset of each term.
///
/// A weight less its zero point may not fit a byte. It is then the sum of up to three, each in a
/// term of its own.
fn pack(linear: &Linear, kernel: &IntegerDepthwise) -> Result<(Vec<i32>, Vec<u32>)> {
    let Window {
        rows,
        columns,
        channels,
        ..
    } = linear.window;
    let taps = linear.terms();
    let zero_points = linear.weight_zero_points()?;
    let lanes = kernel.target.lanes();
    let depth = kernel.target.dot_depth();
    let mut weights = linear.filters.integers()?;
    for (weights, &zero_point) in weights.chunks_mut(taps).zip(zero_points.iter().cycle()) {
        weights
            .iter_mut()
            .for_each(|weight| *weight -= i64::from(zero_point));
    }
    let mut terms = vec![
        weights
            .chunks(taps)
            .map(|weights| weights.iter().sum::<i64>() as i32)
            .collect::<Vec<_>>(),
    ];
    let bits = 32 / depth;
    let mut offsets = Vec::new();
    for (plane, column) in (0..kernel.planes())
        .flat_map(|plane| (0..columns.kernel).map(move |column| (plane, column)))
    {
        let places = (plane * depth..rows.kernel.min((plane + 1) * depth))
            .map(|row| row * columns.kernel + column);
        while offsets.is_empty()
            || weights
                .chunks(taps)
                .any(|weights| places.clone().any(|place| weights[place] != 0))
        {
            let lane = |weights: &mut [i64]| {
                let parts = places.clone().enumerate().map(|(n, place)| {
                    let part = weights[place].clamp(-1 << (bits - 1), (1 << (bits - 1)) - 1);
                    weights[place] -= part;
                    (part & ((1 << bits) - 1)) << (n * bits)
                });
                parts.sum::<i64>() as i32
            };
            terms.push(weights.chunks_mut(taps).map(lane).collect());
            offsets
                .push((plane * kernel.plane_lanes() + column * columns.dilation * channels) as u32);
        }
    }
    let mut filter = Vec::new();
    let mut first = 0;
    let all = kernel.fold * channels;
    while first < all {
        let width = lanes << ((all - first) / lanes).clamp(1, 4).ilog2();
        filter.extend(
            terms
                .iter()
                .flat_map(|term| (first..first + width).map(|channel| term[channel % channels])),
        );
        first += width;
    }
    Ok((filter, offsets))
}

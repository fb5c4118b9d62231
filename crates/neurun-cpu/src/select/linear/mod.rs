//! Convolutions and matrix products. Each is first put in one form, [`Linear`], from which a kernel
//! is chosen.

mod blocking;
mod blockwise;
mod conv;
mod dense;
mod depthwise;
mod epilogue;
mod held;
mod matmul;
mod micro;
mod micro_integer;
mod restate;
mod sparse;
mod thin;
mod winograd;

use neurun_core::{EpilogueOp, Work};
use neurun_kernels::{Axis, ByteOutput, Requantize, Rescale, Window};
use nncc_core::op::{Clamp, Rounding};
use nncc_core::{DType, Op, Quant};

pub(crate) use self::blocking::{CACHED_BYTES, panel_vectors};
pub(super) use self::conv::axis;
pub(crate) use self::epilogue::{Epilogue, FusedEpilogue};
use super::quant::Scales;
use super::tensor::{no_kernel, table_len};
use super::{HostTensor, Result, Selector};

/// A convolution over two axes, which a matrix product is too.
#[derive(Clone)]
struct Linear {
    window: Window,
    x: HostTensor,
    /// A row for each filter, unless `by_columns`. There may be one such matrix for each image.
    filters: HostTensor,
    by_columns: bool,
    groups: usize,
    /// The number of filters in all groups.
    channels: usize,
    /// The axis of `filters` along which their scales may vary.
    channel_axis: usize,
    bias: Option<HostTensor>,
    /// Those of `x`, if they come at run time: one, or one for each image.
    zero_points: Option<HostTensor>,
    epilogue: Epilogue,
    rounding: Rounding,
}

impl Selector<'_> {
    /// A convolution or a matrix product, with `epilogue` in the place of its own clamp.
    pub(crate) fn linear(
        &mut self,
        op: &Op,
        inputs: &[HostTensor],
        y: &HostTensor,
        epilogue: Epilogue,
    ) -> Result {
        if y.is_empty() {
            return Ok(());
        }
        if let Op::BlockwiseMatMul(product) = *op {
            return self.blockwise(product, inputs, y, &epilogue);
        }
        let x = &inputs[0];
        let filters = &inputs[1];
        let sums = epilogue::accumulators(epilogue.ops(), y);
        let bias = inputs.get(2).filter(|bias| !bias.is_empty());
        let is_byte = |value: &HostTensor| matches!(value.dtype(), DType::I8 | DType::U8);
        let fits = match sums.quant {
            Some(_) => [x, filters, y].iter().all(|value| value.is_bytes()) && inputs.len() <= 3,
            None if sums.dtype == DType::I32 && is_byte(x) => {
                let unclamped = matches!(epilogue.ops(), [] | [EpilogueOp::Cast, ..]);
                is_byte(filters)
                    && unclamped
                    && inputs.get(3).is_none_or(|zero| zero.dtype() == x.dtype())
            }
            None => {
                inputs.len() <= 3
                    && !is_byte(y)
                    && [x, filters]
                        .iter()
                        .all(|value| value.ty.element() == sums.element())
            }
        };
        if !fits
            || sums.dtype == DType::Bool
            || bias
                .is_some_and(|bias| bias.dtype() != if is_byte(x) { DType::I32 } else { y.dtype() })
        {
            return no_kernel(&inputs.iter().chain([y]).collect::<Vec<_>>());
        }
        match op {
            _ if x.is_empty() && sums.quant.is_some() => {
                decline!("its input is empty, but its output is not")
            }
            _ if x.is_empty() => self.with_epilogue(epilogue.ops(), y, |selector, sums| {
                selector.fill(
                    &bias.map_or_else(
                        || HostTensor::number(sums.dtype(), 0.0),
                        |bias| bias.reshaped([bias.count()]),
                    )?,
                    sums,
                )
            }),
            Op::Conv(conv) => self.conv(conv, inputs, y, epilogue),
            Op::MatMul(product) => self.matmul(product, inputs, y, epilogue),
            _ => unreachable!("{} is not linear", op.name()),
        }
    }
}

impl Linear {
    fn is_integer(&self) -> bool {
        self.x.dtype().size() == 1
    }

    /// Whether each pixel is a row of a matrix, as it lies.
    fn is_matrix_product(&self) -> bool {
        let Window { rows, columns, .. } = self.window;
        [rows, columns]
            .iter()
            .all(|axis| *axis == Axis::pointwise(axis.input))
    }

    /// The products in one sum.
    fn terms(&self) -> usize {
        self.window.rows.kernel * self.window.columns.kernel * self.window.channels / self.groups
    }

    fn work(&self, y: &HostTensor) -> Work {
        Work {
            macs: y.count() as u64 * self.terms() as u64,
            integer: self.is_integer(),
        }
    }

    fn fused(&self) -> FusedEpilogue<'_> {
        FusedEpilogue::of(&self.epilogue, self.channels)
    }

    /// The same without its epilogue.
    fn bare(&self) -> Self {
        Self {
            epilogue: Epilogue::default(),
            ..self.clone()
        }
    }

    /// One, or one for each filter.
    fn weight_zero_points(&self) -> Result<&[i32]> {
        let Some(quant) = &self.filters.ty.quant else {
            return Ok(&[0]);
        };
        if quant.axis().is_some_and(|axis| axis != self.channel_axis) {
            decline!("the weights' scales are not along the output's channels");
        }
        Ok(quant.zero_points())
    }

    /// The last stage of an integer kernel, and the table that it reads, which has each channel
    /// `repeats` times.
    fn requantize(&self, y: &HostTensor, repeats: usize) -> Result<(Requantize, HostTensor)> {
        if self.fused().quantizes {
            return self.through_real(y, repeats);
        }
        let (Some(quant), true) = (&self.filters.ty.quant, y.is_bytes()) else {
            let (rescale, table) = match self.fused().factor {
                Some(factor) => (
                    Rescale::Real {
                        per_channel: factor.count() > 1,
                    },
                    factor.clone(),
                ),
                None => (Rescale::Sums, HostTensor::absent().clone()),
            };
            return Ok((
                Requantize {
                    rescale,
                    output: ByteOutput {
                        zero_point: 0,
                        min: 0,
                        max: 0,
                    },
                },
                table,
            ));
        };
        table_len(self.channels.saturating_mul(repeats * Scales::ENTRIES))?;
        let (Some(input), Some(output)) = (&self.x.ty.quant, &y.ty.quant) else {
            return no_kernel(&[&self.x, y]);
        };
        let channels = (0..self.channels * repeats).map(|n| n % self.channels);
        if input.axis().is_some() || output.axis().is_some() {
            let factor = |n: usize| input.channel(n).0 * quant.channel(n).0 / output.channel(n).0;
            return self.by_channel(y, channels.map(factor).collect());
        }
        let scales = Scales {
            input: self.x.quant()?.0,
            weights: channels.map(|n| quant.channel(n).0).collect(),
            rounding: self.rounding,
        };
        scales.requantize(y, self.fused().clamp)
    }

    /// The same from its factors, where the input or the output is quantised by channel.
    fn by_channel(&self, y: &HostTensor, mut table: Vec<f32>) -> Result<(Requantize, HostTensor)> {
        let (quant, output) = channel_output(y)?;
        if self.rounding != Rounding::HalfEven || !table.iter().all(|factor| factor.is_finite()) {
            decline!(
                "activations with a scale for each channel need ONNX's rounding, and finite ratios of scales"
            );
        }
        let channels = (0..table.len()).map(|n| quant.channel(n % self.channels));
        let Clamp { min, max } = self.fused().clamp;
        for bound in [min.min(max), max] {
            table.extend(channels.clone().map(|(step, zero_point)| {
                (bound / step)
                    .max((output.min - zero_point) as f32)
                    .min((output.max - zero_point) as f32)
            }));
        }
        table.extend(channels.map(|(_, zero_point)| zero_point as f32));
        Ok((
            Requantize {
                rescale: Rescale::HalfEvenByChannel,
                output,
            },
            HostTensor::table(&table)?,
        ))
    }

    /// The same for an epilogue that ends by quantising.
    fn through_real(&self, y: &HostTensor, repeats: usize) -> Result<(Requantize, HostTensor)> {
        let fused = self.fused();
        let (quant, output) = channel_output(y)?;
        let len = table_len(self.channels.saturating_mul(repeats))?;
        let mut table = Vec::with_capacity(4 * len);
        // A shift of minus zero changes no number.
        for (term, absent) in [(fused.factor, 1.0), (fused.shifts, -0.0)] {
            match term {
                Some(term) => table.extend(
                    term.constant
                        .as_ref()
                        .ok_or("expected a constant")?
                        .values::<f32>()?
                        .iter()
                        .cycle()
                        .take(len),
                ),
                None => table.extend(std::iter::repeat_n(absent, len)),
            }
        }
        table.extend(quant.scales().iter().cycle().take(len));
        table.extend((0..len).map(|n| quant.channel(n % self.channels).1 as f32));
        Ok((
            Requantize {
                rescale: Rescale::ThroughReal,
                output,
            },
            HostTensor::table(&table)?,
        ))
    }
}

/// The quantisation of bytes that may differ by channel, and how stored values are written to them.
fn channel_output(y: &HostTensor) -> Result<(&Quant, ByteOutput)> {
    let (Some(quant), Some(range)) = (&y.ty.quant, y.dtype().quantised_range()) else {
        return no_kernel(&[y]);
    };
    if quant
        .axis()
        .is_some_and(|axis| axis + 1 != y.shape().rank())
    {
        decline!("the output's scales are not along its channels");
    }
    Ok((
        quant,
        ByteOutput {
            zero_point: 0,
            min: *range.start(),
            max: *range.end(),
        },
    ))
}

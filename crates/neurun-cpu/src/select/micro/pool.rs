//! Pools and means of bytes on microcontrollers, and in parts.

use std::ops::Range;

use neurun_kernels::{
    Axis, ByteOutput, IntegerSum, MicroPool, MicroPoolOperands, MicroPooling, MicroRequantize,
    SumResult, UnaryOperands, Window,
};
use nncc_core::Op;
use nncc_core::op::{Clamp, FeatureLayout, PoolKind, ReduceKind};

use super::{MicroScales, Part};
use crate::select::quant::bounds;
use crate::select::reduce::sum_multiplier;
use crate::select::{HostTensor, Result, Selector};

/// So many bytes may not fit the 32 bits of their sum.
const TOO_MANY_BYTES: usize = 1 << 23;

/// One result from all the bytes along the middle of three axes.
pub(crate) struct Total {
    x: HostTensor,
    shape: [usize; 3],
    pooling: MicroPooling,
    scales: MicroScales,
    output: ByteOutput,
}

impl Total {
    /// That of a global pool, a sum or a mean, as LiteRT rounds them.
    pub(crate) fn of(op: &Op, inputs: &[HostTensor], y: &HostTensor) -> Option<Self> {
        let x = &inputs[0];
        let shape @ [_, len, _] = Self::shape(op, inputs, y)?;
        let (pooling, scales, output) = match op {
            Op::Pool(pool)
                if x.ty.element() == y.ty.element() && pool.kind != PoolKind::PaddedAverage =>
            {
                let [min, max] = bounds(y, pool.clamp).ok()?;
                (
                    pooling(pool.kind),
                    MicroScales::Unscaled,
                    ByteOutput {
                        zero_point: 0,
                        min,
                        max,
                    },
                )
            }
            Op::Reduce(reduce) => {
                let multiplier =
                    sum_multiplier(x, y, (reduce.kind != ReduceKind::Sum).then_some(len)).ok()?;
                (
                    centred_sum(x, len)?,
                    MicroScales::FixedPoint(vec![multiplier]),
                    y.byte_output(Clamp::NONE).ok()?,
                )
            }
            _ => return None,
        };
        Some(Self {
            x: x.clone(),
            shape,
            pooling,
            scales,
            output,
        })
    }

    /// The same for a float average or sum, whose input was these bytes and whose result becomes
    /// `y`, as ONNX Runtime rounds it.
    pub(crate) fn requantized(op: &Op, inputs: &[HostTensor], y: &HostTensor) -> Option<Self> {
        let x = &inputs[0];
        let shape @ [_, len, _] = Self::shape(op, inputs, y)?;
        let divisor = match op {
            Op::Pool(pool) if pool.kind == PoolKind::Max || pool.clamp != Clamp::NONE => {
                return None;
            }
            Op::Reduce(reduce) if reduce.kind == ReduceKind::Sum => 1.0,
            _ => len as f32,
        };
        let factor = x.quant().ok()?.0 / (y.quant().ok()?.0 * divisor);
        factor.is_normal().then_some(Self {
            x: x.clone(),
            shape,
            pooling: centred_sum(x, len)?,
            scales: MicroScales::HalfEven(vec![factor]),
            output: y.byte_output(Clamp::NONE).ok()?,
        })
    }

    fn shape(op: &Op, inputs: &[HostTensor], y: &HostTensor) -> Option<[usize; 3]> {
        let x = &inputs[0];
        (x.is_bytes() && y.is_bytes() && (1..TOO_MANY_BYTES).contains(&x.count())).then_some(())?;
        let dims = x.shape().dims();
        let axes = match op {
            Op::Pool(pool) if pool.layout == FeatureLayout::ChannelsLast => {
                let axes = pool.axes(x.shape()).ok()?;
                let mut axes = axes.iter();
                let is_global = axes.all(|axis| {
                    (
                        axis.kernel,
                        axis.dilation,
                        axis.before,
                        axis.after,
                        axis.output,
                    ) == (axis.input, 1, 0, 0, 1)
                });
                is_global.then_some(1..dims.len() - 1)?
            }
            Op::Reduce(reduce)
                if matches!(
                    reduce.kind,
                    ReduceKind::Sum | ReduceKind::Mean | ReduceKind::MeanOrZero
                ) =>
            {
                let mask = reduce.mask(&HostTensor::operands(inputs)).ok()?;
                let axes = mask.iter().position(|&marked| marked)?
                    ..mask.iter().rposition(|&marked| marked)? + 1;
                mask[axes.clone()]
                    .iter()
                    .all(|&marked| marked)
                    .then_some(axes)?
            }
            _ => return None,
        };
        Some(
            [&dims[..axes.start], &dims[axes.clone()], &dims[axes.end..]]
                .map(|dims| dims.iter().product()),
        )
    }
}

fn pooling(kind: PoolKind) -> MicroPooling {
    match kind {
        PoolKind::Max => MicroPooling::Max,
        _ => MicroPooling::Average { earlier: 0 },
    }
}

fn centred_sum(x: &HostTensor, len: usize) -> Option<MicroPooling> {
    Some(MicroPooling::Sum {
        offset: -x.zero_point().ok()? * len as i32,
    })
}

impl Selector<'_> {
    pub(crate) fn micro_pool(
        &mut self,
        window: Window,
        kind: PoolKind,
        [min, max]: [i32; 2],
        x: &HostTensor,
        y: &HostTensor,
    ) -> Result {
        let output = ByteOutput {
            zero_point: 0,
            min,
            max,
        };
        let (requantizer, scales) = MicroScales::Unscaled.requantizer(self.target(), y, output)?;
        let input = x.activation().ok_or("expected bytes")?;
        let kernel = MicroPool {
            window,
            input,
            pooling: pooling(kind),
            requantizer,
        };
        self.push(
            kernel,
            MicroPoolOperands {
                x,
                carried: HostTensor::absent(),
                scales: &scales,
                y,
            },
        )
        .map(drop)
    }

    pub(crate) fn total(&mut self, total: &Total, y: &HostTensor) -> Result {
        let Total {
            ref x,
            shape: [outer, len, inner],
            output,
            ..
        } = *total;
        match &total.scales {
            MicroScales::HalfEven(factors) if !self.target().is_microcontroller() => {
                let kernel = IntegerSum {
                    outer,
                    len,
                    inner,
                    tasks: self.vector_tasks(x.count(), 1).min(outer),
                    input: x.byte_input()?,
                    result: SumResult::HalfEven {
                        factor: factors[0],
                        output,
                    },
                };
                self.push(kernel, UnaryOperands { x, y }).map(drop)
            }
            _ => self.micro_total(total, &Part::whole(x), y),
        }
    }

    /// For these bytes of its input.
    pub(crate) fn total_part(
        &mut self,
        total: &Total,
        bytes: &Range<usize>,
        y: &HostTensor,
    ) -> Result {
        let [outer, _, inner] = total.shape;
        if outer > 1
            || [bytes.start, bytes.end]
                .iter()
                .any(|edge| !edge.is_multiple_of(inner))
        {
            decline!("a part must be whole pixels of one image");
        }
        let part = self.part(&total.x, bytes, y)?;
        self.micro_total(total, &part, y)
    }

    fn micro_total(&mut self, total: &Total, part: &Part, y: &HostTensor) -> Result {
        let [images, _, channels] = total.shape;
        let len = part.elements.len() / (images * channels);
        let (requantizer, scales) = match part.sums {
            Some(_) => (MicroRequantize::SUMS, HostTensor::absent().clone()),
            None => total
                .scales
                .requantizer(self.micro_target(), y, total.output)?,
        };
        let pooling = match total.pooling {
            MicroPooling::Average { .. } if part.sums.is_some() => MicroPooling::Sum { offset: 0 },
            MicroPooling::Average { .. } => MicroPooling::Average {
                earlier: part.elements.start / channels,
            },
            other => other,
        };
        let columns = Axis {
            output: 1,
            kernel: len,
            ..Axis::pointwise(len)
        };
        let kernel = MicroPool {
            window: Window {
                images,
                rows: Axis::pointwise(1),
                columns,
                channels,
            },
            input: total.x.activation().ok_or("expected bytes")?,
            pooling,
            requantizer,
        };
        let y = part.sums.as_ref().unwrap_or(y);
        self.push(
            kernel,
            MicroPoolOperands {
                x: &part.x,
                carried: &part.carried,
                scales: &scales,
                y,
            },
        )
        .map(drop)
    }
}

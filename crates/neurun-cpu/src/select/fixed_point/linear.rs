//! Convolutions and matrix products with a 16-bit input or output.
//!
//! A 16-bit operand is 256 times its high byte plus its low byte, so the products run on the 8-bit
//! kernels.

use neurun_kernels::{
    BinaryOperands, ColumnSums, JoinSums, JoinSumsOperands, MapSteps, Multiplier, StepFunction,
    StepOutput, TableOperands, WideRescale,
};
use nncc_core::op::{Clamp, Conv, Rounding};
use nncc_core::{DType, Op, Quant, TensorType};

use crate::cache::Recipe;
use crate::select::quant::{Scales, multiplier};
use crate::select::tensor::table_len;
use crate::select::{HostTensor, Result, Selector};

impl Selector<'_> {
    pub(super) fn wide_linear(&mut self, op: &Op, inputs: &[HostTensor], y: &HostTensor) -> Result {
        let x = &inputs[0];
        let weights = &inputs[1];
        let mut bare = op.clone();
        let clamp = bare.clamp_mut().map_or(Clamp::NONE, std::mem::take);
        let rank = weights.shape().rank();
        let (rounding, channel_axis) = match op {
            Op::Conv(conv) => (conv.rounding, 0),
            Op::MatMul(product) if rank > 1 => (
                product.rounding,
                rank - 1 - usize::from(product.transpose_b),
            ),
            _ => decline!("the weights are not a matrix"),
        };
        let channels = weights.shape()[channel_axis];
        let fits = |quant: &&Quant| quant.axis().is_none_or(|axis| axis == channel_axis);
        let (Some(quant), true) = (weights.ty.quant.as_ref().filter(fits), inputs.len() <= 3)
        else {
            decline!("expected quantised weights, with any scales along the output's channels")
        };
        let depth = if let Op::Conv(_) = op {
            weights.count()
        } else {
            weights.shape()[rank - 2..].iter().product()
        } / channels;
        let most = i32::MAX as usize
            / (255
                * if weights.dtype() == DType::I8 {
                    128
                } else {
                    255
                });
        if depth > most {
            decline!("its sums have over the limit of {most} terms");
        }

        let bias = inputs.get(2).filter(|bias| !bias.is_empty());
        table_len(channels.saturating_mul(Scales::ENTRIES))?;
        let scales = Scales {
            input: x.quant()?.0,
            weights: (0..channels)
                .map(|channel| quant.channel(channel).0)
                .collect(),
            rounding,
        };
        let factors: Vec<_> = scales.factors(y.quant()?.0).collect();
        let (rescale, table) = match rounding {
            Rounding::HalfAway => (WideRescale::HalfAway, HostTensor::table(&factors)?),
            Rounding::HalfEven => decline!("16-bit results are not rounded half to even"),
            Rounding::FixedPoint => {
                let multipliers = factors
                    .into_iter()
                    .map(short_multiplier)
                    .collect::<Result<Vec<_>>>()?;
                let table = multipliers
                    .iter()
                    .map(|m| m.mantissa)
                    .chain(multipliers.iter().map(|m| m.exponent));
                // The bias tells how wide LiteRT's sums are.
                let narrow = x.is_bytes() || bias.is_some_and(|bias| bias.dtype() == DType::I32);
                (
                    if narrow {
                        WideRescale::FixedPoint
                    } else {
                        WideRescale::Short
                    },
                    HostTensor::table(&table.collect::<Vec<_>>())?,
                )
            }
        };
        let is_centred = [x, weights]
            .iter()
            .all(|x| x.is_bytes() || x.is_symmetric());
        if is_centred && self.micro_wide(op, inputs, y)? {
            return Ok(());
        }
        let bias = match bias {
            Some(bias) => self.converted(bias, DType::I64)?,
            None => HostTensor::tabulate(channels, |_| 0i64)?,
        };

        let mut parts = Vec::new();
        if rescale == WideRescale::FixedPoint && weighs_columns(op, x, weights) {
            let stored = weights.stored()?;
            let sums = self.temporary(TensorType::new(DType::I32, y.shape().clone()));
            let by_taps = self.ahead(Recipe::ChannelsLast, &[weights], |selector| {
                selector.permuted(&stored, &[1, 2, 0])
            })?;
            self.push(
                ColumnSums { columns: channels },
                BinaryOperands {
                    a: x,
                    b: &by_taps,
                    y: &sums,
                },
            )?;
            parts.push(sums);
        } else {
            let left = self.bytes_of(x)?;
            let right = self.bytes_of(weights)?;
            for (a, b) in right.iter().flat_map(|b| left.iter().map(move |a| (a, b))) {
                parts.push(self.apply(&bare, &[a.clone(), b.clone()], DType::I32)?);
            }
        }
        let kernel = JoinSums {
            channels,
            rescale,
            output: y.step_output(clamp)?,
        };
        let [low, high_input, high_weights, high_both] =
            [0, 1, 2, 3].map(|n| HostTensor::optional(parts.get(n)));
        self.push(
            kernel,
            JoinSumsOperands {
                bias: &bias,
                scales: &table,
                low,
                high_input,
                high_weights,
                high_both,
                y,
            },
        )
        .map(drop)
    }

    /// An 8-bit operand itself, or else its unsigned low byte and its signed high one.
    fn bytes_of(&mut self, x: &HostTensor) -> Result<Vec<HostTensor>> {
        if x.is_bytes() {
            return Ok(vec![x.clone()]);
        } else if !x.is_symmetric() {
            decline!(
                "expected 8 bits, or int16 with a zero point of 0, found {}",
                x.ty
            );
        }
        let high = self.ahead(Recipe::HighBytes, &[x], |selector| {
            let high = selector.temporary(TensorType::new(DType::I8, x.shape().clone()));
            let output = StepOutput {
                element_bytes: 1,
                zero_point: 0,
                min: -128,
                max: 127,
            };
            let kernel = MapSteps {
                input: x.stored()?.step_input()?,
                function: StepFunction::HighByte,
                output,
            };
            selector.push(
                kernel,
                TableOperands {
                    x,
                    table: HostTensor::absent(),
                    y: &high,
                },
            )?;
            Ok(high)
        })?;
        Ok(vec![self.converted(x, DType::U8)?, high])
    }
}

/// Whether it is a depthwise convolution of int16 by int16 whose filter spans the whole input, as
/// in SVDF.
fn weighs_columns(op: &Op, x: &HostTensor, weights: &HostTensor) -> bool {
    let (Op::Conv(conv), &[_, taps, channels]) = (op, x.shape().dims()) else {
        return false;
    };
    let is_plain = *conv
        == Conv {
            clamp: conv.clamp,
            ..Conv::default()
        }
        && weights.shape().dims() == [channels, taps, 1];
    is_plain && x.is_symmetric() && weights.is_symmetric()
}

/// A multiplier that may be cut to 16 bits.
pub(super) fn short_multiplier(factor: f64) -> Result<Multiplier> {
    match multiplier(factor)? {
        short @ Multiplier { exponent: ..15, .. } => Ok(short),
        _ => decline!("the ratio of scales, {factor}, is out of range"),
    }
}

//! A float convolution or matrix product whose two factors are dequantised bytes.

use coco_ir::{Code, InstrId, ObjectId};
use nncc_core::op::{ConvTranspose, MatMul, Rounding};
use nncc_core::{ElementType, Op, Quant, Result, Shape, Tensor};

use super::{dequantized, is_bytes};
use crate::edit::insert;
use crate::pattern::{Call, Term};

/// How many reshapes and transpositions may lie between an operand and its dequantisation.
const MAX_MOVES: usize = 4;

/// The largest difference between a byte and its zero point.
const MAX_BYTE: i64 = 255;

pub(super) struct Product {
    /// With ONNX's rounding.
    pub(super) op: Op,
    /// Those of the float operator.
    inputs: Vec<ObjectId>,
    factors: [Factor; 2],
    /// The axis of the weights that runs over the output's channels, if there is one.
    axis: Option<usize>,
    /// The real value of one step of a sum: for each channel, or for all.
    pub(super) units: Vec<f32>,
}

impl Product {
    /// Each sum must have one unit. So the input's scales may differ only between the channels of a
    /// depthwise convolution.
    pub(super) fn of(call: Call<'_>) -> Option<Self> {
        let mut op = call.op.clone();
        let filter = call.input(1)?.object();
        let rank = filter.shape().map(Shape::rank);
        let (rounding, axis) = match &mut op {
            Op::Conv(conv) | Op::ConvTranspose(ConvTranspose { conv, .. }) => (
                &mut conv.rounding,
                Some(filter.layout().map_or(0, |layout| layout.axes().n)),
            ),
            Op::MatMul(MatMul {
                rounding,
                transpose_b,
                ..
            }) => (
                rounding,
                rank.filter(|&rank| rank == 2)
                    .map(|_| usize::from(!*transpose_b)),
            ),
            _ => return None,
        };
        *rounding = Rounding::HalfEven;
        let factors = [Factor::of(call.input(0)?)?, Factor::of(call.input(1)?)?];
        let [input, weights] = factors.each_ref().map(|factor| &factor.quant);
        // The gaps between the taps of a transposed filter are filled with one zero point.
        let mixed = matches!(op, Op::ConvTranspose(_)) && one_zero_point(weights).is_none();
        if mixed || (weights.axis().is_some() && weights.axis() != axis) {
            return None;
        }
        let count = input.scales().len().max(weights.scales().len());
        let mut product = Self {
            op,
            inputs: call.inputs.to_vec(),
            axis,
            units: Vec::new(),
            factors,
        };
        let [input, weights] = product.factors.each_ref().map(|factor| &factor.quant);
        if input.axis().is_some() {
            let is_depthwise = input.axis() == product.channel_axis(call.output.code)
                && product.channels(call.output.code) == Some(input.scales().len())
                && filter.shape()?[filter
                    .layout()
                    .map_or(rank? - 1, |layout| layout.axes().channel)]
                    == 1;
            (is_depthwise && product.has_constant_weights(call.output.code)).then_some(())?;
        }
        product.units = (0..count)
            .map(|n| input.channel(n).0 * weights.channel(n).0)
            .collect();
        Some(product)
    }

    pub(super) fn channels(&self, code: &Code) -> Option<usize> {
        Some(code.module[self.inputs[1]].shape()?[self.axis?])
    }

    /// Of the input and the output, if it is a convolution along one or two axes.
    pub(super) fn channel_axis(&self, code: &Code) -> Option<usize> {
        let Op::Conv(conv) = &self.op else {
            return None;
        };
        let rank = code.module[self.inputs[1]].shape()?.rank();
        (rank <= 4).then(|| conv.layout.channel_axis(rank))
    }

    pub(super) fn has_constant_weights(&self, code: &Code) -> bool {
        code.value(self.factors[1].bytes).is_some()
    }

    /// Whether no input can take a sum past the range of `i32`.
    pub(super) fn sums_fit(&self, code: &Code, bias: Option<&Tensor>) -> bool {
        let axis = self.axis;
        let biases = bias
            .and_then(|bias| bias.integers().ok())
            .unwrap_or_default();
        let largest_bias = biases.iter().map(|bias| bias.abs()).max().unwrap_or(0);
        let fits = |bias: i64, weights: i64| bias.abs() + MAX_BYTE * weights <= i32::MAX.into();
        // A product of two computed tensors has no bias, and its length may be open.
        let Some(shape) = code.module[self.inputs[1]]
            .shape()
            .filter(|shape| shape.count() > 0)
        else {
            return true;
        };
        let terms = match (axis, &self.op) {
            (Some(axis), _) => shape.count() / shape[axis],
            (None, Op::MatMul(product)) if shape.rank() > 1 => {
                shape[shape.rank() - 2 + usize::from(product.transpose_b)]
            }
            _ => shape.count(),
        };
        if fits(largest_bias, terms as i64 * MAX_BYTE) {
            return true;
        }

        // Real weights are mostly far from their limits, so a long sum may fit all the same.
        let weights = &self.factors[1];
        let stored = code
            .value(weights.bytes)
            .and_then(|value| value.integers().ok());
        let (Some(stored), Some(axis), true) = (stored, axis, weights.moves.is_empty()) else {
            return false;
        };
        let [_, channels, inner] = shape.around(axis);
        let mut magnitudes = vec![0; channels];
        for (n, weight) in stored.into_iter().enumerate() {
            let channel = n / inner % channels;
            magnitudes[channel] += (weight - i64::from(weights.quant.channel(channel).1)).abs();
        }
        magnitudes
            .into_iter()
            .enumerate()
            .all(|(n, sum)| fits(biases.get(n).copied().unwrap_or(0), sum))
    }

    /// Moves the bytes as the floats were moved, just before `at`, and returns the two factors.
    pub(super) fn write_factors(&self, code: &mut Code, at: InstrId) -> Result<Vec<ObjectId>> {
        let mut written = Vec::new();
        for (&input, factor) in self.inputs.iter().zip(&self.factors) {
            let mut bytes = factor.bytes;
            let dtype = code.module[bytes].dtype();
            let element = |quant: &Quant| ElementType {
                dtype,
                quant: Some(quant.clone()),
            };
            for (instr, quant) in &factor.moves {
                let op = code.module[*instr]
                    .op()
                    .cloned()
                    .expect("moves are operators");
                let mut inputs = code.module[*instr].inputs().to_vec();
                inputs[0] = bytes;
                bytes = insert(code, at, op, &inputs, element(quant))?;
            }
            if let Some(layout) = code.module[input].layout().cloned() {
                let labelled = code.module[bytes].clone().with_layout(layout);
                bytes = code.module.add_object(labelled.bag(), labelled);
            }
            written.push(bytes);
        }
        Ok(written)
    }
}

/// The zero point that all channels share.
fn one_zero_point(quant: &Quant) -> Option<i32> {
    let [least, most] = quant.zero_point_range();
    (least == most).then_some(least)
}

/// A float operand, as bytes.
struct Factor {
    bytes: ObjectId,
    /// What rearranges them after they are dequantised, in order, each with the quantisation that
    /// it leaves.
    moves: Vec<(InstrId, Quant)>,
    quant: Quant,
}

impl Factor {
    fn of(mut term: Term<'_>) -> Option<Self> {
        let mut calls = Vec::new();
        while calls.len() < MAX_MOVES
            && let Some(call) = term
                .call()
                .filter(|call| matches!(call.op, Op::Transpose | Op::Reshape(_)))
        {
            calls.push(call);
            term = call.input(0)?;
        }
        let bytes = dequantized(term).filter(|&bytes| is_bytes(bytes))?;
        let mut quant = bytes.object().quant()?.clone();
        let mut moves = Vec::new();
        for &call in calls.iter().rev() {
            if let Some(axis) = quant.axis() {
                quant = quant.along(moved_axis(call, axis)?);
            }
            moves.push((call.instr, quant.clone()));
        }
        Some(Self {
            bytes: bytes.id,
            moves,
            quant,
        })
    }
}

/// The axis of the output that steps as `axis` of the input does.
fn moved_axis(call: Call<'_>, axis: usize) -> Option<usize> {
    let view = call
        .output
        .code
        .with_operands(call.op, call.inputs, |operands| call.op.view(operands))
        .ok()???;
    let x = call.input(0)?.object().shape()?;
    view.dims
        .iter()
        .zip(&view.strides)
        .position(|step| step == (&x[axis], &x.strides()[axis]))
}

//! Layer quantisation.

use coco_ir::{Code, InstrId, ObjectId};
use nncc_core::op::{BinaryKind, Clamp, ConvTranspose, MatMul, Rounding};
use nncc_core::{DType, ElementType, Op, Quant, Shape, Tensor, TensorType};

use super::{byte_scale, dequantized, is_bytes, quantizes};
use crate::edit::{insert, replace};
use crate::pattern::{Call, Term, either};
use crate::{Error, Pass, Result};

/// How many reshapes and transpositions may lie between an operand and its dequantisation.
const MAX_MOVES: usize = 4;

/// The relative error up to which a bias's scale is taken for the product of the other two.
const SAME_SCALE: f64 = 1e-5;

/// The share of an output step by which a float bias may move when it is rounded to the unit of the
/// sums.
const MAX_BIAS_ERROR: f64 = 1.0 / 32.0;

/// The largest difference between a byte and its zero point.
const MAX_BYTE: i64 = 255;

/// Turns a float convolution or matrix product of dequantised bytes, whose result is quantised at
/// once, into the integer operator, as ONNX Runtime does. A layer stays in floats if its sums could
/// overflow, or if its bias cannot be had in their unit.
///
/// It comes after [`EarlyFolding`](crate::EarlyFolding) and
/// [`ActivationFolding`](crate::ActivationFolding).
pub struct LayerQuantization;

impl Pass for LayerQuantization {
    fn name(&self) -> &str {
        "layer quantization"
    }

    fn run(&self, code: &mut Code) -> Result<()> {
        for instr in code.module.all_instrs() {
            if let Some(layer) = Call::at(code, instr).and_then(Layer::before) {
                layer
                    .write(code, instr)
                    .map_err(|cause| Error::at(&code.module, instr, cause))?;
            }
        }
        Ok(())
    }
}

struct Layer {
    op: Op,
    /// Those of the float operator.
    inputs: Vec<ObjectId>,
    factors: [Factor; 2],
    bias: Option<Tensor>,
}

impl Layer {
    fn before(quantize: Call<'_>) -> Option<Self> {
        let y = quantizes(quantize).filter(|y| y.is_private())?;
        let (call, bias, clamp) =
            with_addend(y).or_else(|| Some((y.call()?, y.call()?.input(2), Clamp::NONE)))?;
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
        // Bounds that are whole steps round to the same bytes by any rule.
        let step = byte_scale(quantize.output)?;
        let Clamp { min, max } = op.clamp_mut()?.then(clamp);
        let [min, max] = [min, max].map(|bound| (bound / step).round_ties_even() * step);
        *op.clamp_mut()? = Clamp { min, max };

        let factors = [Factor::of(call.input(0)?)?, Factor::of(call.input(1)?)?];
        let (scale, _) = factors[0].quant.uniform()?;
        let weights = &factors[1].quant;
        // The gaps between the taps of a transposed filter are filled with one zero point.
        let mixed = matches!(op, Op::ConvTranspose(_))
            && weights
                .zero_points()
                .windows(2)
                .any(|pair| pair[0] != pair[1]);
        if mixed || (weights.axis().is_some() && weights.axis() != axis) {
            return None;
        }
        let bias =
            match bias.filter(|bias| bias.object().shape().is_none_or(|shape| shape.count() > 0)) {
                Some(bias) => Some(integer_bias(
                    bias,
                    [scale, step],
                    weights,
                    filter.shape()?[axis?],
                )?),
                None => None,
            };
        let fits = sums_fit(call, axis, &factors, bias.as_ref());
        fits.then(|| Self {
            op,
            inputs: call.inputs.to_vec(),
            factors,
            bias,
        })
    }

    fn write(mut self, code: &mut Code, quantize: InstrId) -> nncc_core::Result<()> {
        for (input, factor) in self.inputs.iter_mut().zip(self.factors) {
            let mut bytes = factor.bytes;
            for (instr, quant) in factor.moves {
                let op = code.module[instr].op().cloned();
                let mut inputs = code.module[instr].inputs().to_vec();
                inputs[0] = bytes;
                let element = ElementType {
                    dtype: code.module[bytes].dtype(),
                    quant: Some(quant),
                };
                bytes = insert(
                    code,
                    quantize,
                    op.expect("moves are operators"),
                    &inputs,
                    element,
                )?;
            }
            if let Some(layout) = code.module[*input].layout().cloned() {
                let labelled = code.module[bytes].clone().with_layout(layout);
                bytes = code.module.add_object(labelled.bag(), labelled);
            }
            *input = bytes;
        }
        if let Some(bias) = self.bias {
            self.inputs
                .splice(2..self.inputs.len().min(3), [code.add_constant("", bias)]);
        }
        replace(code, quantize, self.op, &self.inputs);
        Ok(())
    }
}

/// A matrix product, the vector that `y` adds to it, and the clamp on the sum.
fn with_addend(y: Term<'_>) -> Option<(Call<'_>, Option<Term<'_>>, Clamp)> {
    let (binary, pair) = y
        .call()?
        .float_pair()
        .filter(|(binary, _)| binary.kind == BinaryKind::Add)?;
    either(pair, |product, bias| {
        let call = product
            .call()
            .filter(|call| product.is_private() && call.inputs.len() == 2)?;
        let is_vector = bias
            .object()
            .shape()
            .is_some_and(|shape| shape.rank() == 1 && shape[0] > 0);
        matches!(call.op, Op::MatMul(MatMul { clamp: Clamp::NONE, .. }) if is_vector).then_some((
            call,
            Some(bias),
            binary.clamp,
        ))
    })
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

/// Whether no input can take a sum past the range of `i32`. The weights have their channels along
/// `axis`.
fn sums_fit(
    layer: Call<'_>,
    axis: Option<usize>,
    factors: &[Factor; 2],
    bias: Option<&Tensor>,
) -> bool {
    let code = layer.output.code;
    let biases = bias
        .and_then(|bias| bias.integers().ok())
        .unwrap_or_default();
    let largest_bias = biases.iter().map(|bias| bias.abs()).max().unwrap_or(0);
    let fits = |bias: i64, weights: i64| bias.abs() + MAX_BYTE * weights <= i32::MAX.into();
    // A product of two computed tensors has no bias, and its length may be open.
    let Some(shape) = code.module[layer.inputs[1]]
        .shape()
        .filter(|shape| shape.count() > 0)
    else {
        return true;
    };
    let terms = match (axis, layer.op) {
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
    let weights = &factors[1];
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

/// A constant bias in units of the input's `scale` times the weights', for an output of this
/// `step`.
fn integer_bias(
    bias: Term<'_>,
    [scale, step]: [f32; 2],
    weights: &Quant,
    channels: usize,
) -> Option<Tensor> {
    let stored = dequantized(bias).unwrap_or(bias);
    let value = stored
        .code
        .value(stored.id)
        .filter(|value| value.shape().count() == channels)?;
    let units: Vec<_> = weights
        .scales()
        .iter()
        .map(|weight| scale * weight)
        .collect();
    let convert = |(n, (number, &unit)): (usize, (f64, &f32))| {
        let steps = match value.ty().quant.as_ref().map(|quant| quant.channel(n)) {
            Some((own, zero))
                if (f64::from(own) - f64::from(unit)).abs() <= SAME_SCALE * f64::from(unit) =>
            {
                number - f64::from(zero)
            }
            Some(_) => return None,
            None => {
                let steps = f64::from((number as f32 / unit).round_ties_even());
                let error = (steps * f64::from(unit) - number).abs();
                (error <= MAX_BIAS_ERROR * f64::from(step)).then_some(steps)?
            }
        };
        (steps.abs() <= f64::from(i32::MAX)).then_some(steps as i32)
    };
    let steps = value
        .numbers()
        .into_iter()
        .zip(units.iter().cycle())
        .enumerate()
        .map(convert)
        .collect::<Option<Vec<_>>>()?;
    let quant = Some(Quant::per_axis(0, &units, &vec![0; units.len()]).ok()?);
    Tensor::vector(&steps)
        .ok()?
        .with_type(TensorType {
            dtype: DType::I32,
            quant,
            shape: Shape::new([channels]).ok()?,
        })
        .ok()
}

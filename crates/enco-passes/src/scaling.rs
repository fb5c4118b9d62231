//! Scale folding.

use bytemuck::cast_slice_mut;
use coco_ir::{Code, InstrId, ObjectId};
use nncc_core::exact::is_coarse;
use nncc_core::op::{BinaryKind, Clamp, ConvTranspose};
use nncc_core::{Buffer, Op, Tensor};

use crate::edit::replace;
use crate::exactness::{Sensitivities, Sensitivity};
use crate::pattern::{Call, Term, either};
use crate::ranks::Ranks;
use crate::{Error, Pass, Result};

/// A larger factor is a mask rather than a scale, and could overflow weights whose sum it would
/// not.
const MAX_SCALE: f64 = 1e15;

/// A larger term takes so many bits from a sum that the model may mean to round by it.
const MAX_SHIFT: f64 = 1024.0;

/// Folds batch normalisation, and arithmetic with one constant per channel, into the weights and
/// the bias of the float convolution, matrix product or `Affine` before it. Weights that something
/// else reads too are not copied, so then only additions fold.
///
/// Folding moves the roundings. So it stops where the last bit counts, as in front of a floor or a
/// cast.
///
/// It comes after [`KernelLayoutConversion`](crate::KernelLayoutConversion).
pub struct ScaleFolding;

impl Pass for ScaleFolding {
    fn name(&self) -> &str {
        "scale folding"
    }

    fn run(&self, code: &mut Code) -> Result<()> {
        let ranks = Ranks::of(code);
        let sensitivities = Sensitivities::of(code);
        for instr in code.module.all_instrs() {
            let Some(mut layer) = Call::at(code, instr).and_then(|call| Layer::of(call, &ranks))
            else {
                continue;
            };
            while layer.absorb_next(code, &sensitivities).is_some() {}
            if layer.last != instr {
                layer
                    .write(code)
                    .map_err(|cause| Error::at(&code.module, instr, cause))?;
            }
        }
        Ok(())
    }
}

/// An operator that is linear in its weights, and what has been taken into it so far.
struct Layer {
    op: Op,
    inputs: Vec<ObjectId>,
    weights: Tensor,
    owns_weights: bool,
    /// The axis of the weights that has the channels.
    weight_axis: usize,
    /// The same for the output.
    axis: i64,
    rank: Option<usize>,
    /// The factor on each channel's weights, and its bias.
    channels: Vec<[f64; 2]>,
    /// The last instruction whose work it does.
    last: InstrId,
}

impl Layer {
    fn of(call: Call<'_>, ranks: &Ranks) -> Option<Self> {
        let code = call.output.code;
        let filter = call.input(1)?;
        let depth = filter.object().shape()?.rank();
        let (axis, weight_axis) = match call.op {
            Op::Conv(conv) | Op::ConvTranspose(ConvTranspose { conv, .. }) if depth >= 3 => {
                (conv.layout.channel_axis(depth) as i64, 0)
            }
            Op::MatMul(product) if depth >= 2 => (-1, depth - 1 - usize::from(product.transpose_b)),
            Op::Affine(axis) if depth == 1 => (*axis, 0),
            _ => return None,
        };
        let floats = call.input(0)?.is_float() && filter.is_float() && call.output.is_float();
        let weights = code
            .value(filter.id)
            .filter(|weights| floats && weights.shape().count() > 0)?
            .into_owned();
        let count = weights.shape()[weight_axis];
        let mut bias = call.input(2).map_or(Some(Vec::new()), floats_of)?;
        if bias.is_empty() {
            bias = vec![0.0; count];
        }
        (bias.len() == count).then(|| Self {
            op: call.op.clone(),
            inputs: call.inputs.to_vec(),
            weights,
            owns_weights: filter.is_private() || matches!(call.op, Op::Affine(_)),
            weight_axis,
            axis,
            rank: ranks.get(&code.module, call.output.id),
            channels: bias.into_iter().map(|bias| [1.0, bias]).collect(),
            last: call.instr,
        })
    }

    fn absorb_next(&mut self, code: &Code, sensitivities: &Sensitivities) -> Option<()> {
        let y = Call::at(code, self.last)?.output;
        let unclamped = self
            .op
            .clamp_mut()
            .is_none_or(|clamp| *clamp == Clamp::NONE);
        let next = code
            .module
            .bag_of(y.id)
            .reads()
            .next()
            .filter(|_| y.is_private() && unclamped)?;
        let next = Call::at(code, next)?;
        let (steps, clamp) = self.steps(next, y)?;
        let may_round = match sensitivities.get(code, next.output.id) {
            Sensitivity::None => true,
            Sensitivity::IfExact => !self.has_coarse_filter(),
            Sensitivity::Always => false,
        };
        // Batch normalisation's terms are statistics, however large.
        let is_large = |&[_, shift]: &[f64; 2]| shift.abs() > MAX_SHIFT;
        let rounds_on_purpose =
            matches!(next.op, Op::Binary(_)) && steps.iter().chain(&self.channels).any(is_large);
        if !may_round || rounds_on_purpose {
            return None;
        }
        let apply = |(&[scale, bias], [factor, shift]): (&[f64; 2], [f64; 2])| {
            let scale = scale * factor;
            let bias = bias * factor + shift;
            let sane = scale.abs() <= MAX_SCALE && (bias as f32).is_finite();
            (sane && (self.owns_weights || scale == 1.0)).then_some([scale, bias])
        };
        let channels = self
            .channels
            .iter()
            .zip(steps.into_iter().cycle())
            .map(apply)
            .collect::<Option<_>>()?;
        if clamp != Clamp::NONE {
            *self.op.clamp_mut()? = clamp;
        }
        self.channels = channels;
        self.last = next.instr;
        Some(())
    }

    /// Whether the sums of some channel may be exact.
    fn has_coarse_filter(&self) -> bool {
        let [outer, channels, inner] = self.weights.shape().around(self.weight_axis);
        let weights = self.weights.values::<f32>().unwrap_or_default();
        (0..channels).any(|channel| {
            let runs = (0..outer).map(|n| &weights[(n * channels + channel) * inner..][..inner]);
            is_coarse(runs.flatten().copied())
        })
    }

    /// What `call` multiplies `y` by and then adds, for all channels or for each, and its clamp.
    fn steps(&self, call: Call<'_>, y: Term<'_>) -> Option<(Vec<[f64; 2]>, Clamp)> {
        if let Op::Affine(axis) = *call.op {
            let [scales, shifts] = [floats_of(call.input(1)?)?, floats_of(call.input(2)?)?];
            let fits = call.input(0)?.is(y)
                && self.is_axis(axis)
                && [scales.len(), shifts.len()] == [self.channels.len(); 2];
            return fits.then(|| {
                (
                    scales.into_iter().zip(shifts).map(Into::into).collect(),
                    Clamp::NONE,
                )
            });
        }
        let (binary, pair) = call.float_pair()?;
        let constant = either(pair, |a, b| a.is(y).then_some(b))
            .filter(|&constant| self.is_per_channel(constant))?;
        let step = |number: f64| match (binary.kind, pair[0].is(y)) {
            (BinaryKind::Add, _) => Some([1.0, number]),
            (BinaryKind::Mul, _) => Some([number, 0.0]),
            (BinaryKind::Sub, true) => Some([1.0, -number]),
            (BinaryKind::Sub, false) => Some([-1.0, number]),
            (BinaryKind::Div, true) => Some([1.0 / number, 0.0]),
            _ => None,
        };
        Some((
            floats_of(constant)?
                .into_iter()
                .map(step)
                .collect::<Option<_>>()?,
            binary.clamp,
        ))
    }

    fn is_axis(&self, axis: i64) -> bool {
        axis == self.axis
            || self
                .rank
                .is_some_and(|rank| axis.abs_diff(self.axis) == rank as u64)
    }

    /// Whether `term` varies along no other axis, and leaves the output's shape as it is.
    fn is_per_channel(&self, term: Term<'_>) -> bool {
        term.object().shape().is_some_and(|shape| {
            let fits = |(n, &length): (usize, &usize)| {
                length == 1
                    || (length == self.channels.len()
                        && self.is_axis(n as i64 - shape.rank() as i64))
            };
            shape.rank() <= self.rank.unwrap_or(1) && shape.iter().enumerate().all(fits)
        })
    }

    fn write(mut self, code: &mut Code) -> nncc_core::Result<()> {
        let scales: Vec<_> = self.channels.iter().map(|&[scale, _]| scale).collect();
        let bias: Vec<_> = self.channels.iter().map(|&[_, bias]| bias as f32).collect();
        if scales.iter().any(|&scale| scale != 1.0) {
            let name = code.module[self.inputs[1]].name().to_owned();
            self.inputs[1] =
                code.add_constant(&name, scaled(&self.weights, self.weight_axis, &scales)?);
        }
        let name = self
            .inputs
            .get(2)
            .map_or("", |&bias| code.module[bias].name())
            .to_owned();
        self.inputs.splice(
            2..self.inputs.len().min(3),
            [code.add_constant(&name, Tensor::vector(&bias)?)],
        );
        replace(code, self.last, self.op, &self.inputs);
        Ok(())
    }
}

fn floats_of(term: Term<'_>) -> Option<Vec<f64>> {
    term.code
        .value(term.id)
        .filter(|_| term.is_float())
        .map(|value| value.numbers())
}

fn scaled(weights: &Tensor, axis: usize, scales: &[f64]) -> nncc_core::Result<Tensor> {
    let product = |weight: f32, scale: f64| (f64::from(weight) * scale) as f32;
    let [_, _, inner] = weights.shape().around(axis);
    let mut bytes = Buffer::zeroed(weights.bytes().len())?;
    let runs = cast_slice_mut::<u8, f32>(&mut bytes)
        .chunks_exact_mut(inner)
        .zip(weights.values()?.chunks_exact(inner));
    for ((to, from), &scale) in runs.zip(scales.iter().cycle()) {
        to.iter_mut()
            .zip(from)
            .for_each(|(to, &from)| *to = product(from, scale));
    }
    Tensor::new(weights.ty().clone(), bytes.into())
}

//! Layer quantisation.

use coco_ir::{Code, InstrId};
use nncc_core::op::{BinaryKind, Clamp, MatMul, Rounding};
use nncc_core::{DType, Op, Quant, Shape, Tensor, TensorType};

use super::product::Product;
use super::{dequantized, is_bytes, is_usable_step};
use crate::edit::replace;
use crate::pattern::{Call, Term, either};
use crate::{Error, Pass, Result};

/// The relative error up to which a bias's scale is taken for the product of the other two.
const SAME_SCALE: f64 = 1e-5;

/// The share of an output step by which a float bias may move when it is rounded to the unit of the
/// sums.
const MAX_BIAS_ERROR: f64 = 1.0 / 32.0;

/// Turns a float convolution or matrix product of dequantised bytes, whose result is quantised at
/// once, into the integer operator, as ONNX Runtime does. It leaves a layer whose sums could
/// overflow, or whose bias cannot be had in their unit.
///
/// A convolution's output may have a scale for each channel, and so may a depthwise one's input.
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
    product: Product,
    bias: Option<Tensor>,
}

impl Layer {
    fn before(quantize: Call<'_>) -> Option<Self> {
        let code = quantize.output.code;
        (*quantize.op == Op::Requantize(Rounding::HalfEven) && is_bytes(quantize.output))
            .then_some(())?;
        let y = quantize
            .input(0)
            .filter(|y| y.is_float() && y.is_private())?;
        let output = quantize.output.object().quant()?;
        output
            .scales()
            .iter()
            .all(|&step| is_usable_step(step))
            .then_some(())?;
        let (call, bias, clamp) =
            with_addend(y).or_else(|| Some((y.call()?, y.call()?.input(2), Clamp::NONE)))?;
        let mut product = Product::of(call)?;
        let mut clamp = product.op.clamp_mut()?.then(clamp);
        if let Some((step, _)) = output.uniform() {
            // Bounds that are whole steps round to the same bytes by any rule.
            let [min, max] =
                [clamp.min, clamp.max].map(|bound| (bound / step).round_ties_even() * step);
            clamp = Clamp { min, max };
        } else if output.axis() != product.channel_axis(code) {
            return None;
        }
        let units = product
            .units
            .iter()
            .cycle()
            .take(product.units.len().max(output.scales().len()));
        units
            .enumerate()
            .all(|(n, unit)| (unit / output.channel(n).0).is_finite())
            .then_some(())?;
        *product.op.clamp_mut()? = clamp;
        let bias =
            match bias.filter(|bias| bias.object().shape().is_none_or(|shape| shape.count() > 0)) {
                Some(bias) => Some(integer_bias(
                    bias,
                    &product.units,
                    output,
                    product.channels(code)?,
                )?),
                None => None,
            };
        product
            .sums_fit(code, bias.as_ref())
            .then_some(Self { product, bias })
    }

    fn write(self, code: &mut Code, quantize: InstrId) -> nncc_core::Result<()> {
        let mut inputs = self.product.write_factors(code, quantize)?;
        inputs.extend(self.bias.map(|bias| code.add_constant("", bias)));
        replace(code, quantize, self.product.op, &inputs);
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

/// A constant bias in the units of the sums.
fn integer_bias(bias: Term<'_>, units: &[f32], output: &Quant, channels: usize) -> Option<Tensor> {
    let stored = dequantized(bias).unwrap_or(bias);
    let value = stored
        .code
        .value(stored.id)
        .filter(|value| value.shape().count() == channels)?;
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
                (error <= MAX_BIAS_ERROR * f64::from(output.channel(n).0)).then_some(steps)?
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
    let quant = Some(Quant::per_axis(0, units, &vec![0; units.len()]).ok()?);
    Tensor::vector(&steps)
        .ok()?
        .with_type(TensorType {
            dtype: DType::I32,
            quant,
            shape: Shape::new([channels]).ok()?,
        })
        .ok()
}

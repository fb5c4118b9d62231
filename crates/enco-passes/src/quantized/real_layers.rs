//! Integer sums for layers with real results.

use coco_ir::{Code, InstrId, ObjectId};
use nncc_core::op::{Binary, BinaryKind, Clamp, Reshape};
use nncc_core::{DType, Op, Tensor};

use super::product::Product;
use crate::edit::{insert, replace};
use crate::pattern::Call;
use crate::{Error, Pass, Result};

/// Where a float convolution or matrix product has dequantised bytes for its input and its constant
/// weights, sums the products of the bytes exactly. The sums are then scaled, and the bias is added,
/// in f32. Quantisers that treat only the inputs of layers leave such layers.
///
/// It takes what [`LayerQuantization`](crate::LayerQuantization) has left.
pub struct RealLayerQuantization;

impl Pass for RealLayerQuantization {
    fn name(&self) -> &str {
        "real layer quantization"
    }

    fn run(&self, code: &mut Code) -> Result<()> {
        for instr in code.module.all_instrs() {
            if let Some(layer) = Call::at(code, instr).and_then(Layer::of) {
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
    clamp: Clamp,
    bias: Option<ObjectId>,
    /// The shape in which a number for each channel broadcasts against the output.
    dims: Vec<usize>,
}

impl Layer {
    fn of(call: Call<'_>) -> Option<Self> {
        let code = call.output.code;
        (matches!(call.op, Op::Conv(_) | Op::MatMul(_)) && call.output.is_float()).then_some(())?;
        let mut product = Product::of(call)?;
        let channels = product.channels(code)?;
        let mut bias = call.input(2);
        match bias.map_or(0, |bias| {
            bias.object()
                .shape()
                .map_or(usize::MAX, |shape| shape.count())
        }) {
            0 => bias = None,
            count if count == channels => {}
            _ => return None,
        }
        let rank = call.input(1)?.object().shape()?.rank();
        let later_axes = match call.op {
            Op::Conv(conv) => rank - 1 - conv.layout.channel_axis(rank),
            _ => 0,
        };
        let suits = product.has_constant_weights(code)
            && product.units.iter().all(|unit| unit.is_normal())
            && product.sums_fit(code, None);
        let clamp = std::mem::take(product.op.clamp_mut()?);
        suits.then(|| Self {
            product,
            clamp,
            bias: bias.map(|bias| bias.id),
            dims: [vec![channels], vec![1; later_axes]].concat(),
        })
    }

    fn write(self, code: &mut Code, at: InstrId) -> nncc_core::Result<()> {
        let Self {
            product,
            clamp,
            bias,
            dims,
        } = self;
        let units: Vec<_> = product
            .units
            .iter()
            .copied()
            .cycle()
            .take(dims[0])
            .collect();
        let factors = product.write_factors(code, at)?;
        let sums = insert(code, at, product.op, &factors, DType::I32.into())?;
        let mut operands = [
            insert(code, at, Op::Cast, &[sums], DType::F32.into())?,
            code.add_constant("", Tensor::from_slice(&dims, &units)?),
        ];
        let mut kind = BinaryKind::Mul;
        if let Some(bias) = bias {
            let lengths: Vec<_> = dims.iter().map(|&len| len as i64).collect();
            let lengths = code.add_constant("", Tensor::vector(&lengths)?);
            operands = [
                insert(
                    code,
                    at,
                    Op::Binary(kind.into()),
                    &operands,
                    DType::F32.into(),
                )?,
                insert(
                    code,
                    at,
                    Op::Reshape(Reshape::To),
                    &[bias, lengths],
                    DType::F32.into(),
                )?,
            ];
            kind = BinaryKind::Add;
        }
        // The layer's own name stays with its last part, and with its sums.
        for part in [operands[0], operands[1]] {
            if let Some(instr) = code.module.bag_of(part).producer() {
                code.module.names_mut(instr).clear();
            }
        }
        replace(code, at, Op::Binary(Binary { kind, clamp }), &operands);
        Ok(())
    }
}

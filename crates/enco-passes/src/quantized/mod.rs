//! Models that spell quantisation out, with float operators between dequantising and quantising
//! ones.

mod layers;
mod movement;
mod ports;
mod product;
mod readers;
mod real_layers;
mod sums;

use coco_ir::Code;
use nncc_core::op::Rounding;
use nncc_core::{DType, Op, Tensor, TensorType};

pub use self::layers::LayerQuantization;
pub use self::movement::MovementQuantization;
pub use self::ports::PortQuantization;
pub use self::readers::DequantizationCloning;
pub use self::real_layers::RealLayerQuantization;
pub use self::sums::SumQuantization;
use crate::pattern::{Call, Term};
use crate::{ConstantFolding, Evaluator, Pass, Result};

/// [`ConstantFolding`] that dequantises nothing, so that [`LayerQuantization`] still finds integer
/// weights.
pub struct EarlyFolding<'a>(pub &'a dyn Evaluator);

impl Pass for EarlyFolding<'_> {
    fn name(&self) -> &str {
        "early folding"
    }

    fn run(&self, code: &mut Code) -> Result<()> {
        ConstantFolding(self).run(code)
    }
}

impl Evaluator for EarlyFolding<'_> {
    fn evaluate(
        &self,
        op: &Op,
        inputs: &[Tensor],
        outputs: &[TensorType],
    ) -> Result<Option<Vec<Tensor>>, String> {
        let dequantises =
            matches!(op, Op::Requantize(_)) && outputs.iter().all(|ty| ty.dtype.is_float());
        if dequantises {
            Ok(None)
        } else {
            self.0.evaluate(op, inputs, outputs)
        }
    }
}

/// The quantised tensor that `term` is the f32 form of.
fn dequantized(term: Term<'_>) -> Option<Term<'_>> {
    let call = term
        .call()
        .filter(|call| matches!(call.op, Op::Requantize(_)) && term.is_float())?;
    call.input(0).filter(|x| x.object().quant().is_some())
}

/// The f32 tensor that `call` quantises to bytes by ONNX's rule.
fn quantizes(call: Call<'_>) -> Option<Term<'_>> {
    let matches =
        *call.op == Op::Requantize(Rounding::HalfEven) && byte_scale(call.output).is_some();
    call.input(0).filter(|x| matches && x.is_float())
}

fn is_bytes(term: Term<'_>) -> bool {
    matches!(term.object().dtype(), DType::I8 | DType::U8)
}

/// The one scale of an 8-bit tensor, if every step is a normal f32 number.
fn byte_scale(term: Term<'_>) -> Option<f32> {
    let (scale, _) = term.object().quant()?.uniform()?;
    (is_bytes(term) && is_usable_step(scale)).then_some(scale)
}

fn is_usable_step(scale: f32) -> bool {
    scale.is_normal() && (scale * 256.0).is_finite()
}

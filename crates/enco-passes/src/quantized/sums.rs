//! Sum quantisation.

use coco_ir::{Code, ObjectId};
use nncc_core::Op;
use nncc_core::op::{Binary, BinaryKind, Clamp};

use super::{byte_scale, dequantized, quantizes};
use crate::edit::replace;
use crate::pattern::Call;
use crate::{Pass, Result};

/// The most output steps in one step of a term. The fused sum takes the zero points off last, so
/// with a larger ratio its roundings would grow to whole steps.
const MAX_RATIO: f32 = 256.0;

/// Turns a float sum of dequantised bytes, which is quantised at once, into
/// [`BinaryKind::FusedAdd`], as ONNX Runtime does. It comes after
/// [`LayerQuantization`](crate::LayerQuantization), which takes sums that are biases.
pub struct SumQuantization;

impl Pass for SumQuantization {
    fn name(&self) -> &str {
        "sum quantization"
    }

    fn run(&self, code: &mut Code) -> Result<()> {
        for instr in code.module.all_instrs() {
            if let Some((clamp, terms)) = Call::at(code, instr).and_then(sum_before) {
                replace(
                    code,
                    instr,
                    Op::Binary(Binary {
                        kind: BinaryKind::FusedAdd,
                        clamp,
                    }),
                    &terms,
                );
            }
        }
        Ok(())
    }
}

fn sum_before(quantize: Call<'_>) -> Option<(Clamp, [ObjectId; 2])> {
    let (sum, pair) = quantizes(quantize)
        .filter(|y| y.is_private())?
        .call()?
        .float_pair()?;
    let step = byte_scale(quantize.output)?;
    let dtype = quantize.output.object().dtype();
    let bytes = |term| {
        let x = dequantized(term).filter(|x| x.object().dtype() == dtype)?;
        (byte_scale(x)? / step <= MAX_RATIO).then_some(x.id)
    };
    // Bounds that are whole steps round to the same bytes by any rule.
    let [min, max] =
        [sum.clamp.min, sum.clamp.max].map(|bound| (bound / step).round_ties_even() * step);
    (sum.kind == BinaryKind::Add)
        .then_some((Clamp { min, max }, [bytes(pair[0])?, bytes(pair[1])?]))
}

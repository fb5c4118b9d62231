//! Transposed weights.

use coco_ir::{Code, ObjectId};
use nncc_core::Op;

use crate::edit::discard;
use crate::pattern::Call;
use crate::{Pass, Result};

/// Lets a matrix product transpose a constant matrix of f32 itself. It comes before constant
/// folding, which would make a second copy: a language model's last layer is often its table of
/// embeddings, transposed.
pub struct TransposedWeights;

impl Pass for TransposedWeights {
    fn name(&self) -> &str {
        "transposed weights"
    }

    fn run(&self, code: &mut Code) -> Result<()> {
        for instr in code.module.all_instrs() {
            let Some(weights) = Call::at(code, instr).and_then(untransposed) else {
                continue;
            };
            let transposed = code.module[instr].inputs()[1];
            code.module.set_input(instr, 1, weights);
            if let Some(Op::MatMul(product)) = code.module.op_mut(instr) {
                product.transpose_b ^= true;
            }
            let bag = code.module.bag_of(transposed);
            if let Some(transposition) = bag.producer().filter(|_| !bag.is_used()) {
                discard(code, transposition);
            }
        }
        Ok(())
    }
}

/// The constant that the second operand of a product is the transposition of.
fn untransposed(product: Call<'_>) -> Option<ObjectId> {
    matches!(product.op, Op::MatMul(_)).then_some(())?;
    let call = product
        .input(1)?
        .call()
        .filter(|call| *call.op == Op::Transpose)?;
    let weights = call.input(0).filter(|weights| weights.is_float())?;
    let swaps = call
        .input(1)
        .is_none_or(|order| order.integers() == Some(vec![1, 0]));
    let is_matrix = weights.code.value(weights.id)?.shape().rank() == 2;
    (swaps && is_matrix).then_some(weights.id)
}

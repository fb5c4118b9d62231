//! Activation folding.

use coco_ir::{Code, InstrId, Module};
use nncc_core::Op;
use nncc_core::op::Unary;

use crate::{Pass, Result};

/// Folds a clamp, such as ReLU, into the operator that computes its input, if nothing else sees
/// that input.
pub struct ActivationFolding;

impl Pass for ActivationFolding {
    fn name(&self) -> &str {
        "activation folding"
    }

    fn run(&self, code: &mut Code) -> Result<()> {
        for instr in code.module.all_instrs() {
            fold(&mut code.module, instr);
        }
        Ok(())
    }
}

fn fold(module: &mut Module, activation: InstrId) -> Option<()> {
    let (Some(&Op::Unary(Unary::Clamp(clamp))), &[input], &[output]) = (
        module[activation].op(),
        module[activation].inputs(),
        module[activation].outputs(),
    ) else {
        return None;
    };
    let between = module.bag_of(input);
    let result = &module[output];
    let producer = between.producer()?;
    let private =
        between.reads().len() == 1 && !between.is_output() && module[producer].outputs().len() == 1;
    let alike = result.has_type_of(&module[input]) && result.has_type_of(&module[between.home()]);
    // Plain integers are left out because the bounds are floats, which cannot hold every one of
    // them.
    let real = result.dtype().is_float() || result.quant().is_some();
    if !(private && alike && real) {
        return None;
    }
    let fused = module.op_mut(producer)?.clamp_mut()?;
    *fused = fused.then(clamp);
    let removed = module.remove_instr(activation);
    module.set_output(producer, 0, output);
    module
        .names_mut(producer)
        .extend_from_slice(removed.names());
    Some(())
}

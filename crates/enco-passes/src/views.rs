//! View lowering.

use coco_ir::{Code, Instr, InstrId, InstrKind, Place};
use nncc_core::Op;

use crate::edit::{bypass, is_state, strided};
use crate::{Error, Pass, Result};

/// Once shapes are known, turns a reshape into another object on the same bag, and every other
/// operator that only picks elements into a copy from a strided object.
pub struct ViewLowering;

impl Pass for ViewLowering {
    fn name(&self) -> &str {
        "view lowering"
    }

    fn run(&self, code: &mut Code) -> Result<()> {
        for instr in code.module.all_instrs() {
            lower(code, instr).map_err(|cause| Error::at(&code.module, instr, cause))?;
        }
        Ok(())
    }
}

fn lower(code: &mut Code, instr: InstrId) -> nncc_core::Result<()> {
    let module = &code.module;
    let inputs = code.module[instr].inputs();
    let (Some(op), &[source, ..], &[target]) =
        (module[instr].op(), inputs, module[instr].outputs())
    else {
        return Ok(());
    };
    if module[target].shape().is_none() || module[target].dtype() != module[source].dtype() {
        return Ok(());
    }
    let Some(view) = code
        .with_operands(op, inputs, |operands| op.view(operands))?
        .flatten()
    else {
        return Ok(());
    };
    // An object on state would follow later updates, so that takes a copy.
    if matches!(op, Op::Reshape(_)) && !is_state(module, source) {
        bypass(code, instr);
        return Ok(());
    }
    let names = module[instr].names().to_vec();
    let bag = module[source].bag();
    let source = strided(&mut code.module, bag, view)?;
    code.module.add_instr(
        Place::Before(instr),
        Instr::new(InstrKind::Copy, &[source], &[target]).named(names),
    );
    code.module.remove_instr(instr);
    Ok(())
}

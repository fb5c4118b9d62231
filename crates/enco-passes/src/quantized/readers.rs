//! Dequantisation cloning.

use coco_ir::{Code, InstrId, Place};
use nncc_core::op::ReduceKind;
use nncc_core::{DType, Op};

use super::{byte_scale, dequantized};
use crate::edit::insert;
use crate::pattern::Call;
use crate::{Error, Pass, Result};

/// Gives each elementwise operator and each sum a dequantisation of its own, right before it. A
/// backend can then read the bytes in the same step, and the floats never exist as a whole.
pub struct DequantizationCloning;

impl Pass for DequantizationCloning {
    fn name(&self) -> &str {
        "dequantization cloning"
    }

    fn run(&self, code: &mut Code) -> Result<()> {
        for instr in code.module.all_instrs() {
            clone_for(code, instr).map_err(|cause| Error::at(&code.module, instr, cause))?;
        }
        Ok(())
    }
}

fn reads_bytes_well(op: &Op) -> bool {
    match op {
        Op::Unary(_) | Op::Binary(_) | Op::Select => true,
        Op::Reduce(reduce) => matches!(
            reduce.kind,
            ReduceKind::Sum | ReduceKind::Mean | ReduceKind::MeanOrZero
        ),
        _ => false,
    }
}

fn clone_for(code: &mut Code, reader: InstrId) -> nncc_core::Result<()> {
    for n in 0..code.module[reader].inputs().len() {
        let call = Call::at(code, reader).filter(|call| reads_bytes_well(call.op));
        let Some(x) = call.and_then(|call| call.input(n)) else {
            break;
        };
        let (Some(bytes), Some(source)) = (dequantized(x), x.call()) else {
            continue;
        };
        let block = |instr: InstrId| code.module[instr].block();
        if byte_scale(bytes).is_none()
            || code.value(bytes.id).is_some()
            || block(source.instr) != block(reader)
        {
            continue;
        }
        let instr = source.instr;
        if x.is_private() {
            code.module.move_instr(instr, Place::Before(reader));
        } else {
            let clone = insert(
                code,
                reader,
                source.op.clone(),
                &[bytes.id],
                DType::F32.into(),
            )?;
            let instr = code
                .module
                .bag_of(clone)
                .producer()
                .expect("it was just inserted");
            code.module.names_mut(instr).clear();
            code.module.set_input(reader, n, clone);
        }
    }
    Ok(())
}

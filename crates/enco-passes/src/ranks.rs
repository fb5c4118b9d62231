//! How many axes tensors have, which is often clear before their lengths are.

use std::collections::HashMap;

use coco_ir::{BagId, Module, ObjectId};
use nncc_core::op::PartialOperand;

pub(crate) struct Ranks(HashMap<BagId, usize>);

impl Ranks {
    pub(crate) fn of(module: &Module) -> Self {
        let declared = module
            .inputs()
            .iter()
            .filter_map(|port| Some((module[port.object].bag(), port.dims.as_ref()?.len())));
        let mut ranks = Self(declared.collect());
        for instr in module.all_instrs().into_iter().map(|instr| &module[instr]) {
            let Some(op) = instr.op() else { continue };
            let known = |&input: &ObjectId| PartialOperand {
                rank: ranks.get(module, input),
                shape: module[input].shape().cloned(),
                value: None,
            };
            let inputs: Vec<_> = instr.inputs().iter().map(known).collect();
            for (n, &output) in instr.outputs().iter().enumerate() {
                ranks.0.extend(
                    op.infer_rank(&inputs, n)
                        .map(|rank| (module[output].bag(), rank)),
                );
            }
        }
        ranks
    }

    pub(crate) fn get(&self, module: &Module, object: ObjectId) -> Option<usize> {
        module[object]
            .shape()
            .map(|shape| shape.rank())
            .or_else(|| self.0.get(&module[object].bag()).copied())
    }
}

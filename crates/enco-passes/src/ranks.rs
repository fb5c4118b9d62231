//! How many axes tensors have, which is often clear before their lengths are.

use std::collections::HashMap;

use coco_ir::{BagId, Module, ObjectId};
use nncc_core::Op;
use nncc_core::op::Reshape;

pub(crate) struct Ranks(HashMap<BagId, usize>);

impl Ranks {
    pub(crate) fn of(module: &Module) -> Self {
        let declared = module
            .inputs()
            .iter()
            .filter_map(|port| Some((module[port.object].bag(), port.dims.as_ref()?.len())));
        let mut ranks = Self(declared.collect());
        for instr in module.all_instrs().into_iter().map(|instr| &module[instr]) {
            if let (Some(op), &[output]) = (instr.op(), instr.outputs())
                && let Some(rank) = ranks.infer(module, op, instr.inputs())
            {
                ranks.0.insert(module[output].bag(), rank);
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

    fn infer(&self, module: &Module, op: &Op, inputs: &[ObjectId]) -> Option<usize> {
        let rank = |n: usize| self.get(module, *inputs.get(n)?);
        match op {
            Op::Conv(_) | Op::ConvTranspose(_) => rank(1),
            Op::Binary(_) => Some(rank(0)?.max(rank(1)?)),
            Op::MatMul(_) if rank(0)?.min(rank(1)?) >= 2 => rank(0).max(rank(1)),
            Op::Reshape(Reshape::Flatten(_)) => Some(2),
            Op::Reshape(Reshape::To | Reshape::ToOrCopy) => Some(module[*inputs.get(1)?].shape()?.count()),
            Op::Unary(_) | Op::Affine(_) | Op::Normalize(_) | Op::Cast | Op::Requantize(_) => rank(0),
            Op::Pool(_) | Op::Resize(_) | Op::Concat(_) | Op::Pad(_) | Op::Transpose | Op::Slice => rank(0),
            _ => None,
        }
    }
}

//! What each tensor depends on.

use std::collections::HashSet;

use coco_ir::{BagId, BagKind, Code, Instr, InstrId, Module};
use nncc_core::Op;

pub(crate) struct Facts {
    /// Those that no input has a bearing on.
    fixed: HashSet<BagId>,
    /// Those that only shapes have a bearing on, which includes the above.
    from_shapes: HashSet<BagId>,
}

impl Facts {
    pub(crate) fn of(code: &Code) -> Self {
        let module = &code.module;
        let fixed: HashSet<_> = module
            .bags()
            .filter(|&bag| module[bag].kind() == BagKind::Constant)
            .collect();
        let mut facts = Self {
            from_shapes: fixed.clone(),
            fixed,
        };
        for instr in module.all_instrs().into_iter().map(|instr| &module[instr]) {
            if instr.kind().regions().next().is_some() {
                continue;
            }
            let reads_only = |known: &HashSet<BagId>| {
                instr
                    .inputs()
                    .iter()
                    .all(|&x| known.contains(&module[x].bag()))
            };
            let is_fixed = reads_only(&facts.fixed);
            let is_from_shapes = match instr.op() {
                Some(Op::Shape) => true,
                Some(Op::Custom(_)) => false,
                _ => reads_only(&facts.from_shapes),
            };
            let outputs = instr.outputs().iter().map(|&y| module[y].bag());
            let outputs = outputs.filter(|&bag| module[bag].kind() == BagKind::Temporary);
            facts.fixed.extend(outputs.clone().filter(|_| is_fixed));
            facts.from_shapes.extend(outputs.filter(|_| is_from_shapes));
        }
        facts
    }

    pub(crate) fn follows_from_shapes(&self, bag: BagId) -> bool {
        self.from_shapes.contains(&bag)
    }

    /// Whether it reads only constants, as does one that folding has found too large.
    pub(crate) fn is_fixed(&self, module: &Module, instr: InstrId) -> bool {
        let first = module[instr].outputs().first();
        first.is_some_and(|&y| self.fixed.contains(&module[y].bag()))
    }

    /// Whether it multiplies by weights.
    pub(crate) fn is_layer(&self, module: &Module, instr: &Instr) -> bool {
        let is_product = matches!(
            instr.op(),
            Some(Op::Conv(_) | Op::ConvTranspose(_) | Op::MatMul(_) | Op::BlockwiseMatMul(_))
        );
        is_product && self.fixed.contains(&module[instr.inputs()[1]].bag())
    }

    /// The instructions that compute, from elements and not from shapes alone, a parameter of
    /// `instr`.
    pub(crate) fn awaited_producers<'a>(
        &'a self,
        module: &'a Module,
        instr: &'a Instr,
    ) -> impl Iterator<Item = InstrId> + 'a {
        let inputs = instr.inputs().iter().map(|&x| module[x].bag()).enumerate();
        inputs
            .filter(|&(n, bag)| {
                instr.op().is_some_and(|op| op.is_parameter(n)) && !self.follows_from_shapes(bag)
            })
            .filter_map(|(_, bag)| module[bag].producer())
    }
}

//! How many axes tensors have and how long the last is, which are often clear before the rest.

use std::collections::HashMap;

use coco_ir::{BagId, Code, Instr, InstrKind, Module, ObjectId, RegionId};
use nncc_core::op::{Indexing, PartialOperand};
use nncc_core::{Op, Operand, Shape};

pub(crate) struct Ranks {
    ranks: HashMap<BagId, usize>,
    /// Of lists of lengths, and of what is computed from them. Those follow from ranks.
    shapes: HashMap<BagId, Shape>,
    widths: HashMap<BagId, usize>,
}

impl Ranks {
    pub(crate) fn of(code: &Code) -> Self {
        let module = &code.module;
        let declared = module
            .inputs()
            .iter()
            .filter_map(|port| Some((module[port.object].bag(), port.dims.as_ref()?.len())));
        let mut ranks = Self {
            ranks: declared.collect(),
            shapes: HashMap::new(),
            widths: HashMap::new(),
        };
        ranks.region(code, module.main());
        ranks
    }

    pub(crate) fn get(&self, module: &Module, object: ObjectId) -> Option<usize> {
        let known = self.shape(module, object).map(Shape::rank);
        known.or_else(|| self.ranks.get(&module[object].bag()).copied())
    }

    pub(crate) fn shape<'a>(&'a self, module: &'a Module, object: ObjectId) -> Option<&'a Shape> {
        module[object]
            .shape()
            .or_else(|| self.shapes.get(&module[object].bag()))
    }

    /// The length of the last axis.
    pub(crate) fn width(&self, module: &Module, object: ObjectId) -> Option<usize> {
        match self.shape(module, object) {
            Some(shape) => shape.last().copied(),
            None => self.widths.get(&module[object].bag()).copied(),
        }
    }

    fn infer_width(&self, module: &Module, op: &Op, inputs: &[ObjectId]) -> Option<usize> {
        let width = |n: usize| self.width(module, inputs[n]);
        let matrix = |n: usize| module[inputs[n]].shape().filter(|shape| shape.rank() == 2);
        match op {
            Op::Unary(_) | Op::Cast | Op::Requantize(_) | Op::Normalize(_) | Op::Softmax(_) => {
                width(0)
            }
            // Any other length would not broadcast.
            Op::Binary(_) | Op::Select => {
                (0..inputs.len()).filter_map(width).find(|&width| width > 1)
            }
            Op::MatMul(product) => Some(matrix(1)?[usize::from(!product.transpose_b)]),
            Op::BlockwiseMatMul(_) => module[inputs[1]].shape()?.first().copied(),
            Op::Gather(Indexing::Slices { axis: 0, batch: 0 }) => Some(matrix(0)?[1]),
            _ => None,
        }
    }

    fn region(&mut self, code: &Code, region: RegionId) {
        let module = &code.module;
        for instr in module.region_instrs(region).map(|instr| &module[instr]) {
            match *instr.kind() {
                InstrKind::Eval(ref op) => self.operator(code, op, instr),
                InstrKind::If { then, otherwise } => {
                    for branch in [then, otherwise] {
                        for (port, &argument) in
                            module[branch].inputs().iter().zip(&instr.inputs()[1..])
                        {
                            let rank = self.get(module, argument);
                            self.ranks
                                .extend(rank.map(|rank| (module[port.object].bag(), rank)));
                        }
                        self.region(code, branch);
                    }
                }
                InstrKind::Loop { body, .. } => self.region(code, body),
                InstrKind::Copy => {}
            }
        }
    }

    fn operator(&mut self, code: &Code, op: &Op, instr: &Instr) {
        let module = &code.module;
        let mut outputs = instr.outputs().iter().map(|&y| module[y].bag());
        if instr.outputs().iter().all(|&y| module[y].shape().is_some()) {
            return;
        }
        let width = self.infer_width(module, op, instr.inputs());
        self.widths.extend(outputs.clone().next().zip(width));
        let known = |&input: &ObjectId| PartialOperand {
            rank: self.get(module, input),
            shape: self.shape(module, input).cloned(),
            value: code.value(input).map(|value| value.into_owned()),
        };
        let inputs: Vec<_> = instr.inputs().iter().map(known).collect();
        if let (
            Op::Shape,
            [
                PartialOperand {
                    rank: Some(rank), ..
                },
            ],
        ) = (op, &inputs[..])
        {
            self.shapes
                .extend(outputs.next().zip(Shape::new([*rank]).ok()));
        } else if let Some(shapes) = infer(module, op, instr, &inputs) {
            self.shapes.extend(outputs.zip(shapes));
        } else {
            let ranks = outputs
                .enumerate()
                .filter_map(|(n, bag)| Some((bag, op.infer_rank(&inputs, n)?)));
            self.ranks.extend(ranks);
        }
    }
}

/// The shapes of the outputs, if they follow from what is known.
fn infer(module: &Module, op: &Op, instr: &Instr, inputs: &[PartialOperand]) -> Option<Vec<Shape>> {
    let ty = |(&x, known): (&ObjectId, &PartialOperand)| {
        let is_plain = module[x].layout().is_none();
        Some(
            module[x]
                .element()
                .shaped(known.shape.clone().filter(|_| is_plain)?),
        )
    };
    let types = instr
        .inputs()
        .iter()
        .zip(inputs)
        .map(ty)
        .collect::<Option<Vec<_>>>()?;
    let operands = types.iter().zip(inputs).map(|(ty, known)| Operand {
        ty,
        value: known.value.as_ref(),
    });
    op.infer(&operands.collect::<Vec<_>>()).ok()
}

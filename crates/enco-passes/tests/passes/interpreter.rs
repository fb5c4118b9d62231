//! Just enough arithmetic to fold and run the tests' programs.

use std::collections::HashMap;

use coco_ir::{BagId, BagKind, Code, InstrKind, ObjectId, RegionId};
use enco_passes::Evaluator;
use nncc_core::op::{BinaryKind, Clamp, Unary};
use nncc_core::{Blob, DType, Op, Operand, Tensor, TensorType, View};

/// Evaluates views, casts, clamps, sums of equal shapes and concatenation along the first axis.
pub(crate) struct Tiny;

impl Evaluator for Tiny {
    fn evaluate(
        &self,
        op: &Op,
        inputs: &[Tensor],
        outputs: &[TensorType],
    ) -> Result<Option<Vec<Tensor>>, String> {
        let clamped = |x: f64, clamp: &Clamp| x.max(clamp.min.into()).min(clamp.max.into());
        let operands: Vec<_> = inputs.iter().map(Operand::from).collect();
        let x = inputs[0].numbers();
        let values = match (op, op.view(&operands).unwrap()) {
            (_, Some(view)) => pick(&inputs[0], &view),
            (Op::Cast, _) => x,
            (Op::Concat(0), _) => inputs.iter().flat_map(Tensor::numbers).collect(),
            (Op::Unary(Unary::Clamp(clamp)), _) => x.iter().map(|&x| clamped(x, clamp)).collect(),
            (Op::Binary(add), _) if add.kind == BinaryKind::Add => x
                .iter()
                .zip(inputs[1].numbers())
                .map(|(a, b)| clamped(a + b, &add.clamp))
                .collect(),
            (Op::Unary(Unary::Sigmoid), _) => return Err("no sigmoid today".into()),
            _ => return Ok(None),
        };
        Ok(Some(vec![tensor(outputs[0].clone(), &values)]))
    }
}

fn pick(whole: &Tensor, view: &View) -> Vec<f64> {
    let numbers = whole.numbers();
    view.positions().map(|position| numbers[position]).collect()
}

pub(crate) fn tensor(ty: TensorType, values: &[f64]) -> Tensor {
    let bytes = values.iter().flat_map(|&value| match ty.dtype {
        DType::F32 => (value as f32).to_ne_bytes().to_vec(),
        DType::I64 => (value as i64).to_ne_bytes().to_vec(),
        DType::I8 | DType::Bool => (value as i8).to_ne_bytes().to_vec(),
        other => panic!("the tests compute no {other}"),
    });
    let bytes = Blob::copy_of(&bytes.collect::<Vec<_>>()).unwrap();
    Tensor::new(ty, bytes).unwrap()
}

/// The outputs of two runs in a row, so that state shows. Every shape must be known.
pub(crate) fn run_twice(code: &Code, inputs: &[Tensor]) -> [Vec<Tensor>; 2] {
    let bags = code
        .data
        .iter()
        .map(|(bag, value)| (bag, value.clone()))
        .collect();
    let mut machine = Machine { code, bags };
    [(); 2].map(|()| machine.region(code.module.main(), inputs.to_vec()))
}

struct Machine<'a> {
    code: &'a Code,
    bags: HashMap<BagId, Tensor>,
}

impl Machine<'_> {
    fn region(&mut self, region: RegionId, arguments: Vec<Tensor>) -> Vec<Tensor> {
        let module = &self.code.module;
        // A read of a stale temporary must fail, and not find the last run's value.
        if region == module.main() {
            self.bags
                .retain(|&bag, _| module[bag].kind() != BagKind::Temporary);
        }
        self.bags.extend(
            module[region]
                .inputs()
                .iter()
                .map(|port| module[port.object].bag())
                .zip(arguments),
        );
        for instr in module.region_instrs(region).map(|instr| &module[instr]) {
            let inputs: Vec<_> = instr
                .inputs()
                .iter()
                .map(|&input| self.read(input))
                .collect();
            let types: Vec<_> = instr
                .outputs()
                .iter()
                .map(|&output| module[output].ty().unwrap().clone())
                .collect();
            let values = match *instr.kind() {
                InstrKind::Eval(ref op) => Tiny.evaluate(op, &inputs, &types).unwrap().unwrap(),
                InstrKind::Copy => inputs,
                InstrKind::If { then, otherwise } => self.region(
                    if inputs[0].numbers() == [0.0] {
                        otherwise
                    } else {
                        then
                    },
                    inputs[1..].to_vec(),
                ),
                InstrKind::Loop { .. } => panic!("the tests run no loops"),
            };
            self.bags.extend(
                instr
                    .outputs()
                    .iter()
                    .map(|&output| module[output].bag())
                    .zip(values),
            );
        }
        module[region]
            .outputs()
            .iter()
            .map(|port| self.read(port.object))
            .collect()
    }

    fn read(&self, object: ObjectId) -> Tensor {
        let object = &self.code.module[object];
        tensor(
            object.ty().unwrap().clone(),
            &pick(&self.bags[&object.bag()], &object.view().unwrap()),
        )
    }
}

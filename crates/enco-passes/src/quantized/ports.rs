//! Port quantisation.

use coco_ir::{BagKind, Code, InstrId, Object, ObjectId};
use nncc_core::Op;
use nncc_core::op::Rounding;

use super::{dequantized, quantizes};
use crate::edit::{bypass, insert, replace};
use crate::pattern::{Call, Term};
use crate::{DeadCodeElimination, Error, Pass, Result};

/// Makes the caller give bytes for each float input that is only moved and quantised, and take bytes for each
/// float output that is only dequantised. It changes the model's interface, so no pipeline has it. It runs
/// after preparation, which infers the shapes that it needs.
pub struct PortQuantization;

impl Pass for PortQuantization {
    fn name(&self) -> &str {
        "port quantization"
    }

    fn run(&self, code: &mut Code) -> Result<()> {
        let main = code.module.main();
        for index in 0..code.module.inputs().len() {
            let input = code.module.inputs()[index].object;
            if let Some((moves, quantize)) = quantization(code, input) {
                let bytes = take_bytes(code, input, &moves, quantize)
                    .map_err(|cause| Error::at(&code.module, quantize, cause))?;
                code.module.redirect_input(main, index, bytes);
            }
        }
        for mut port in code.module.take_outputs(main) {
            let bytes = dequantized(Term {
                code,
                id: port.object,
            })
            .filter(|&bytes| super::byte_scale(bytes).is_some());
            port.object = bytes.map_or(port.object, |bytes| bytes.id);
            code.module.add_output(main, port);
        }
        DeadCodeElimination.run(code)
    }
}

/// The moves that alone read an input, and the quantisation that they lead to outside any branch.
fn quantization(code: &Code, input: ObjectId) -> Option<(Vec<InstrId>, InstrId)> {
    let mut moves = Vec::new();
    let mut x = Term { code, id: input };
    loop {
        let reader = code
            .module
            .bag_of(x.id)
            .reads()
            .next()
            .filter(|_| x.is_private())?;
        let call =
            Call::at(code, reader).filter(|call| call.input(0).is_some_and(|first| first.is(x)))?;
        if quantizes(call).is_some() {
            let mut outermost = code.module.region_instrs(code.module.main());
            return outermost
                .any(|instr| instr == reader)
                .then_some((moves, reader));
        }
        matches!(call.op, Op::Reshape(_) | Op::Transpose | Op::View(_)).then_some(())?;
        moves.push(reader);
        x = call.output;
    }
}

/// Does the moves to a new input of bytes, which it returns, in the place of the quantisation.
fn take_bytes(
    code: &mut Code,
    input: ObjectId,
    moves: &[InstrId],
    quantize: InstrId,
) -> nncc_core::Result<ObjectId> {
    let module = &mut code.module;
    let element = module[module[quantize].outputs()[0]].element();
    let object = Object::new("", element.clone(), module[input].shape().cloned());
    let bytes = module.add_bag(BagKind::Input, object);
    let mut moved = bytes;
    for &instr in moves {
        let call = Call::at(code, instr).expect("moves are calls");
        let op = call.op.clone();
        let inputs = [&[moved], &call.inputs[1..]].concat();
        moved = insert(code, quantize, op, &inputs, element.clone())?;
    }
    let idle = replace(code, quantize, Op::Requantize(Rounding::HalfEven), &[moved]);
    bypass(code, idle);
    Ok(bytes)
}

//! Movement quantisation.

use coco_ir::{Code, InstrId, ObjectId};
use nncc_core::op::{Clamp, Coordinates, PadMode, Padding, PoolKind, Rounding};
use nncc_core::{ElementType, Op};

use super::{byte_scale, dequantized, quantizes};
use crate::edit::{discard, insert, replace};
use crate::pattern::{Call, Term};
use crate::{Error, Pass, Result};

/// Where elements are only moved or compared between being dequantised and quantised again, does
/// that to the bytes, after bringing them to the output's scale if they have another. Quantising
/// keeps the order of numbers, so the results are the same. A max pool works on the bytes even if
/// its result stays real, so that the next layer finds them.
pub struct MovementQuantization;

impl Pass for MovementQuantization {
    fn name(&self) -> &str {
        "movement quantization"
    }

    fn run(&self, code: &mut Code) -> Result<()> {
        for instr in code.module.all_instrs() {
            if let Some(moves) = Call::at(code, instr).and_then(quantizes).and_then(moves) {
                rewrite(code, instr, &moves)
                    .map_err(|cause| Error::at(&code.module, instr, cause))?;
            } else if let Some((op, bytes)) = Call::at(code, instr).and_then(pooled_bytes) {
                let element = code.module[bytes].element();
                let pooled = insert(code, instr, op, &[bytes], element)
                    .map_err(|cause| Error::at(&code.module, instr, cause))?;
                let dequantize =
                    replace(code, instr, Op::Requantize(Rounding::HalfEven), &[pooled]);
                code.module.names_mut(dequantize).clear();
            }
        }
        Ok(())
    }
}

/// A max pool of dequantised bytes, and those bytes. No window may lie wholly in the padding, where
/// floats would give minus infinity.
fn pooled_bytes(call: Call<'_>) -> Option<(Op, ObjectId)> {
    let Op::Pool(pool) = call.op else { return None };
    moved(call)?;
    let bytes = dequantized(call.input(0)?).filter(|&bytes| byte_scale(bytes).is_some())?;
    let Padding::Explicit(amounts) = &pool.window.padding else {
        return None;
    };
    let is_inside = amounts
        .iter()
        .zip(&pool.size)
        .all(|(pair, size)| pair.iter().all(|amount| amount < size));
    (is_inside && pool.window.dilations.iter().all(|&dilation| dilation == 1))
        .then(|| (call.op.clone(), bytes.id))
}

/// The instructions that lead from dequantised bytes to `last` and to nothing else, each before its
/// sources.
fn moves(last: Term<'_>) -> Option<Vec<InstrId>> {
    let mut moves = Vec::new();
    let mut open = vec![last];
    while let Some(term) = open.pop() {
        if dequantized(term).and_then(byte_scale).is_none() {
            let call = term
                .call()
                .filter(|_| term.is_private() && term.is_float())?;
            open.extend((0..moved(call)?).filter_map(|n| call.input(n)));
            moves.push(call.instr);
        }
    }
    Some(moves)
}

/// How many of its inputs the operator picks elements from, if that is all it does.
fn moved(call: Call<'_>) -> Option<usize> {
    let picks = match call.op {
        Op::Concat(_) => return Some(call.inputs.len()),
        Op::Reshape(_) | Op::Transpose | Op::Slice | Op::Part { .. } | Op::View(_) => true,
        Op::Gather(_) | Op::Broadcast | Op::Tile => true,
        Op::Pad(mode) => {
            *mode != PadMode::Constant || call.input(2).is_none_or(|fill| is_zero(fill).is_some())
        }
        Op::Pool(pool) => pool.kind == PoolKind::Max && pool.clamp == Clamp::NONE,
        Op::Resize(resize) => {
            resize.interpolation.is_nearest()
                && !matches!(resize.coordinates, Coordinates::Crop { .. })
        }
        _ => false,
    };
    picks.then_some(1)
}

fn is_zero(term: Term<'_>) -> Option<()> {
    (term.code.value(term.id)?.numbers() == [0.0]).then_some(())
}

/// Turns each move into one on bytes followed by a dequantisation, which the next then looks
/// through.
fn rewrite(code: &mut Code, quantize: InstrId, moves: &[InstrId]) -> nncc_core::Result<()> {
    let requantize = Op::Requantize(Rounding::HalfEven);
    let element = code.module[code.module[quantize].outputs()[0]].element();
    for &instr in moves.iter().rev() {
        let call = Call::at(code, instr).expect("moves are calls");
        let op = call.op.clone();
        let mut inputs = call.inputs.to_vec();
        let count = moved(call).unwrap_or(0);
        inputs.truncate(if matches!(op, Op::Pad(_)) {
            2
        } else {
            usize::MAX
        });
        for input in &mut inputs[..count] {
            *input = rescaled(code, instr, *input, &element)?;
        }
        let bytes = insert(code, instr, op, &inputs, element.clone())?;
        // The names now belong to the move. Handing them on as well would take quadratic time in a
        // long chain.
        let dequantize = replace(code, instr, requantize.clone(), &[bytes]);
        code.module.names_mut(dequantize).clear();
    }
    let bytes = stored(code, code.module[quantize].inputs()[0]);
    let last = replace(code, quantize, requantize, &[bytes]);
    let module = &code.module;
    let output = code.module[last].outputs()[0];
    if module[bytes].has_type_of(&module[output]) && code.value(bytes).is_none() {
        discard(code, last);
        code.module
            .merge_bag(code.module[output].bag(), code.module[bytes].bag());
    }
    Ok(())
}

fn stored(code: &Code, id: ObjectId) -> ObjectId {
    dequantized(Term { code, id })
        .expect("earlier moves end by dequantising")
        .id
}

/// The bytes behind the floats `id`, as `element`s.
fn rescaled(
    code: &mut Code,
    at: InstrId,
    id: ObjectId,
    element: &ElementType,
) -> nncc_core::Result<ObjectId> {
    let bytes = stored(code, id);
    if code.module[bytes].element() == *element {
        return Ok(bytes);
    }
    insert(
        code,
        at,
        Op::Requantize(Rounding::HalfEven),
        &[bytes],
        element.clone(),
    )
}

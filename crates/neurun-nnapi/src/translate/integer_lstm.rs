//! One step of an LSTM with 8-bit inputs and weights and a 16-bit cell, in LiteRT's arithmetic.

use neurun_core::{OperandId, Operation};
use nncc_core::op::{BinaryKind, LstmCell, LstmGate, MatMul, Rounding};
use nncc_core::{DType, ElementType, Op, Quant};

use super::Node;
use crate::error::{Result, ensure};

/// The scale of a gate that is not normalised.
const GATE_SCALE: f32 = 1.0 / 4096.0;

/// The input with the peephole of the input, forget, cell and output gate. Their other inputs lie in that order.
const PEEPHOLES: [Option<usize>; 4] = [Some(9), Some(10), None, Some(11)];

pub(super) fn quantized_lstm(node: &Node) -> Result {
    let gates = usize::from(node.optional(1)?.is_none())..4;
    let (is_normalised, has_peepholes) = (node.optional(21)?.is_some(), node.optional(10)?.is_some());
    let scale = |n: usize| node.declared(n).scale;
    let factors = |gate: usize| -> Result<LstmGate> {
        let unit = if is_normalised { node.float(26 + gate)? } else { GATE_SCALE };
        Ok(LstmGate {
            input: scale(1 + gate) * scale(0) / unit,
            recurrent: scale(5 + gate) * scale(18) / unit,
            peephole: PEEPHOLES[gate].filter(|_| has_peepholes).map_or(0.0, |n| scale(19) * scale(n) / unit),
            norm: if is_normalised { scale(20 + gate) } else { 0.0 },
        })
    };
    let op = LstmCell { gates: gates.clone().map(factors).collect::<Result<_>>()?, clip: limit(node, 24)? };

    let joined = |part: &dyn Fn(usize) -> Result<OperandId>| {
        node.apply(Op::Concat(-1), &gates.clone().map(part).collect::<Result<Vec<_>>>()?)
    };
    let plain = |n: usize| node.relabel(node.input(n)?, DType::I16);
    let bias = |gate: usize| (!is_normalised).then(|| node.input(12 + gate)).transpose();
    let mut inputs = vec![
        joined(&|gate| sums(node, node.input(0)?, 1 + gate, bias(gate)?))?,
        joined(&|gate| sums(node, node.input(18)?, 5 + gate, None))?,
        node.input(19)?,
        // The gate without a peephole has a factor of zero, so any weights will do.
        if has_peepholes {
            joined(&|gate| plain(PEEPHOLES[gate].unwrap_or(10)))?
        } else {
            node.vector::<i16>(&[])?
        },
    ];
    if is_normalised {
        inputs.extend([joined(&|gate| plain(20 + gate))?, joined(&|gate| node.input(12 + gate))?]);
    }

    let (memory, hidden_scale) = (node.ty(node.input(19)?)?, node.float(31)?);
    let hidden = quantised(DType::I8, hidden_scale, node.integer(30)? as i32)?.shaped(memory.shape.clone());
    let mut builder = node.translation.builder.borrow_mut();
    let [mut y, cell] = [hidden, memory].map(|ty| builder.operand(node.name.clone(), ty));
    builder.operation(Operation {
        name: node.name.clone(),
        op: Op::LstmCell(op),
        inputs,
        outputs: vec![y, cell],
    });
    drop(builder);
    if node.optional(16)?.is_some() {
        y = project(node, y, hidden_scale)?;
    }
    let y = node.relabel(y, node.output())?;
    [y, cell, y].into_iter().enumerate().try_for_each(|(n, y)| node.give(n, y))
}

/// The factor is rounded to f32, so it is the scale on one side. The clip is of stored values, around a stored zero.
fn project(node: &Node, hidden: OperandId, hidden_scale: f32) -> Result<OperandId> {
    let (scale, zero_point) = node.output().quant.as_ref().and_then(Quant::uniform).unwrap_or_default();
    let from = quantised(DType::I32, node.declared(16).scale * hidden_scale / scale, 0)?;
    let projected = node.relabel(sums(node, hidden, 16, node.optional(17)?)?, from)?;
    let into = quantised(DType::I8, 1.0, zero_point)?;
    let y =
        node.relabel(node.apply_as(Op::Requantize(Rounding::FixedPoint), &[projected], into)?, DType::I8)?;
    match (limit(node, 25)? / scale) as i8 {
        most @ 1.. => {
            let below = node.binary(y, BinaryKind::Min, node.vector(&[most])?)?;
            node.binary(below, BinaryKind::Max, node.vector(&[-most])?)
        }
        _ => Ok(y),
    }
}

/// A clip, which is 0 or omitted if there is none.
fn limit(node: &Node, n: usize) -> Result<f32> {
    node.optional(n)?.map_or(Ok(0.0), |_| node.float(n))
}

fn quantised(dtype: DType, scale: f32, zero_point: i32) -> Result<ElementType> {
    Ok(ElementType { dtype, quant: Some(Quant::per_tensor(scale, zero_point)?) })
}

/// The int32 sums of products of each row of `x` with each row of input `n`.
fn sums(node: &Node, x: OperandId, n: usize, bias: Option<OperandId>) -> Result<OperandId> {
    ensure!(node.declared(n).code == crate::operand::Code::Quant8Symm, "input {n} must be symmetric int8");
    let inputs: Vec<_> = [x, node.ranked::<2>(n)?.0].into_iter().chain(bias).collect();
    node.apply_as(Op::MatMul(MatMul { transpose_b: true, ..MatMul::default() }), &inputs, DType::I32)
}

//! LSTMs with 8-bit inputs and weights, and a 16-bit cell.

use coco_ir::ObjectId;
use nncc_core::op::{BinaryKind, LstmCell, LstmGate, MatMul, Rounding};
use nncc_core::{DType, ElementType, Op, Quant};

use super::lstm::{Gate, Lstm};

use crate::error::{Result, unsupported};
use crate::node::{Node, describe};

/// The scale of a gate that is not normalised.
const GATE_SCALE: f32 = 1.0 / 4096.0;

impl Lstm {
    /// As in LiteRT the activation is tanh, whatever the option says.
    pub(super) fn integer(&self, node: &Node, x: ObjectId) -> Result<ObjectId> {
        // These tensors have no values. They carry the scales of the four gates and of the hidden output.
        let inner = node.list(node.table.intermediates()?)?;
        if inner.len() != 5 {
            unsupported!("integer LSTMs with {} intermediate tensors, rather than 5,", inner.len());
        }
        let (hidden, [output, cell]) =
            (node.subgraph.element(inner[4])?, self.states.map(|state| node.element(state)));
        let scale = |object, dtype| quant(node.element(object), dtype).map(|(scale, _)| scale);
        let output_scale = scale(self.states[0], DType::I8)?;
        let factors = |(gate, &inner): (&Gate, &i32)| {
            let unit = if self.is_normalised() {
                quant(node.subgraph.element(inner)?, DType::I16)?.0
            } else {
                GATE_SCALE
            };
            let optional = |weights: Option<_>| weights.map_or(Ok(0.0), |weights| scale(weights, DType::I16));
            Ok(LstmGate {
                input: scale(gate.input, DType::I8)? * scale(x, DType::I8)? / unit,
                recurrent: scale(gate.recurrent, DType::I8)? * output_scale / unit,
                peephole: scale(self.states[1], DType::I16)? * optional(gate.peephole)? / unit,
                norm: optional(gate.norm)?,
            })
        };
        let gates =
            self.gates.iter().zip(&inner[4 - self.gates.len()..]).map(factors).collect::<Result<_>>()?;
        let op = Op::LstmCell(LstmCell { gates, clip: self.settings.cell_clip });

        let joined = |parts: Vec<ObjectId>| {
            let plain = parts.into_iter().map(|part| node.relabel(part, node.element(part).dtype));
            node.apply(Op::Concat(0), &plain.collect::<Result<Vec<_>>>()?)
        };
        let bias = joined(self.each(|gate| gate.bias))?;
        let mut extras = Vec::new();
        if let Some(any) = self.gates.iter().find_map(|gate| gate.peephole) {
            // A gate without a peephole has a factor of zero, so any weights will do.
            extras.push(joined(self.each(|gate| gate.peephole.unwrap_or(any)))?);
        }
        if self.is_normalised() {
            extras.resize(1, node.constants::<i16>(&[])?);
            extras.extend([joined(self.gates.iter().filter_map(|gate| gate.norm).collect())?, bias]);
        }
        let x =
            sums(node, x, joined(self.each(|gate| gate.input))?, (!self.is_normalised()).then_some(bias))?;
        let recurrent = joined(self.each(|gate| gate.recurrent))?;

        self.settings.steps.run(node, x, self.states, |x, [last, memory], capture| {
            let mut inputs = vec![x, sums(node, last, capture(recurrent)?, None)?, memory];
            inputs.extend(extras.iter().map(|&extra| capture(extra)).collect::<Result<Vec<_>>>()?);
            let [y, memory] = node.apply_all(op.clone(), &inputs, [hidden.clone(), cell.clone()])?;
            let Some(weights) = self.projection else {
                return Ok([node.relabel(y, output.clone())?, memory]);
            };
            let factor = scale(weights, DType::I8)? * scale(y, DType::I8)? / output_scale;
            let projected = sums(node, y, capture(weights)?, self.projection_bias.map(capture).transpose()?)?;
            let mut y = rescale(node, projected, factor, quant(output.clone(), DType::I8)?.1)?;
            // LiteRT clips the stored values, so around a stored zero.
            if let limit @ 1.. = (self.settings.projection_clip / output_scale) as i8 {
                y = node.binary(node.relabel(y, DType::I8)?, BinaryKind::Min, node.constant(limit)?)?;
                y = node.binary(y, BinaryKind::Max, node.constant(-limit)?)?;
            }
            Ok([node.relabel(y, output.clone())?, memory])
        })
    }
}

/// The scale and zero point of an operand of an integer layer, which must be of this type.
fn quant(element: ElementType, dtype: DType) -> Result<(f32, i32)> {
    match element.quant.as_ref().and_then(Quant::uniform) {
        Some(parameters) if element.dtype == dtype => Ok(parameters),
        _ => unsupported!(
            "integer layers that have {} in the place of {dtype} with one scale",
            describe(&element)
        ),
    }
}

/// The int32 sums of products of each row of `x` with each row of `weights`.
fn sums(node: &Node, x: ObjectId, weights: ObjectId, bias: Option<ObjectId>) -> Result<ObjectId> {
    let inputs: Vec<_> = [x, weights].into_iter().chain(bias).collect();
    node.apply_as(Op::MatMul(MatMul { transpose_b: true, ..MatMul::default() }), &inputs, DType::I32)
}

/// Multiplies int32 sums by `factor`, for int8. LiteRT rounds the factor to f32, so it is the scale on one side.
fn rescale(node: &Node, sums: ObjectId, factor: f32, zero_point: i32) -> Result<ObjectId> {
    let from = ElementType { dtype: DType::I32, quant: Some(Quant::per_tensor(factor, 0)?) };
    let into = ElementType { dtype: DType::I8, quant: Some(Quant::per_tensor(1.0, zero_point)?) };
    node.apply_as(Op::Requantize(Rounding::FixedPoint), &[node.relabel(sums, from)?], into)
}

//! TensorFlow Lite Micro's integer LSTM, which is made of its ordinary operators.

use coco_ir::ObjectId;
use nncc_core::op::{Binary, BinaryKind, Clamp, MatMul, Unary};
use nncc_core::{DType, ElementType, Op, Quant};

use super::lstm::{Gate, Lstm};
use crate::error::{Result, unsupported};
use crate::node::Node;

impl Lstm {
    pub(super) fn micro(&self, node: &Node, x: ObjectId) -> Result<ObjectId> {
        let is_plain =
            self.projection.is_none() && self.gates.iter().all(|gate| gate.peephole.or(gate.norm).is_none());
        let ([admit, forget, fresh, reveal], true) = (&self.gates[..], is_plain) else {
            unsupported!("TensorFlow Lite Micro's rounding of any but a plain LSTM");
        };
        let fixed = |bits: i32| -> Result<_> {
            Ok(ElementType { dtype: DType::I16, quant: Some(Quant::per_tensor(0.5f32.powi(bits), 0)?) })
        };
        let (sums, unit, [output, cell]) =
            (fixed(12)?, fixed(15)?, self.states.map(|state| node.element(state)));
        // The limit is cut down to a whole step.
        let clamp = match cell.quant.as_ref().and_then(Quant::uniform) {
            Some((step, _)) if self.settings.cell_clip > 0.0 => {
                let max = (self.settings.cell_clip / step).trunc() * step;
                Clamp { min: -max, max }
            }
            _ => Clamp::NONE,
        };
        let squash = |function, x| node.apply_as(Op::Unary(function), &[x], unit.clone());
        let times = |a, b, into: &ElementType| {
            node.apply_as(Op::Binary(BinaryKind::Mul.into()), &[a, b], into.clone())
        };
        let product = Op::MatMul(MatMul { transpose_b: true, ..MatMul::default() });

        self.settings.steps.run(node, x, self.states, |x, [last, memory], capture| {
            let gate = |gate: &Gate, function| {
                let now = node.apply_as(
                    product.clone(),
                    &[x, capture(gate.input)?, capture(gate.bias)?],
                    sums.clone(),
                )?;
                let before =
                    node.apply_as(product.clone(), &[last, capture(gate.recurrent)?], sums.clone())?;
                squash(function, node.binary(now, BinaryKind::Add, before)?)
            };
            let kept = times(gate(forget, Unary::Sigmoid)?, memory, &cell)?;
            let added = times(gate(admit, Unary::Sigmoid)?, gate(fresh, Unary::Tanh)?, &cell)?;
            let memory = node.binary(kept, Binary { kind: BinaryKind::Add, clamp }, added)?;
            Ok([times(squash(Unary::Tanh, memory)?, gate(reveal, Unary::Sigmoid)?, &output)?, memory])
        })
    }
}

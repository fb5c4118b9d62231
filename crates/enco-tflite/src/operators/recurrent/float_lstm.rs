//! LSTMs on floats, whose weights may have 8 bits.

use coco_ir::ObjectId;
use nncc_core::Op;
use nncc_core::op::BinaryKind::{Add, Mul, Sub};
use nncc_core::op::{Binary, Clamp, Normalize, Unary};

use super::activate;
use super::lstm::Lstm;
use crate::error::Result;
use crate::node::Node;
use crate::operators::hybrid::Weights;

impl Lstm {
    pub(super) fn float(&self, node: &Node, x: ObjectId) -> Result<ObjectId> {
        let (settings, count) = (self.settings, self.gates.len());
        // A normalisation comes before the bias.
        let bias = (!self.is_normalised())
            .then(|| node.apply(Op::Concat(0), &self.each(|gate| gate.bias)))
            .transpose()?;
        let x = Weights::stacked(node, &self.each(|gate| gate.input))?.multiply(
            node,
            x,
            bias,
            settings.asymmetric,
        )?;
        let recurrent = Weights::stacked(node, &self.each(|gate| gate.recurrent))?;

        settings.steps.run(node, x, self.states, |x, [output, cell], capture| {
            let sums = recurrent.map(capture)?.multiply(node, output, None, settings.asymmetric)?;
            let sums = node.binary(sums, Add, x)?;
            let real = |weights| node.real(capture(weights)?);
            // Gates count from the last, since the first may be missing.
            let linear = |from_last: usize, cell| {
                let (index, gate) = (count - from_last, &self.gates[count - from_last]);
                let peephole =
                    gate.peephole.map(|weights| node.binary(cell, Mul, real(weights)?)).transpose()?;
                let sum = node.plus(node.apply(Op::Part { axis: 1, index, count }, &[sums])?, peephole)?;
                let Some(norm) = gate.norm else { return Ok(sum) };
                let op = Op::Normalize(Normalize { axes: [1, 1], epsilon: 1e-8, rms: false });
                node.apply(op, &[sum, real(norm)?, real(gate.bias)?])
            };
            let gate = |from_last, cell| node.unary(Unary::Sigmoid, linear(from_last, cell)?);

            let forget = gate(3, cell)?;
            let admit =
                if count == 4 { gate(4, cell)? } else { node.binary(node.constant(1f32)?, Sub, forget)? };
            let news = node.binary(admit, Mul, activate(node, settings.activation, linear(2, cell)?)?)?;
            let add = Binary { kind: Add, clamp: clip(settings.cell_clip) };
            let cell = node.binary(node.binary(forget, Mul, cell)?, add, news)?;
            let mut output = node.binary(gate(1, cell)?, Mul, activate(node, settings.activation, cell)?)?;
            if let Some(weights) = self.projection {
                let bias = self.projection_bias.map(capture).transpose()?;
                output = Weights::of(node, capture(weights)?)?.multiply(
                    node,
                    output,
                    bias,
                    settings.asymmetric,
                )?;
                output = node.unary(Unary::Clamp(clip(settings.projection_clip)), output)?;
            }
            Ok([output, cell])
        })
    }
}

fn clip(limit: f32) -> Clamp {
    if limit > 0.0 { Clamp { min: -limit, max: limit } } else { Clamp::NONE }
}

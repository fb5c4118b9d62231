//! The arithmetic of an LSTM: on floats, on integers as in LiteRT, and on integers as in TensorFlow
//! Lite Micro.

use nncc_compose::operators::{
    FloatLstm, Gate, GateRole, IntegerGate, IntegerLstm, LstmStep, symmetric_clamp,
};
use nncc_compose::unsupported;
use nncc_core::op::{Binary, BinaryKind, Clamp, MatMul, Unary};
use nncc_core::{DType, ElementType, Op, Quant};

use super::lstm::{GATES, GateWeights, Lstm, Settings};
use crate::error::Result;
use crate::importer::Expr;
use crate::operator::Operator;
use crate::operators::hybrid::Weights;
use crate::options;

// The fractional bits of Micro's int16 sums and of its activated gates.
const SUM_BITS: i32 = 12;
const GATE_BITS: i32 = 15;

impl<'a> Lstm<'a> {
    /// The weights may have 8 bits.
    pub(super) fn float(&self, operator: &Operator<'a>, x: Expr<'a>) -> Result<Expr<'a>> {
        let Settings {
            steps,
            cell_clip,
            projection_clip,
            asymmetric,
            ..
        } = self.settings;
        let activation = options::activation(self.settings.activation)?;
        // A normalisation comes before the bias.
        let biases: Vec<_> = self
            .gates
            .iter()
            .filter(|gate| gate.norm.is_none())
            .map(|gate| gate.bias)
            .collect();
        let bias = biases
            .split_first()
            .map(|(first, others)| first.concat(0, others));
        let input_sums = Weights::stacked(self.gates.iter().map(|gate| gate.input))?
            .multiply(x, bias, asymmetric);
        let recurrent = Weights::stacked(self.gates.iter().map(|gate| gate.recurrent))?;
        let projection = self.projection.map(Weights::of).transpose()?;

        steps.run(
            operator,
            input_sums,
            self.states,
            |input_sums, [output, cell]| {
                let sums = recurrent.multiply(output, None, asymmetric) + input_sums;
                let count = self.gates.len();
                let gate = |role: GateRole| {
                    // The first gate may be missing.
                    let index = role as usize + count - GATES;
                    let GateWeights {
                        peephole,
                        norm,
                        bias,
                        ..
                    } = self.gates[index];
                    Gate {
                        peephole: peephole.map(Expr::real),
                        norm: norm
                            .into_iter()
                            .flat_map(|scale| [scale.real(), bias.real()])
                            .collect(),
                        ..Gate::new(sums.apply(
                            Op::Part {
                                axis: 1,
                                index,
                                count,
                            },
                            &[],
                        ))
                    }
                };
                let lstm = FloatLstm {
                    gate: &gate,
                    coupled: (count < GATES).then_some(GateRole::Input),
                    gate_activation: &Expr::sigmoid,
                    candidate_activation: &|x| x.activated(activation),
                    cell_activation: &|x| x.activated(activation),
                    cell_clamp: symmetric_clamp(cell_clip),
                };
                let LstmStep { hidden, cell, .. } = lstm.step(cell);
                let Some(projection) = projection else {
                    return Ok([hidden, cell]);
                };
                let projected = projection.multiply(hidden, self.projection_bias, asymmetric);
                Ok([
                    projected.unary(Unary::Clamp(symmetric_clamp(projection_clip))),
                    cell,
                ])
            },
        )
    }

    /// As in LiteRT the activation is tanh, whatever the option says.
    pub(super) fn integer(&self, operator: &Operator<'a>, x: Expr<'a>) -> Result<Expr<'a>> {
        // These tensors have no values. They carry the scales of the gates and of the hidden
        // output.
        let intermediates = operator.list(operator.table.intermediates()?)?;
        if intermediates.len() != GATES + 1 {
            unsupported!(
                "integer LSTMs with {} intermediate tensors, rather than 5,",
                intermediates.len()
            );
        }
        let sums_scale = |index: i32| -> Result<f32> {
            let Some((scale, _)) = operator
                .subgraph
                .element(index)?
                .quant
                .as_ref()
                .and_then(Quant::uniform)
            else {
                unsupported!("normalised gates without one scale")
            };
            Ok(scale)
        };
        let mut gates = Vec::new();
        for (weights, &sums) in self
            .gates
            .iter()
            .zip(&intermediates[GATES - self.gates.len()..])
        {
            let GateWeights {
                input,
                recurrent,
                bias,
                peephole,
                norm,
            } = *weights;
            let norm = norm
                .map(|weights| sums_scale(sums).map(|scale| (weights, scale)))
                .transpose()?;
            gates.push(IntegerGate {
                input,
                recurrent,
                bias,
                peephole,
                norm,
            });
        }
        let lstm = IntegerLstm {
            gates,
            projection: self.projection,
            projection_bias: self.projection_bias,
            hidden: operator.subgraph.element(intermediates[GATES])?,
            cell_clip: self.settings.cell_clip,
            projection_clip: self.settings.projection_clip,
        };
        let (input_sums, step) = lstm.prepare(x, self.states)?;
        self.settings
            .steps
            .run(operator, input_sums, self.states, |input_sums, states| {
                Ok(step.run(input_sums, states)?)
            })
    }

    /// TensorFlow Lite Micro makes it of its ordinary operators.
    pub(super) fn micro(&self, operator: &Operator<'a>, x: Expr<'a>) -> Result<Expr<'a>> {
        let is_plain = self.projection.is_none()
            && self
                .gates
                .iter()
                .all(|gate| gate.peephole.or(gate.norm).is_none());
        let Some([input, forget, candidate, output]) = is_plain.then_some(&self.gates[..]) else {
            unsupported!("TensorFlow Lite Micro's rounding of any but a plain LSTM");
        };
        let fixed_point = |bits: i32| -> Result<_> {
            Ok(ElementType {
                dtype: DType::I16,
                quant: Some(Quant::per_tensor(0.5f32.powi(bits), 0)?),
            })
        };
        let sum_type = fixed_point(SUM_BITS)?;
        let gate_type = fixed_point(GATE_BITS)?;
        // The limit is cut down to a whole step.
        let clamp = match self.states[1]
            .element()
            .quant
            .as_ref()
            .and_then(Quant::uniform)
        {
            Some((step, _)) if self.settings.cell_clip > 0.0 => {
                let max = (self.settings.cell_clip / step).trunc() * step;
                Clamp { min: -max, max }
            }
            _ => Clamp::NONE,
        };
        let activate =
            |x: Expr<'a>, function| x.apply_as(Op::Unary(function), &[], gate_type.clone());
        let times = |a: Expr<'a>, b, like: Expr<'a>| {
            a.apply_as(Op::Binary(BinaryKind::Mul.into()), &[b], like.element())
        };
        let product = Op::MatMul(MatMul {
            transpose_b: true,
            ..MatMul::default()
        });

        self.settings
            .steps
            .run(operator, x, self.states, |x, [hidden, cell]| {
                let gate = |weights: &GateWeights<'a>, function| {
                    let now = x.apply_as(
                        product.clone(),
                        &[weights.input, weights.bias],
                        sum_type.clone(),
                    );
                    let before =
                        hidden.apply_as(product.clone(), &[weights.recurrent], sum_type.clone());
                    activate(now + before, function)
                };
                let kept = times(gate(forget, Unary::Sigmoid), cell, cell);
                let added = times(
                    gate(input, Unary::Sigmoid),
                    gate(candidate, Unary::Tanh),
                    cell,
                );
                let cell = kept.apply(
                    Op::Binary(Binary {
                        kind: BinaryKind::Add,
                        clamp,
                    }),
                    &[added],
                );
                Ok([
                    times(
                        activate(cell, Unary::Tanh),
                        gate(output, Unary::Sigmoid),
                        hidden,
                    ),
                    cell,
                ])
            })
    }
}

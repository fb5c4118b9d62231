//! LSTMs with 8-bit inputs and weights and a 16-bit cell, in LiteRT's arithmetic. The activation is
//! always tanh.

use nncc_core::op::{LstmCell, LstmGate, MatMul};
use nncc_core::{Blob, Build, DType, ElementType, Op, Quant, Shape, Tensor, TensorType};

use crate::{Expr, Result, ensure, unsupported};

/// The scale of the sums of a gate that is not normalised.
const GATE_SCALE: f32 = 1.0 / 4096.0;

/// The weights of one gate.
pub struct IntegerGate<'c, B: Build> {
    /// int8, as `[units, inputs]`.
    pub input: Expr<'c, B>,
    /// int8, as `[units, outputs]`.
    pub recurrent: Expr<'c, B>,
    /// int32. It follows the normalisation, if there is one.
    pub bias: Expr<'c, B>,
    /// int16.
    pub peephole: Option<Expr<'c, B>>,
    /// The int16 weights of a normalisation, and the scale of the sums that go into it.
    pub norm: Option<(Expr<'c, B>, f32)>,
}

/// A layer.
pub struct IntegerLstm<'c, B: Build> {
    /// Input, forget, cell and output. Without the first, the cell takes in as much as it forgets.
    pub gates: Vec<IntegerGate<'c, B>>,
    /// int8, as `[outputs, units]`.
    pub projection: Option<Expr<'c, B>>,
    /// int32.
    pub projection_bias: Option<Expr<'c, B>>,
    /// The type of what goes into the projection.
    pub hidden: ElementType,
    /// Limits the magnitude of the cell if it is positive.
    pub cell_clip: f32,
    /// Likewise for the projection.
    pub projection_clip: f32,
}

/// All of a layer that is the same for each step.
pub struct IntegerLstmStep<'c, B: Build> {
    layer: IntegerLstm<'c, B>,
    op: Op,
    recurrent: Expr<'c, B>,
    /// The last inputs of [`Op::LstmCell`].
    peepholes_and_norms: Vec<Expr<'c, B>>,
}

impl<'c, B: Build> IntegerLstm<'c, B> {
    /// The sums of all gates for each row of `x`, and the step that takes them. The states give
    /// only their types.
    pub fn prepare(
        self,
        x: Expr<'c, B>,
        [output, cell]: [Expr<'c, B>; 2],
    ) -> Result<(Expr<'c, B>, IntegerLstmStep<'c, B>)> {
        let norms: Vec<_> = self
            .gates
            .iter()
            .filter_map(|gate| Some(gate.norm?.0))
            .collect();
        ensure!(!self.gates.is_empty(), "the layer has no gates");
        ensure!(
            [0, self.gates.len()].contains(&norms.len()),
            "only some of the gates are normalised"
        );

        let x_scale = parameters(&x.element(), DType::I8)?.0;
        let output_scale = parameters(&output.element(), DType::I8)?.0;
        let cell_scale = parameters(&cell.element(), DType::I16)?.0;
        let factors = |gate: &IntegerGate<'c, B>| {
            let unit = gate.norm.map_or(GATE_SCALE, |(_, unit)| unit);
            let optional = |weights: Option<_>| {
                weights.map_or(Ok(0.0), |weights| weight_scale(weights, DType::I16))
            };
            Ok(LstmGate {
                input: weight_scale(gate.input, DType::I8)? * x_scale / unit,
                recurrent: weight_scale(gate.recurrent, DType::I8)? * output_scale / unit,
                peephole: cell_scale * optional(gate.peephole)? / unit,
                norm: optional(gate.norm.map(|(weights, _)| weights))?,
            })
        };
        let gates = self.gates.iter().map(factors).collect::<Result<_>>()?;
        let op = Op::LstmCell(LstmCell {
            gates,
            clip: self.cell_clip,
        });

        let of_all_gates = |field: &dyn Fn(&IntegerGate<'c, B>) -> Expr<'c, B>| {
            stacked(&self.gates.iter().map(field).collect::<Vec<_>>())
        };
        let bias = of_all_gates(&|gate| gate.bias);
        let mut peepholes_and_norms = Vec::new();
        if let Some(any) = self.gates.iter().find_map(|gate| gate.peephole) {
            // A gate without a peephole has a factor of zero, so any weights will do.
            peepholes_and_norms.push(of_all_gates(&|gate| gate.peephole.unwrap_or(any)));
        }
        if !norms.is_empty() {
            peepholes_and_norms.resize(1, x.composer.vector::<i16>(&[]));
            peepholes_and_norms.extend([stacked(&norms), bias]);
        }
        let input_sums = sums(
            x,
            of_all_gates(&|gate| gate.input),
            norms.is_empty().then_some(bias),
        );
        let recurrent = of_all_gates(&|gate| gate.recurrent);
        Ok((
            input_sums,
            IntegerLstmStep {
                layer: self,
                op,
                recurrent,
                peepholes_and_norms,
            },
        ))
    }
}

impl<'c, B: Build> IntegerLstmStep<'c, B> {
    /// The next output and cell, from the sums of one step's input and the last of both.
    pub fn run(
        &self,
        input_sums: Expr<'c, B>,
        [output, cell]: [Expr<'c, B>; 2],
    ) -> Result<[Expr<'c, B>; 2]> {
        let inputs = [
            &[input_sums, sums(output, self.recurrent, None), cell],
            &self.peepholes_and_norms[..],
        ]
        .concat();
        let [mut hidden, cell] = cell.composer.apply(
            self.op.clone(),
            &inputs,
            [self.layer.hidden.clone(), cell.element()],
        );
        if let Some(weights) = self.layer.projection {
            hidden = self.project(hidden, weights, &output.element())?;
        }
        Ok([hidden.relabel(output.element()), cell])
    }

    /// The stored values of the output.
    fn project(
        &self,
        hidden: Expr<'c, B>,
        weights: Expr<'c, B>,
        output: &ElementType,
    ) -> Result<Expr<'c, B>> {
        let (scale, zero_point) = parameters(output, DType::I8)?;
        // LiteRT rounds the whole factor to f32, so it is the scale on one side.
        let factor = weight_scale(weights, DType::I8)?
            * parameters(&self.layer.hidden, DType::I8)?.0
            / scale;
        let projected = sums(hidden, weights, self.layer.projection_bias)
            .quantised(Quant::per_tensor(factor, 0)?);
        let steps = ElementType {
            dtype: DType::I8,
            quant: Some(Quant::per_tensor(1.0, zero_point)?),
        };
        let stored = projected.requantized(steps);
        // It clips the stored values, so around a stored zero.
        Ok(
            match i64::from((self.layer.projection_clip / scale) as i8) {
                limit @ 1.. => stored.plain().min(limit).max(-limit),
                _ => stored,
            },
        )
    }
}

/// The scale and zero point of an operand, which must be of this type.
fn parameters(element: &ElementType, dtype: DType) -> Result<(f32, i32)> {
    match element.quant.as_ref().and_then(Quant::uniform) {
        Some(parameters) if element.dtype == dtype => Ok(parameters),
        _ => unsupported!(
            "integer LSTMs that have other operands in the place of {dtype} with one scale"
        ),
    }
}

fn weight_scale<B: Build>(weights: Expr<'_, B>, dtype: DType) -> Result<f32> {
    let (scale, 0) = parameters(&weights.element(), dtype)? else {
        unsupported!("integer LSTMs whose weights have zero points")
    };
    Ok(scale)
}

/// The int32 sums of products of each row of `x` with each row of `weights`.
fn sums<'c, B: Build>(
    x: Expr<'c, B>,
    weights: Expr<'c, B>,
    bias: Option<Expr<'c, B>>,
) -> Expr<'c, B> {
    let inputs: Vec<_> = [weights].into_iter().chain(bias).collect();
    x.apply_as(
        Op::MatMul(MatMul {
            transpose_b: true,
            ..MatMul::default()
        }),
        &inputs,
        DType::I32,
    )
}

/// The stored rows of all `parts`. Constants give a constant, since the runtime's graphs fold none.
fn stacked<'c, B: Build>(parts: &[Expr<'c, B>]) -> Expr<'c, B> {
    let are_alike = |parts: &Vec<Tensor>| {
        let first = &parts[0];
        first.shape().rank() > 0
            && parts
                .iter()
                .all(|part| part.shape() == first.shape() && part.dtype() == first.dtype())
    };
    let Some(values) = parts
        .iter()
        .map(|part| part.literal())
        .collect::<Option<_>>()
        .filter(are_alike)
    else {
        let plain: Vec<_> = parts.iter().map(|part| part.plain()).collect();
        return plain[0].concat(0, &plain[1..]);
    };
    let joined = || {
        let mut dims = values[0].shape().to_vec();
        dims[0] *= values.len();
        let bytes: Vec<_> = values.iter().map(|value| &value.bytes()[..]).collect();
        Tensor::new(
            TensorType::new(values[0].dtype(), Shape::new(dims)?),
            Blob::copy_of(&bytes.concat())?,
        )
    };
    parts[0].composer.counted(joined())
}

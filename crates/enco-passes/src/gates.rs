//! Gate recognition.

use std::array;
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use coco_ir::Code;
use nncc_core::Op;
use nncc_core::op::{BinaryKind, Clamp, Unary};

use crate::edit::replace;
use crate::exactness::{Sensitivities, Sensitivity};
use crate::pattern::{Call, Term, either};
use crate::{Pass, Result};

/// How many operators deep a pattern is followed.
const DEPTH: usize = 6;

/// The relative error that a constant may have from being written with six digits.
const DIGITS: f64 = 5e-6;

/// Finds the activations that are `x` times a function of `x`, which exporters spell out: GELU in
/// both forms, swish, hard swish and mish. It goes by coefficients, so their factors may be grouped in
/// any way.
///
/// It comes after [`ActivationFolding`](crate::ActivationFolding).
pub struct GateRecognition;

impl Pass for GateRecognition {
    fn name(&self) -> &str {
        "gate recognition"
    }

    fn run(&self, code: &mut Code) -> Result<()> {
        let mut sensitivities = None;
        for instr in code.module.all_instrs() {
            let found = Call::at(code, instr).and_then(|call| {
                let mut factors = Vec::new();
                let coefficient = multiply_out(call.output, &mut factors, DEPTH)?;
                either(factors.try_into().ok()?, |x, gate| {
                    Some((activation(coefficient, x, gate)?, x.id))
                })
            });
            let Some((function, x)) = found else { continue };
            // Only hard swish has exact results for a model to count on.
            if function == Unary::HardSwish {
                let sensitivities = sensitivities.get_or_insert_with(|| Sensitivities::of(code));
                if sensitivities.get(code, code.module[instr].outputs()[0]) == Sensitivity::Always {
                    continue;
                }
            }
            replace(code, instr, Op::Unary(function), &[x]);
        }
        Ok(())
    }
}

/// Collects the factors of a product that are not numbers, and returns the product of those that
/// are.
fn multiply_out<'a>(product: Term<'a>, factors: &mut Vec<Term<'a>>, depth: usize) -> Option<f64> {
    let (mut coefficient, parts) = match product.binary(BinaryKind::Mul) {
        Some(pair) => either(pair, |x, other| Some((other.scalar_beside(x)?, vec![x])))
            .unwrap_or((1.0, pair.into())),
        None => product
            .binary(BinaryKind::Div)
            .and_then(|[x, other]| Some((1.0 / other.scalar_beside(x)?, vec![x])))?,
    };
    for part in parts {
        let inner = (depth > 0 && part.is_private())
            .then(|| multiply_out(part, factors, depth - 1))
            .flatten();
        match inner {
            Some(inner) => coefficient *= inner,
            None => factors.push(part),
        }
    }
    Some(coefficient)
}

/// The function that `coefficient * x * gate` is.
fn activation(coefficient: f64, x: Term<'_>, gate: Term<'_>) -> Option<Unary> {
    let call = gate.call().filter(|_| gate.is_private())?;
    let is = |term, expected: [f64; 4]| {
        polynomial(term, x, DEPTH).is_some_and(|found| close(&found, &expected))
    };
    let ramp = |[offset, slope, square, cube]: [f64; 4], top: f64| {
        let found = [offset, slope, square, cube, top].map(|number| number * coefficient);
        (coefficient > 0.0 && close(&found, &[0.5, 1.0 / 6.0, 0.0, 0.0, 1.0]))
            .then_some(Unary::HardSwish)
    };
    match *call.op {
        Op::Unary(Unary::Sigmoid) => {
            (call.input(0)?.is(x) && close(&[coefficient], &[1.0])).then_some(Unary::Swish)
        }
        Op::Unary(Unary::Tanh) => {
            let inner = call.input(0)?.unary(Unary::Softplus)?;
            (inner.is(x) && close(&[coefficient], &[1.0])).then_some(Unary::Mish)
        }
        Op::Unary(Unary::HardSigmoid { slope, offset }) if call.input(0)?.is(x) => {
            ramp([offset.into(), slope.into(), 0.0, 0.0], 1.0)
        }
        Op::Binary(binary) if binary.clamp.min == 0.0 => {
            ramp(combined(call, x, DEPTH)?, binary.clamp.max.into())
        }
        _ if close(&[coefficient], &[0.5]) => {
            let curve = either(gate.binary(BinaryKind::Add)?, |curve, one| {
                (one.scalar_beside(curve)? == 1.0).then_some(curve)
            })?;
            let slope = FRAC_2_PI.sqrt();
            match (curve.unary(Unary::Erf), curve.unary(Unary::Tanh)) {
                (Some(inner), _) if is(inner, [0.0, FRAC_1_SQRT_2, 0.0, 0.0]) => Some(Unary::Gelu),
                (_, Some(inner)) if is(inner, [0.0, slope, 0.0, 0.044715 * slope]) => {
                    Some(Unary::GeluTanh)
                }
                _ => None,
            }
        }
        _ => None,
    }
}

fn close(found: &[f64], expected: &[f64]) -> bool {
    found
        .iter()
        .zip(expected)
        .all(|(found, expected)| (found - expected).abs() <= DIGITS * expected.abs())
}

/// The coefficients of `term` as a cubic in `x`, from the constant one up.
fn polynomial(term: Term<'_>, x: Term<'_>, depth: usize) -> Option<[f64; 4]> {
    if term.is(x) {
        return Some([0.0, 1.0, 0.0, 0.0]);
    } else if let Some(number) = term.scalar_beside(x) {
        return Some([number, 0.0, 0.0, 0.0]);
    }
    let call = term.call()?;
    let depth = depth.checked_sub(1)?;
    match call.op {
        Op::Unary(Unary::Square) => {
            polynomial(call.input(0)?, x, depth).and_then(|root| times(root, root))
        }
        Op::Binary(binary) if binary.clamp == Clamp::NONE => combined(call, x, depth),
        _ => None,
    }
}

/// The same for a function of two operands, before its clamp.
fn combined(call: Call<'_>, x: Term<'_>, depth: usize) -> Option<[f64; 4]> {
    let (binary, [a, b]) = call.float_pair()?;
    let a = polynomial(a, x, depth)?;
    let b = polynomial(b, x, depth)?;
    match (binary.kind, b) {
        (BinaryKind::Add, _) => Some(array::from_fn(|n| a[n] + b[n])),
        (BinaryKind::Mul, _) => times(a, b),
        (BinaryKind::Div, [divisor, 0.0, 0.0, 0.0]) => Some(a.map(|number| number / divisor)),
        (BinaryKind::Pow, [3.0, 0.0, 0.0, 0.0]) => times(times(a, a)?, a),
        _ => None,
    }
}

fn times(a: [f64; 4], b: [f64; 4]) -> Option<[f64; 4]> {
    let degree = |cubic: [f64; 4]| cubic.iter().rposition(|&number| number != 0.0).unwrap_or(0);
    (degree(a) + degree(b) < 4).then(|| array::from_fn(|n| (0..=n).map(|k| a[k] * b[n - k]).sum()))
}

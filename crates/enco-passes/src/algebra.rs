//! Algebraic simplification.

use coco_ir::{Code, ObjectId};
use nncc_core::op::{BinaryKind, Clamp, Reduce, ReduceKind, Unary};
use nncc_core::{Op, Tensor};

use crate::edit::{discard, replace};
use crate::pattern::{Call, Term, either};
use crate::{Error, Pass, Result};

/// Drops operators that change nothing, and gives powers and quotients their cheapest form.
///
/// A division stays unless the reciprocal is exact, and so does adding a float `+0`, which turns
/// `-0` into `+0`.
pub struct AlgebraicSimplification;

enum Simpler {
    Same(ObjectId),
    Unary(Unary, ObjectId),
    Times(ObjectId, f32),
    /// On the same inputs.
    Operator(Op),
}

impl Pass for AlgebraicSimplification {
    fn name(&self) -> &str {
        "algebraic simplification"
    }

    fn run(&self, code: &mut Code) -> Result<()> {
        for instr in code.module.all_instrs() {
            let Some(call) = Call::at(code, instr) else {
                continue;
            };
            match unchanged(call).map(Simpler::Same).or_else(|| cheaper(call)) {
                Some(Simpler::Same(x)) => {
                    let output = discard(code, instr).outputs()[0];
                    code.module
                        .merge_bag(code.module[output].bag(), code.module[x].bag());
                }
                Some(Simpler::Unary(function, x)) => {
                    _ = replace(code, instr, Op::Unary(function), &[x])
                }
                Some(Simpler::Times(x, factor)) => {
                    let factor = Tensor::scalar(factor)
                        .map_err(|cause| Error::at(&code.module, instr, cause))?;
                    let factor = code.add_constant("", factor);
                    replace(
                        code,
                        instr,
                        Op::Binary(BinaryKind::Mul.into()),
                        &[x, factor],
                    );
                }
                Some(Simpler::Operator(op)) => {
                    *code.module.op_mut(instr).expect("it is a call") = op
                }
                None => {}
            }
        }
        Ok(())
    }
}

/// The input that the output equals, bit for bit.
fn unchanged(call: Call<'_>) -> Option<ObjectId> {
    let first = call.input(0)?;
    let y = call.output.object();
    let all = |n: usize, value: i64| {
        Some(
            call.input(n)?
                .integers()?
                .iter()
                .all(|&found| found == value),
        )
    };
    let x = match call.op {
        Op::Cast | Op::Bitcast => first,
        Op::Concat(_) if call.inputs.len() == 1 => first,
        Op::Pad(_) if all(1, 0)? => first,
        Op::Tile if all(1, 1)? => first,
        Op::Broadcast if y.shape().is_some() => first,
        Op::Binary(binary) if binary.clamp == Clamp::NONE && y.quant().is_none() => {
            let second = call.input(1)?;
            let zero = if y.dtype().is_float() { -0.0 } else { 0.0 };
            match binary.kind {
                BinaryKind::Add => either([first, second], |x, other| beside(x, other, zero))?,
                BinaryKind::Sub => beside(first, second, 0.0)?,
                BinaryKind::Mul => either([first, second], |x, other| beside(x, other, 1.0))?,
                BinaryKind::Div | BinaryKind::Pow => beside(first, second, 1.0)?,
                _ => return None,
            }
        }
        _ => return None,
    };
    // A constant is left to folding, since dropping its last reader would drop its value.
    (x.object().has_type_of(y) && x.code.value(x.id).is_none()).then_some(x.id)
}

/// `x`, if `other` is exactly this plain number.
fn beside<'a>(x: Term<'a>, other: Term<'a>, number: f64) -> Option<Term<'a>> {
    (other.object().quant().is_none() && other.scalar_beside(x)?.to_bits() == number.to_bits())
        .then_some(x)
}

fn cheaper(call: Call<'_>) -> Option<Simpler> {
    if let Some(x) = call.output.unary(Unary::Reciprocal) {
        return Some(Simpler::Unary(Unary::Rsqrt, private_root(x)?.id));
    }
    if let Op::Reduce(
        reduce @ Reduce {
            kind: ReduceKind::MeanOrZero,
            ..
        },
    ) = *call.op
    {
        let has_elements = call.input(0)?.object().shape()?.count() > 0;
        return has_elements.then_some(Simpler::Operator(Op::Reduce(Reduce {
            kind: ReduceKind::Mean,
            ..reduce
        })));
    }
    let (binary, [a, b]) = call
        .float_pair()
        .filter(|(binary, _)| binary.clamp == Clamp::NONE)?;
    Some(match (binary.kind, b.scalar_beside(a)) {
        (BinaryKind::Mul, _) if a.is(b) => Simpler::Unary(Unary::Square, a.id),
        (BinaryKind::Pow, Some(2.0)) => Simpler::Unary(Unary::Square, a.id),
        (BinaryKind::Pow, Some(0.5)) if is_plain_radicand(a) => Simpler::Unary(Unary::Sqrt, a.id),
        (BinaryKind::Pow, Some(-0.5)) if is_plain_radicand(a) => Simpler::Unary(Unary::Rsqrt, a.id),
        (BinaryKind::Pow, Some(-1.0)) => Simpler::Unary(Unary::Reciprocal, a.id),
        (BinaryKind::Div, Some(divisor)) if has_exact_reciprocal(divisor as f32) => {
            Simpler::Times(a.id, 1.0 / divisor as f32)
        }
        (BinaryKind::Div, _) if a.scalar_beside(b) == Some(1.0) => match private_root(b) {
            Some(x) => Simpler::Unary(Unary::Rsqrt, x.id),
            None => Simpler::Unary(Unary::Reciprocal, b.id),
        },
        _ => return None,
    })
}

/// Whether it is a variance plus a positive number, or the like. That is neither `-0` nor minus
/// infinity, at which powers of a half differ from roots.
fn is_plain_radicand(term: Term<'_>) -> bool {
    let padded = |pair| {
        either(pair, |x, epsilon| {
            (epsilon.scalar_beside(x)? > 0.0).then_some(x)
        })
    };
    let mut x = term
        .binary(BinaryKind::Add)
        .and_then(padded)
        .unwrap_or(term);
    if let Some(call) = x.call().filter(|call| matches!(call.op, Op::Reduce(_))) {
        x = call.input(0).unwrap_or(x);
    }
    x.unary(Unary::Square)
        .or_else(|| x.unary(Unary::Abs))
        .is_some()
        || x.binary(BinaryKind::SquaredDifference).is_some()
}

fn private_root(term: Term<'_>) -> Option<Term<'_>> {
    term.unary(Unary::Sqrt).filter(|_| term.is_private())
}

/// Whether it is a power of two.
fn has_exact_reciprocal(x: f32) -> bool {
    x.is_normal()
        && x.recip().is_normal()
        && x.to_bits().trailing_zeros() >= f32::MANTISSA_DIGITS - 1
}

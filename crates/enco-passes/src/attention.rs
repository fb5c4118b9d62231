//! Attention recognition.

use coco_ir::{Code, InstrId, ObjectId};
use nncc_core::op::{Attention, BinaryKind, Clamp, MatMul, Softmax};
use nncc_core::{DType, Op, Tensor};

use crate::edit::{insert, replace};
use crate::exactness::{Sensitivities, Sensitivity};
use crate::facts::Facts;
use crate::pattern::{Call, Term, either};
use crate::ranks::Ranks;
use crate::{Error, Pass, Result};

/// Constant factors this far from 1 are not moved, so that nothing overflows which did not before.
const MAX_FACTOR: f64 = 1024.0;

/// Finds a softmax between two matrix products, with the factors and the bias before it, and makes
/// them one [`Op::Attention`]. It needs no lengths. The copies that split and repeat heads stay, for
/// a backend to read through.
///
/// A part whose shape is asked for stays too, but is never computed.
pub struct AttentionRecognition;

impl Pass for AttentionRecognition {
    fn name(&self) -> &str {
        "attention recognition"
    }

    fn run(&self, code: &mut Code) -> Result<()> {
        let instrs = code.module.all_instrs();
        if !instrs
            .iter()
            .any(|&id| matches!(code.module[id].op(), Some(Op::Softmax(_))))
        {
            return Ok(());
        }
        let finder = Finder {
            ranks: Ranks::of(code),
            facts: Facts::of(code),
        };
        let mut sensitivities = None;
        for instr in instrs {
            let Some(found) = Call::at(code, instr).and_then(|mixing| finder.at(mixing)) else {
                continue;
            };
            // It divides by the total of the weights later than a softmax does.
            let sensitivities = sensitivities.get_or_insert_with(|| Sensitivities::of(code));
            if sensitivities.get(code, code.module[instr].outputs()[0]) != Sensitivity::Always {
                found
                    .rewrite(code, instr)
                    .map_err(|cause| Error::at(&code.module, instr, cause))?;
            }
        }
        Ok(())
    }
}

struct Found {
    attention: Attention,
    /// The queries, the keys and the values.
    operands: [ObjectId; 3],
    factors: Vec<Factor>,
    bias: Option<ObjectId>,
}

/// A number that the scores are multiplied by.
#[derive(Clone, Copy)]
enum Factor {
    Constant(f64),
    /// One that follows from shapes, with the function that applies it.
    Computed(BinaryKind, ObjectId),
}

struct Finder {
    ranks: Ranks,
    facts: Facts,
}

impl Finder {
    /// From the product of the weights and the values.
    fn at(&self, mixing: Call<'_>) -> Option<Found> {
        let (false, [weights, v]) = product(mixing)? else {
            return None;
        };
        let nan_free = without_nans(weights);
        let softmax = nan_free.or(is_inner(weights).then_some(weights))?.call()?;
        let &Op::Softmax(Softmax {
            axis,
            beta: 1.0,
            log: false,
            ..
        }) = softmax.op
        else {
            return None;
        };
        let logits = softmax.input(0).filter(|&logits| is_inner(logits))?;
        let rank = self.ranks.get(&logits.code.module, logits.id);
        (axis == -1 || rank.is_some_and(|rank| rank as i64 - 1 == axis)).then_some(())?;

        let biased = logits.binary(BinaryKind::Add).and_then(|pair| {
            either(pair, |scores, bias| {
                Some((self.scoring(scores)?, Some(bias.id)))
            })
        });
        let ((scoring, on_scores), bias) =
            biased.or_else(|| Some((self.scoring(logits)?, None)))?;
        let (transpose_k, [q, k]) = product(scoring)?;
        let (q, on_q) = self.unscaled(q);
        let (k, on_k) = self.unscaled(k);
        Some(Found {
            attention: Attention {
                transpose_k,
                nan_as_zero: nan_free.is_some(),
            },
            operands: [q.id, k.id, v.id],
            factors: [on_q, on_k, on_scores].into_iter().flatten().collect(),
            bias,
        })
    }

    /// The product that gives `scores` but for a factor, and that factor.
    fn scoring<'a>(&self, scores: Term<'a>) -> Option<(Call<'a>, Option<Factor>)> {
        let (products, factor) = self.unscaled(scores);
        let call = products
            .call()
            .filter(|call| matches!(call.op, Op::MatMul(_)))?;
        (is_inner(scores) && is_inner(products)).then_some((call, factor))
    }

    /// The `x` and the `c` of `x * c` or `x / c`, or else the term itself.
    fn unscaled<'a>(&self, term: Term<'a>) -> (Term<'a>, Option<Factor>) {
        let split =
            |kind: BinaryKind| move |x: Term<'a>, c| Some((x, Some(self.factor(kind, x, c)?)));
        let found = match term.binary(BinaryKind::Div) {
            Some([x, divisor]) => split(BinaryKind::Div)(x, divisor),
            None => term
                .binary(BinaryKind::Mul)
                .and_then(|pair| either(pair, split(BinaryKind::Mul))),
        };
        found.filter(|_| is_inner(term)).unwrap_or((term, None))
    }

    fn factor(&self, kind: BinaryKind, x: Term<'_>, c: Term<'_>) -> Option<Factor> {
        let module = &x.code.module;
        let rank = self.ranks.get(module, x.id).unwrap_or(1);
        self.ranks
            .shape(module, c.id)
            .filter(|shape| shape.count() == 1 && shape.rank() <= rank)?;
        let Some(value) = x.code.value(c.id) else {
            let is_known_ahead = self.facts.follows_from_shapes(c.object().bag());
            return is_known_ahead.then_some(Factor::Computed(kind, c.id));
        };
        let number = value.numbers()[0];
        let factor = if kind == BinaryKind::Div {
            number.recip()
        } else {
            number
        };
        (MAX_FACTOR.recip()..=MAX_FACTOR)
            .contains(&factor.abs())
            .then_some(Factor::Constant(factor))
    }
}

impl Found {
    fn rewrite(self, code: &mut Code, mixing: InstrId) -> nncc_core::Result<()> {
        let constants = self.factors.iter().map(|factor| match factor {
            Factor::Constant(number) => *number,
            Factor::Computed(..) => 1.0,
        });
        let mut scale = code.add_constant("", Tensor::scalar(constants.product::<f64>() as f32)?);
        for factor in self.factors {
            if let Factor::Computed(kind, c) = factor {
                scale = insert(
                    code,
                    mixing,
                    Op::Binary(kind.into()),
                    &[scale, c],
                    DType::F32.into(),
                )?;
            }
        }
        let inputs: Vec<_> = self
            .operands
            .into_iter()
            .chain([scale])
            .chain(self.bias)
            .collect();
        replace(code, mixing, Op::Attention(self.attention), &inputs);
        Ok(())
    }
}

/// Whether a plain product of f32 transposes its second operand, and both operands.
fn product(call: Call<'_>) -> Option<(bool, [Term<'_>; 2])> {
    let &Op::MatMul(MatMul {
        transpose_a: false,
        transpose_b,
        clamp: Clamp::NONE,
        ..
    }) = call.op
    else {
        return None;
    };
    let pair = [call.input(0)?, call.input(1)?];
    let is_float = pair
        .iter()
        .chain([&call.output])
        .all(|term| term.is_float());
    (is_float && call.inputs.len() == 2).then_some((transpose_b, pair))
}

/// How many operands see its elements, unless it is an output.
fn element_reads(term: Term<'_>) -> Option<usize> {
    let module = &term.code.module;
    let bag = module.bag_of(term.id);
    let reads = bag
        .reads()
        .filter(|&reader| module[reader].op() != Some(&Op::Shape));
    (!bag.is_output()).then(|| reads.count())
}

fn is_inner(term: Term<'_>) -> bool {
    element_reads(term) == Some(1)
}

/// The `x` of `x != x ? 0 : x`, if nothing else sees any of that.
fn without_nans(term: Term<'_>) -> Option<Term<'_>> {
    let select = term
        .call()
        .filter(|call| *call.op == Op::Select && is_inner(term))?;
    let [condition, zero, x] = [select.input(0)?, select.input(1)?, select.input(2)?];
    let test = condition
        .call()
        .filter(|call| *call.op == Op::Binary(BinaryKind::NotEqual.into()))?;
    let tests_itself = test.input(0)?.is(x) && test.input(1)?.is(x) && is_inner(condition);
    let is_unseen = element_reads(x) == Some(1 + test.inputs.len());
    let is_zero =
        zero.object().shape()?.rank() <= 1 && zero.code.value(zero.id)?.numbers() == [0.0];
    (tests_itself && is_unseen && is_zero).then_some(x)
}

//! Normalisation recognition.

use coco_ir::{Code, InstrId, ObjectId};
use nncc_core::op::{Binary, BinaryKind, Clamp, Normalize, Reduce, ReduceKind, Unary};
use nncc_core::{DType, Op, Shape};

use crate::edit::{insert, replace};
use crate::exactness::{Sensitivities, Sensitivity};
use crate::pattern::{Call, Term, either};
use crate::ranks::Ranks;
use crate::{Error, Pass, Result};

/// Finds layer, instance and RMS normalisation in the arithmetic that exporters write for them.
/// Once shapes are known, a normalisation of the last axis takes in the scale and the bias that
/// follow it.
///
/// It comes after [`AlgebraicSimplification`](crate::AlgebraicSimplification), which gives squares
/// and roots one form.
pub struct NormalizationRecognition;

impl Pass for NormalizationRecognition {
    fn name(&self) -> &str {
        "normalization recognition"
    }

    fn run(&self, code: &mut Code) -> Result<()> {
        let ranks = Ranks::of(code);
        let mut sensitivities = None;
        for instr in code.module.all_instrs() {
            let Some(call) = Call::at(code, instr) else {
                continue;
            };
            // The operator multiplies by a reciprocal where the model divides.
            let mut may_round = || {
                let sensitivities = sensitivities.get_or_insert_with(|| Sensitivities::of(code));
                sensitivities.get(code, call.output.id) < Sensitivity::Always
            };
            let found = quotient(call.output)
                .filter(|_| may_round())
                .or_else(|| with_factor(call, &ranks));
            if let Some((normalize, inputs)) = found {
                replace(code, instr, Op::Normalize(normalize), &inputs);
            } else if let Some(found) = Distributed::find(call).filter(|_| may_round()) {
                found
                    .gather(code, instr, &ranks)
                    .map_err(|cause| Error::at(&code.module, instr, cause))?;
            }
        }
        Ok(())
    }
}

/// PyTorch's form: `(x - mean) / deviation`, or `x / root mean square`.
fn quotient(y: Term<'_>) -> Option<(Normalize, Vec<ObjectId>)> {
    let divided = |top: Term<'_>, radicand: Term<'_>| {
        let spread = Spread::of(radicand)?;
        let x = match (spread.centred, top.binary(BinaryKind::Sub)) {
            (Some([x, mean]), Some([a, b])) if a.is(x) && b.is(mean) => x,
            (None, _) if top.is(spread.squared?) => top,
            _ => return None,
        };
        Some((spread.normalize, vec![x.id]))
    };
    match y.binary(BinaryKind::Div) {
        Some([top, root]) => divided(top, root.unary(Unary::Sqrt)?),
        None => either(y.binary(BinaryKind::Mul)?, |top, inverse| {
            divided(top, inverse.unary(Unary::Rsqrt)?)
        }),
    }
}

/// `mean(squared²) + epsilon`
struct Spread<'a> {
    normalize: Normalize,
    squared: Option<Term<'a>>,
    /// `x` and its mean, if what is squared is their difference.
    centred: Option<[Term<'a>; 2]>,
}

impl<'a> Spread<'a> {
    fn of(sum: Term<'a>) -> Option<Self> {
        let (variance, epsilon) = either(sum.binary(BinaryKind::Add)?, |a, b| {
            Some((a, b.scalar_beside(a)? as f32))
        })?;
        let (squares, axes) = mean(variance)?;
        let squared = squares.unary(Unary::Square);
        let pair = squared.map_or_else(
            || squares.binary(BinaryKind::SquaredDifference),
            |x| x.binary(BinaryKind::Sub),
        );
        let centred = pair
            .filter(|&[x, centre]| mean(centre).is_some_and(|(of, over)| of.is(x) && over == axes));
        Some(Self {
            normalize: Normalize {
                axes,
                epsilon,
                rms: centred.is_none(),
            },
            squared,
            centred,
        })
    }
}

/// What `term` is the mean of, and the first and last of the axes, if those are one run within an
/// item. Statistics across the batch gain nothing from being one operator, and are left as they are
/// written.
fn mean(term: Term<'_>) -> Option<(Term<'_>, [i64; 2])> {
    let call = term.call().filter(|call| {
        matches!(
            call.op,
            Op::Reduce(Reduce {
                kind: ReduceKind::Mean | ReduceKind::MeanOrZero,
                keep_dims: true
            })
        )
    })?;
    let x = call.input(0).filter(|x| x.is_float())?;
    let mut axes = call.input(1)?.integers()?;
    if let Some(shape) = x.object().shape() {
        axes = axes
            .iter()
            .map(|&axis| shape.axis(axis).ok().map(|axis| axis as i64))
            .collect::<Option<_>>()?;
    }
    axes.sort_unstable();
    let run = axes
        .windows(2)
        .all(|pair| pair[1] != 0 && pair[0].checked_add(1) == Some(pair[1]));
    let first = *axes.first()?;
    let last = *axes.last()?;
    let is_trailing = last
        == x.object()
            .shape()
            .map_or(-1, |shape| shape.rank() as i64 - 1);
    (run && (is_trailing || first > 0)).then_some((x, [first, last]))
}

/// A normalisation of the last axis, times or plus a vector along that axis.
fn with_factor(call: Call<'_>, ranks: &Ranks) -> Option<(Normalize, Vec<ObjectId>)> {
    let (binary, pair) = call
        .float_pair()
        .filter(|(binary, _)| binary.clamp == Clamp::NONE)?;
    either(pair, |normalized, factor| {
        let inner = normalized.call().filter(|_| normalized.is_private())?;
        let &Op::Normalize(normalize) = inner.op else {
            return None;
        };
        let is_next = matches!(
            (binary.kind, inner.inputs.len()),
            (BinaryKind::Mul, 1) | (BinaryKind::Add, 2)
        );
        let fits = is_row(normalize, inner.input(0)?, factor.object().shape()?, ranks);
        (is_next && fits).then(|| (normalize, [inner.inputs, &[factor.id]].concat()))
    })
}

fn is_row(normalize: Normalize, x: Term<'_>, factor: &Shape, ranks: &Ranks) -> bool {
    let module = &x.code.module;
    let rank = ranks.get(module, x.id).unwrap_or(1);
    let width = ranks.width(module, x.id);
    let is_last = normalize.axes[0] == -1
        || ranks
            .get(module, x.id)
            .is_some_and(|rank| normalize.axes[0] == rank as i64 - 1);
    is_last
        && factor.rank() <= rank
        && factor.last().copied() == width
        && width == Some(factor.count())
}

/// TensorFlow's form: `x * gain + (bias - mean * gain)`, where `gain` is `scale / deviation`.
struct Distributed {
    normalize: Normalize,
    x: ObjectId,
    scale: Option<ObjectId>,
    bias: ObjectId,
    sum: Binary,
}

impl Distributed {
    fn find(call: Call<'_>) -> Option<Self> {
        let (sum, pair) = call
            .float_pair()
            .filter(|(sum, _)| sum.kind == BinaryKind::Add)?;
        either(pair, |product, shift| {
            let [bias, moved] = shift.binary(BinaryKind::Sub)?;
            either(product.binary(BinaryKind::Mul)?, |x, gain| {
                let (radicand, scale) = match gain.unary(Unary::Rsqrt) {
                    Some(radicand) => (radicand, None),
                    None => either(gain.binary(BinaryKind::Mul)?, |a, b| {
                        Some((a.unary(Unary::Rsqrt)?, Some(b.id)))
                    })?,
                };
                let Spread {
                    normalize, centred, ..
                } = Spread::of(radicand)?;
                let [_, mean] = centred.filter(|[of, _]| of.is(x))?;
                either(moved.binary(BinaryKind::Mul)?, |a, b| {
                    (a.is(mean) && b.is(gain)).then_some(())
                })?;
                Some(Self {
                    normalize,
                    x: x.id,
                    scale,
                    bias: bias.id,
                    sum,
                })
            })
        })
    }

    /// Puts `normalised * scale + bias` in the place of `instr`.
    fn gather(self, code: &mut Code, instr: InstrId, ranks: &Ranks) -> nncc_core::Result<()> {
        let mut y = insert(
            code,
            instr,
            Op::Normalize(self.normalize),
            &[self.x],
            DType::F32.into(),
        )?;
        let mut steps = Vec::new();
        if let Some(scale) = self.scale {
            y = insert(
                code,
                instr,
                Op::Binary(BinaryKind::Mul.into()),
                &[y, scale],
                DType::F32.into(),
            )?;
            steps.extend(code.module.bag_of(y).producer());
        }
        steps.push(replace(code, instr, Op::Binary(self.sum), &[y, self.bias]));
        for step in steps {
            if let Some((normalize, inputs)) =
                Call::at(code, step).and_then(|call| with_factor(call, ranks))
            {
                replace(code, step, Op::Normalize(normalize), &inputs);
            }
        }
        Ok(())
    }
}

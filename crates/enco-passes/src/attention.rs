//! Attention recognition.

use coco_ir::{BagId, BagKind, Code, Instr, InstrId, InstrKind, Object, ObjectId, Place};
use nncc_core::op::{Attention, BinaryKind, Clamp, MatMul, Softmax};
use nncc_core::{DType, Op, Shape, View};

use crate::edit::{is_state, replace, strided};
use crate::exactness::{Sensitivities, Sensitivity};
use crate::pattern::{Call, Term, either};
use crate::{Error, Pass, Result};

/// Factors this far from 1 are not moved, so that nothing overflows which did not before.
const MAX_FACTOR: f64 = 1024.0;

/// Finds a softmax between two matrix products, with the factors and the bias before it, and makes
/// them one [`Op::Attention`]. That also takes the place of the copies which move heads to the
/// front or repeat them.
///
/// It comes after [`CopyElimination`](crate::CopyElimination), so it sees one strided copy however
/// an exporter has spelled those out.
pub struct AttentionRecognition;

impl Pass for AttentionRecognition {
    fn name(&self) -> &str {
        "attention recognition"
    }

    fn run(&self, code: &mut Code) -> Result<()> {
        let mut sensitivities = None;
        for instr in code.module.all_instrs() {
            let Some(found) = Call::at(code, instr).and_then(Found::at) else {
                continue;
            };
            // It divides by the total of the weights later than a softmax does.
            let sensitivities = sensitivities.get_or_insert_with(|| Sensitivities::of(code));
            if sensitivities.get(code, code.module[instr].outputs()[0]) != Sensitivity::Always {
                found
                    .rewrite(code)
                    .map_err(|cause| Error::at(&code.module, instr, cause))?;
            }
        }
        Ok(())
    }
}

struct Found {
    attention: Attention,
    /// The queries, the keys and the values.
    operands: [Stored; 3],
    bias: Option<ObjectId>,
    /// The instruction whose result it gives.
    last: InstrId,
}

/// An operand as attention is to read it.
struct Stored {
    bag: BagId,
    view: View,
}

/// An operand as a product reads it.
#[derive(Clone, Copy)]
struct Factor<'a> {
    term: Term<'a>,
    /// `[batch, heads, rows, width]`
    dims: [usize; 4],
    /// Whether the last two lie the other way round.
    is_transposed: bool,
}

impl Found {
    /// From the product of the weights and the values.
    fn at(mixing: Call<'_>) -> Option<Self> {
        let (
            MatMul {
                transpose_a: false,
                transpose_b: values_transposed,
                ..
            },
            [weights, v],
        ) = product(mixing)?
        else {
            return None;
        };
        let nan_free = without_nans(weights);
        let softmax = nan_free
            .or(weights.is_private().then_some(weights))?
            .call()?;
        let &Op::Softmax(Softmax {
            axis,
            beta: 1.0,
            log: false,
            ..
        }) = softmax.op
        else {
            return None;
        };
        let logits = softmax.input(0).filter(|logits| logits.is_private())?;
        let shape = logits.object().shape()?;
        if shape.axis(axis).ok()? + 1 != shape.rank() {
            return None;
        }

        let biased = logits.binary(BinaryKind::Add).and_then(|pair| {
            either(pair, |scores, bias| {
                Some((scaled_product(scores, shape)?, Some(bias.id)))
            })
        });
        let ((scoring, scale), bias) =
            biased.or_else(|| Some((scaled_product(logits, shape)?, None)))?;
        let (flags, [q, k]) = product(scoring)?;
        let q = Factor::new(q, flags.transpose_a)?;
        let k = Factor::new(k, !flags.transpose_b)?;
        let v = Factor::new(v, values_transposed)?;
        let [batch, heads, ..] = q.dims;
        let suits = |x: Factor<'_>| x.dims[0] == batch && [1, heads].contains(&x.dims[1]);
        if !suits(k) || k.dims[..3] != v.dims[..3] {
            return None;
        }

        let (q, q_scale) = q.unscaled();
        let (k, k_scale) = k.unscaled();
        let repeats = if k.repeats() == v.repeats() {
            k.repeats()
        } else {
            1
        };
        mixing.output.object().shape()?;
        let y = [batch, heads, q.dims[2], v.dims[3]];
        let joining = joining(mixing.output, y);
        let operands = [q.stored(1), k.stored(repeats), v.stored(repeats)];
        let [q_inner, k_inner, v_inner] = operands.each_ref().map(|(_, are_inner)| *are_inner);
        let attention = Attention {
            scale: (scale * q_scale * k_scale) as f32,
            nan_as_zero: nan_free.is_some(),
            inner_heads: [q_inner, k_inner, v_inner, joining.is_some()],
        };
        Some(Self {
            attention,
            operands: operands.map(|(stored, _)| stored),
            bias,
            last: joining.unwrap_or(mixing.instr),
        })
    }

    fn rewrite(self, code: &mut Code) -> nncc_core::Result<()> {
        let mut inputs = Vec::new();
        for Stored { bag, view } in self.operands {
            let module = &mut code.module;
            let object = Object::new("", DType::F32.into(), Some(Shape::new(view.dims.clone())?));
            if module
                .home(bag)
                .shape()
                .is_some_and(|shape| view.is_whole(shape.count()))
            {
                inputs.push(module.add_object(bag, object));
            } else {
                let source = strided(module, bag, view)?;
                let target = *inputs.push_mut(module.add_bag(BagKind::Temporary, object));
                let copy = Instr::new(InstrKind::Copy, &[source], &[target]);
                module.add_instr(
                    Place::Before(self.last),
                    copy.named(module[self.last].names().to_vec()),
                );
            }
        }
        inputs.extend(self.bias);
        let op = Op::Attention(self.attention);
        let shape = code
            .infer(&InstrKind::Eval(op.clone()), &inputs, 1)?
            .swap_remove(0);
        let instr = replace(code, self.last, op, &inputs);

        // The result may have had other axes.
        let module = &mut code.module;
        let old = module[module[instr].outputs()[0]].bag();
        let new = module.add_bag(
            BagKind::Temporary,
            Object::new("", DType::F32.into(), shape),
        );
        module.set_output(instr, 0, new);
        module.merge_bag(old, module[new].bag());
        Ok(())
    }
}

/// The flags and the operands of a plain product of f32.
fn product(call: Call<'_>) -> Option<(MatMul, [Term<'_>; 2])> {
    let Op::MatMul(
        flags @ MatMul {
            clamp: Clamp::NONE, ..
        },
    ) = call.op
    else {
        return None;
    };
    let pair = [call.input(0)?, call.input(1)?];
    let is_float = pair
        .iter()
        .chain([&call.output])
        .all(|term| term.is_float());
    (is_float && call.inputs.len() == 2).then(|| (flags.clone(), pair))
}

/// The `x` of `x != x ? 0 : x`, if nothing else sees any of that.
fn without_nans(term: Term<'_>) -> Option<Term<'_>> {
    let select = term
        .call()
        .filter(|call| *call.op == Op::Select && term.is_private())?;
    let [condition, zero, x] = [select.input(0)?, select.input(1)?, select.input(2)?];
    let test = condition
        .call()
        .filter(|call| *call.op == Op::Binary(BinaryKind::NotEqual.into()))?;
    let tests_itself = test.input(0)?.is(x) && test.input(1)?.is(x) && condition.is_private();
    let bag = x.code.module.bag_of(x.id);
    let is_unseen = bag.reads().len() == 1 + test.inputs.len() && !bag.is_output();
    (tests_itself && is_unseen && zero.scalar_beside(x)? == 0.0).then_some(x)
}

/// The call that gives `scores` but for a constant factor, and that factor.
fn scaled_product<'a>(scores: Term<'a>, shape: &Shape) -> Option<(Call<'a>, f64)> {
    let (products, scale) = scaled(scores).unwrap_or((scores, 1.0));
    let is_own =
        scores.is_private() && products.is_private() && products.object().shape() == Some(shape);
    let call = products
        .call()
        .filter(|call| is_own && matches!(call.op, Op::MatMul(_)))?;
    Some((call, scale))
}

/// The `x` and the `c` of `x * c`.
fn scaled(term: Term<'_>) -> Option<(Term<'_>, f64)> {
    let (x, factor) = match term.binary(BinaryKind::Div) {
        Some([x, divisor]) => (x, divisor.scalar_beside(x)?.recip()),
        None => either(term.binary(BinaryKind::Mul)?, |x, factor| {
            Some((x, factor.scalar_beside(x)?))
        })?,
    };
    (MAX_FACTOR.recip()..=MAX_FACTOR)
        .contains(&factor.abs())
        .then_some((x, factor))
}

/// The copy that alone reads the result, if it moves the heads behind the rows.
fn joining(y: Term<'_>, dims: [usize; 4]) -> Option<InstrId> {
    let module = &y.code.module;
    let copy = module
        .bag_of(y.id)
        .reads()
        .next()
        .filter(|_| y.is_private())?;
    let is_copy =
        *module[copy].kind() == InstrKind::Copy && !is_state(module, module[copy].outputs()[0]);
    let view = module[module[copy].inputs()[0]]
        .view()
        .filter(|_| is_copy)?;
    let joined = View::dense(&Shape::new(dims).ok()?).permuted(&[0, 2, 1, 3]);
    (view.simplified() == joined.simplified()).then_some(copy)
}

impl<'a> Factor<'a> {
    fn new(term: Term<'a>, is_transposed: bool) -> Option<Self> {
        let shape = term
            .object()
            .shape()
            .filter(|shape| (2..=4).contains(&shape.rank()) && shape.count() > 0)?;
        let mut dims = [1; 4];
        dims[4 - shape.rank()..].copy_from_slice(shape);
        if is_transposed {
            dims.swap(2, 3);
        }
        Some(Self {
            term,
            dims,
            is_transposed,
        })
    }

    /// The same without a constant factor that it was multiplied by, and that factor.
    fn unscaled(self) -> (Self, f64) {
        let home = Term {
            id: self.term.code.module.bag_of(self.term.id).home(),
            ..self.term
        };
        match scaled(home).filter(|_| home.is_private()) {
            Some((term, factor)) => (Self { term, ..self }, factor),
            None => (self, 1.0),
        }
    }

    /// How often a copy has repeated each head.
    fn repeats(self) -> usize {
        let count =
            |(bag, _): (BagId, View)| Some(self.term.code.module.home(bag).shape()?.count());
        let distinct = self.copied().and_then(count).unwrap_or(0);
        let repeats = self
            .dims
            .iter()
            .product::<usize>()
            .checked_div(distinct)
            .unwrap_or(1);
        let is_so = self.dims[1].is_multiple_of(repeats) && self.before_copy(repeats).is_some();
        if is_so { repeats } else { 1 }
    }

    /// Where it is best read from with each head only once, and whether the heads are inner there.
    fn stored(self, repeats: usize) -> (Stored, bool) {
        self.before_copy(repeats).unwrap_or_else(|| {
            let [batch, heads, rows, width] = self.dims;
            let view = match self.is_transposed {
                true => dense([batch, heads, width, rows]).permuted(&[0, 1, 3, 2]),
                false => dense(self.dims),
            };
            (
                Stored {
                    bag: self.term.object().bag(),
                    view,
                },
                false,
            )
        })
    }

    /// The same from the source of the copy that writes it, if attention can read that.
    fn before_copy(self, repeats: usize) -> Option<(Stored, bool)> {
        let (bag, found) = self.copied()?;
        let [batch, heads, rows, width] = self.dims;
        let distinct = heads / repeats;
        let count = self.term.code.module.home(bag).shape()?.count();
        let layouts = [
            (dense([batch, distinct, rows, width]), false),
            (dense([batch, rows, distinct, width]), true),
        ];
        let is_copied = |(stored, are_inner): &(View, bool)| {
            let mut view = stored.permuted(if *are_inner {
                &[0, 2, 1, 3]
            } else {
                &[0, 1, 2, 3]
            });
            if self.is_transposed {
                view = view.permuted(&[0, 1, 3, 2]);
            }
            view.dims.insert(2, repeats);
            view.strides.insert(2, 0);
            stored.count() == count && view.simplified() == found.simplified()
        };
        layouts
            .into_iter()
            .find(is_copied)
            .map(|(view, are_inner)| (Stored { bag, view }, are_inner))
    }

    /// What the copy that writes it reads.
    fn copied(self) -> Option<(BagId, View)> {
        let module = &self.term.code.module;
        let copy = module.bag_of(self.term.id).producer()?;
        let source = module[copy]
            .inputs()
            .first()
            .filter(|_| *module[copy].kind() == InstrKind::Copy)?;
        let view = module[*source]
            .view()
            .filter(|_| !is_state(module, *source))?;
        Some((module[*source].bag(), view))
    }
}

fn dense(dims: [usize; 4]) -> View {
    View::dense(&Shape::new(dims).expect("it is no larger than the operand"))
}

//! Looking back from a tensor at how it was computed.

use coco_ir::{Code, InstrId, ObjectId};
use nncc_core::op::{Binary, BinaryKind, Clamp, Unary};
use nncc_core::{DType, Op};

use crate::edit::is_state;

/// A dense object, with questions for patterns to ask.
#[derive(Clone, Copy)]
pub(crate) struct Term<'a> {
    pub(crate) code: &'a Code,
    pub(crate) id: ObjectId,
}

/// An operator with one output, none of whose inputs is state. Those mean the same at any later
/// point.
#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    code: &'a Code,
    pub(crate) instr: InstrId,
    pub(crate) op: &'a Op,
    pub(crate) inputs: &'a [ObjectId],
    pub(crate) output: Term<'a>,
}

impl<'a> Call<'a> {
    pub(crate) fn at(code: &'a Code, instr: InstrId) -> Option<Self> {
        let op = code.module[instr].op()?;
        let inputs = code.module[instr].inputs();
        let &[id] = code.module[instr].outputs() else {
            return None;
        };
        let steady = !inputs.iter().any(|&input| is_state(&code.module, input));
        steady.then_some(Self {
            code,
            instr,
            op,
            inputs,
            output: Term { code, id },
        })
    }

    pub(crate) fn input(self, n: usize) -> Option<Term<'a>> {
        self.inputs.get(n).map(|&id| Term {
            code: self.code,
            id,
        })
    }

    /// The function and operands of an operator on two f32 tensors, whatever its clamp.
    pub(crate) fn float_pair(self) -> Option<(Binary, [Term<'a>; 2])> {
        let &Op::Binary(binary) = self.op else {
            return None;
        };
        let pair = [self.input(0)?, self.input(1)?];
        pair.iter()
            .chain([&self.output])
            .all(|term| term.is_float())
            .then_some((binary, pair))
    }
}

impl<'a> Term<'a> {
    pub(crate) fn object(self) -> &'a coco_ir::Object {
        &self.code.module[self.id]
    }

    pub(crate) fn is_float(self) -> bool {
        self.object().dtype() == DType::F32
    }

    /// Whether both are the same elements under the same type.
    pub(crate) fn is(self, other: Self) -> bool {
        self.object().bag() == other.object().bag() && self.object().has_type_of(other.object())
    }

    /// Whether one operand of one instruction is all that sees it.
    pub(crate) fn is_private(self) -> bool {
        let bag = self.code.module.bag_of(self.id);
        bag.reads().len() == 1 && !bag.is_output()
    }

    /// What computes it, under this very type.
    pub(crate) fn call(self) -> Option<Call<'a>> {
        Call::at(self.code, self.code.module.bag_of(self.id).producer()?)
            .filter(|call| call.output.is(self))
    }

    /// The `x` of `function(x)`, on f32.
    pub(crate) fn unary(self, function: Unary) -> Option<Self> {
        self.call()
            .filter(|call| *call.op == Op::Unary(function))?
            .input(0)
            .filter(|x| x.is_float())
    }

    /// The operands of a function on f32 that has no clamp.
    pub(crate) fn binary(self, kind: BinaryKind) -> Option<[Self; 2]> {
        let (binary, pair) = self.call()?.float_pair()?;
        (binary
            == Binary {
                kind,
                clamp: Clamp::NONE,
            })
        .then_some(pair)
    }

    /// The value of a constant that has one element, and so few axes that broadcasting adds none to
    /// `other`.
    pub(crate) fn scalar_beside(self, other: Self) -> Option<f64> {
        let rank = other.object().shape().map_or(0, |shape| shape.rank());
        self.object()
            .shape()
            .filter(|shape| shape.count() == 1 && shape.rank() <= rank)?;
        Some(self.code.value(self.id)?.numbers()[0])
    }

    pub(crate) fn integers(self) -> Option<Vec<i64>> {
        self.code.value(self.id)?.integers().ok()
    }
}

/// What `rule` finds in the operands of a commutative function, taken in either order.
pub(crate) fn either<'a, T>(
    [a, b]: [Term<'a>; 2],
    rule: impl Fn(Term<'a>, Term<'a>) -> Option<T>,
) -> Option<T> {
    rule(a, b).or_else(|| rule(b, a))
}

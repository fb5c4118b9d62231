//! Expressions that compute.

use std::ops;

use nncc_core::op::{BinaryKind, Cumulate, MatMul, Normalize, Reduce, ReduceKind, Softmax, TopK, Unary};
use nncc_core::{DType, Op};

use super::{Term, Value};
use crate::error::invalid;

impl<'g> Value<'g> {
    /// As [`apply_as`](Self::apply_as), for inputs that must all have one type.
    pub(crate) fn combine(self, op: Op, others: &[Self], dtype: DType) -> Self {
        match others.iter().find(|other| other.dtype() != self.dtype()) {
            Some(other) => {
                self.graph.fail(invalid!("cannot mix {} and {}", self.declared(), other.declared()))
            }
            None => self.apply_as(op, others, dtype),
        }
    }

    /// A number in its type.
    pub(crate) fn peer(self, term: impl Term<'g>) -> Self {
        term.value(self.graph, self.dtype())
    }

    pub(crate) fn unary(self, function: Unary) -> Self {
        self.apply(Op::Unary(function), &[])
    }

    pub(crate) fn binary(self, kind: BinaryKind, other: impl Term<'g>) -> Self {
        let dtype = if kind.is_comparison() { DType::Bool } else { self.dtype() };
        self.combine(Op::Binary(kind.into()), &[self.peer(other)], dtype)
    }

    /// It where `condition` holds, and `other` elsewhere.
    pub(crate) fn only_if(self, condition: Self, other: impl Term<'g>) -> Self {
        let other = self.peer(other);
        match [condition, self, other].map(Self::dtype) {
            [DType::Bool, a, b] if a == b => condition.apply_as(Op::Select, &[self, other], a),
            [condition, a, b] => self.graph.fail(invalid!("{condition} cannot choose between {a} and {b}")),
        }
    }

    pub(crate) fn clamp(self, least: impl Term<'g>, greatest: impl Term<'g>) -> Self {
        self.max(least).min(greatest)
    }

    pub(crate) fn greater(self, other: impl Term<'g>) -> Self {
        self.peer(other).less(self)
    }

    pub(crate) fn at_least(self, other: impl Term<'g>) -> Self {
        self.peer(other).at_most(self)
    }

    pub(crate) fn matmul(self, other: Self) -> Self {
        self.combine(Op::MatMul(MatMul::default()), &[other], self.dtype())
    }

    /// The product with `other` transposed, and `bias` added to each row.
    pub(crate) fn project(self, other: Self, bias: Option<Self>) -> Self {
        let inputs: Vec<_> = [other].into_iter().chain(bias).collect();
        self.combine(Op::MatMul(MatMul { transpose_b: true, ..MatMul::default() }), &inputs, self.dtype())
    }

    /// It plus `other`, if there is one.
    pub(crate) fn plus(self, other: Option<Self>) -> Self {
        other.map_or(self, |other| self + other)
    }

    /// It times `factor`, without an instruction if that is 1.
    pub(crate) fn scaled(self, factor: f32) -> Self {
        if factor == 1.0 { self } else { self * factor }
    }

    pub(crate) fn reduce(self, kind: ReduceKind, axes: impl Term<'g>, keep_dims: bool) -> Self {
        let is_index = matches!(kind, ReduceKind::ArgMax | ReduceKind::ArgMin);
        let dtype = if is_index { DType::I64 } else { self.dtype() };
        self.apply_as(Op::Reduce(Reduce { kind, keep_dims }), &[self.graph.list(axes)], dtype)
    }

    /// A scalar for all its elements.
    pub(crate) fn total(self, kind: ReduceKind) -> Self {
        self.apply(Op::Reduce(Reduce { kind, keep_dims: false }), &[])
    }

    pub(crate) fn sum(self, axes: impl Term<'g>) -> Self {
        self.reduce(ReduceKind::Sum, axes, false)
    }

    /// The running sum along `axis`.
    pub(crate) fn cumulate(self, axis: i64, exclusive: bool) -> Self {
        let sums = Cumulate { kind: BinaryKind::Add, exclusive, reverse: false };
        self.apply(Op::Cumulate(sums), &[self.graph.list(axis)])
    }

    pub(crate) fn softmax(self, axis: i64, log: bool) -> Self {
        self.apply(Op::Softmax(Softmax { axis, log, beta: 1.0 }), &[])
    }

    /// Normalises over the axes from `first` on, then applies a scale and a bias if `factors` has them.
    pub(crate) fn normalize(self, first: i64, epsilon: f32, rms: bool, factors: &[Self]) -> Self {
        let factors: Vec<_> = factors.iter().map(|factor| factor.like(self)).collect();
        self.apply(Op::Normalize(Normalize { axes: [first, -1], epsilon, rms }), &factors)
    }

    /// The values and their indices.
    pub(crate) fn top(self, k: Self, axis: i64, greatest: bool) -> [Self; 2] {
        self.graph.eval(
            Op::TopK(TopK { axis, greatest }),
            &[self, k],
            [self.dtype().into(), DType::I64.into()],
        )
    }
}

macro_rules! methods {
    (unary: $($unary:ident $function:ident),*; binary: $($binary:ident $kind:ident),*) => {
        impl<'g> Value<'g> {
            $(pub(crate) fn $unary(self) -> Self {
                self.unary(Unary::$function)
            })*

            $(pub(crate) fn $binary(self, other: impl Term<'g>) -> Self {
                self.binary(BinaryKind::$kind, other)
            })*
        }
    };
}

methods! {
    unary: abs Abs, ceil Ceil, cos Cos, exp Exp, floor Floor, log Log, round Round, sigmoid Sigmoid, sin Sin,
        sqrt Sqrt, square Square, tanh Tanh;
    binary: at_most LessEqual, differs NotEqual, equals Equal, less Less, max Max, min Min, pow Pow
}

macro_rules! symbols {
    ($($trait:ident $method:ident $kind:ident),*) => {
        $(impl<'g, T: Term<'g>> ops::$trait<T> for Value<'g> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.binary(BinaryKind::$kind, other)
            }
        })*
    };
}

// `%` has the sign of the divisor.
symbols!(Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, Rem rem FloorMod, BitAnd bitand And, BitOr bitor Or);

impl ops::Neg for Value<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.unary(Unary::Neg)
    }
}

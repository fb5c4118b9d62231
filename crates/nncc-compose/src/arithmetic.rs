//! Expressions that compute.

use std::ops;

use nncc_core::op::{
    BinaryKind, Cumulate, MatMul, Normalize, Reduce, ReduceKind, Softmax, TopK, Unary,
};
use nncc_core::{Build, DType, ElementType, Op};

use crate::{Expr, Term, invalid};

impl<'c, B: Build> Expr<'c, B> {
    /// As [`apply_as`](Self::apply_as), for inputs that must all be stored in one type.
    pub fn combine(self, op: Op, others: &[Self], element: impl Into<ElementType>) -> Self {
        match others.iter().find(|other| other.dtype() != self.dtype()) {
            Some(other) => self.composer.fail(invalid!(
                "cannot mix {} and {}",
                self.dtype(),
                other.dtype()
            )),
            None => self.apply_as(op, others, element),
        }
    }

    /// A term whose numbers have its type.
    pub fn same_type(self, term: impl Term<'c, B>) -> Self {
        term.into_expr(self.composer, self.dtype())
    }

    /// A function of each element.
    pub fn unary(self, function: Unary) -> Self {
        self.apply(Op::Unary(function), &[])
    }

    /// A function of its elements and those of `other`, which has the same type.
    pub fn binary(self, kind: BinaryKind, other: impl Term<'c, B>) -> Self {
        let other = self.same_type(other);
        let element = if kind.is_comparison() {
            DType::Bool.into()
        } else {
            self.element()
        };
        self.fold_lengths(kind, other)
            .unwrap_or_else(|| self.combine(Op::Binary(kind.into()), &[other], element))
    }

    /// It where `condition` holds, and `other` elsewhere.
    pub fn only_if(self, condition: Self, other: impl Term<'c, B>) -> Self {
        let other = self.same_type(other);
        match [condition, self, other].map(Self::dtype) {
            [DType::Bool, a, b] if a == b => {
                condition.apply_as(Op::Select, &[self, other], self.element())
            }
            [condition, a, b] => self
                .composer
                .fail(invalid!("{condition} cannot choose between {a} and {b}")),
        }
    }

    /// It, kept between two bounds.
    pub fn clamp(self, least: impl Term<'c, B>, greatest: impl Term<'c, B>) -> Self {
        self.max(least).min(greatest)
    }

    /// Whether it is above `other`.
    pub fn greater(self, other: impl Term<'c, B>) -> Self {
        self.same_type(other).less(self)
    }

    /// Whether it is not below `other`.
    pub fn at_least(self, other: impl Term<'c, B>) -> Self {
        self.same_type(other).at_most(self)
    }

    /// The matrix product.
    pub fn matmul(self, other: Self) -> Self {
        self.combine(Op::MatMul(MatMul::default()), &[other], self.dtype())
    }

    /// The product with `other` transposed, and `bias` added to each row.
    pub fn project(self, other: Self, bias: Option<Self>) -> Self {
        let inputs: Vec<_> = [other].into_iter().chain(bias).collect();
        self.combine(
            Op::MatMul(MatMul {
                transpose_b: true,
                ..MatMul::default()
            }),
            &inputs,
            self.dtype(),
        )
    }

    /// It plus `other`, if there is one.
    pub fn plus(self, other: Option<Self>) -> Self {
        other.map_or(self, |other| self + other)
    }

    /// A function of each element, if there is one.
    pub fn activated(self, function: Option<Unary>) -> Self {
        function.map_or(self, |function| self.unary(function))
    }

    /// It plus `term`, without an operation if that is 0.
    pub fn shifted(self, term: f32) -> Self {
        if term == 0.0 { self } else { self + term }
    }

    /// It times `factor`, without an operation if that is 1.
    pub fn scaled(self, factor: f32) -> Self {
        if factor == 1.0 { self } else { self * factor }
    }

    /// Reduces over `axes`.
    pub fn reduce(self, kind: ReduceKind, axes: impl Term<'c, B>, keep_dims: bool) -> Self {
        let is_index = matches!(kind, ReduceKind::ArgMax | ReduceKind::ArgMin);
        let element = if is_index {
            DType::I64.into()
        } else {
            self.element()
        };
        self.apply_as(
            Op::Reduce(Reduce { kind, keep_dims }),
            &[self.composer.list(axes)],
            element,
        )
    }

    /// A scalar for all its elements.
    pub fn total(self, kind: ReduceKind) -> Self {
        self.apply(
            Op::Reduce(Reduce {
                kind,
                keep_dims: false,
            }),
            &[],
        )
    }

    /// The sum over `axes`, which are dropped.
    pub fn sum(self, axes: impl Term<'c, B>) -> Self {
        self.reduce(ReduceKind::Sum, axes, false)
    }

    /// The running sum along `axis`.
    pub fn cumulate(self, axis: i64, exclusive: bool) -> Self {
        let sums = Cumulate {
            kind: BinaryKind::Add,
            exclusive,
            reverse: false,
        };
        self.apply(Op::Cumulate(sums), &[self.composer.list(axis)])
    }

    /// The softmax along `axis`, or its logarithm.
    pub fn softmax(self, axis: i64, log: bool) -> Self {
        self.apply(
            Op::Softmax(Softmax {
                axis,
                log,
                beta: 1.0,
            }),
            &[],
        )
    }

    /// Normalises over the axes from `first` on, then applies a scale and a bias if `factors` has
    /// them.
    pub fn normalize(self, first: i64, epsilon: f32, rms: bool, factors: &[Self]) -> Self {
        let factors: Vec<_> = factors.iter().map(|factor| factor.like(self)).collect();
        self.apply(
            Op::Normalize(Normalize {
                axes: [first, -1],
                epsilon,
                rms,
            }),
            &factors,
        )
    }

    /// The `k` greatest or least values along `axis`, and their int64 indices.
    pub fn top(self, k: impl Term<'c, B>, axis: i64, greatest: bool) -> [Self; 2] {
        self.composer.apply(
            Op::TopK(TopK { axis, greatest }),
            &[self, self.composer.list(k)],
            [self.element(), DType::I64.into()],
        )
    }
}

macro_rules! methods {
    (unary: $($unary:ident $function:ident),*; binary: $($binary:ident $kind:ident),*) => {
        impl<'c, B: Build> Expr<'c, B> {
            $(#[doc = concat!("[`Unary::", stringify!($function), "`] of each element.")]
            pub fn $unary(self) -> Self {
                self.unary(Unary::$function)
            })*

            $(#[doc = concat!("[`BinaryKind::", stringify!($kind), "`] of its elements and those of `other`.")]
            pub fn $binary(self, other: impl Term<'c, B>) -> Self {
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
        $(impl<'c, B: Build, T: Term<'c, B>> ops::$trait<T> for Expr<'c, B> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.binary(BinaryKind::$kind, other)
            }
        })*
    };
}

symbols!(Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, BitAnd bitand And, BitOr bitor Or, Shr shr ShiftRight);
// `%` has the sign of the divisor.
symbols!(Rem rem FloorMod);

impl<B: Build> ops::Neg for Expr<'_, B> {
    type Output = Self;

    fn neg(self) -> Self {
        self.unary(Unary::Neg)
    }
}

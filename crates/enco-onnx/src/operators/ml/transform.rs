//! What a model applies to its scores last.

use std::f32::consts::{PI, SQRT_2};

use nncc_compose::{Result, unsupported};
use nncc_core::op::{ReduceKind, Unary};

use crate::expr::Expr;
use crate::node::Node;

/// A score this near to zero stands for a class that got none.
const NO_SCORE: f32 = 1e-7;

/// The constant of Winitzki's approximation of the inverse error function, by which ONNX's
/// reference and ONNX Runtime both compute a probit.
const WINITZKI: f32 = 0.147;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Transform {
    None,
    Softmax,
    Logistic,
    /// A softmax of the scores that are not zero.
    SoftmaxZero,
    Probit,
}

/// What the only score of a classifier with two classes means.
#[derive(Clone, Copy)]
pub(super) enum Score {
    /// The first class has what it lacks of 1.
    Probability,
    /// The first class has its negative.
    Margin,
}

impl Transform {
    /// In the order of their numbers.
    pub(super) const ALL: [(&str, Self); 5] = [
        ("NONE", Self::None),
        ("SOFTMAX", Self::Softmax),
        ("LOGISTIC", Self::Logistic),
        ("SOFTMAX_ZERO", Self::SoftmaxZero),
        ("PROBIT", Self::Probit),
    ];

    pub(super) fn of(node: &Node<'_>) -> Result<Self> {
        node.choice("post_transform", &Self::ALL)
    }

    /// Transforms each row of `scores`, which has this many `columns`.
    pub(super) fn apply(self, scores: Expr<'_>, columns: usize) -> Result<Expr<'_>> {
        Ok(match self {
            Self::None => scores,
            Self::Probit => probit(scores),
            // ONNX Runtime passes over these.
            _ if columns == 1 => return self.refuse_for_one_score(),
            Self::Softmax => scores.softmax(-1, false),
            Self::Logistic => scores.sigmoid(),
            Self::SoftmaxZero => {
                let greatest = scores.reduce(ReduceKind::Max, -1, true);
                let powers = (scores - greatest).exp();
                let powers = powers.only_if(scores.abs().greater(NO_SCORE), 0);
                powers / powers.reduce(ReduceKind::Sum, -1, true)
            }
        })
    }

    /// The columns of both classes, from that of the second.
    pub(super) fn both_classes(self, second: Expr<'_>, meaning: Score) -> Result<Expr<'_>> {
        let first = match (self, meaning) {
            (Self::None, Score::Probability) => second.same_type(1) - second,
            (Self::None, Score::Margin) | (Self::Logistic, _) => -second,
            _ => return self.refuse_for_one_score(),
        };
        self.apply(first.concat(1, &[second]), 2)
    }

    pub(super) fn refuse_for_one_score<T>(self) -> Result<T> {
        unsupported!("{self:?} transforms of a single score, on which engines disagree,")
    }
}

fn probit(probability: Expr<'_>) -> Expr<'_> {
    let x = probability * 2 - 1;
    let log = ((-x + 1) * (x + 1)).log();
    let middle = log * 0.5 + 2.0 / (PI * WINITZKI);
    let square = (middle.square() - log / WINITZKI).sqrt() - middle;
    x.unary(Unary::Sign) * square.sqrt() * SQRT_2
}

//! What is known of a shape before its lengths are.
//!
//! The meaning of some operators depends on a rank. A reshape's is the length of its target, so the
//! lengths of vectors are followed too.

use nncc_core::op::PartialOperand;
use nncc_core::{Build, MAX_RANK, Op, Operand, Shape, TensorType};

use crate::Expr;

/// What holds for a tensor's shape in every run.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Outline {
    Unknown,
    Rank(usize),
    Vector(usize),
}

impl Outline {
    pub(crate) fn of_rank(rank: Option<usize>) -> Self {
        rank.filter(|&rank| rank <= MAX_RANK)
            .map_or(Self::Unknown, Self::Rank)
    }

    pub(crate) fn of_shape(shape: &Shape) -> Self {
        if let [length] = **shape {
            Self::Vector(length)
        } else {
            Self::Rank(shape.rank())
        }
    }

    pub(crate) fn rank(self) -> Option<usize> {
        match self {
            Self::Unknown => None,
            Self::Rank(rank) => Some(rank),
            Self::Vector(_) => Some(1),
        }
    }

    pub(crate) fn shape(self) -> Option<Shape> {
        match self {
            Self::Rank(0) => Some(Shape::default()),
            Self::Vector(length) => Shape::new([length]).ok(),
            _ => None,
        }
    }

    /// What holds for a tensor that is either.
    pub(crate) fn common(self, other: Self) -> Self {
        if self == other {
            self
        } else {
            Self::of_rank(self.rank().filter(|_| self.rank() == other.rank()))
        }
    }

    /// Of one output of `op`. It says nothing of faults, which are the builder's to find.
    pub(crate) fn infer<B: Build>(op: &Op, inputs: &[Expr<'_, B>], output: usize) -> Self {
        if let (Op::Shape, Some(rank)) = (op, inputs.first().and_then(|x| x.rank())) {
            return Self::Vector(rank);
        }
        if let Some(shape) = infer_shape(op, inputs, output) {
            return Self::of_shape(&shape);
        }
        let partial = |x: &Expr<'_, B>| PartialOperand {
            rank: x.rank(),
            shape: x.fixed_shape(),
            value: x.literal(),
        };
        Self::of_rank(op.infer_rank(&inputs.iter().map(partial).collect::<Vec<_>>(), output))
    }
}

fn infer_shape<B: Build>(op: &Op, inputs: &[Expr<'_, B>], output: usize) -> Option<Shape> {
    let known = |x: &Expr<'_, B>| Some((TensorType::new(x.dtype(), x.fixed_shape()?), x.literal()));
    let inputs = inputs.iter().map(known).collect::<Option<Vec<_>>>()?;
    let operands: Vec<_> = inputs
        .iter()
        .map(|(ty, value)| Operand {
            ty,
            value: value.as_ref(),
        })
        .collect();
    op.infer(&operands).ok()?.into_iter().nth(output)
}

//! Expressions that measure shapes. A length is an int64 vector of one element, and a literal where
//! it is known.

use nncc_core::op::{BinaryKind, Cumulate, ReduceKind};
use nncc_core::{Build, DType, Op, Tensor};

use crate::{Composer, Expr, Term, invalid};

/// The end of any axis, for slices.
pub const END: i64 = i64::MAX;

impl<B: Build> Composer<B> {
    /// The integers from 0 that are short of `length`.
    pub fn range<'c>(&'c self, length: impl Term<'c, B>) -> Expr<'c, B> {
        self.list(0).apply(
            Op::Range,
            &[self.list(length).cast(DType::I64), self.list(1)],
        )
    }
}

impl<B: Build> Expr<'_, B> {
    /// The length of each axis.
    pub fn shape(self) -> Self {
        match self.fixed_shape() {
            Some(shape) => self.composer.list(shape.dims()),
            None => self.apply_as(Op::Shape, &[], DType::I64),
        }
    }

    /// The length of one axis.
    pub fn dim(self, axis: i64) -> Self {
        match self
            .fixed_shape()
            .and_then(|shape| Some(shape[shape.axis(axis).ok()?]))
        {
            Some(length) => self.composer.list([length as i64]),
            None => self.shape().gather(0, [axis]),
        }
    }

    /// The lengths of the axes from `start` that are short of `end`. Both may count from the end,
    /// or overshoot.
    pub fn dims(self, start: i64, end: i64) -> Self {
        let Some(shape) = self.fixed_shape() else {
            return self.shape().slice(0, start, end);
        };
        let rank = shape.rank() as i64;
        let [start, end] = [start, end]
            .map(|axis| if axis < 0 { axis + rank } else { axis }.clamp(0, rank) as usize);
        self.composer.list(&shape[start..end.max(start)])
    }

    /// Each of its lengths. It fails, now or once its shape is known, unless it has this rank.
    pub fn lengths(self, rank: usize) -> Vec<Self> {
        if let Some(found) = self.rank().filter(|&found| found != rank) {
            return vec![
                self.composer
                    .fail(invalid!("expected {rank} axes, found {found}"));
                rank
            ];
        }
        self.shape().integers(rank)
    }

    /// Each of its `count` elements, in the form of a length. It fails, now or later, if there are
    /// more or fewer.
    pub fn integers(self, count: usize) -> Vec<Self> {
        if let Some(list) = self.literal_list().filter(|list| list.len() == count) {
            return list
                .into_iter()
                .map(|integer| self.composer.list([integer]))
                .collect();
        }
        let list = self.cast(DType::I64).reshape([count as i64]);
        (0..count)
            .map(|index| {
                list.apply(
                    Op::Part {
                        axis: 0,
                        index,
                        count,
                    },
                    &[],
                )
            })
            .collect()
    }

    /// The product of a list of lengths, as a scalar.
    pub fn product(self) -> Self {
        let known = self
            .literal_list()
            .and_then(|list| list.into_iter().try_fold(1, i64::checked_mul));
        known.map_or_else(
            || self.total(ReduceKind::Product),
            |product| self.composer.list(product),
        )
    }

    /// The number of elements, as a scalar.
    pub fn count(self) -> Self {
        self.shape().product()
    }

    /// The indices of all its axes.
    pub fn axes(self) -> Self {
        match self.rank() {
            Some(rank) => self.composer.list(0..rank as i64),
            None => self.composer.range(self.shape().dim(0)),
        }
    }

    /// For each axis, how many elements lie between its neighbours.
    pub fn strides(self) -> Self {
        let products = Cumulate {
            kind: BinaryKind::Mul,
            exclusive: true,
            reverse: true,
        };
        self.shape()
            .apply(Op::Cumulate(products), &[self.composer.list(0)])
    }

    /// `vector` in a shape that broadcasts along this `axis` of it.
    pub fn along(self, axis: i64, vector: Self) -> Self {
        let later = self.dims(axis, END).slice(0, 1, END);
        vector.reshape((-1, later.filled(1.0, later.shape())))
    }

    /// Each element's index along `axis`, in a shape that broadcasts to its own.
    pub fn positions(self, axis: i64) -> Self {
        self.along(axis, self.composer.range(self.dim(axis)))
    }

    /// The result of arithmetic on two known lists of lengths, or on a list and one length.
    pub(crate) fn fold_lengths(self, kind: BinaryKind, other: Self) -> Option<Self> {
        let are_lengths = [self, other]
            .iter()
            .all(|x| x.element() == DType::I64.into());
        let shape = self
            .fixed_shape()
            .filter(|_| are_lengths)?
            .broadcast(&other.fixed_shape()?)
            .ok()?;
        let left = self.literal_list().filter(|_| shape.rank() <= 1)?;
        let right = other.literal_list()?;
        let pairs = left
            .into_iter()
            .cycle()
            .zip(right.into_iter().cycle())
            .take(shape.count());
        let results = pairs.map(|(a, b)| match kind {
            BinaryKind::Add => a.checked_add(b),
            BinaryKind::Sub => a.checked_sub(b),
            BinaryKind::Mul => a.checked_mul(b),
            BinaryKind::Div => a.checked_div(b),
            BinaryKind::FloorMod if b > 0 => Some(a.rem_euclid(b)),
            BinaryKind::Min => Some(a.min(b)),
            BinaryKind::Max => Some(a.max(b)),
            _ => None,
        });
        let results = results
            .collect::<Option<Vec<_>>>()
            .filter(|results| !results.is_empty())?;
        Some(
            self.composer
                .counted(Tensor::from_slice(shape.dims(), &results)),
        )
    }
}

//! Expressions that move elements.

use nncc_core::op::{BinaryKind, Indexing, PadMode, Reshape, Scatter};
use nncc_core::{Build, Op};

use crate::{Expr, Term};

impl<'c, B: Build> Expr<'c, B> {
    /// The same elements under these lengths, of which one may be -1 for whatever is left.
    pub fn reshape(self, lengths: impl Term<'c, B>) -> Self {
        let lengths = self.composer.list(lengths);
        let own = self
            .fixed_shape()
            .map(|shape| shape.iter().map(|&length| length as i64).collect());
        if own.is_some() && own == lengths.literal_list() {
            return self;
        }
        self.with_list(Op::Reshape(Reshape::To), lengths)
    }

    /// As [`reshape`](Self::reshape), and a length of 0 keeps that of the same axis.
    pub fn regroup(self, lengths: impl Term<'c, B>) -> Self {
        self.with_list(Op::Reshape(Reshape::ToOrCopy), lengths)
    }

    /// All its elements as a vector.
    pub fn flat(self) -> Self {
        if self.rank() == Some(1) {
            self
        } else {
            self.reshape([-1])
        }
    }

    /// Its only element, without axes.
    pub fn scalar(self) -> Self {
        if self.rank() == Some(0) {
            self
        } else {
            self.reshape([])
        }
    }

    /// A matrix whose rows run over the axes before `axis`.
    pub fn matrix(self, axis: i64) -> Self {
        self.apply(Op::Reshape(Reshape::Flatten(axis)), &[])
    }

    /// With axes of length 1 at these places.
    pub fn unsqueeze(self, axes: impl Term<'c, B>) -> Self {
        self.with_list(Op::Reshape(Reshape::Unsqueeze), axes)
    }

    /// Without these axes of length 1.
    pub fn squeeze(self, axes: impl Term<'c, B>) -> Self {
        self.with_list(Op::Reshape(Reshape::Squeeze), axes)
    }

    /// Axis `n` of the result is its axis `order[n]`.
    pub fn transpose(self, order: impl Term<'c, B>) -> Self {
        self.with_list(Op::Transpose, order)
    }

    /// The same with the axis `from` at the place `to`, and the others in their order.
    pub fn move_axis(self, from: i64, to: i64) -> Self {
        if from == to {
            return self;
        }
        self.composer.attempt(|| {
            let mut order: Vec<_> = (0..self.known_rank()?).collect();
            let moved = order.remove(self.known_axis(from)? as usize);
            order.insert(self.known_axis(to)? as usize, moved);
            Ok(if order.is_sorted() {
                self
            } else {
                self.transpose(order)
            })
        })
    }

    /// It, broadcast against a tensor of these lengths.
    pub fn broadcast(self, lengths: impl Term<'c, B>) -> Self {
        self.with_list(Op::Broadcast, lengths)
    }

    /// A tensor of its type that holds `number` everywhere.
    pub fn filled(self, number: f64, lengths: impl Term<'c, B>) -> Self {
        self.same_type(number).like(self).broadcast(lengths)
    }

    /// The part from `start` that is short of `end` along `axis`, by the rules of Python.
    pub fn slice(self, axis: i64, start: impl Term<'c, B>, end: impl Term<'c, B>) -> Self {
        let composer = self.composer;
        self.apply(
            Op::Slice,
            &[
                composer.list(start),
                composer.list(end),
                composer.list(1),
                composer.list(axis),
            ],
        )
    }

    /// It, backwards along `axis`.
    pub fn flip(self, axis: i64) -> Self {
        self.apply(
            Op::Slice,
            &[-1, i64::MIN, -1, axis].map(|number| self.composer.list(number)),
        )
    }

    /// Equal parts along `axis`.
    pub fn parts<const N: usize>(self, axis: i64) -> [Self; N] {
        std::array::from_fn(|index| {
            self.apply(
                Op::Part {
                    axis,
                    index,
                    count: N,
                },
                &[],
            )
        })
    }

    /// It and `others` along `axis`.
    pub fn concat(self, axis: i64, others: &[Self]) -> Self {
        if others.is_empty() {
            self
        } else {
            self.combine(Op::Concat(axis), others, self.element())
        }
    }

    /// It and `others` along a new axis.
    pub fn stack(self, axis: i64, others: &[Self]) -> Self {
        self.unsqueeze(axis).concat(
            axis,
            &others.iter().map(|x| x.unsqueeze(axis)).collect::<Vec<_>>(),
        )
    }

    /// Pads `axes`, or else all axes. `amounts` lists those before each axis and then those after.
    /// A negative one crops.
    pub fn pad(
        self,
        mode: PadMode,
        axes: Option<Self>,
        amounts: impl Term<'c, B>,
        fill: Option<Self>,
    ) -> Self {
        let mut pairs = self
            .composer
            .list(amounts)
            .reshape([2, -1])
            .transpose([1, 0]);
        if let Some(axes) = axes {
            pairs = pairs
                .filled(0.0, (self.shape().dim(0), 2))
                .scatter(axes.flat(), pairs, None);
        }
        self.apply(
            Op::Pad(mode),
            &[pairs].into_iter().chain(fill).collect::<Vec<_>>(),
        )
    }

    /// Pads with a real zero, by the amounts before and after the first axis, then the second, and
    /// so on.
    pub fn zero_padded(self, pairs: impl Term<'c, B>) -> Self {
        self.with_list(Op::Pad(PadMode::Constant), pairs)
    }

    /// Crops `axis` to `length`, or fills it up at the end.
    pub fn fitted(self, axis: i64, length: Self, fill: f64) -> Self {
        let axes = Some(self.composer.list([axis]));
        self.pad(
            PadMode::Constant,
            axes,
            (0, length - self.dim(axis)),
            Some(self.same_type(fill)),
        )
    }

    /// The slices at these indices along `axis`.
    pub fn gather(self, axis: i64, indices: impl Term<'c, B>) -> Self {
        self.with_list(Op::Gather(Indexing::Slices { axis, batch: 0 }), indices)
    }

    /// For each index, the element that it names along `axis`.
    pub fn gather_elements(self, axis: i64, indices: Self) -> Self {
        self.apply(Op::Gather(Indexing::Elements(axis)), &[indices])
    }

    /// The same, with the slices at these indices of its first axis updated.
    pub fn scatter(self, indices: Self, updates: Self, combine: Option<BinaryKind>) -> Self {
        let indexing = Indexing::Coordinates { batch: 0 };
        self.apply(
            Op::Scatter(Scatter { indexing, combine }),
            &[indices.unsqueeze(-1), updates],
        )
    }

    /// The same, with the elements that [`gather_elements`](Self::gather_elements) would pick
    /// replaced.
    pub fn scatter_elements(self, axis: i64, indices: Self, updates: Self) -> Self {
        self.apply(
            Op::Scatter(Scatter {
                indexing: Indexing::Elements(axis),
                combine: None,
            }),
            &[indices, updates],
        )
    }

    fn with_list(self, op: Op, list: impl Term<'c, B>) -> Self {
        self.apply(op, &[self.composer.list(list)])
    }
}

//! Expressions that measure shapes and move elements. A length is a vector of one `int64`.

use nncc_core::op::{BinaryKind, Cumulate, Indexing, PadMode, ReduceKind, Reshape, Scatter};
use nncc_core::{DType, Op};

use super::{END, Graph, Term, Value};

impl Graph {
    /// The integers from 0 that are short of `length`.
    pub(crate) fn range<'g>(&'g self, length: impl Term<'g>) -> Value<'g> {
        self.list(0).apply(Op::Range, &[self.list(length).stored_as(DType::I64), self.list(1)])
    }
}

impl<'g> Value<'g> {
    pub(crate) fn shape(self) -> Self {
        match self.fixed_shape() {
            Some(shape) => self.graph.list(shape.iter().map(|&length| length as i64).collect::<Vec<_>>()),
            None => self.apply_as(Op::Shape, &[], DType::I64),
        }
    }

    pub(crate) fn dim(self, axis: i64) -> Self {
        match self.fixed_shape().and_then(|shape| Some(shape[shape.axis(axis).ok()?])) {
            Some(length) => self.graph.list([length as i64]),
            None => self.shape().gather(0, [axis]),
        }
    }

    /// The lengths of the axes from `start` that are short of `end`.
    pub(crate) fn dims(self, start: i64, end: i64) -> Self {
        self.shape().slice(0, start, end)
    }

    /// The number of elements, as a scalar.
    pub(crate) fn count(self) -> Self {
        self.shape().total(ReduceKind::Product)
    }

    /// The indices of all its axes.
    pub(crate) fn axes(self) -> Self {
        match self.rank() {
            Some(rank) => self.graph.list((0..rank as i64).collect::<Vec<_>>()),
            None => self.graph.range(self.shape().dim(0)),
        }
    }

    /// For each axis, how many elements lie between its neighbours.
    pub(crate) fn strides(self) -> Self {
        let products = Cumulate { kind: BinaryKind::Mul, exclusive: true, reverse: true };
        self.shape().apply(Op::Cumulate(products), &[self.graph.list(0)])
    }

    /// `vector` in a shape that broadcasts along this `axis` of it.
    pub(crate) fn along(self, axis: i64, vector: Self) -> Self {
        let later = self.dims(axis, END).slice(0, 1, END);
        vector.reshape((-1, later.filled(1.0, later.shape())))
    }

    /// Each element's index along `axis`, in a shape that broadcasts to its own.
    pub(crate) fn positions(self, axis: i64) -> Self {
        self.along(axis, self.graph.range(self.dim(axis)))
    }

    /// One length may be -1.
    pub(crate) fn reshape(self, lengths: impl Term<'g>) -> Self {
        self.with_list(Op::Reshape(Reshape::To), lengths)
    }

    /// As [`reshape`](Self::reshape), and a length of 0 keeps that of the same axis.
    pub(crate) fn regroup(self, lengths: impl Term<'g>) -> Self {
        self.with_list(Op::Reshape(Reshape::ToOrCopy), lengths)
    }

    pub(crate) fn flat(self) -> Self {
        if self.rank() == Some(1) { self } else { self.reshape([-1]) }
    }

    /// Its only element, without axes.
    pub(crate) fn scalar(self) -> Self {
        if self.rank() == Some(0) { self } else { self.reshape([]) }
    }

    /// A matrix whose rows run over the axes before `axis`.
    pub(crate) fn matrix(self, axis: i64) -> Self {
        self.apply(Op::Reshape(Reshape::Flatten(axis)), &[])
    }

    pub(crate) fn unsqueeze(self, axes: impl Term<'g>) -> Self {
        self.with_list(Op::Reshape(Reshape::Unsqueeze), axes)
    }

    pub(crate) fn squeeze(self, axes: impl Term<'g>) -> Self {
        self.with_list(Op::Reshape(Reshape::Squeeze), axes)
    }

    pub(crate) fn transpose(self, order: impl Term<'g>) -> Self {
        self.with_list(Op::Transpose, order)
    }

    /// The same with the axis `from` at the place `to`, and the others in their order.
    pub(crate) fn move_axis(self, from: i64, to: i64) -> Self {
        if from == to {
            return self;
        }
        self.graph.attempt(|| {
            let mut order: Vec<_> = (0..self.known_rank()?).collect();
            let moved = order.remove(self.known_axis(from)? as usize);
            order.insert(self.known_axis(to)? as usize, moved);
            Ok(if order.is_sorted() { self } else { self.transpose(order) })
        })
    }

    pub(crate) fn broadcast(self, lengths: impl Term<'g>) -> Self {
        self.with_list(Op::Broadcast, lengths)
    }

    /// A tensor of its type that holds `number` everywhere.
    pub(crate) fn filled(self, number: f64, lengths: impl Term<'g>) -> Self {
        self.peer(number).like(self).broadcast(lengths)
    }

    pub(crate) fn slice(self, axis: i64, start: impl Term<'g>, end: impl Term<'g>) -> Self {
        let graph = self.graph;
        self.apply(Op::Slice, &[graph.list(start), graph.list(end), graph.list(1), graph.list(axis)])
    }

    pub(crate) fn flip(self, axis: i64) -> Self {
        self.apply(Op::Slice, &[-1, i64::MIN, -1, axis].map(|number| self.graph.list(number)))
    }

    /// Equal parts along `axis`.
    pub(crate) fn parts<const N: usize>(self, axis: i64) -> [Self; N] {
        std::array::from_fn(|index| self.apply(Op::Part { axis, index, count: N }, &[]))
    }

    pub(crate) fn concat(self, axis: i64, others: &[Self]) -> Self {
        if others.is_empty() { self } else { self.combine(Op::Concat(axis), others, self.dtype()) }
    }

    /// It and `others` along a new axis.
    pub(crate) fn stack(self, axis: i64, others: &[Self]) -> Self {
        self.unsqueeze(axis).concat(axis, &others.iter().map(|x| x.unsqueeze(axis)).collect::<Vec<_>>())
    }

    /// Adds `before` and `after` elements to each of `axes`, or crops by a negative amount.
    pub(crate) fn pad(
        self,
        mode: PadMode,
        axes: Option<Self>,
        amounts: impl Term<'g>,
        fill: Option<Self>,
    ) -> Self {
        let mut pairs = self.graph.list(amounts).reshape([2, -1]).transpose([1, 0]);
        if let Some(axes) = axes {
            pairs = pairs.filled(0.0, (self.shape().dim(0), 2)).scatter(axes.flat(), pairs, None);
        }
        self.apply(Op::Pad(mode), &[pairs].into_iter().chain(fill).collect::<Vec<_>>())
    }

    /// Crops `axis` to `length`, or fills it up at the end.
    pub(crate) fn fitted(self, axis: i64, length: Self, fill: f64) -> Self {
        let axes = Some(self.graph.list([axis]));
        self.pad(PadMode::Constant, axes, (0, length - self.dim(axis)), Some(self.peer(fill)))
    }

    pub(crate) fn gather(self, axis: i64, indices: impl Term<'g>) -> Self {
        self.with_list(Op::Gather(Indexing::Slices { axis, batch: 0 }), indices)
    }

    pub(crate) fn gather_elements(self, axis: i64, indices: Self) -> Self {
        self.apply(Op::Gather(Indexing::Elements(axis)), &[indices])
    }

    /// The same, with the slices at these indices of its first axis updated.
    pub(crate) fn scatter(self, indices: Self, updates: Self, combine: Option<BinaryKind>) -> Self {
        let indexing = Indexing::Coordinates { batch: 0 };
        self.apply(Op::Scatter(Scatter { indexing, combine }), &[indices.unsqueeze(-1), updates])
    }

    /// The same, with the elements that [`gather_elements`](Self::gather_elements) would pick replaced.
    pub(crate) fn scatter_elements(self, axis: i64, indices: Self, updates: Self) -> Self {
        self.apply(
            Op::Scatter(Scatter { indexing: Indexing::Elements(axis), combine: None }),
            &[indices, updates],
        )
    }

    fn with_list(self, op: Op, list: impl Term<'g>) -> Self {
        self.apply(op, &[self.graph.list(list)])
    }
}

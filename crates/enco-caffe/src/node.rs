//! One layer while it is converted, and the operators that conversions are written in.

use std::cell::{Cell, RefCell};
use std::ops::Range;

use coco_ir::{Builder, Nchw, ObjectId};
use nncc_core::op::{BinaryKind, Reduce, ReduceKind, Reshape, Unary};
use nncc_core::{DType, Dim, Element, MAX_RANK, Op, Shape, Tensor, TensorType};

use crate::error::{Result, ensure, invalid};
use crate::text::Message;

/// A tensor. Its lengths follow the inputs', but its rank is always known.
#[derive(Clone, Copy)]
pub(crate) struct Blob {
    pub(crate) id: ObjectId,
    pub(crate) rank: usize,
}

impl Blob {
    /// Resolves an axis that may count from the end.
    pub(crate) fn axis(self, axis: i64) -> Result<usize> {
        Ok(Shape::new(vec![1; self.rank])?.axis(axis)?)
    }
}

/// Declares an input of the network. Without a shape it is an image.
pub(crate) fn input(builder: &mut Builder, name: &str, shape: Option<&Vec<usize>>) -> Result<Blob> {
    let rank = shape.map_or(Ok(4), |dims| Shape::new(dims.clone()).map(|shape| shape.rank()))?;
    let dim = |axis: usize| match shape.map(|dims| dims[axis]) {
        // A convolution would take a multiple of its channels for as many groups.
        Some(channels) if axis == 1 && rank > 3 => Dim::Fixed(channels),
        default => Dim::Open { name: String::new(), default },
    };
    Ok(Blob { id: builder.input(name, DType::F32.into(), Some((0..rank).map(dim).collect()))?, rank })
}

/// Methods take `&self`, so that calls nest as formulas do.
pub(crate) struct Node<'a> {
    pub(crate) builder: &'a RefCell<Builder>,
    name: &'a str,
    /// The message with the options of this type of layer.
    pub(crate) options: &'a Message,
    pub(crate) bottoms: &'a [Blob],
    pub(crate) tops: &'a [&'a str],
    /// The top after which new tensors are named.
    pub(crate) top: Cell<usize>,
    weights: &'a [Tensor],
    /// How many of them the conversion has asked for.
    used_weights: Cell<usize>,
}

impl<'a> Node<'a> {
    pub(crate) fn new(
        builder: &'a RefCell<Builder>,
        name: &'a str,
        options: &'a Message,
        bottoms: &'a [Blob],
        tops: &'a [&'a str],
        weights: &'a [Tensor],
    ) -> Self {
        Self { builder, name, options, bottoms, tops, top: Cell::new(0), weights, used_weights: Cell::new(0) }
    }

    /// The bottoms, of which there must be `N`.
    pub(crate) fn take<const N: usize>(&self) -> Result<[Blob; N]> {
        self.bottoms.try_into().map_err(|_| invalid!("expected {N} bottoms, found {}", self.bottoms.len()))
    }

    /// The learned blob `n`.
    pub(crate) fn weight(&self, n: usize) -> Result<&'a Tensor> {
        self.used_weights.set(self.used_weights.get().max(n + 1));
        let found = self.weights.len();
        self.weights
            .get(n)
            .ok_or_else(|| invalid!("the caffemodel has {found} blobs for it, which is too few"))
    }

    /// Refuses a layer that learns more blobs than it used, as a fork's version of it may. One that learns nothing
    /// may share its name with one that does.
    pub(crate) fn check_weights_used(&self) -> Result<()> {
        let found = self.weights.len();
        let used = self.used_weights.get();
        ensure!(
            used == 0 || used == found,
            "the caffemodel has {found} blobs for it, but its options call for {used}"
        );
        Ok(())
    }

    /// The learned blob `n` under another shape, in which one length may be left to follow from the others.
    pub(crate) fn shaped_weight(&self, n: usize, dims: &[Option<usize>]) -> Result<Blob> {
        let (weight, known) =
            (self.weight(n)?, Shape::new(dims.iter().flatten().copied().collect::<Vec<_>>())?);
        let rest = weight.shape().count() / known.count().max(1);
        let shape = Shape::new(dims.iter().map(|dim| dim.unwrap_or(rest)).collect::<Vec<_>>())?;
        let fits = shape.count() == weight.shape().count() && shape.count() > 0;
        ensure!(fits, "its blob {n} has the shape {}, which does not suit its options", weight.shape());
        Ok(self.constant(weight.with_type(TensorType::new(DType::F32, shape))?))
    }

    pub(crate) fn constant(&self, value: Tensor) -> Blob {
        Blob { rank: value.shape().rank(), id: self.builder.borrow_mut().constant("", value) }
    }

    pub(crate) fn scalar<T: Element>(&self, value: T) -> Result<Blob> {
        Ok(self.constant(Tensor::scalar(value)?))
    }

    pub(crate) fn list(&self, values: &[i64]) -> Result<Blob> {
        Ok(self.constant(Tensor::vector(values)?))
    }

    /// Labels a filter of rank 4 with Caffe's order.
    pub(crate) fn filter(&self, weights: Blob) -> Blob {
        Blob { id: self.builder.borrow_mut().filter(weights.id, Nchw), rank: 4 }
    }

    /// Applies `op`, whose outputs have this rank and these types.
    pub(crate) fn apply<const N: usize>(
        &self,
        op: Op,
        inputs: &[Blob],
        rank: usize,
        dtypes: [DType; N],
    ) -> Result<[Blob; N]> {
        ensure!(rank <= MAX_RANK, "a blob has over the limit of {MAX_RANK} axes");
        let name = self.tops.get(self.top.get()).copied().unwrap_or_default();
        let (inputs, outputs): (Vec<_>, _) =
            (inputs.iter().map(|blob| blob.id).collect(), dtypes.map(|dtype| (name, dtype.into())));
        let ids = self.builder.borrow_mut().eval(self.name, op, &inputs, &outputs)?;
        Ok(std::array::from_fn(|n| Blob { id: ids[n], rank }))
    }

    /// For an operator whose one output has the type of its first input.
    pub(crate) fn ranked(&self, op: Op, inputs: &[Blob], rank: usize) -> Result<Blob> {
        let dtype = self.builder.borrow().object(inputs[0].id).dtype();
        Ok(self.apply(op, inputs, rank, [dtype])?[0])
    }

    /// For one that keeps the rank too.
    pub(crate) fn eval(&self, op: Op, inputs: &[Blob]) -> Result<Blob> {
        self.ranked(op, inputs, inputs[0].rank)
    }

    pub(crate) fn unary(&self, function: Unary, x: Blob) -> Result<Blob> {
        self.eval(Op::Unary(function), &[x])
    }

    pub(crate) fn binary(&self, kind: BinaryKind, a: Blob, b: Blob) -> Result<Blob> {
        let (op, rank) = (Op::Binary(kind.into()), a.rank.max(b.rank));
        if kind.is_comparison() {
            Ok(self.apply(op, &[a, b], rank, [DType::Bool])?[0])
        } else {
            self.ranked(op, &[a, b], rank)
        }
    }

    /// `x * scale + shift`
    pub(crate) fn linear(&self, mut x: Blob, scale: f32, shift: f32) -> Result<Blob> {
        for (kind, number, neutral) in [(BinaryKind::Mul, scale, 1.0), (BinaryKind::Add, shift, 0.0)] {
            if number != neutral {
                x = self.binary(kind, x, self.scalar(number)?)?;
            }
        }
        Ok(x)
    }

    pub(crate) fn float(&self, x: Blob) -> Result<Blob> {
        Ok(self.apply(Op::Cast, &[x], x.rank, [DType::F32])?[0])
    }

    /// Keeps the reduced axes.
    pub(crate) fn reduce(
        &self,
        kind: ReduceKind,
        x: Blob,
        axes: impl IntoIterator<Item = usize>,
    ) -> Result<Blob> {
        let axes: Vec<_> = axes.into_iter().map(|axis| axis as i64).collect();
        self.eval(Op::Reduce(Reduce { kind, keep_dims: true }), &[x, self.list(&axes)?])
    }

    /// A length of 0 keeps the input's, and one of -1 takes what is left.
    pub(crate) fn reshape(&self, x: Blob, lengths: &[i64]) -> Result<Blob> {
        self.ranked(Op::Reshape(Reshape::ToOrCopy), &[x, self.list(lengths)?], lengths.len())
    }

    /// The same, for lengths that are computed in parts.
    pub(crate) fn reshape_to(&self, x: Blob, parts: &[Blob], rank: usize) -> Result<Blob> {
        self.ranked(Op::Reshape(Reshape::ToOrCopy), &[x, self.eval(Op::Concat(0), parts)?], rank)
    }

    /// Appends axes of length 1 to `x` until it has this rank.
    pub(crate) fn extended(&self, x: Blob, rank: usize) -> Result<Blob> {
        self.reshape(x, &[vec![0; x.rank], vec![1; rank.saturating_sub(x.rank)]].concat())
    }

    pub(crate) fn transpose(&self, x: Blob, order: impl IntoIterator<Item = usize>) -> Result<Blob> {
        self.eval(
            Op::Transpose,
            &[x, self.list(&order.into_iter().map(|axis| axis as i64).collect::<Vec<_>>())?],
        )
    }

    pub(crate) fn slice(&self, x: Blob, axis: usize, Range { start, end }: Range<i64>) -> Result<Blob> {
        self.eval(
            Op::Slice,
            &[x, self.list(&[start])?, self.list(&[end])?, self.list(&[1])?, self.list(&[axis as i64])?],
        )
    }

    /// The lengths of some axes, as a vector.
    pub(crate) fn lengths(&self, x: Blob, axes: Range<usize>) -> Result<Blob> {
        let [shape] = self.apply(Op::Shape, &[x], 1, [DType::I64])?;
        self.slice(shape, 0, axes.start as i64..axes.end as i64)
    }

    /// The integers from zero up to one that is computed.
    pub(crate) fn count_to(&self, limit: Blob) -> Result<Blob> {
        self.ranked(Op::Range, &[self.scalar(0i64)?, limit, self.scalar(1i64)?], 1)
    }
}

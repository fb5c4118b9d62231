//! What is known of a value while the model is imported, and changes of its type.

use coco_ir::{Nchw, ObjectId};
use nncc_core::{DType, ElementType, Op, Quant, Shape, Tensor};

use super::{Graph, Outline};
use crate::error::{Result, ensure, unsupported};

/// A tensor in an expression.
#[derive(Clone, Copy)]
pub(crate) struct Value<'g> {
    pub(crate) graph: &'g Graph,
    pub(super) slot: Slot,
}

/// A [`Value`] without its graph, for tables to hold.
#[derive(Clone, Copy)]
pub(crate) struct Slot {
    pub(super) object: ObjectId,
    /// How many nested regions lie around it. A constant belongs to none.
    pub(super) depth: Option<usize>,
    pub(super) outline: Outline,
    /// Whether the model sees a narrower type than the object's: float16 for float32, or 4 bits for 8.
    pub(super) narrow: bool,
}

impl<'g> Value<'g> {
    pub(crate) fn slot(self) -> Slot {
        self.slot
    }

    /// The type that it is computed in.
    pub(crate) fn dtype(self) -> DType {
        self.graph.builder.borrow().object(self.slot.object).dtype()
    }

    /// The type that the model sees.
    pub(crate) fn declared(self) -> DType {
        if self.is_narrow() && self.dtype() == DType::F32 { DType::F16 } else { self.dtype() }
    }

    pub(crate) fn is_narrow(self) -> bool {
        self.slot.narrow
    }

    pub(crate) fn narrow(self, narrow: bool) -> Self {
        Self { slot: Slot { narrow, ..self.slot }, ..self }
    }

    pub(crate) fn rank(self) -> Option<usize> {
        self.slot.outline.rank()
    }

    /// For the few operators that cannot be written without it.
    pub(crate) fn known_rank(self) -> Result<i64> {
        let Some(rank) = self.rank() else { unsupported!("such nodes on tensors whose rank is left open") };
        Ok(rank as i64)
    }

    /// `axis`, counted from the start.
    pub(crate) fn known_axis(self, axis: i64) -> Result<i64> {
        let rank = self.known_rank()?;
        ensure!((-rank..rank).contains(&axis), "axis {axis} does not exist in a tensor of rank {rank}");
        Ok(axis.rem_euclid(rank))
    }

    /// The shape, if every run has the same.
    pub(crate) fn fixed_shape(self) -> Option<Shape> {
        self.graph.builder.borrow().shape(self.slot.object).cloned().or_else(|| self.slot.outline.shape())
    }

    /// The number of elements, if every run has the same.
    pub(crate) fn fixed_count(self) -> Option<usize> {
        self.fixed_shape().map(|shape| shape.count())
    }

    /// The elements, if the file holds them.
    pub(crate) fn literal(self) -> Option<Tensor> {
        self.graph.builder.borrow().value(self.slot.object).map(|tensor| tensor.into_owned())
    }

    /// The only element, if the file holds it.
    pub(crate) fn number(self) -> Option<f64> {
        self.literal().filter(|tensor| tensor.shape().count() == 1).map(|tensor| tensor.numbers()[0])
    }

    /// Gives it the model's name for it, unless it has one.
    pub(crate) fn name(self, name: &str) {
        let mut builder = self.graph.builder.borrow_mut();
        if builder.object(self.slot.object).name().is_empty() {
            builder.rename(self.slot.object, name);
        }
    }

    /// Applies an operator whose first input and only output have its type.
    pub(crate) fn apply(self, op: Op, others: &[Self]) -> Self {
        self.apply_as(op, others, self.dtype())
    }

    pub(crate) fn apply_as(self, op: Op, others: &[Self], element: impl Into<ElementType>) -> Self {
        self.graph.eval(op, &[&[self], others].concat(), [element.into()])[0]
    }

    /// ONNX's cast. One to float16 rounds, and then goes on in float32.
    pub(crate) fn cast(self, dtype: DType) -> Self {
        if dtype == self.declared() { self } else { self.stored_as(dtype).narrow(false).widened() }
    }

    pub(crate) fn stored_as(self, dtype: DType) -> Self {
        if dtype == self.dtype() { self } else { self.apply_as(Op::Cast, &[], dtype) }
    }

    pub(crate) fn bits_as(self, dtype: DType) -> Self {
        if dtype == self.dtype() { self } else { self.apply_as(Op::Bitcast, &[], dtype) }
    }

    /// The same numbers in a type that we compute in.
    pub(crate) fn widened(self) -> Self {
        if self.dtype() == DType::F16 { self.stored_as(DType::F32).narrow(true) } else { self }
    }

    /// In the type of `other`, without rounding to float16.
    pub(crate) fn like(self, other: Self) -> Self {
        self.stored_as(other.dtype()).narrow(other.is_narrow())
    }

    /// The same stored values, as the real numbers that `quant` makes of them.
    pub(crate) fn quantised(self, quant: Quant) -> Self {
        self.relabelled(Some(quant))
    }

    /// The stored values as integers, which is all that ONNX sees between operators.
    pub(crate) fn plain(self) -> Self {
        let is_plain = self.graph.builder.borrow().object(self.slot.object).quant().is_none();
        if is_plain { self } else { self.relabelled(None) }
    }

    /// The same tensor as a filter in ONNX's order of axes.
    pub(crate) fn nchw(self) -> Self {
        self.viewed(|object| Ok(self.graph.builder.borrow_mut().filter(object, Nchw)))
    }

    fn relabelled(self, quant: Option<Quant>) -> Self {
        let element = ElementType { dtype: self.dtype(), quant };
        self.viewed(|object| {
            let mut builder = self.graph.builder.borrow_mut();
            let name = builder.object(object).name().to_owned();
            self.graph.spend(name.len())?;
            Ok(builder.relabel(object, &name, element)?)
        })
    }

    /// Another object on the same bag. A region's input has no label, so the bag is brought in first.
    fn viewed(self, view: impl FnOnce(ObjectId) -> Result<ObjectId>) -> Self {
        self.graph.attempt(|| {
            let object = view(self.graph.capture(self.slot)?)?;
            let depth = self.slot.depth.map(|_| self.graph.regions.borrow().len());
            Ok(self.graph.value(Slot { object, depth, ..self.slot }))
        })
    }
}

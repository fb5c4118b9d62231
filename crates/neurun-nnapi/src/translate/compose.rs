//! Shorthand for the graph's operations inside one of the model's.

use neurun_core::OperandId;
use nncc_core::op::{BinaryKind, Rounding, Unary};
use nncc_core::{DType, Element, ElementType, Op, Shape, Tensor, TensorType, View};

use super::Node;
use crate::error::{Result, ensure};

impl Node<'_> {
    pub(super) fn ty(&self, x: OperandId) -> Result<TensorType> {
        Ok(self.translation.builder.borrow().info(x)?.ty.clone())
    }

    pub(super) fn apply_as(
        &self,
        op: Op,
        inputs: &[OperandId],
        element: impl Into<ElementType>,
    ) -> Result<OperandId> {
        Ok(self.translation.builder.borrow_mut().apply(&self.name, op, inputs, element.into())?)
    }

    /// Applies an operator whose output has the element type of its first input.
    pub(super) fn apply(&self, op: Op, inputs: &[OperandId]) -> Result<OperandId> {
        self.apply_as(op, inputs, self.ty(inputs[0])?.element())
    }

    pub(super) fn unary(&self, function: Unary, x: OperandId) -> Result<OperandId> {
        self.apply(Op::Unary(function), &[x])
    }

    pub(super) fn binary(&self, a: OperandId, kind: BinaryKind, b: OperandId) -> Result<OperandId> {
        self.apply(Op::Binary(kind.into()), &[a, b])
    }

    pub(super) fn constant(&self, value: Tensor) -> OperandId {
        self.translation.builder.borrow_mut().constant(self.name.clone(), value)
    }

    pub(super) fn vector<T: Element>(&self, values: &[T]) -> Result<OperandId> {
        Ok(self.constant(Tensor::vector(values)?))
    }

    /// A scalar of the float type of `like`.
    pub(super) fn number(&self, value: f32, like: OperandId) -> Result<OperandId> {
        self.cast(self.constant(Tensor::scalar(value)?), self.ty(like)?.dtype)
    }

    pub(super) fn cast(&self, x: OperandId, dtype: DType) -> Result<OperandId> {
        if self.ty(x)?.dtype == dtype { Ok(x) } else { self.apply_as(Op::Cast, &[x], dtype) }
    }

    /// The stored values of `x` with another quantisation.
    pub(super) fn relabel(&self, x: OperandId, element: impl Into<ElementType>) -> Result<OperandId> {
        self.apply_as(Op::View(View::dense(&self.shape(x)?)), &[x], element)
    }

    /// The real values of `x` in the first output's quantisation.
    pub(super) fn rescaled(&self, x: OperandId) -> Result<OperandId> {
        if self.ty(x)?.element() == self.output() {
            return Ok(x);
        }
        self.apply_as(Op::Requantize(Rounding::FixedPoint), &[x], self.output())
    }

    pub(super) fn reshape(&self, x: OperandId, dims: &[usize]) -> Result<OperandId> {
        let (from, into) = (self.shape(x)?, Shape::new(dims)?);
        ensure!(from.count() == into.count(), "cannot reshape {from} to {into}");
        if from == into { Ok(x) } else { self.apply(Op::View(View::dense(&into)), &[x]) }
    }

    /// A constant stays one, so that a filter is still packed ahead.
    pub(super) fn transpose(&self, x: OperandId, order: &[usize]) -> Result<OperandId> {
        let info = self.translation.builder.borrow().info(x)?.clone();
        let (view, mut element) = (View::dense(&info.ty.shape).permuted(order), info.ty.element());
        element.quant = element
            .quant
            .map(|quant| quant.along(order.iter().position(|&axis| Some(axis) == quant.axis()).unwrap_or(0)));
        let Some(value) = info.value else { return self.apply_as(Op::View(view), &[x], element) };
        Ok(self.constant(value.picked(&view, element.shaped(Shape::new(view.dims.clone())?))?))
    }

    pub(super) fn slice(&self, x: OperandId, axis: i64, start: usize, end: usize) -> Result<OperandId> {
        let [start, end, step, axis] = [start as i64, end as i64, 1, axis].map(|value| self.vector(&[value]));
        self.apply(Op::Slice, &[x, start?, end?, step?, axis?])
    }
}

//! Shorthand for the instructions inside an operator, whose results the file has no tensors for.

use coco_ir::{InstrKind, ObjectId, RegionId};
use nncc_core::op::{Binary, BinaryKind, Indexing, Reduce, ReduceKind, Reshape, Rounding, Unary};
use nncc_core::{Buffer, DType, Dim, Element, ElementType, Op, Shape, Tensor, TensorType};

use crate::error::Result;
use crate::node::Node;

impl Node<'_, '_> {
    /// Applies an operator whose outputs have these element types.
    pub(crate) fn apply_all<const N: usize>(
        &self,
        op: Op,
        inputs: &[ObjectId],
        elements: [ElementType; N],
    ) -> Result<[ObjectId; N]> {
        let objects = self.eval(&self.name()?, op, inputs, &elements.map(|element| ("", element)))?;
        Ok(std::array::from_fn(|n| objects[n]))
    }

    pub(crate) fn apply_as(
        &self,
        op: Op,
        inputs: &[ObjectId],
        element: impl Into<ElementType>,
    ) -> Result<ObjectId> {
        Ok(self.apply_all(op, inputs, [element.into()])?[0])
    }

    /// Applies an operator whose output has the element type of its first input.
    pub(crate) fn apply(&self, op: Op, inputs: &[ObjectId]) -> Result<ObjectId> {
        self.apply_as(op, inputs, self.element(inputs[0]))
    }

    pub(crate) fn unary(&self, function: Unary, x: ObjectId) -> Result<ObjectId> {
        self.apply(Op::Unary(function), &[x])
    }

    pub(crate) fn binary(&self, a: ObjectId, binary: impl Into<Binary>, b: ObjectId) -> Result<ObjectId> {
        let binary = binary.into();
        let element = if binary.kind.is_comparison() { DType::Bool.into() } else { self.element(a) };
        self.apply_as(Op::Binary(binary), &[a, b], element)
    }

    pub(crate) fn select(&self, condition: ObjectId, a: ObjectId, b: ObjectId) -> Result<ObjectId> {
        self.apply_as(Op::Select, &[condition, a, b], self.element(a))
    }

    pub(crate) fn reduce(
        &self,
        kind: ReduceKind,
        x: ObjectId,
        axis: i64,
        keep_dims: bool,
    ) -> Result<ObjectId> {
        self.apply(Op::Reduce(Reduce { kind, keep_dims }), &[x, self.constants(&[axis])?])
    }

    pub(crate) fn gather(&self, x: ObjectId, axis: i64, indices: ObjectId) -> Result<ObjectId> {
        self.apply(Op::Gather(Indexing::Slices { axis, batch: 0 }), &[x, indices])
    }

    pub(crate) fn transpose(&self, x: ObjectId, order: &[i64]) -> Result<ObjectId> {
        self.apply(Op::Transpose, &[x, self.constants(order)?])
    }

    pub(crate) fn unsqueeze(&self, x: ObjectId, axes: &[i64]) -> Result<ObjectId> {
        self.apply(Op::Reshape(Reshape::Unsqueeze), &[x, self.constants(axes)?])
    }

    pub(crate) fn squeeze(&self, x: ObjectId, axes: &[i64]) -> Result<ObjectId> {
        self.apply(Op::Reshape(Reshape::Squeeze), &[x, self.constants(axes)?])
    }

    pub(crate) fn reshape_like(&self, x: ObjectId, model: ObjectId) -> Result<ObjectId> {
        self.apply(Op::Reshape(Reshape::To), &[x, self.shape_of(model)?])
    }

    /// The lengths of `x`, as a tensor.
    pub(crate) fn shape_of(&self, x: ObjectId) -> Result<ObjectId> {
        match self.shape(x) {
            Some(shape) => self.constants(&shape.iter().map(|&length| length as i64).collect::<Vec<_>>()),
            None => self.apply_as(Op::Shape, &[x], DType::I64),
        }
    }

    /// The stored values of `x` as plain `dtype`.
    pub(crate) fn cast(&self, x: ObjectId, dtype: DType) -> Result<ObjectId> {
        if self.element(x).dtype == dtype {
            self.relabel(x, dtype)
        } else {
            self.apply_as(Op::Cast, &[x], dtype)
        }
    }

    /// The real values of `x` as f32.
    pub(crate) fn real(&self, x: ObjectId) -> Result<ObjectId> {
        match self.element(x).quant {
            Some(_) => self.apply_as(Op::Requantize(Rounding::FixedPoint), &[x], DType::F32),
            None => self.cast(x, DType::F32),
        }
    }

    /// The stored values of `x` under another quantisation, or none.
    pub(crate) fn relabel(&self, x: ObjectId, element: impl Into<ElementType>) -> Result<ObjectId> {
        let element = element.into();
        if self.element(x) == element { Ok(x) } else { Ok(self.builder().relabel(x, "", element)?) }
    }

    pub(crate) fn constant<T: Element>(&self, value: T) -> Result<ObjectId> {
        Ok(self.builder().constant("", Tensor::scalar(value)?))
    }

    pub(crate) fn constants<T: Element>(&self, values: &[T]) -> Result<ObjectId> {
        self.file().spend(size_of_val(values))?;
        Ok(self.builder().constant("", Tensor::vector(values)?))
    }

    pub(crate) fn boolean(&self, value: bool) -> Result<ObjectId> {
        let ty = TensorType::new(DType::Bool, Shape::default());
        Ok(self.builder().constant("", Tensor::scalar(u8::from(value))?.with_type(ty)?))
    }

    /// A scalar that means zero.
    pub(crate) fn zero(&self, element: ElementType) -> Result<ObjectId> {
        let stored = i64::from(element.quant.as_ref().map_or(0, |quant| quant.channel(0).1)).to_le_bytes();
        let bytes = Buffer::copy_of(&stored[..element.dtype.size()])?;
        Ok(self.builder().constant("", Tensor::new(element.shaped(Shape::default()), bytes.into())?))
    }

    /// `x + y`, or `x` alone.
    pub(crate) fn plus(&self, x: ObjectId, y: Option<ObjectId>) -> Result<ObjectId> {
        y.map_or(Ok(x), |y| self.binary(x, BinaryKind::Add, y))
    }

    /// A region whose inputs and instructions `build` appends, and whose outputs it returns.
    pub(crate) fn region(&self, build: impl FnOnce() -> Result<Vec<ObjectId>>) -> Result<RegionId> {
        self.builder().begin_region()?;
        for result in build()? {
            self.builder().output("", result, None);
        }
        Ok(self.builder().end_region())
    }

    /// An input of the current region for the values of `argument`. Unless `steady`, its shape may change.
    pub(crate) fn region_input(&self, argument: ObjectId, steady: bool) -> Result<ObjectId> {
        self.file().spend(size_of::<coco_ir::Object>())?;
        let (element, shape) = (self.element(argument), self.shape(argument).filter(|_| steady));
        Ok(self.builder().input(
            "",
            element,
            shape.map(|shape| shape.iter().copied().map(Dim::Fixed).collect()),
        )?)
    }

    /// Appends control flow that has `results` outputs.
    pub(crate) fn control(
        &self,
        kind: InstrKind,
        inputs: &[ObjectId],
        results: usize,
    ) -> Result<Vec<ObjectId>> {
        Ok(self.builder().control(&self.name()?, kind, inputs, &vec![""; results])?)
    }

    pub(crate) fn assign(&self, state: ObjectId, value: ObjectId) -> Result<()> {
        Ok(self.builder().assign(&self.name()?, state, value)?)
    }

    /// The value that `state` has at this point.
    pub(crate) fn snapshot(&self, state: ObjectId) -> Result<ObjectId> {
        Ok(self.builder().copy(&self.name()?, state, "")?)
    }
}

//! Arithmetic on lengths and parameters, written once for those that are known now and those that are not.

use coco_ir::ObjectId;
use nncc_core::op::{BinaryKind, Reshape};
use nncc_core::{DType, Dim, MAX_RANK, Op};

use crate::error::{Result, ensure, unsupported};
use crate::node::Node;

/// Beyond any length, and far from overflowing.
pub(crate) const FAR: i64 = 1 << 31;

/// One integer.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Int {
    Known(i64),
    /// An int64 vector of one element. It folds away later if it depends on shapes alone.
    Computed(ObjectId),
}

impl From<i64> for Int {
    fn from(value: i64) -> Self {
        Self::Known(value)
    }
}

impl Node<'_, '_> {
    pub(crate) fn calculate(&self, a: impl Into<Int>, kind: BinaryKind, b: impl Into<Int>) -> Result<Int> {
        let (a, b) = (a.into(), b.into());
        let known = match (a, kind, b) {
            (Int::Known(a), BinaryKind::Add, Int::Known(b)) => a.checked_add(b),
            (Int::Known(a), BinaryKind::Sub, Int::Known(b)) => a.checked_sub(b),
            (Int::Known(a), BinaryKind::Mul, Int::Known(b)) => Some(a.saturating_mul(b)),
            (Int::Known(a), BinaryKind::Div, Int::Known(b)) => a.checked_div(b),
            (Int::Known(a), BinaryKind::FloorMod, Int::Known(b @ 1..)) => Some(a.rem_euclid(b)),
            (Int::Known(a), BinaryKind::Min, Int::Known(b)) => Some(a.min(b)),
            (Int::Known(a), BinaryKind::Max, Int::Known(b)) => Some(a.max(b)),
            _ => None,
        };
        Ok(match known {
            Some(value) => Int::Known(value),
            None => Int::Computed(self.binary(self.vector(&[a])?, kind, self.vector(&[b])?)?),
        })
    }

    pub(crate) fn product(&self, factors: &[Int]) -> Result<Int> {
        factors
            .iter()
            .try_fold(Int::Known(1), |product, &factor| self.calculate(product, BinaryKind::Mul, factor))
    }

    /// The integers as an int64 tensor.
    pub(crate) fn vector(&self, values: &[Int]) -> Result<ObjectId> {
        let known = |value: &Int| if let Int::Known(value) = *value { Some(value) } else { None };
        match (values.iter().map(known).collect::<Option<Vec<_>>>(), values) {
            (Some(values), _) => self.constants(&values),
            (None, &[Int::Computed(object)]) => Ok(object),
            _ => {
                let parts = values.iter().map(|&value| self.vector(&[value])).collect::<Result<Vec<_>>>()?;
                self.apply(Op::Concat(0), &parts)
            }
        }
    }

    /// The elements of input `n`, a parameter with at most two for each axis of a tensor.
    pub(crate) fn integers(&self, n: usize) -> Result<Vec<Int>> {
        let mut count = 1usize;
        for dim in self.dims(n)? {
            let Dim::Fixed(length) = dim else { unsupported!("parameters of an open length") };
            count = count.saturating_mul(length);
        }
        ensure!(count <= 2 * MAX_RANK, "input {n} has {count} elements, too many for a parameter");
        let input = self.input(n)?;
        if let Some(value) = self.value(input) {
            return Ok(value.integers()?.into_iter().map(Int::Known).collect());
        }
        self.elements(self.cast(input, DType::I64)?, count)
    }

    /// The only element of input `n`.
    pub(crate) fn integer(&self, n: usize) -> Result<Int> {
        let values = self.integers(n)?;
        ensure!(values.len() == 1, "expected one integer as input {n}, found {}", values.len());
        Ok(values[0])
    }

    /// The lengths of `x`, which must have this rank.
    pub(crate) fn lengths(&self, x: ObjectId, rank: usize) -> Result<Vec<Int>> {
        let Some(shape) = self.shape(x) else { return self.elements(self.shape_of(x)?, rank) };
        ensure!(shape.rank() == rank, "expected {rank} axes, found the shape {shape}");
        Ok(shape.iter().map(|&length| Int::Known(length as i64)).collect())
    }

    pub(crate) fn length(&self, x: ObjectId, axis: i64) -> Result<Int> {
        Ok(match self.shape(x) {
            Some(shape) => Int::Known(shape[shape.axis(axis)?] as i64),
            None => Int::Computed(self.gather(self.shape_of(x)?, 0, self.constants(&[axis])?)?),
        })
    }

    /// One length may be -1, for whatever is left.
    pub(crate) fn reshape(&self, x: ObjectId, lengths: &[Int]) -> Result<ObjectId> {
        let is_same =
            |shape: &[usize]| shape.iter().map(|&n| Int::Known(n as i64)).eq(lengths.iter().copied());
        if self.shape(x).is_some_and(|shape| is_same(&shape)) {
            return Ok(x);
        }
        self.apply(Op::Reshape(Reshape::To), &[x, self.vector(lengths)?])
    }

    /// The part of `x` from `start` to `end` along one axis.
    pub(crate) fn slice(
        &self,
        x: ObjectId,
        axis: i64,
        start: impl Into<Int>,
        end: impl Into<Int>,
    ) -> Result<ObjectId> {
        let (start, end) = (self.vector(&[start.into()])?, self.vector(&[end.into()])?);
        self.apply(Op::Slice, &[x, start, end, self.constants(&[1i64])?, self.constants(&[axis])?])
    }

    pub(crate) fn reverse(&self, x: ObjectId, axes: &[Int]) -> Result<ObjectId> {
        let [last, past_first] = [-1, -FAR - 1].map(|bound| self.constants(&vec![bound; axes.len()]));
        let last = last?;
        self.apply(Op::Slice, &[x, last, past_first?, last, self.vector(axes)?])
    }

    /// The int64 numbers below `count`, followed by `trailing` axes of length 1.
    pub(crate) fn positions(&self, count: Int, trailing: usize) -> Result<ObjectId> {
        let range =
            self.apply(Op::Range, &[self.constant(0i64)?, self.vector(&[count])?, self.constant(1i64)?])?;
        self.reshape(range, &[vec![count], vec![Int::Known(1); trailing]].concat())
    }

    /// The reshape fails later if `count` is wrong.
    fn elements(&self, integers: ObjectId, count: usize) -> Result<Vec<Int>> {
        let list = self.reshape(integers, &[Int::Known(count as i64)])?;
        (0..count)
            .map(|index| self.apply(Op::Part { axis: 0, index, count }, &[list]).map(Int::Computed))
            .collect()
    }
}

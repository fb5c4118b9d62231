//! What a shape rule sees of an operator's inputs.

use std::ops::Deref;

use crate::error::ensure;
use crate::{Error, Result, Shape, Tensor, TensorType};

/// The most elements of a parameter. Only the sizes of a split can be more than two for each axis.
const MAX_PARAMETER: usize = 1 << 16;

/// An input's type, and its value if that is known before the model runs.
#[derive(Clone, Copy, Debug)]
pub struct Operand<'a> {
    /// The type.
    pub ty: &'a TensorType,
    /// The value of a constant.
    pub value: Option<&'a Tensor>,
}

impl<'a> From<&'a TensorType> for Operand<'a> {
    fn from(ty: &'a TensorType) -> Self {
        Self { ty, value: None }
    }
}

impl<'a> From<&'a Tensor> for Operand<'a> {
    fn from(value: &'a Tensor) -> Self {
        Self {
            ty: value.ty(),
            value: Some(value),
        }
    }
}

pub(super) fn check_count(count: usize, (least, most): (usize, usize)) -> Result<()> {
    ensure!(
        count >= least,
        "expected at least {least} inputs, found {count}"
    );
    ensure!(
        count <= most,
        "expected at most {most} inputs, found {count}"
    );
    Ok(())
}

/// Inputs whose count has been checked, so that rules may index the required ones.
#[derive(Clone, Copy)]
pub(super) struct Operands<'a>(&'a [Operand<'a>]);

impl<'a> Operands<'a> {
    pub(super) fn counted(inputs: &'a [Operand<'a>], arity: (usize, usize)) -> Result<Self> {
        check_count(inputs.len(), arity).map(|()| Self(inputs))
    }

    pub(super) fn shape(self, n: usize) -> &'a Shape {
        &self.0[n].ty.shape
    }

    pub(super) fn value(self, n: usize) -> Result<&'a Tensor> {
        self.0[n].value.ok_or(Error::NeedsValue(n))
    }

    pub(super) fn integers(self, n: usize) -> Result<Vec<i64>> {
        let count = self.shape(n).count();
        ensure!(
            count <= MAX_PARAMETER,
            "input {n} has {count} elements, over the limit of {MAX_PARAMETER}"
        );
        self.value(n)?.integers()
    }

    pub(super) fn integer(self, n: usize) -> Result<i64> {
        ensure!(
            self.shape(n).count() == 1,
            "expected one integer as input {n}, found {}",
            self.0[n].ty
        );
        Ok(self.integers(n)?[0])
    }

    pub(super) fn optional_integers(self, n: usize) -> Result<Option<Vec<i64>>> {
        (n < self.len()).then(|| self.integers(n)).transpose()
    }
}

impl<'a> Deref for Operands<'a> {
    type Target = [Operand<'a>];

    fn deref(&self) -> &[Operand<'a>] {
        self.0
    }
}

//! What happens to the sums of a convolution or a matrix product, after the bias.

use neurun_kernels::{FloatEnding, Function};
use nncc_core::op::{BinaryKind, Clamp, PadMode, Unary};
use nncc_core::{DType, Op, TensorType};

use super::tiling::CACHED_BYTES;
use crate::select::{Result, Selector, Value, unary};

/// Its parts apply in order.
#[derive(Clone)]
pub(crate) struct Epilogue {
    pub(crate) real: Option<Real>,
    /// Floats in the output's shape, or with fewer channels and zeros for the rest.
    pub(crate) addend: Option<Value>,
    pub(crate) clamp: Clamp,
    pub(crate) then: Option<Unary>,
}

/// Turns integer sums into floats.
#[derive(Clone)]
pub(crate) struct Real {
    /// One element, or one for each channel.
    pub(crate) factor: Value,
    /// One for each channel.
    pub(crate) shift: Option<Value>,
}

impl Epilogue {
    pub(crate) fn clamp(clamp: Clamp) -> Self {
        Self { real: None, addend: None, clamp, then: None }
    }

    /// The type that comes before it, if `y` comes after.
    pub(super) fn sums(&self, y: &Value) -> TensorType {
        if self.real.is_some() { TensorType::new(DType::I32, y.shape().clone()) } else { y.ty.clone() }
    }

    pub(super) fn function(&self) -> Option<Function> {
        self.then.and_then(unary::function)
    }

    pub(super) fn float_ending(&self, y: &Value) -> FloatEnding {
        let addend_channels =
            self.addend.as_ref().and_then(|addend| addend.shape().last().copied()).unwrap_or(0);
        FloatEnding {
            addend_channels,
            min: self.clamp.min,
            max: self.clamp.max,
            then: self.function(),
            is_far: y.ty.bytes() > CACHED_BYTES,
        }
    }
}

impl Selector<'_> {
    /// Lets `write` compute the sums, and does the epilogue in steps of its own.
    pub(super) fn with_epilogue(
        &mut self,
        epilogue: &Epilogue,
        y: &Value,
        write: impl FnOnce(&mut Self, &Value) -> Result,
    ) -> Result {
        let mut value = self.temporary(epilogue.sums(y));
        write(self, &value)?;
        if let Some(Real { factor, shift }) = &epilogue.real {
            value = self.converted(&value, DType::F32)?;
            value = self.combined(BinaryKind::Mul, &value, factor)?;
            if let Some(shift) = shift {
                value = self.combined(BinaryKind::Add, &value, shift)?;
            }
        }
        if let Some(mut addend) = epilogue.addend.clone() {
            if addend.shape() != y.shape() {
                let amounts = y
                    .shape()
                    .iter()
                    .zip(addend.shape().iter())
                    .flat_map(|(&full, &own)| [0, (full - own) as i64]);
                let inputs = [addend.clone(), Value::table(&amounts.collect::<Vec<_>>())?];
                addend = self.apply(&Op::Pad(PadMode::Constant), &inputs, y.dtype())?;
            }
            value = self.combined(BinaryKind::Add, &value, &addend)?;
        }
        let Some(then) = epilogue.then else { return self.unary(Unary::Clamp(epilogue.clamp), &value, y) };
        let clamped = self.apply(&Op::Unary(Unary::Clamp(epilogue.clamp)), &[value], y.dtype())?;
        self.unary(then, &clamped, y)
    }
}

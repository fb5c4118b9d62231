//! A tensor of the graph, which becomes one of NNAPI's only when an operation reads it.

use nncc_core::{Blob, DType, Quant, Shape, Tensor, TensorType, f16};

use super::Result;
use super::operators::Kind;
use crate::nnapi::model::Argument;

#[derive(Clone)]
pub(super) struct NnapiTensor {
    pub(super) ty: TensorType,
    pub(super) source: Source,
}

#[derive(Clone)]
pub(super) enum Source {
    Constant(Blob),
    /// The subnet's input at this position.
    Input(usize),
    /// The elements of this tensor of the model, under any shape.
    Computed(usize),
}

impl From<Tensor> for NnapiTensor {
    fn from(value: Tensor) -> Self {
        Self {
            ty: value.ty().clone(),
            source: Source::Constant(value.bytes().clone()),
        }
    }
}

impl NnapiTensor {
    pub(super) fn shape(&self) -> &Shape {
        &self.ty.shape
    }

    pub(super) fn kind(&self) -> Result<Kind> {
        Kind::of(&self.ty)
    }

    pub(super) fn constant(&self) -> Option<Tensor> {
        let Source::Constant(bytes) = &self.source else {
            return None;
        };
        Tensor::new(self.ty.clone(), bytes.clone()).ok()
    }

    /// The scale and the zero point, if it has one of each.
    pub(super) fn quant(&self) -> Option<(f32, i32)> {
        self.ty.quant.as_ref().and_then(Quant::uniform)
    }

    pub(super) fn reshaped(&self, dims: impl AsRef<[usize]>) -> Result<Self> {
        Ok(Self {
            ty: resized(&self.ty, dims)?,
            source: self.source.clone(),
        })
    }

    /// The same with at most four axes, and where `axis` is among those.
    pub(super) fn around(&self, axis: usize) -> Result<(Self, usize)> {
        match self.shape().rank() {
            ..=4 => Ok((self.clone(), axis)),
            _ => Ok((self.reshaped(self.shape().around(axis))?, 1)),
        }
    }

    /// A constant of its element type. A quantised one is rounded as the limits of an activation
    /// are.
    pub(super) fn number(&self, real: f32) -> Result<Self> {
        let (scale, zero_point) = self.quant().unwrap_or((1.0, 0));
        let stored = ((real / scale).round() as i32).saturating_add(zero_point);
        let number = match self.ty.dtype {
            DType::F32 => Tensor::scalar(real),
            DType::F16 => Tensor::scalar(f16::from_f32(real)),
            DType::U8 => Tensor::scalar(stored.clamp(0, 255) as u8),
            DType::I8 => Tensor::scalar(stored.clamp(-128, 127) as i8),
            dtype => refuse!("NNAPI has no such function of {dtype}"),
        };
        Ok(number?.with_type(resized(&self.ty, [1])?)?.into())
    }

    /// A real parameter of an operation on it.
    pub(super) fn parameter(&self, real: f32) -> Result<Argument> {
        if self.ty.dtype != DType::F16 {
            return Ok(Argument::Float(real));
        }
        let half = f16::from_f32(real);
        require!(
            half.to_f32() == real,
            "NNAPI would round its parameter {real} to float16"
        );
        Ok(Argument::Half(half))
    }
}

/// `ty` with other lengths.
pub(super) fn resized(ty: &TensorType, dims: impl AsRef<[usize]>) -> Result<TensorType> {
    Ok(ty.element().shaped(Shape::new(dims)?))
}

/// For the operations whose output has the type and the quantisation of their input.
pub(super) fn keeps_type(x: &NnapiTensor, y: &TensorType) -> Result {
    require!(
        x.ty.element() == y.element(),
        "NNAPI keeps the type and the scale there, and the model does not"
    );
    Ok(())
}

/// For the operations whose operands may differ only in their scales.
pub(super) fn same_type(x: &NnapiTensor, y: &TensorType) -> Result {
    let alike = x.kind()? == Kind::of(y)? && x.ty.dtype == y.dtype;
    require!(
        alike,
        "NNAPI does not mix {} and {} there",
        x.ty.dtype,
        y.dtype
    );
    Ok(())
}

/// For the operations that fix the quantisation of their output, given here for uint8.
pub(super) fn has_quant(y: &TensorType, steps: u16, zero_point: i32) -> Result {
    let wanted = (
        1.0 / f32::from(steps),
        zero_point - if y.dtype == DType::I8 { 128 } else { 0 },
    );
    let fits = y
        .quant
        .as_ref()
        .is_none_or(|quant| quant.uniform() == Some(wanted));
    require!(
        fits,
        "NNAPI gives its output the scale 1/{steps} and the zero point {}",
        wanted.1
    );
    Ok(())
}

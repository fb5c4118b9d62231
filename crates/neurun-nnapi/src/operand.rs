//! Operand types as a client declares them.

use nncc_core::{DType, ElementType, Quant, Shape, TensorType};

use crate::error::{Result, ensure, refuse};

/// The operand codes, in the order of their numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Code {
    Float32,
    Int32,
    Uint32,
    TensorFloat32,
    TensorInt32,
    Quant8Asymm,
    Bool,
    Quant16Symm,
    TensorFloat16,
    TensorBool8,
    Float16,
    Quant8PerChannel,
    Quant16Asymm,
    Quant8Symm,
    Quant8AsymmSigned,
}

impl Code {
    const ALL: [(Self, DType); 15] = [
        (Self::Float32, DType::F32),
        (Self::Int32, DType::I32),
        (Self::Uint32, DType::U32),
        (Self::TensorFloat32, DType::F32),
        (Self::TensorInt32, DType::I32),
        (Self::Quant8Asymm, DType::U8),
        (Self::Bool, DType::Bool),
        (Self::Quant16Symm, DType::I16),
        (Self::TensorFloat16, DType::F16),
        (Self::TensorBool8, DType::Bool),
        (Self::Float16, DType::F16),
        (Self::Quant8PerChannel, DType::I8),
        (Self::Quant16Asymm, DType::U16),
        (Self::Quant8Symm, DType::I8),
        (Self::Quant8AsymmSigned, DType::I8),
    ];

    pub(crate) fn is_scalar(self) -> bool {
        matches!(
            self,
            Self::Float32 | Self::Int32 | Self::Uint32 | Self::Bool | Self::Float16
        )
    }
}

/// A type whose shape may be open.
#[derive(Clone, Debug)]
pub(crate) struct Declared {
    pub(crate) code: Code,
    pub(crate) element: ElementType,
    /// A length of 0 is unknown, and so is the rank of a tensor without any.
    pub(crate) dims: Vec<usize>,
    /// As given. That of a bias is not part of `element`, since it follows from the other operands.
    pub(crate) scale: f32,
    zero_point: i32,
}

impl Declared {
    pub(crate) fn new(code: i32, dims: &[u32], scale: f32, zero_point: i32) -> Result<Self> {
        let Some(&(code, dtype)) = Code::ALL.get(code as usize) else {
            refuse!("{code} is not an operand code")
        };
        ensure!(
            dims.is_empty() || !code.is_scalar(),
            "a scalar cannot have dimensions"
        );
        let is_asymmetric = matches!(
            code,
            Code::Quant8Asymm | Code::Quant8AsymmSigned | Code::Quant16Asymm
        );
        let is_quantised = is_asymmetric || matches!(code, Code::Quant8Symm | Code::Quant16Symm);
        ensure!(
            is_asymmetric || zero_point == 0,
            "{code:?} cannot have a zero point"
        );
        let may_have_scale = is_quantised || code == Code::TensorInt32;
        ensure!(
            scale == 0.0 || may_have_scale && scale > 0.0,
            "{code:?} cannot have the scale {scale}"
        );
        let quant = is_quantised
            .then(|| Quant::per_tensor(scale, zero_point))
            .transpose()?;
        let element = ElementType { dtype, quant };
        let dims = dims.iter().map(|&dim| dim as usize);
        let shape = Shape::new(dims.collect::<Vec<_>>())?;
        element.shaped(shape.clone()).check()?;
        Ok(Self {
            code,
            element,
            dims: shape.to_vec(),
            scale,
            zero_point,
        })
    }

    pub(crate) fn set_scales(&mut self, axis: usize, scales: &[f32]) -> Result {
        ensure!(
            self.code == Code::Quant8PerChannel,
            "{:?} has no scales per channel",
            self.code
        );
        let count = scales.len();
        ensure!(
            self.dims.get(axis) == Some(&count),
            "{count} scales do not fit axis {axis} of {:?}",
            self.dims
        );
        ensure!(
            scales.iter().all(|&scale| scale > 0.0),
            "every scale must be positive"
        );
        self.element.quant = Some(Quant::per_axis(axis, scales, &vec![0; count])?);
        Ok(())
    }

    /// The whole type, unless part of the shape is unknown.
    pub(crate) fn known(&self) -> Option<TensorType> {
        let is_known = self.code.is_scalar() || !(self.dims.is_empty() || self.dims.contains(&0));
        Shape::new(self.dims.clone())
            .ok()
            .filter(|_| is_known)
            .map(|shape| self.element.shaped(shape))
    }

    /// Whether `dims` agrees with all that is known.
    pub(crate) fn admits(&self, dims: &[usize]) -> bool {
        let agree = self
            .dims
            .iter()
            .zip(dims)
            .all(|(&own, &other)| own == 0 || own == other);
        (self.dims.is_empty() && !self.code.is_scalar()) || (self.dims.len() == dims.len() && agree)
    }

    /// This type with the dimensions that an execution gives it, which must change nothing else.
    pub(crate) fn refined(&self, given: Option<Self>) -> Result<Self> {
        let Some(given) = given else {
            return Ok(self.clone());
        };
        let is_same =
            (given.code, given.scale, given.zero_point) == (self.code, self.scale, self.zero_point);
        ensure!(is_same, "the type or its quantisation is not the model's");
        ensure!(
            self.admits(&given.dims),
            "the dimensions {:?} are not the model's, {:?}",
            given.dims,
            self.dims
        );
        Ok(Self {
            dims: given.dims,
            ..self.clone()
        })
    }
}

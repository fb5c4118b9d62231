//! Tensors and their types.

use std::fmt;

use half::f16;

use crate::error::ensure;
use crate::{Blob, Buffer, DType, Element, Error, Quant, Result, Shape, View};

/// An immutable, dense, row-major tensor. Cloning shares the bytes, which are aligned for the
/// element type.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Tensor {
    ty: TensorType,
    bytes: Blob,
}

impl Tensor {
    /// Wraps native-endian `bytes`, copying them only if they are misaligned.
    pub fn new(ty: TensorType, bytes: Blob) -> Result<Self> {
        ty.check()?;
        ensure!(
            bytes.len() == ty.bytes(),
            "{ty} takes {} bytes, but {} are given",
            ty.bytes(),
            bytes.len()
        );
        let aligned = bytes.is_aligned(ty.dtype.size());
        Ok(Self {
            ty,
            bytes: if aligned {
                bytes
            } else {
                Blob::copy_of(&bytes)?
            },
        })
    }

    /// A copy of `values`, not quantised.
    pub fn from_slice<T: Element>(dims: impl AsRef<[usize]>, values: &[T]) -> Result<Self> {
        Self::new(
            TensorType::new(T::DTYPE, Shape::new(dims)?),
            Blob::copy_of(bytemuck::cast_slice(values))?,
        )
    }

    /// A tensor of rank 1.
    pub fn vector<T: Element>(values: &[T]) -> Result<Self> {
        Self::from_slice([values.len()], values)
    }

    /// A tensor of rank 0.
    pub fn scalar<T: Element>(value: T) -> Result<Self> {
        Self::from_slice([], &[value])
    }

    /// The lengths of `shape` as a vector, if `dtype` is int32 or int64.
    pub fn of_lengths(shape: &Shape, dtype: DType) -> Option<Result<Self>> {
        // No length is over `MAX_ELEMENTS`, so each fits either type.
        match dtype {
            DType::I32 => Some(Self::vector(
                &shape
                    .iter()
                    .map(|&length| length as i32)
                    .collect::<Vec<_>>(),
            )),
            DType::I64 => Some(Self::vector(
                &shape
                    .iter()
                    .map(|&length| length as i64)
                    .collect::<Vec<_>>(),
            )),
            _ => None,
        }
    }

    /// The same bytes under another type of the same size.
    pub fn with_type(&self, ty: TensorType) -> Result<Self> {
        Self::new(ty, self.bytes.clone())
    }

    /// A copy of the elements that `view` picks, under the type `ty`.
    pub fn picked(&self, view: &View, ty: TensorType) -> Result<Self> {
        view.check(self.shape().count())?;
        let size = self.dtype().size();
        let mut bytes = Buffer::zeroed(view.count().saturating_mul(size))?;
        for (place, position) in bytes.chunks_exact_mut(size).zip(view.positions()) {
            place.copy_from_slice(&self.bytes[position * size..][..size]);
        }
        Self::new(ty, bytes.into())
    }

    /// The type.
    pub fn ty(&self) -> &TensorType {
        &self.ty
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.ty.dtype
    }

    /// The shape.
    pub fn shape(&self) -> &Shape {
        &self.ty.shape
    }

    /// The elements as bytes.
    pub fn bytes(&self) -> &Blob {
        &self.bytes
    }

    /// The elements, if they are of type `T`.
    pub fn values<T: Element>(&self) -> Result<&[T]> {
        let stored = if self.dtype() == DType::Bool {
            DType::U8
        } else {
            self.dtype()
        };
        ensure!(
            stored == T::DTYPE,
            "expected {} elements, found {}",
            T::DTYPE,
            self.dtype()
        );
        Ok(self.cast())
    }

    /// The stored values of an integer or boolean tensor. Those above `i64::MAX` saturate.
    pub fn integers(&self) -> Result<Vec<i64>> {
        Ok(match self.dtype() {
            DType::Bool | DType::U8 => self.widen::<u8, _>(),
            DType::I8 => self.widen::<i8, _>(),
            DType::I16 => self.widen::<i16, _>(),
            DType::U16 => self.widen::<u16, _>(),
            DType::I32 => self.widen::<i32, _>(),
            DType::U32 => self.widen::<u32, _>(),
            DType::I64 => self.widen::<i64, _>(),
            DType::U64 => self
                .cast::<u64>()
                .iter()
                .map(|&x| x.try_into().unwrap_or(i64::MAX))
                .collect(),
            float => return Err(Error::Invalid(format!("expected integers, found {float}"))),
        })
    }

    /// The stored values of any tensor, with no quantisation applied.
    pub fn numbers(&self) -> Vec<f64> {
        match self.dtype() {
            DType::F16 => self.widen::<f16, _>(),
            DType::F32 => self.widen::<f32, _>(),
            DType::F64 => self.widen::<f64, _>(),
            _ => self
                .integers()
                .into_iter()
                .flatten()
                .map(|x| x as f64)
                .collect(),
        }
    }

    fn cast<T: Element>(&self) -> &[T] {
        bytemuck::cast_slice(&self.bytes)
    }

    fn widen<T: Element + Into<U>, U>(&self) -> Vec<U> {
        self.cast::<T>().iter().map(|&x| x.into()).collect()
    }
}

/// What an element means, whatever the shape.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ElementType {
    /// How it is stored.
    pub dtype: DType,
    /// How a stored integer maps to a real number.
    pub quant: Option<Quant>,
}

impl ElementType {
    /// The type of a tensor of such elements.
    pub fn shaped(&self, shape: Shape) -> TensorType {
        TensorType {
            dtype: self.dtype,
            quant: self.quant.clone(),
            shape,
        }
    }
}

impl From<DType> for ElementType {
    fn from(dtype: DType) -> Self {
        Self { dtype, quant: None }
    }
}

/// All about a tensor but its values.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TensorType {
    /// How an element is stored.
    pub dtype: DType,
    /// How a stored integer maps to a real number.
    pub quant: Option<Quant>,
    /// The length of each axis.
    pub shape: Shape,
}

impl TensorType {
    /// A type that is not quantised.
    pub fn new(dtype: DType, shape: Shape) -> Self {
        Self {
            dtype,
            quant: None,
            shape,
        }
    }

    /// The type without its shape.
    pub fn element(&self) -> ElementType {
        ElementType {
            dtype: self.dtype,
            quant: self.quant.clone(),
        }
    }

    /// The size of a dense tensor. It saturates on 32-bit hosts, where no such allocation can
    /// succeed.
    pub fn bytes(&self) -> usize {
        self.shape.count().saturating_mul(self.dtype.size())
    }

    /// Checks that the quantisation suits the element type and the shape.
    pub fn check(&self) -> Result<()> {
        let Some(quant) = &self.quant else {
            return Ok(());
        };
        ensure!(
            self.dtype.is_integer(),
            "a {} tensor cannot be quantised",
            self.dtype
        );
        let range = self.dtype.quantised_range().unwrap_or(i32::MIN..=i32::MAX);
        for zero_point in &quant.zero_point_range() {
            ensure!(
                range.contains(zero_point),
                "the zero point {zero_point} does not fit {}",
                self.dtype
            );
        }
        let fits = quant
            .axis()
            .is_none_or(|axis| self.shape.get(axis) == Some(&quant.scales().len()));
        ensure!(fits, "{quant} do not fit the shape {}", self.shape);
        Ok(())
    }
}

impl fmt::Display for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.dtype, self.shape)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn misaligned_bytes_are_copied() {
        let file = Blob::copy_of(&[&[0][..], &7i32.to_ne_bytes()].concat()).unwrap();
        let tensor = Tensor::new(
            TensorType::new(DType::I32, Shape::default()),
            file.slice(1..5).unwrap(),
        );
        assert_eq!(tensor.unwrap().values::<i32>(), Ok(&[7][..]));
    }

    #[test]
    fn scales_must_match_their_axis() {
        let quant = Quant::per_axis(1, &[0.5, 0.25], &[0, 0]).ok();
        let ty = TensorType {
            dtype: DType::I8,
            quant,
            shape: Shape::new([2, 3]).unwrap(),
        };
        assert_eq!(
            ty.check().unwrap_err().to_string(),
            "2 scales along axis 1 do not fit the shape [2, 3]"
        );
    }
}

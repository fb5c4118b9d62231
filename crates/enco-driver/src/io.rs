//! The tensors that go into a run and come out of it.

use std::sync::Arc;

use nncc_core::{Blob, Buffer, Recycler};

use crate::{DType, Element, Error, Result, Shape, Tensor, TensorType, reals};

/// A borrowed, row-major tensor for one of a model's inputs. A quantised input takes its stored
/// integers.
#[derive(Clone, Copy, Debug)]
pub struct Input<'a> {
    pub(crate) name: Option<&'a str>,
    pub(crate) dtype: DType,
    pub(crate) dims: &'a [usize],
    pub(crate) bytes: &'a [u8],
}

impl<'a> Input<'a> {
    /// `values` in the shape `dims`.
    pub fn new<T: Element>(dims: &'a [usize], values: &'a [T]) -> Self {
        Self::from_bytes(T::DTYPE, dims, bytemuck::cast_slice(values))
    }

    /// Booleans in the shape `dims`.
    pub fn booleans(dims: &'a [usize], values: &'a [bool]) -> Self {
        Self::from_bytes(DType::Bool, dims, bytemuck::cast_slice(values))
    }

    /// Elements in this machine's byte order, aligned for their type.
    pub fn from_bytes(dtype: DType, dims: &'a [usize], bytes: &'a [u8]) -> Self {
        Self {
            name: None,
            dtype,
            dims,
            bytes,
        }
    }

    /// Its elements as bytes.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// A copy that borrows nothing.
    pub fn to_tensor(self) -> Result<Tensor> {
        Ok(Tensor::new(
            TensorType::new(self.dtype, Shape::new(self.dims)?),
            Blob::copy_of(self.bytes)?,
        )?)
    }

    /// Says which input it is for. Those without a name fill the remaining inputs in order.
    #[must_use]
    pub fn named(self, name: &'a str) -> Self {
        Self {
            name: Some(name),
            ..self
        }
    }
}

impl<'a> From<&'a Tensor> for Input<'a> {
    fn from(tensor: &'a Tensor) -> Self {
        Self::from_bytes(tensor.dtype(), tensor.shape(), tensor.bytes())
    }
}

/// A result, which stays in its session until the next run unless it is
/// [taken](crate::Session::take_output).
#[derive(Debug)]
pub struct Output {
    name: Arc<str>,
    ty: TensorType,
    pub(crate) buffer: Buffer,
    /// Whether the buffer is that of the type.
    has_room: bool,
}

impl Output {
    pub(crate) fn absent(name: &str) -> Self {
        Self {
            name: name.into(),
            ty: TensorType::new(DType::U8, Shape::default()),
            buffer: Buffer::default(),
            has_room: false,
        }
    }

    pub(crate) fn hold(&mut self, ty: TensorType, buffer: Buffer) {
        self.ty = ty;
        self.buffer = buffer;
        self.has_room = true;
    }

    pub(crate) fn clear(&mut self) {
        self.buffer = Buffer::default();
        self.has_room = false;
    }

    pub(crate) fn make_room(&mut self, ty: &TensorType, recycler: &mut Recycler) -> Result<()> {
        if !self.has_room || self.ty.shape != ty.shape {
            self.clear();
            self.hold(ty.clone(), recycler.buffer(ty.bytes())?);
        }
        Ok(())
    }

    pub(crate) fn take(&mut self) -> Option<Self> {
        std::mem::take(&mut self.has_room).then(|| Self {
            name: self.name.clone(),
            ty: self.ty.clone(),
            buffer: std::mem::take(&mut self.buffer),
            has_room: true,
        })
    }

    /// Its name in the model.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its element type, quantisation and shape.
    pub fn ty(&self) -> &TensorType {
        &self.ty
    }

    /// Its shape.
    pub fn shape(&self) -> &Shape {
        &self.ty.shape
    }

    /// Its elements as bytes.
    pub fn bytes(&self) -> &[u8] {
        &self.buffer
    }

    /// The same to write to.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.buffer
    }

    /// Its elements, if they are of type `T`. Booleans are read as `u8`.
    pub fn values<T: Element>(&self) -> Result<&[T]> {
        if T::DTYPE != self.ty.dtype && (T::DTYPE, self.ty.dtype) != (DType::U8, DType::Bool) {
            return Err(Error::Argument(format!(
                "output {:?} is {}, not {}",
                self.name,
                self.ty.dtype,
                T::DTYPE
            )));
        }
        Ok(bytemuck::cast_slice(&self.buffer))
    }

    /// The real numbers that its elements stand for, whatever their type and quantisation.
    pub fn reals(&self) -> Result<Vec<f64>> {
        Ok(reals::decode(&self.to_tensor()?))
    }

    /// A copy that outlives the session.
    pub fn to_tensor(&self) -> Result<Tensor> {
        Ok(Tensor::new(self.ty.clone(), Blob::copy_of(&self.buffer)?)?)
    }
}

impl<'a> From<&'a Output> for Input<'a> {
    fn from(output: &'a Output) -> Self {
        Self::from_bytes(output.ty.dtype, output.shape(), output.bytes())
    }
}

/// The number of classes, if a tensor of this shape can be scores for them: one row, or one for
/// each item of a batch, with axes of length 1 anywhere.
pub fn classes(shape: &[usize]) -> Option<usize> {
    let row = if let [_, row @ ..] = shape
        && row.iter().any(|&length| length != 1)
    {
        row
    } else {
        shape
    };
    let mut long = row.iter().filter(|&&length| length != 1);
    long.next()
        .copied()
        .filter(|&length| length > 1 && long.next().is_none())
}

//! Tensors as shaders see them.

use nncc_core::{Blob, DType, Element, Shape, Tensor, View};

use crate::Result;

/// Elements of a buffer, in the order of a view. A shader asks for them by their number in that
/// order, so a reshape, a transposition, a slice and a broadcast all cost no more than arithmetic
/// on the number.
#[derive(Clone)]
pub(crate) struct DeviceTensor {
    pub(crate) storage: Storage,
    pub(crate) dtype: DType,
    pub(crate) view: View,
}

#[derive(Clone)]
pub(crate) enum Storage {
    /// The buffer of this number, which has no place in the arena yet.
    Arena(usize),
    /// Bytes to upload, after their floats have been put in the view's order if there is one.
    Constant(Blob, Option<View>),
}

impl DeviceTensor {
    pub(crate) fn constant(tensor: &Tensor) -> Self {
        let storage = Storage::Constant(tensor.bytes().clone(), None);
        Self {
            storage,
            dtype: tensor.dtype(),
            view: View::dense(tensor.shape()),
        }
    }

    pub(crate) fn table<T: Element>(values: &[T]) -> Result<Self> {
        Ok(Self::constant(&Tensor::vector(values)?))
    }

    pub(crate) fn count(&self) -> usize {
        self.view.count()
    }

    /// Other elements of the same buffer.
    pub(crate) fn viewed(&self, view: View) -> Self {
        Self {
            view,
            ..self.clone()
        }
    }

    /// A dense value under the shape `dims`, with the axes then put in this order.
    pub(crate) fn arranged(&self, dims: &[usize], order: &[usize]) -> Result<Self> {
        Ok(self.viewed(View::dense(&Shape::new(dims)?).permuted(order)))
    }

    /// Repeated to fill `dims`, by NumPy's rule.
    pub(crate) fn broadcast(&self, dims: &[usize]) -> Self {
        let View {
            offset,
            dims: own,
            strides: steps,
        } = &self.view;
        let mut strides = vec![0; dims.len() - own.len()];
        strides.extend(
            own.iter()
                .zip(steps)
                .map(|(&dim, &stride)| if dim == 1 { 0 } else { stride }),
        );
        self.viewed(View {
            offset: *offset,
            dims: dims.to_vec(),
            strides,
        })
    }

    /// A dense value with one element for each index of `axis`, repeated to fill `shape`.
    pub(crate) fn along(&self, axis: usize, shape: &Shape) -> Self {
        self.viewed(View {
            offset: 0,
            dims: shape.around(axis).to_vec(),
            strides: vec![0, 1, 0],
        })
    }

    /// The same elements, stored in their order if they are constant, so that they can be loaded as
    /// vectors.
    pub(crate) fn packed(self) -> Result<Self> {
        let Storage::Constant(bytes, None) = self.storage else {
            return Ok(self);
        };
        let view = View::dense(&Shape::new(self.view.dims.clone())?);
        Ok(Self {
            storage: Storage::Constant(bytes, Some(self.view)),
            view,
            ..self
        })
    }
}

//! Operands that a kernel reads or writes through a view, so that no step has to copy them.

use neurun_kernels::Matrices;
use nncc_core::{Shape, View};

use super::{HostTensor, Result, Selector};

/// An operand whose elements lie in another tensor.
#[derive(Clone)]
pub(crate) struct Viewed {
    pub(crate) tensor: HostTensor,
    /// Picks the operand's elements in their order, over any axes.
    pub(crate) view: View,
    pub(crate) shape: Shape,
}

impl From<HostTensor> for Viewed {
    fn from(tensor: HostTensor) -> Self {
        Self {
            view: View::dense(tensor.shape()),
            shape: tensor.shape().clone(),
            tensor,
        }
    }
}

impl Viewed {
    /// Where its matrices lie, if the elements of their rows are side by side. Of one that
    /// `is_transposed`, the rows are along the last axis.
    pub(crate) fn matrices(&self, is_transposed: bool) -> Option<Matrices> {
        let &[outer, inner] = self.shape.last_chunk()?;
        let View {
            offset,
            mut dims,
            mut strides,
        } = self.view.simplified();
        let mut stride_of = |len: usize| {
            if len == 1 {
                return Some(None);
            }
            let dim = dims
                .pop()
                .filter(|&dim| dim > 0 && dim.is_multiple_of(len))?;
            let stride = strides.pop()?;
            if dim > len {
                dims.push(dim / len);
                strides.push(stride * len as isize);
            }
            usize::try_from(stride).ok().map(Some)
        };
        let inner = stride_of(inner)?;
        let outer = stride_of(outer)?;
        let (pitch, step) = if is_transposed {
            (inner, outer)
        } else {
            (outer, inner)
        };
        step.is_none_or(|step| step == 1).then_some(())?;

        let mut axes = [[0; 2]; Matrices::MAX_AXES];
        for (n, (&len, &stride)) in dims.iter().zip(&strides).rev().enumerate() {
            *axes.get_mut(n)? = [len, stride.try_into().ok()?];
        }
        Some(Matrices {
            len: self.tensor.count(),
            offset,
            axes,
            pitch: pitch.unwrap_or(0),
        })
    }

    /// The same, repeated to fill `shape`, if one view can do that.
    fn broadcast(&self, shape: &Shape) -> Option<Self> {
        let view = match shape.count() == self.shape.count() {
            true => self.view.clone(),
            false => self.view.then(&View::broadcast(&self.shape, shape).ok()?)?,
        };
        Some(Self {
            tensor: self.tensor.clone(),
            view,
            shape: shape.clone(),
        })
    }
}

impl Selector<'_> {
    /// The operand as a tensor of its own.
    pub(super) fn unviewed(&mut self, x: &Viewed) -> Result<HostTensor> {
        self.viewed(&x.tensor, x.view.clone())?
            .reshaped(x.shape.dims())
    }

    /// The [matrices](Viewed::matrices) of `x` broadcast to `shape`, and the tensor that they lie
    /// in. That is a copy if it must be.
    pub(super) fn matrices(
        &mut self,
        x: &Viewed,
        shape: &Shape,
        is_transposed: bool,
    ) -> Result<(HostTensor, Matrices)> {
        let in_place = |x: &Viewed, shape: &Shape, is_transposed| {
            Some((
                x.tensor.clone(),
                x.broadcast(shape)?.matrices(is_transposed)?,
            ))
        };
        if let Some(found) = in_place(x, shape, is_transposed) {
            return Ok(found);
        }
        let mut order: Vec<_> = (0..shape.rank()).collect();
        if is_transposed {
            order.swap(shape.rank() - 2, shape.rank() - 1);
        }
        let view = View::broadcast(&x.shape, shape)?.permuted(&order);
        let copy = match x.view.then(&view) {
            Some(both) => self.viewed(&x.tensor, both)?,
            None => {
                let dense = self.unviewed(x)?;
                self.viewed(&dense, view.clone())?
            }
        };
        let copy = Viewed::from(copy.reshaped(view.dims)?);
        Ok(in_place(&copy, &copy.shape, false).expect("it is dense"))
    }
}

//! Tensors that are computed from others when they are first read. A backend that packs them
//! therefore never has them all in memory.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use half::f16;
use half::slice::HalfFloatSliceExt;

use crate::error::ensure;
use crate::{Blob, DType, Encoded, Result, Tensor, TensorType, View};

impl Tensor {
    /// A float16 tensor as f32.
    pub fn widened(&self) -> Result<Self> {
        self.values::<f16>()?;
        let ty = TensorType::new(DType::F32, self.shape().clone());
        Self::new(ty, Blob::encoded(Widened(self.clone())))
    }

    /// Its elements under the type `ty`, where axis `n` of that is its own axis `order[n]`.
    pub fn transposed(&self, order: &[usize], ty: TensorType) -> Result<Self> {
        let is_order = order.len() == self.shape().rank()
            && (0..order.len()).all(|axis| order.contains(&axis));
        ensure!(
            is_order,
            "{order:?} is no order of the axes of {}",
            self.shape()
        );
        if View::dense(self.shape())
            .permuted(order)
            .is_whole(self.shape().count())
        {
            return self.with_type(ty);
        }
        Self::new(
            ty,
            Blob::encoded(Transposed {
                source: self.clone(),
                order: order.to_vec(),
            }),
        )
    }
}

struct Widened(Tensor);

impl Encoded for Widened {
    fn size(&self) -> usize {
        self.0.shape().count() * size_of::<f32>()
    }

    fn decode(&self, bytes: &mut [u8]) -> Result<()> {
        cast_slice::<_, f16>(self.0.bytes()).convert_to_f32_slice(cast_slice_mut(bytes));
        Ok(())
    }
}

/// The encoding of a tensor that is [transposed](Tensor::transposed).
pub struct Transposed {
    source: Tensor,
    order: Vec<usize>,
}

impl Transposed {
    /// What it is the transposition of.
    pub fn source(&self) -> &Tensor {
        &self.source
    }

    /// The same as that, but computed from these bytes of the transposition.
    pub fn source_from(&self, transposition: Blob) -> Result<Tensor> {
        let shape = self.source.shape().permuted(self.order.iter().copied())?;
        let mut back: Vec<_> = (0..self.order.len()).collect();
        back.sort_by_key(|&axis| self.order[axis]);
        let ty = TensorType::new(self.source.dtype(), shape);
        Tensor::new(ty, transposition)?.transposed(&back, self.source.ty().clone())
    }
}

impl Encoded for Transposed {
    fn size(&self) -> usize {
        self.source.bytes().len()
    }

    fn decode(&self, bytes: &mut [u8]) -> Result<()> {
        let from = &self.source.bytes().detached()?;
        let view = View::dense(self.source.shape()).permuted(&self.order);
        match self.source.dtype().size() {
            1 => gather::<u8>(from, bytes, &view),
            2 => gather::<u16>(from, bytes, &view),
            4 => gather::<u32>(from, bytes, &view),
            _ => gather::<u64>(from, bytes, &view),
        }
        Ok(())
    }
}

/// Copies what a permuted view picks.
fn gather<T: Pod>(from: &[u8], to: &mut [u8], view: &View) {
    let from: &[T] = cast_slice(from);
    let to: &mut [T] = cast_slice_mut(to);
    let mut rows = view.simplified();
    let (Some(length), Some(stride)) = (rows.dims.pop(), rows.strides.pop()) else {
        return;
    };
    let stride = stride.unsigned_abs();
    // Where each element of a row lies in a cache line of its own, narrow bands let the next rows
    // reuse the lines.
    let band = if stride * size_of::<T>() > 256 {
        64
    } else {
        length
    };
    for first in (0..length).step_by(band) {
        for (row, start) in to.chunks_exact_mut(length).zip(rows.positions()) {
            let picked = from[start + first * stride..].iter().step_by(stride);
            row[first..length.min(first + band)]
                .iter_mut()
                .zip(picked)
                .for_each(|(to, from)| *to = *from);
        }
    }
}

//! Matrix products, as convolutions of images that have one column.

use neurun_kernels::{Axis, Window};
use nncc_core::op::MatMul;
use nncc_core::{Shape, View};

use super::{Epilogue, Linear};
use crate::select::{HostTensor, Result, Selector};

impl Selector<'_> {
    pub(super) fn matmul(
        &mut self,
        product: &MatMul,
        inputs: &[HostTensor],
        y: &HostTensor,
        epilogue: Epilogue,
    ) -> Result {
        let linear = self.as_linear(product, inputs, epilogue)?;
        self.dense(&linear, y)
    }

    /// It appends whatever moves the operands need.
    pub(super) fn as_linear(
        &mut self,
        product: &MatMul,
        inputs: &[HostTensor],
        epilogue: Epilogue,
    ) -> Result<Linear> {
        let a = &inputs[0];
        let b = &inputs[1];
        let a = match a.shape().rank() {
            1 => a.reshaped([1, a.count()])?,
            rank if product.transpose_a => self.permuted(
                a,
                &(0..rank - 2)
                    .chain([rank - 1, rank - 2])
                    .collect::<Vec<_>>(),
            )?,
            _ => a.clone(),
        };
        let (b, by_columns) = match b.shape().rank() {
            1 => (b.reshaped([1, b.count()])?, false),
            _ => (b.clone(), !product.transpose_b),
        };
        let split = |x: &HostTensor| -> Result<_> {
            let (batch, &matrix) = x
                .shape()
                .split_last_chunk::<2>()
                .ok_or("expected a matrix")?;
            Ok((Shape::new(batch)?, matrix))
        };
        let (a_batch, [rows, depth]) = split(&a)?;
        let (b_batch, b_matrix) = split(&b)?;
        let batch = a_batch.broadcast(&b_batch)?;
        let channel_axis = b.shape().rank() - if by_columns { 1 } else { 2 };
        let (images, rows, x, filters) = if inputs.get(3).is_some_and(|zero| zero.count() > 1) {
            if b_batch.count() > 1 {
                decline!("a zero point for each row allows only one matrix on the right");
            }
            (batch.count() * rows, 1, a, b)
        } else if b_batch.count() == 1 {
            (1, batch.count() * rows, a, b)
        } else {
            (
                batch.count(),
                rows,
                self.batched(&a, &batch)?,
                self.batched(&b, &batch)?,
            )
        };
        Ok(Linear {
            window: Window {
                images,
                rows: Axis::pointwise(rows),
                columns: Axis::pointwise(1),
                channels: depth,
            },
            x,
            filters,
            by_columns,
            groups: 1,
            channels: b_matrix[usize::from(by_columns)],
            channel_axis,
            bias: inputs.get(2).filter(|bias| !bias.is_empty()).cloned(),
            zero_points: inputs.get(3).cloned(),
            epilogue,
            rounding: product.rounding,
        })
    }

    /// `x` with a matrix for each index of `batch`.
    fn batched(&mut self, x: &HostTensor, batch: &Shape) -> Result<HostTensor> {
        let shape = Shape::new([batch.dims(), &x.shape()[x.shape().rank() - 2..]].concat())?;
        if shape.count() == x.count() {
            return Ok(x.clone());
        }
        self.viewed(x, View::broadcast(x.shape(), &shape)?)
    }
}

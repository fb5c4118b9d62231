//! Reading and writing by index.

use neurun_kernels::{
    Gather, GatherOperands, List, Locate, Loop, NullaryOperands, Positions, Scatter,
    ScatterOperands, UnaryOperands,
};
use nncc_core::op::{self, BinaryKind, Indexing};
use nncc_core::{DType, Op, Shape, TensorType};

use super::binary::arithmetic;
use super::convert::{number, widened};
use super::nest::nest;
use super::tensor::no_kernel;
use super::{HostTensor, Result, Selector};

impl Selector<'_> {
    pub(super) fn gather(
        &mut self,
        indexing: Indexing,
        x: &HostTensor,
        indices: &HostTensor,
        y: &HostTensor,
    ) -> Result {
        if x.dtype() != y.dtype() || !indices.dtype().is_integer() {
            return no_kernel(&[x, indices, y]);
        }
        let (batches, len, inner, rows) = match indexing {
            Indexing::Slices { axis, batch } => {
                let [_, len, inner] = x.shape().around(x.shape().axis(axis)?);
                (
                    x.shape()[..batch].iter().product(),
                    len,
                    inner,
                    self.converted(indices, DType::I64)?,
                )
            }
            _ => {
                let (rows, inner) = self.rows(indexing, x.shape(), indices)?;
                (1, x.count() / inner, inner, rows)
            }
        };
        let picks_rows = matches!(indexing, Indexing::Slices { .. })
            && batches == 1
            && len * inner == x.count()
            && x.shape()[0] == len;
        if picks_rows && self.held_gather(x, &rows, y)? {
            return Ok(());
        }
        self.push(
            Gather {
                batches,
                len,
                inner_bytes: inner * x.dtype().size(),
            },
            GatherOperands {
                x,
                indices: &rows,
                y,
            },
        )?;
        Ok(())
    }

    /// The slices of `x` at constant positions along an axis.
    pub(super) fn taken(
        &mut self,
        x: &HostTensor,
        axis: usize,
        positions: HostTensor,
    ) -> Result<HostTensor> {
        let op = Op::Gather(Indexing::Slices {
            axis: axis as i64,
            batch: 0,
        });
        self.apply(&op, &[x.clone(), positions], x.ty.element())
    }

    pub(super) fn scatter(
        &mut self,
        scatter: op::Scatter,
        inputs: &[HostTensor],
        y: &HostTensor,
    ) -> Result {
        let x = &inputs[0];
        let indices = &inputs[1];
        let updates = &inputs[2];
        let real = scatter.combine.is_some() && y.ty.quant.is_some();
        if real || updates.dtype() != y.dtype() || !indices.dtype().is_integer() {
            return no_kernel(&[x, indices, updates]);
        }
        let wide = widened(y.dtype());
        if wide != y.dtype() {
            let inputs = [
                self.converted(x, wide)?,
                indices.clone(),
                self.converted(updates, wide)?,
            ];
            let result = self.apply(&Op::Scatter(scatter), &inputs, wide)?;
            return self.cast(&result, y);
        }
        self.fill(x, y)?;
        if !updates.is_empty() {
            let (rows, inner) = self.rows(scatter.indexing, x.shape(), indices)?;
            let combine = scatter
                .combine
                .map(|kind| arithmetic(kind, wide))
                .transpose()?;
            self.push(
                Scatter {
                    inner,
                    number: number(wide),
                    combine,
                },
                ScatterOperands {
                    rows: &rows,
                    updates,
                    y,
                },
            )?;
        }
        Ok(())
    }

    /// The rows of a tensor of `shape` that the indices pick, and the elements in a row.
    fn rows(
        &mut self,
        indexing: Indexing,
        shape: &Shape,
        indices: &HostTensor,
    ) -> Result<(HostTensor, usize)> {
        let (dims, axes, shared) = match indexing {
            Indexing::Elements(axis) => {
                let axis = shape.axis(axis)?;
                (indices.shape().dims(), axis..axis + 1, shape.rank())
            }
            Indexing::Coordinates { batch } if !indices.is_empty() => {
                let (depth, dims) = indices.shape().split_last().ok_or("expected coordinates")?;
                (dims, batch..batch + depth, batch)
            }
            _ => decline!("expected indices of elements, or at least one coordinate"),
        };
        let (outer, inner) = shape.split_at(shared.max(axes.end));
        let strides = Shape::new(outer)?.strides();
        let own: Vec<_> = (0..dims.len())
            .map(|axis| {
                if axis < shared && !axes.contains(&axis) {
                    strides[axis]
                } else {
                    0
                }
            })
            .collect();
        let nest = nest(dims, &own, &own);
        let axes: Vec<_> = axes
            .map(|axis| Loop {
                len: shape[axis],
                a: strides[axis],
                b: 0,
            })
            .collect();
        let indices = self.converted(indices, DType::I64)?;
        let rows = TensorType::new(DType::I64, Shape::new(dims)?);
        let rows = self.temporary(rows);
        self.push(
            Locate {
                nest,
                axes: List::of(&axes),
            },
            UnaryOperands {
                x: &indices,
                y: &rows,
            },
        )?;
        Ok((rows, inner.iter().product()))
    }

    pub(super) fn range(&mut self, inputs: &[HostTensor], y: &HostTensor) -> Result {
        let wide = if y.dtype().is_float() {
            DType::F64
        } else {
            DType::I64
        };
        let positions = self.temporary(TensorType::new(DType::I64, y.shape().clone()));
        self.push(Positions {}, NullaryOperands { y: &positions })?;
        let positions = self.converted(&positions, wide)?;
        let start = self.converted(&inputs[0], wide)?;
        let step = self.converted(&inputs[2], wide)?;
        let offsets = self.combined(BinaryKind::Mul, &positions, &step.reshaped([])?)?;
        let numbers = self.combined(BinaryKind::Add, &offsets, &start.reshaped([])?)?;
        self.cast(&numbers, y)
    }
}

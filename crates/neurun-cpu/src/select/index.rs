//! Reading and writing by index.

use neurun_kernels::{
    Gather, GatherOperands, List, Locate, Loop, NonZero, NonZeroOperands, NullaryOperands,
    Positions, Scatter, ScatterOperands, UnaryOperands,
};
use nncc_core::op::{self, BinaryKind, Indexing};
use nncc_core::{DType, Op, Shape, TensorType};

use super::binary::arithmetic;
use super::convert::{number, widened};
use super::nest::nest;
use super::tensor::no_kernel;
use super::{HostTensor, Result, Selector};
use crate::cache::Recipe;

/// Which rows are picked from each of some equal parts of a tensor.
struct Rows {
    batches: usize,
    /// The elements of a row.
    inner: usize,
    rows: HostTensor,
}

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
                let Rows {
                    batches,
                    inner,
                    rows,
                } = self.rows(indexing, x.shape(), indices)?;
                (batches, x.count() / (batches * inner), inner, rows)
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
            let Rows {
                batches,
                inner,
                rows,
            } = self.rows(scatter.indexing, x.shape(), indices)?;
            let combine = scatter
                .combine
                .map(|kind| arithmetic(kind, wide))
                .transpose()?;
            self.push(
                Scatter {
                    batches,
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

    /// The rows of a tensor of `shape` that the indices pick.
    fn rows(&mut self, indexing: Indexing, shape: &Shape, indices: &HostTensor) -> Result<Rows> {
        let (dims, axes, shared) = match indexing {
            Indexing::Elements(axis) => {
                let axis = shape.axis(axis)?;
                if axis + 1 == shape.rank() && indices.shape()[..axis] == shape[..axis] {
                    let rows = self.converted(indices, DType::I64)?;
                    return Ok(Rows {
                        batches: shape[..axis].iter().product(),
                        inner: 1,
                        rows,
                    });
                }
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
        let kernel = Locate {
            nest,
            axes: List::of(&axes),
        };
        let locate = |selector: &mut Selector<'_>| {
            let x = selector.converted(indices, DType::I64)?;
            let y = selector.temporary(TensorType::new(DType::I64, Shape::new(dims)?));
            selector.push(kernel, UnaryOperands { x: &x, y: &y })?;
            Ok(y)
        };
        let recipe = Recipe::Located {
            nest: kernel.nest.to_vec(),
            axes,
        };
        // An index out of range fails a run that gets there, and not the plan.
        let rows = self
            .ahead(recipe, &[indices], locate)
            .or_else(|_| locate(self))?;
        Ok(Rows {
            batches: 1,
            inner: inner.iter().product(),
            rows,
        })
    }

    pub(super) fn non_zero(
        &mut self,
        x: &HostTensor,
        y: &HostTensor,
        count: &HostTensor,
    ) -> Result {
        if [x, y, count].map(HostTensor::dtype) != [DType::Bool, DType::I64, DType::I64] {
            no_kernel(&[x, y, count])
        } else if x.is_empty() {
            self.fill(&HostTensor::number(DType::I64, 0.0)?, count)
        } else if y.is_empty() {
            self.cast(x, count)
        } else {
            self.push(
                NonZero {
                    dims: List::of(x.shape()),
                },
                NonZeroOperands { x, y, count },
            )
            .map(drop)
        }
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

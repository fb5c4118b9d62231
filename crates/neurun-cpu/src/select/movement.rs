//! Operators that move elements without computing.

use neurun_kernels::{List, Loop, StridedCopy};
use nncc_core::op::{Indexing, PadMode};
use nncc_core::{Op, Shape, View};

use super::nest::nest;
use super::value::no_kernel;
use super::{Result, Selector, Value};

/// A loop over fewer elements than this spends its time on starting.
const SHORT_ROW: usize = 16;

impl Selector<'_> {
    /// Copies what one view picks to where another points. They have the same lengths.
    pub(super) fn copy(&mut self, (x, from): (&Value, &View), (y, into): (&Value, &View)) -> Result {
        if x.dtype() != y.dtype() {
            return no_kernel(&[x, y]);
        }
        if from.count() == 0 {
            return Ok(());
        }
        let (mut levels, element_bytes) =
            (nest(&from.dims, &from.strides, &into.strides).to_vec(), y.dtype().size());
        let mut row = levels.pop().expect("a nest has a level");
        let in_runs = (row.a, row.b) == (1, 1) || (row.a, row.b) == (0, 1) && row.len >= SHORT_ROW;
        // In a transposition the two innermost loops are those along which either side is contiguous.
        if let Some(near) = (0..levels.len()).rev().min_by_key(|&n| levels[n].a.abs()).filter(|_| !in_runs) {
            let mut other = levels.remove(near);
            if row.len < SHORT_ROW && other.len > row.len {
                std::mem::swap(&mut row, &mut other);
            }
            levels.push(other);
        }
        let nest = List::of(if levels.is_empty() { &[Loop { len: 1, a: 0, b: 0 }] } else { &levels });
        let tasks = self.tasks(if in_runs { from.count() * element_bytes / 32 } else { from.count() });
        let tasks = tasks.min(if in_runs { nest.count() } else { nest.count().div_ceil(SHORT_ROW) });
        self.push(
            StridedCopy { nest, row, tasks, element_bytes, from: from.offset, into: into.offset },
            &[x],
            &[y],
        )?;
        Ok(())
    }

    /// Fills `y` with what the view picks from `x`.
    pub(super) fn copy_view(&mut self, x: &Value, view: &View, y: &Value) -> Result {
        self.copy((x, view), (y, &View::dense(&Shape::new(view.dims.clone())?)))
    }

    /// Fills `y` by repeating `x`.
    pub(super) fn fill(&mut self, x: &Value, y: &Value) -> Result {
        self.copy_view(x, &View::broadcast(x.shape(), y.shape())?, y)
    }

    /// What the view picks from `x`, which is copied only if its elements move.
    pub(super) fn viewed(&mut self, x: &Value, view: View) -> Result<Value> {
        if view.is_whole(x.count()) {
            return x.reshaped(view.dims);
        }
        let element = x.reshaped([x.count()])?.ty.element();
        self.apply(&Op::View(view), std::slice::from_ref(x), element)
    }

    /// `x` with its axes in this order.
    pub(super) fn permuted(&mut self, x: &Value, order: &[usize]) -> Result<Value> {
        self.viewed(x, View::dense(x.shape()).permuted(order))
    }

    pub(super) fn concat(&mut self, axis: i64, parts: &[Value], y: &Value) -> Result {
        let (axis, mut into) = (y.shape().axis(axis)?, View::dense(y.shape()));
        for part in parts {
            if part.ty.quant != y.ty.quant {
                decline!("the parts are not quantised as the output is");
            }
            into.dims[axis] = part.shape()[axis];
            self.copy((part, &View::dense(part.shape())), (y, &into))?;
            into.offset += part.shape()[axis] * into.strides[axis] as usize;
        }
        Ok(())
    }

    /// Fills the borders axis by axis, and copies into what is left.
    pub(super) fn pad(&mut self, mode: PadMode, inputs: &[Value], y: &Value) -> Result {
        let (x, amounts) = (&inputs[0], inputs[1].integers()?);
        if mode != PadMode::Constant {
            return self.pad_from_itself(mode, x, &amounts, y);
        }
        let filler = inputs
            .get(2)
            .map_or_else(|| Value::number(y.dtype(), y.zero_point()?.into()), |value| value.reshaped([]))?;
        let (mut from, mut into) = (View::dense(x.shape()), View::dense(y.shape()));
        for (axis, &[before, _]) in amounts.as_chunks().0.iter().enumerate() {
            let (length, stride) = (y.shape()[axis] as i64, into.strides[axis] as usize);
            let start = before.clamp(0, length) as usize;
            let end = (before + x.shape()[axis] as i64).clamp(0, length) as usize;
            for border in [0..start, end..length as usize] {
                let mut part = View { offset: into.offset + border.start * stride, ..into.clone() };
                part.dims[axis] = border.len();
                let repeated = View { offset: 0, dims: part.dims.clone(), strides: vec![0; part.dims.len()] };
                self.copy((&filler, &repeated), (y, &part))?;
            }
            (from.dims[axis], into.dims[axis]) = (end - start, end - start);
            from.offset += (-before).max(0) as usize * from.strides[axis] as usize;
            into.offset += start * stride;
        }
        self.copy((x, &from), (y, &into))
    }

    fn pad_from_itself(&mut self, mode: PadMode, x: &Value, amounts: &[i64], y: &Value) -> Result {
        let mut padded = x.clone();
        let axes: Vec<_> =
            amounts.as_chunks().0.iter().enumerate().filter(|(_, pair)| **pair != [0, 0]).collect();
        for (n, &(axis, &pair)) in axes.iter().enumerate() {
            let sources = Value::tabulate(y.shape()[axis], |at| mode.source(x.shape()[axis], pair, at))?;
            if n + 1 == axes.len() {
                return self.gather(Indexing::Slices { axis: axis as i64, batch: 0 }, &padded, &sources, y);
            }
            padded = self.taken(&padded, axis, sources)?;
        }
        self.fill(x, y)
    }

    pub(super) fn repeat(&mut self, x: &Value, y: &Value) -> Result {
        let axes = x.shape().iter().zip(x.shape().strides()).zip(y.shape().iter());
        let (dims, strides) =
            axes.flat_map(|((&len, stride), &total)| [(total / len, 0), (len, stride)]).unzip();
        self.copy_view(x, &View { offset: 0, dims, strides }.simplified(), y)
    }

    pub(super) fn shape(&mut self, x: &Value, y: &Value) -> Result {
        self.cast(&Value::table(&x.shape().iter().map(|&length| length as i64).collect::<Vec<_>>())?, y)
    }
}

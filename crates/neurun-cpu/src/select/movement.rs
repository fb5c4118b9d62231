//! Operators that move elements without computing.

use neurun_kernels::{
    BinaryOperands, CopyPixels, Interleave, List, Loop, StridedCopy, UnaryOperands,
};
use nncc_core::op::{Indexing, PadMode};
use nncc_core::{Op, Shape, View};

use super::nest::nest;
use super::tensor::no_kernel;
use super::{HostTensor, Result, Selector};

/// A loop over fewer elements than this spends its time on starting.
const SHORT_ROW: usize = 16;

/// How fast runs of elements are copied.
pub(super) const COPY_BYTES_PER_CYCLE: usize = 32;

/// A nest as a loop over pixels and one over their channels, if it is that: consecutive elements on
/// both sides, in runs that move forward and do not overlap.
fn as_pixels(levels: &[Loop]) -> Option<[Loop; 2]> {
    let one = Loop { len: 1, a: 1, b: 1 };
    let [pixels, channels] = match *levels {
        [run @ Loop { a: 1, b: 1, .. }] => [
            Loop {
                len: 1,
                a: run.len as isize,
                b: run.len as isize,
            },
            run,
        ],
        [pixels] => [pixels, one],
        [pixels, run @ Loop { a: 1, b: 1, .. }] => [pixels, run],
        _ => return None,
    };
    (pixels.a.min(pixels.b) >= channels.len as isize).then_some([pixels, channels])
}

/// The copies that pad a tensor from itself, if one for each border will do and they are worth a
/// step each.
fn mirrored_parts(mode: PadMode, x: &Shape, amounts: &[i64], y: &Shape) -> Option<Vec<[View; 2]>> {
    const LEAST_PART: usize = 1024;
    let mut parts = vec![[View::dense(x), View::dense(y)]];
    for (axis, &pair) in amounts.as_chunks().0.iter().enumerate() {
        let [before, after] = pair.map(|amount| {
            usize::try_from(amount)
                .ok()
                .filter(|&amount| amount < x[axis])
        });
        let [before, after] = [before?, after?];
        let source = |at: usize| mode.source(x[axis], pair, at) as usize;
        let ranges = [
            0..before,
            before..before + x[axis],
            y[axis] - after..y[axis],
        ];
        let cut = |[from, into]: &[View; 2], range: &std::ops::Range<usize>| {
            let [mut from, mut into] = [from.clone(), into.clone()];
            from.offset += source(range.start) * from.strides[axis] as usize;
            into.offset += range.start * into.strides[axis] as usize;
            if range.len() > 1 {
                from.strides[axis] *=
                    source(range.start + 1) as isize - source(range.start) as isize;
            }
            from.dims[axis] = range.len();
            into.dims[axis] = range.len();
            [from, into]
        };
        let ranges = ranges.iter().filter(|range| !range.is_empty());
        parts = ranges
            .flat_map(|range| parts.iter().map(move |part| cut(part, range)))
            .collect();
        (parts.len() <= 27 && parts.len() * LEAST_PART <= y.count()).then_some(())?;
    }
    Some(parts)
}

impl Selector<'_> {
    /// Copies what one view picks to where another points. They have the same lengths.
    pub(super) fn copy(
        &mut self,
        (x, from): (&HostTensor, &View),
        (y, into): (&HostTensor, &View),
    ) -> Result {
        if x.dtype() != y.dtype() {
            return no_kernel(&[x, y]);
        }
        self.copy_bits((x, from), (y, into))
    }

    /// The same between any two types of one size.
    pub(super) fn copy_bits(
        &mut self,
        (x, from): (&HostTensor, &View),
        (y, into): (&HostTensor, &View),
    ) -> Result {
        if from.count() == 0 {
            return Ok(());
        }
        let mut levels = nest(&from.dims, &from.strides, &into.strides).to_vec();
        let element_bytes = y.dtype().size();
        if let Some([pixels, channels]) = as_pixels(&levels) {
            let shape = [pixels.len, channels.len];
            let tasks = self.tasks(from.count() * element_bytes / COPY_BYTES_PER_CYCLE);
            let x = &x.pixels(from.offset, shape, pixels.a as usize)?;
            let y = &y.pixels(into.offset, shape, pixels.b as usize)?;
            let kernel = CopyPixels {
                pixels: pixels.len,
                channels: channels.len,
                element_bytes,
                tasks,
            };
            return self.push(kernel, UnaryOperands { x, y }).map(drop);
        }
        let mut row = levels.pop().expect("a nest has a level");
        let in_runs = (row.a, row.b) == (1, 1) || (row.a, row.b) == (0, 1) && row.len >= SHORT_ROW;
        // In a transposition the two innermost loops are those along which either side is
        // contiguous.
        if let Some(near) = (0..levels.len())
            .rev()
            .min_by_key(|&n| levels[n].a.abs())
            .filter(|_| !in_runs)
        {
            let mut other = levels.remove(near);
            if row.len < SHORT_ROW && other.len > row.len {
                std::mem::swap(&mut row, &mut other);
            }
            levels.push(other);
        }
        let nest = List::of(if levels.is_empty() {
            &[Loop { len: 1, a: 0, b: 0 }]
        } else {
            &levels
        });
        let tasks = self.tasks(if in_runs {
            from.count() * element_bytes / COPY_BYTES_PER_CYCLE
        } else {
            from.count()
        });
        let tasks = tasks.min(if in_runs {
            nest.count()
        } else {
            nest.count().div_ceil(SHORT_ROW)
        });
        self.push(
            StridedCopy {
                nest,
                row,
                tasks,
                element_bytes,
                from: from.offset,
                into: into.offset,
                is_partial: into.count() < y.count(),
            },
            UnaryOperands { x, y },
        )?;
        Ok(())
    }

    /// Fills `y` with what the view picks from `x`.
    pub(super) fn copy_view(&mut self, x: &HostTensor, view: &View, y: &HostTensor) -> Result {
        self.copy(
            (x, view),
            (y, &View::dense(&Shape::new(view.dims.clone())?)),
        )
    }

    /// Fills `y` by repeating `x`.
    pub(super) fn fill(&mut self, x: &HostTensor, y: &HostTensor) -> Result {
        self.copy_view(x, &View::broadcast(x.shape(), y.shape())?, y)
    }

    /// What the view picks from `x`, which is copied only if its elements move.
    pub(super) fn viewed(&mut self, x: &HostTensor, view: View) -> Result<HostTensor> {
        if view.is_whole(x.count()) {
            return x.reshaped(view.dims);
        }
        let element = x.reshaped([x.count()])?.ty.element();
        self.apply(&Op::View(view), std::slice::from_ref(x), element)
    }

    /// `x` with its axes in this order.
    pub(super) fn permuted(&mut self, x: &HostTensor, order: &[usize]) -> Result<HostTensor> {
        self.viewed(x, View::dense(x.shape()).permuted(order))
    }

    pub(super) fn concat(&mut self, axis: i64, parts: &[HostTensor], y: &HostTensor) -> Result {
        let axis = y.shape().axis(axis)?;
        let mut into = View::dense(y.shape());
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

    /// The channels of `a` and of `b` in turn.
    pub(crate) fn interleave(&mut self, a: &HostTensor, b: &HostTensor, y: &HostTensor) -> Result {
        let [pixels, channels] = a.pixels_and_channels();
        let tasks = self.tasks(y.ty.bytes() / COPY_BYTES_PER_CYCLE).min(pixels);
        let kernel = Interleave {
            pixels,
            channels,
            element_bytes: y.dtype().size(),
            tasks,
        };
        self.push(kernel, BinaryOperands { a, b, y }).map(drop)
    }

    /// Fills the borders axis by axis, and copies into what is left.
    pub(super) fn pad(&mut self, mode: PadMode, inputs: &[HostTensor], y: &HostTensor) -> Result {
        let x = &inputs[0];
        let amounts = inputs[1].integers()?;
        if mode != PadMode::Constant {
            return self.pad_from_itself(mode, x, &amounts, y);
        }
        let filler = inputs.get(2).map_or_else(
            || HostTensor::number(y.dtype(), y.zero_point()?.into()),
            |value| value.reshaped([]),
        )?;
        let mut from = View::dense(x.shape());
        let mut into = View::dense(y.shape());
        for (axis, &[before, _]) in amounts.as_chunks().0.iter().enumerate() {
            let length = y.shape()[axis] as i64;
            let stride = into.strides[axis] as usize;
            let start = before.clamp(0, length) as usize;
            let end = (before + x.shape()[axis] as i64).clamp(0, length) as usize;
            for border in [0..start, end..length as usize] {
                let mut part = View {
                    offset: into.offset + border.start * stride,
                    ..into.clone()
                };
                part.dims[axis] = border.len();
                let repeated = View {
                    offset: 0,
                    dims: part.dims.clone(),
                    strides: vec![0; part.dims.len()],
                };
                self.copy((&filler, &repeated), (y, &part))?;
            }
            from.dims[axis] = end - start;
            into.dims[axis] = end - start;
            from.offset += (-before).max(0) as usize * from.strides[axis] as usize;
            into.offset += start * stride;
        }
        self.copy((x, &from), (y, &into))
    }

    fn pad_from_itself(
        &mut self,
        mode: PadMode,
        x: &HostTensor,
        amounts: &[i64],
        y: &HostTensor,
    ) -> Result {
        let mut padded = x.clone();
        let axes: Vec<_> = amounts
            .as_chunks()
            .0
            .iter()
            .enumerate()
            .filter(|(_, pair)| **pair != [0, 0])
            .collect();
        if let Some(parts) = mirrored_parts(mode, x.shape(), amounts, y.shape())
            .filter(|_| !self.target().is_microcontroller())
        {
            return parts
                .iter()
                .try_for_each(|[from, into]| self.copy((x, from), (y, into)));
        }
        for (n, &(axis, &pair)) in axes.iter().enumerate() {
            let sources =
                HostTensor::tabulate(y.shape()[axis], |at| mode.source(x.shape()[axis], pair, at))?;
            if n + 1 == axes.len() {
                return self.gather(
                    Indexing::Slices {
                        axis: axis as i64,
                        batch: 0,
                    },
                    &padded,
                    &sources,
                    y,
                );
            }
            padded = self.taken(&padded, axis, sources)?;
        }
        self.fill(x, y)
    }

    pub(super) fn repeat(&mut self, x: &HostTensor, y: &HostTensor) -> Result {
        let axes = x
            .shape()
            .iter()
            .zip(x.shape().strides())
            .zip(y.shape().iter());
        let (dims, strides) = axes
            .flat_map(|((&len, stride), &total)| [(total / len, 0), (len, stride)])
            .unzip();
        self.copy_view(
            x,
            &View {
                offset: 0,
                dims,
                strides,
            }
            .simplified(),
            y,
        )
    }

    pub(super) fn shape(&mut self, x: &HostTensor, y: &HostTensor) -> Result {
        self.cast(
            &HostTensor::table(
                &x.shape()
                    .iter()
                    .map(|&length| length as i64)
                    .collect::<Vec<_>>(),
            )?,
            y,
        )
    }
}

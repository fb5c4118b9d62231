//! Operators that rank values and keep the best.

use neurun_kernels::{Rank, RankOperands, Suppress, SuppressOperands};
use nncc_core::op::{self, Indexing, TopK};
use nncc_core::{DType, Shape, TensorType};

use super::convert::{number, widened};
use super::tensor::no_kernel;
use super::{HostTensor, Result, Selector};

impl Selector<'_> {
    pub(super) fn top(
        &mut self,
        top: TopK,
        x: &HostTensor,
        values: &HostTensor,
        indices: &HostTensor,
    ) -> Result {
        let axis = x.shape().axis(top.axis)?;
        let wide = widened(x.dtype());
        let [outer, len, inner] = x.shape().around(axis);
        let count = values.shape()[axis];
        let rows = self.converted(x, wide)?.reshaped([outer, len, inner])?;
        let rows = self.permuted(&rows, &[0, 2, 1])?;
        let best = self.temporary(TensorType::new(
            DType::I64,
            Shape::new([outer, inner, count])?,
        ));
        let work = self.opaque(len * size_of::<u32>())?;
        self.push(
            Rank {
                len,
                count,
                number: number(wide),
                greatest: top.greatest,
            },
            RankOperands {
                x: &rows,
                y: &best,
                work: &work,
            },
        )?;
        let best = self
            .permuted(&best, &[0, 2, 1])?
            .reshaped(values.shape().dims())?;
        self.gather(Indexing::Elements(top.axis), x, &best, values)?;
        self.cast(&best, indices)
    }

    pub(super) fn suppress(
        &mut self,
        suppress: op::Suppress,
        inputs: &[HostTensor],
        y: &HostTensor,
    ) -> Result {
        let floats = [0, 1, 3, 4].map(|n| &inputs[n]);
        if floats.iter().any(|x| x.dtype() != DType::F32) {
            return no_kernel(&floats);
        }
        let classes = y.shape()[1];
        let boxes = inputs[1].shape()[2];
        let limit = y.shape()[2];
        let kernel = Suppress {
            classes,
            boxes,
            limit,
            candidates: suppress.candidates.map_or(boxes, |most| most.min(boxes)),
            inclusive: suppress.inclusive,
        };
        let work = self.temporary(TensorType::new(DType::U64, Shape::new([boxes])?));
        let kept = self.temporary(TensorType::new(
            DType::F32,
            Shape::new([kernel.kept_len()])?,
        ));
        let [boxes, scores, overlap, threshold] = floats;
        self.written_as(DType::I64, y, |selector, y| {
            selector
                .push(
                    kernel,
                    SuppressOperands {
                        boxes,
                        scores,
                        overlap,
                        threshold,
                        y,
                        work: &work,
                        kept: &kept,
                    },
                )
                .map(drop)
        })
    }
}

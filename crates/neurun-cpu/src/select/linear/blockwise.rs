//! Products with weights that are quantised in blocks.

use neurun_core::Work;
use neurun_kernels::{
    BlockwiseGemm, BlockwiseGemv, BlockwiseOperands, BlockwiseShape, Precision, RoundBlocks,
    RoundedGemm, RoundedRows, UnaryOperands,
};
use nncc_core::DType;
use nncc_core::op::BlockwiseMatMul;

use super::{Epilogue, FusedEpilogue, held};
use crate::cache::Recipe;
use crate::held::matrix_layout;
use crate::select::tensor::no_kernel;
use crate::select::{HostTensor, Result, Selector};

/// From this many rows on, it pays to expand the weights to floats.
const LEAST_GEMM_ROWS: usize = 13;

/// The sums of a block of so many words stay far inside 32 bits.
const MAX_ROUNDED_BLOCK_WORDS: usize = 1 << 12;

impl Selector<'_> {
    pub(super) fn blockwise(
        &mut self,
        product: BlockwiseMatMul,
        inputs: &[HostTensor],
        y: &HostTensor,
        epilogue: &Epilogue,
    ) -> Result {
        let [x, codes, scales, zero_points, bias] =
            [0, 1, 2, 3, 4].map(|n| HostTensor::optional(inputs.get(n)));
        let is_of = |dtype: DType, x: &HostTensor| x.is_empty() || x.ty.element() == dtype.into();
        let floats = [x, scales, bias, y].iter().all(|x| is_of(DType::F32, x));
        if !floats || !is_of(DType::U8, codes) || !is_of(DType::U8, zero_points) {
            return no_kernel(&inputs.iter().chain([y]).collect::<Vec<_>>());
        }
        if x.is_empty() {
            decline!("its input is empty, but its output is not");
        }
        let block_bytes = codes.shape()[2];
        if !block_bytes.is_multiple_of(size_of::<i32>()) {
            decline!("there is no kernel for blocks of {block_bytes} bytes");
        }
        let filters = codes.shape()[0];
        let blocks = codes.shape()[1];
        let fused = FusedEpilogue::of(epilogue, filters);
        let layout = matrix_layout(self.target(), filters, blocks);
        let held = self.held_filters(scales, layout, false);
        let shape = BlockwiseShape {
            rows: x.count() / product.depth,
            depth: product.depth,
            layout,
            precision: held.map_or(Precision::F32, |held| held.panels.precision),
            bits: product.bits,
            block_words: block_bytes / size_of::<i32>(),
            epilogue: fused.for_floats(y)?,
        };
        let macs = y.count().saturating_mul(shape.depth);
        let tasks = self.vector_tasks(macs, 1).min(shape.layout.panels());
        let words = matrix_layout(self.target(), filters, blocks * shape.block_words);
        let by_blocks = |selector: &mut Selector<'_>| {
            let rows = zero_points.reshaped([zero_points.count() / blocks, blocks])?;
            selector.permuted(&rows, &[1, 0])
        };
        let operands = BlockwiseOperands {
            x,
            codes: &self.packed_words(codes, words)?,
            scales: &held.map_or_else(|| self.packed_words(scales, layout), held::packed)?,
            zero_points: &self.ahead(
                Recipe::Transposed { columns: blocks },
                &[zero_points],
                by_blocks,
            )?,
            bias,
            addend: HostTensor::optional(fused.addend.or(fused.gate)),
            y,
        };
        let saves_memory = self.is_frugal() || self.target().is_microcontroller();
        let rounds =
            product.may_round && shape.bits == 4 && shape.block_words <= MAX_ROUNDED_BLOCK_WORDS;
        let call = if rounds && !self.is_plain() && !self.target().is_microcontroller() {
            let rows = RoundedRows { shape };
            let rounded = &self.opaque(rows.bytes())?;
            let rounding = RoundBlocks {
                rows,
                tasks: self.vector_tasks(x.count(), 16).min(shape.rows),
            };
            self.push(rounding, UnaryOperands { x, y: rounded })?;
            let operands = BlockwiseOperands {
                x: rounded,
                ..operands
            };
            self.push(RoundedGemm { rows, tasks }, operands)?
        } else if shape.rows < LEAST_GEMM_ROWS || saves_memory {
            self.push(BlockwiseGemv { shape, tasks }, operands)?
        } else {
            self.push(BlockwiseGemm { shape, tasks }, operands)?
        };
        call.does(Work {
            macs: macs as u64,
            integer: false,
        });
        Ok(())
    }
}

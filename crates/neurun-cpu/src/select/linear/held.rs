//! Products and gathers on [held](crate::held) matrices.

use neurun_kernels::{
    ConvOperands, FilterLayout, GatherFilters, GatherOperands, PackFilters, PackOperands,
    PanelGemv, PanelProduct, Precision, WideningGemm,
};
use nncc_core::{DType, Shape, Tensor, TensorType};

use super::Linear;
use super::blocking::STREAM_BYTES_PER_CYCLE;
use crate::cache::Recipe;
use crate::held::HeldMatrix;
use crate::select::{HostTensor, Result, Selector};

/// From this many rows on, it pays to widen a panel once for all.
const LEAST_WIDENING_ROWS: usize = 3 * PanelGemv::ROWS + 1;

impl Selector<'_> {
    /// The held form of some filters, if it is in this layout.
    pub(super) fn held_filters<'a>(
        &self,
        filters: &'a HostTensor,
        layout: FilterLayout,
        by_columns: bool,
    ) -> Option<&'a HeldMatrix> {
        // Segments of floats follow each other without a gap.
        let flat = FilterLayout {
            segments: 1,
            segment_len: layout.segments * layout.segment_len,
            ..layout
        };
        self.held(filters)
            .filter(|held| held.panels.layout == flat && held.by_columns == by_columns)
    }

    /// A matrix with a row of 32-bit words for each filter, packed as floats in this layout.
    pub(super) fn packed_words(
        &mut self,
        matrix: &HostTensor,
        layout: FilterLayout,
    ) -> Result<HostTensor> {
        let held = self.held_filters(matrix, layout, false);
        if let Some(held) = held.filter(|held| held.panels.precision == Precision::F32) {
            return packed(held);
        }
        let pack = PackFilters {
            layout,
            by_columns: false,
            signed: false,
            sets: 1,
            tasks: 1,
        };
        self.ahead(Recipe::Packed(pack), &[matrix], |selector| {
            // Bytes need not be aligned for words.
            let aligned = selector.temporary(matrix.ty.clone());
            selector.fill(matrix, &aligned)?;
            let words = TensorType::new(
                DType::F32,
                Shape::new([layout.filters, layout.segment_len])?,
            );
            let y = selector.opaque(layout.bytes())?;
            let zero_points = &HostTensor::table(&[0i32])?;
            selector.push(
                pack,
                PackOperands {
                    filters: &aligned.retyped(words)?,
                    zero_points,
                    y: &y,
                },
            )?;
            Ok(y)
        })
    }

    /// Selects a kernel for a product of rows with held filters, unless the GEMM is as good.
    pub(super) fn held_product(
        &mut self,
        linear: &Linear,
        held: &HeldMatrix,
        y: &HostTensor,
    ) -> Result<bool> {
        let panels = held.panels;
        let rows = y.count() / linear.channels;
        if !linear.is_matrix_product()
            || panels.precision == Precision::F32 && rows > PanelGemv::ROWS
        {
            return Ok(false);
        }
        let fused = linear.fused();
        let product = PanelProduct {
            rows,
            panels,
            epilogue: fused.for_floats(y)?,
        };
        let operands = ConvOperands {
            x: &linear.x,
            filters: &packed(held)?,
            bias: HostTensor::optional(linear.bias.as_ref()),
            addend: HostTensor::optional(fused.addend.or(fused.gate)),
            y,
        };
        let computing =
            (rows * linear.channels).saturating_mul(linear.terms()) / (2 * self.target().lanes());
        let tasks = self
            .tasks(computing.max(panels.bytes() / STREAM_BYTES_PER_CYCLE))
            .min(panels.layout.panels());
        let call = if rows < LEAST_WIDENING_ROWS {
            self.push(PanelGemv { product, tasks }, operands)?
        } else {
            self.push(WideningGemm { product, tasks }, operands)?
        };
        call.does(linear.work(y));
        Ok(true)
    }

    /// Picks rows of a table, if that is held.
    pub(in crate::select) fn held_gather(
        &mut self,
        table: &HostTensor,
        rows: &HostTensor,
        y: &HostTensor,
    ) -> Result<bool> {
        let has_rows =
            |held: &&HeldMatrix| !held.by_columns && table.shape()[0] == held.panels.layout.filters;
        let Some(held) = self.held(table).filter(has_rows) else {
            return Ok(false);
        };
        let operands = GatherOperands {
            x: &packed(held)?,
            indices: rows,
            y,
        };
        self.push(
            GatherFilters {
                panels: held.panels,
            },
            operands,
        )?;
        Ok(true)
    }
}

pub(super) fn packed(held: &HeldMatrix) -> Result<HostTensor> {
    let ty = TensorType::new(
        DType::U32,
        Shape::new([held.packed.len() / size_of::<u32>()])?,
    );
    Ok(Tensor::new(ty, held.packed.clone())?.into())
}

//! Convolutions in which each filter reads many channels.

use neurun_kernels::{
    Axis, BinaryOperands, ConvOperands, FilterLayout, FloatConv, GenericConv, IntegerConv,
    IntegerConvOperands, IntegerGemv, PackFilters, PackOperands, Packing, Precision, Target,
};
use nncc_core::op::BinaryKind;
use nncc_core::{DType, Quant};

use super::{Linear, blocking, held};
use crate::cache::Recipe;
use crate::select::convert::{number, widened};
use crate::select::{HostTensor, Result, Selector};

impl Linear {
    /// Whether [`IntegerGemv`] takes it.
    fn is_gemv(&self, packing: Packing) -> bool {
        let window = self.window;
        let one = Axis::pointwise(1);
        (
            window.images,
            window.rows,
            window.columns,
            self.groups,
            packing,
        ) == (1, one, one, 1, Packing::Bytes)
            && self.fused().rest.is_empty()
    }
}

impl Selector<'_> {
    /// Tries the special kernels in turn, and otherwise takes the GEMM.
    pub(super) fn dense(&mut self, linear: &Linear, y: &HostTensor) -> Result {
        let Linear {
            window,
            ref x,
            ref filters,
            ref epilogue,
            ..
        } = *linear;
        if !linear.is_integer() && x.dtype() != DType::F32 {
            return self.with_epilogue(epilogue.ops(), y, |selector, sums| {
                selector.generic_conv(linear, sums)
            });
        }
        let is_depthwise = false;
        if linear.fused().gate.is_none() && self.micro(linear, is_depthwise, y)? {
            return Ok(());
        }
        if let Some(fold) = self.thin_fold(linear) {
            return self.thin(linear, fold, y);
        }
        let layout = self.filter_layout(linear)?;
        if let Some(tile) = self.winograd_tile(linear) {
            return self.winograd(linear, layout, tile, y);
        }
        let held = self.held_filters(filters, layout, linear.by_columns);
        if let Some(held) = held
            && self.held_product(linear, held, y)?
        {
            return Ok(());
        }
        let packed = match held.filter(|held| held.panels.precision == Precision::F32) {
            Some(held) => held::packed(held)?,
            None => self.packed(linear, layout)?,
        };
        let filters_per_image = filters.count() > linear.channels * linear.terms();
        let shape = self.conv_shape(window, layout, filters_per_image);
        let fused = linear.fused();
        let filters = &packed;
        let [bias, addend] =
            [linear.bias.as_ref(), fused.addend.or(fused.gate)].map(HostTensor::optional);
        let tasks = shape.tasks();
        let call = if linear.is_integer() {
            let (requantize, ref scales) = linear.requantize(y, 1)?;
            let input = x.byte_input()?;
            let [zero_points, shifts] =
                [linear.zero_points.as_ref(), fused.shifts].map(HostTensor::optional);
            let operands = IntegerConvOperands {
                x,
                filters,
                bias,
                scales,
                zero_points,
                shifts,
                addend,
                y,
            };
            if linear.is_gemv(layout.packing) {
                self.push(
                    IntegerGemv {
                        filters: layout,
                        tasks,
                        input,
                        requantize,
                    },
                    operands,
                )?
            } else {
                self.push(
                    IntegerConv {
                        shape,
                        tasks,
                        input,
                        requantize,
                        functions: fused.functions()?,
                    },
                    operands,
                )?
            }
        } else {
            let kernel = FloatConv {
                shape,
                tasks,
                epilogue: fused.for_floats(y)?,
            };
            let operands = ConvOperands {
                x,
                filters,
                bias,
                addend,
                y,
            };
            match self.sparse(linear, kernel, filters)? {
                Some(sparse) => self.push(sparse, operands)?,
                None => self.push(kernel, operands)?,
            }
        };
        call.does(linear.work(y));
        Ok(())
    }

    /// It hardly depends on the input's size, so that sizes share their packings.
    fn filter_layout(&self, linear: &Linear) -> Result<FilterLayout> {
        let &Linear { window, groups, .. } = linear;
        let target = self.target();
        let depth = window.channels / groups;
        // The taps of a filter's row are one segment if they lie side by side in the input.
        let (segments, segment_len) = match groups == 1 && window.columns.dilation == 1 {
            true => (window.rows.kernel, window.columns.kernel * depth),
            false => (window.rows.kernel * window.columns.kernel, depth),
        };
        let centre = if linear.filters.dtype() == DType::U8 {
            128
        } else {
            0
        };
        let quant = linear.filters.ty.quant.as_ref();
        let offset = quant.map_or([0; 2], Quant::zero_point_range) != [centre; 2];
        let packing = match (linear.is_integer(), target.dot_depth(), offset) {
            (false, ..) => Packing::Floats,
            (true, 2, true) => Packing::Halves,
            // Widening costs a tenth of the loop, which is worth more than memory where weights are
            // used often.
            (true, 2, false)
                if target == Target::Avx2
                    && !self.is_frugal()
                    && window.rows.output * window.columns.output >= 32 =>
            {
                Packing::Halves
            }
            (true, _, true) => Packing::OffsetBytes,
            (true, _, false) => Packing::Bytes,
        };
        // Products of matrices take two pixels at a time.
        let is_alone = target == Target::NeonI8mm && linear.is_gemv(packing);
        let target = if is_alone { Target::NeonDot } else { target };
        let filters = linear.channels / groups;
        let panel_vectors = blocking::panel_vectors(target, filters);
        Ok(FilterLayout {
            target,
            packing,
            panel_vectors,
            groups,
            filters,
            segments,
            segment_len,
        })
    }

    /// The filters in the order in which the microkernel reads them. Constant ones are packed now,
    /// and cached.
    pub(super) fn packed(&mut self, linear: &Linear, layout: FilterLayout) -> Result<HostTensor> {
        let mut filters = linear.filters.clone();
        let mut by_columns = linear.by_columns;
        let sets = filters.count() / (linear.channels * linear.terms());
        // Packing transposes one element at a time, which is too slow for every run.
        if !by_columns
            && filters.constant.is_none()
            && filters.dtype() == DType::F32
            && !self.is_frugal()
        {
            filters = self.permuted(
                &filters.reshaped([sets, linear.channels, linear.terms()])?,
                &[0, 2, 1],
            )?;
            by_columns = true;
        }
        let filters = &filters;
        let signed = filters.dtype() == DType::I8;
        let tasks = self.tasks(filters.count() / 2).min(sets * layout.panels());
        let pack = PackFilters {
            layout,
            by_columns,
            signed,
            sets,
            tasks,
        };
        let zero_points = linear.weight_zero_points()?;
        self.ahead(Recipe::Packed(pack), &[filters], |selector| {
            let packed = selector.opaque(layout.bytes().saturating_mul(sets))?;
            selector.push(
                pack,
                PackOperands {
                    filters,
                    zero_points: &HostTensor::table(zero_points)?,
                    y: &packed,
                },
            )?;
            Ok(packed)
        })
    }

    /// The sums, for element types that have no tuned kernel.
    fn generic_conv(&mut self, linear: &Linear, y: &HostTensor) -> Result {
        let wide = widened(y.dtype());
        let mut filters = linear.filters.clone();
        let &Linear {
            window,
            groups,
            channels,
            ..
        } = linear;
        if linear.by_columns {
            let matrices = filters.reshaped([
                filters.count() / (window.channels * channels),
                window.channels,
                channels,
            ])?;
            filters = self.permuted(&matrices, &[0, 2, 1])?;
        }
        let kernel = GenericConv {
            window,
            groups,
            filters: channels,
            number: number(wide),
        };
        let x = self.converted(&linear.x, wide)?;
        let filters = self.converted(&filters, wide)?;
        let rows = y.reshaped([y.count() / channels, channels])?;
        let sums = if linear.bias.is_some() {
            self.temporary(rows.ty.clone())
        } else {
            rows.clone()
        };
        self.written_as(wide, &sums, |selector, sums| {
            selector
                .push(
                    kernel,
                    BinaryOperands {
                        a: &x,
                        b: &filters,
                        y: sums,
                    },
                )
                .map(drop)
        })?;
        let Some(bias) = &linear.bias else {
            return Ok(());
        };
        self.binary(
            BinaryKind::Add.into(),
            &sums,
            &bias.stored()?.reshaped([channels])?,
            &rows,
        )
    }
}

//! Convolutions in which each filter reads many channels.

use neurun_kernels::{
    Axis, FilterLayout, FloatConv, IntegerConv, PackFilters, Packing, ScalarConv, Target, VectorProduct,
};
use nncc_core::DType;
use nncc_core::op::{BinaryKind, Clamp, Unary};

use super::{Epilogue, Linear, tiling};
use crate::select::convert::{number, widened};
use crate::select::{Result, Selector, Value};

impl Linear {
    /// Whether [`VectorProduct`] takes it.
    fn is_vector_product(&self, packing: Packing) -> bool {
        let (window, one) = (self.window, Axis::pointwise(1));
        (window.images, window.rows, window.columns, self.groups, packing) == (1, one, one, 1, Packing::Bytes)
            && self.epilogue.function().is_none()
    }
}

impl Selector<'_> {
    pub(super) fn dense(&mut self, linear: &Linear, y: &Value) -> Result {
        let Linear { window, ref x, ref filters, ref epilogue, .. } = *linear;
        if !linear.is_integer() && x.dtype() != DType::F32 {
            return self.with_epilogue(epilogue, y, |selector, sums| selector.wide(linear, sums));
        }
        if epilogue.real.is_some() && epilogue.clamp != Clamp::NONE {
            // The kernel has room for one function.
            let unclamped =
                Epilogue { clamp: Clamp::NONE, then: Some(Unary::Clamp(epilogue.clamp)), ..epilogue.clone() };
            return match epilogue.then {
                None => self.dense(&Linear { epilogue: unclamped, ..linear.clone() }, y),
                Some(_) => {
                    self.with_epilogue(epilogue, y, |selector, sums| selector.dense(&linear.bare(), sums))
                }
            };
        }
        if self.small(linear, false, y)? {
            return Ok(());
        }
        if let Some(fold) = self.thin_fold(linear) {
            return self.thin(linear, fold, y);
        }
        let layout = self.layout(linear)?;
        if let Some(tile) = self.winograd_tile(linear) {
            return self.winograd(linear, layout, tile, y);
        }
        let packed = self.packed(linear, layout)?;
        let shape = self.tile(window, layout, filters.count() > linear.channels * linear.terms());
        let [bias, addend] = [&linear.bias, &epilogue.addend].map(Value::optional);
        if linear.is_integer() {
            let (requantize, scales) = linear.requantize(y, 1)?;
            let shift = epilogue.real.as_ref().and_then(|real| real.shift.clone());
            let kernel = IntegerConv {
                shape,
                tasks: shape.tasks(),
                input: x.byte_input()?,
                requantize,
                then: epilogue.function(),
            };
            let (zero_points, shift) = (Value::optional(&linear.zero_points)?, Value::optional(&shift)?);
            let inputs = [x, &packed, &bias?, &scales, &zero_points, &shift, &addend?];
            let given = inputs.iter().rposition(|input| !input.is_empty()).unwrap_or(0).max(3);
            let call = if linear.is_vector_product(layout.packing) {
                let product =
                    VectorProduct { filters: layout, tasks: kernel.tasks, input: kernel.input, requantize };
                self.push(product, &inputs[..=given], &[y])?
            } else {
                self.push(kernel, &inputs[..=given], &[y])?
            };
            call.does(linear.work(y)).in_place([6]);
        } else {
            let kernel = FloatConv { shape, tasks: shape.tasks(), ending: epilogue.float_ending(y) };
            self.push(kernel, &[x, &packed, &bias?, &addend?], &[y])?.does(linear.work(y)).in_place([3]);
        }
        Ok(())
    }

    /// It hardly depends on the input's size, so that sizes share their packings.
    fn layout(&self, linear: &Linear) -> Result<FilterLayout> {
        let (&Linear { window, groups, .. }, target) = (linear, self.target());
        let depth = window.channels / groups;
        let (segments, segment_len) = match groups == 1 && window.columns.dilation == 1 {
            true => (window.rows.kernel, window.columns.kernel * depth),
            false => (window.rows.kernel * window.columns.kernel, depth),
        };
        let centre = if linear.filters.dtype() == DType::U8 { 128 } else { 0 };
        let offset = linear.weight_zero_points()?.iter().any(|&zero_point| zero_point != centre);
        let packing = match (linear.is_integer(), target.dot_depth(), offset) {
            (false, ..) => Packing::Floats,
            (true, 2, true) => Packing::Halves,
            // Widening costs a tenth of the loop, which is worth more than memory where weights are used often.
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
        let is_alone = target == Target::NeonI8mm && linear.is_vector_product(packing);
        let (target, filters) = (if is_alone { Target::NeonDot } else { target }, linear.channels / groups);
        let panel_vectors = tiling::panel_vectors(target, filters);
        Ok(FilterLayout { target, packing, panel_vectors, groups, filters, segments, segment_len })
    }

    pub(super) fn packed(&mut self, linear: &Linear, layout: FilterLayout) -> Result<Value> {
        let (mut filters, mut by_columns) = (linear.filters.clone(), linear.by_columns);
        let sets = filters.count() / (linear.channels * linear.terms());
        // Packing transposes one element at a time, which is too slow for every run.
        if !by_columns && filters.constant.is_none() && filters.dtype() == DType::F32 && !self.is_frugal() {
            filters =
                self.permuted(&filters.reshaped([sets, linear.channels, linear.terms()])?, &[0, 2, 1])?;
            by_columns = true;
        }
        let filters = &filters;
        let (signed, tasks) =
            (filters.dtype() == DType::I8, self.tasks(filters.count() / 2).min(sets * layout.panels()));
        let pack = PackFilters { layout, by_columns, signed, sets, tasks };
        self.ahead(pack, &[filters], |selector| {
            let packed = selector.opaque(layout.bytes().saturating_mul(sets))?;
            selector.push(pack, &[filters, &Value::table(&linear.weight_zero_points()?)?], &[&packed])?;
            Ok(packed)
        })
    }

    /// The sums, for element types that have no tuned kernel.
    fn wide(&mut self, linear: &Linear, y: &Value) -> Result {
        let (wide, mut filters, &Linear { window, groups, channels, .. }) =
            (widened(y.dtype()), linear.filters.clone(), linear);
        if linear.by_columns {
            let matrices = filters.reshaped([
                filters.count() / (window.channels * channels),
                window.channels,
                channels,
            ])?;
            filters = self.permuted(&matrices, &[0, 2, 1])?;
        }
        let kernel = ScalarConv { window, groups, filters: channels, number: number(wide) };
        let (x, filters) = (self.converted(&linear.x, wide)?, self.converted(&filters, wide)?);
        let rows = y.reshaped([y.count() / channels, channels])?;
        let sums = if linear.bias.is_some() { self.temporary(rows.ty.clone()) } else { rows.clone() };
        self.written_as(wide, &sums, |selector, sums| {
            selector.push(kernel, &[&x, &filters], &[sums]).map(drop)
        })?;
        let Some(bias) = &linear.bias else { return Ok(()) };
        self.binary(BinaryKind::Add.into(), &sums, &bias.stored()?.reshaped([channels])?, &rows)
    }
}

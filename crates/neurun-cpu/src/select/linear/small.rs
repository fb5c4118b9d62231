//! Convolutions on microcontrollers. Those of bytes that are not plain `i8` go to the general kernels, with one lane.

use neurun_kernels::{
    Axis, FilterLayout, FloatEnding, Multiplier, Packing, Rescale, SmallConv, SmallDepthwise, SmallEnding,
    SmallFloatConv, SmallProduct,
};
use nncc_core::DType;

use super::{Epilogue, Linear};
use crate::select::{Result, Selector, Value};

/// Longer rows of a matrix are not staged, which would take four bytes for each element.
const MAX_STAGED_DEPTH: usize = 512;

/// One filter, with the input's zero point taken off its bias.
struct Filter {
    bias: i32,
    weights: Vec<i8>,
}

impl Selector<'_> {
    /// Appends the calls and returns true, if the target is a microcontroller and has a rule here.
    pub(super) fn small(&mut self, linear: &Linear, is_depthwise: bool, y: &Value) -> Result<bool> {
        if !self.target().is_small() {
            return Ok(false);
        }
        if let Some(then) = linear.epilogue.then {
            // As a step of its own, it is linked only where it is used.
            let before = self.temporary(y.ty.clone());
            let linear =
                Linear { epilogue: Epilogue { then: None, ..linear.epilogue.clone() }, ..linear.clone() };
            if is_depthwise { self.depthwise(&linear, &before) } else { self.dense(&linear, &before) }?;
            self.unary(then, &before, y)?;
        } else if !linear.is_integer() {
            self.small_float(linear, is_depthwise, y)?;
        } else if !y.is_bytes() || !linear.is_plain_int8() {
            return Ok(false);
        } else if is_depthwise && linear.channels >= 4 {
            self.small_depthwise(linear, y)?;
        } else {
            self.small_dense(linear, y)?;
        }
        Ok(true)
    }

    fn small_float(&mut self, linear: &Linear, is_depthwise: bool, y: &Value) -> Result {
        let (Linear { window, x, epilogue, .. }, groups) =
            (linear, if is_depthwise { 1 } else { linear.groups });
        let (filters, FloatEnding { addend_channels, min, max, .. }) =
            (linear.channels / groups, epilogue.float_ending(y));
        let layout = FilterLayout {
            target: self.target(),
            packing: Packing::Floats,
            panel_vectors: SmallFloatConv::PANEL,
            groups,
            filters,
            segments: 1,
            segment_len: linear.terms(),
        };
        let kernel = SmallFloatConv {
            window: *window,
            groups,
            is_depthwise,
            depth: window.channels / linear.groups,
            filters,
            filters_per_image: linear.filters.count() > linear.channels * linear.terms(),
            addend_channels,
            min,
            max,
        };
        let (packed, [bias, addend]) =
            (self.packed(linear, layout)?, [&linear.bias, &epilogue.addend].map(Value::optional));
        self.push(kernel, &[x, &packed, &bias?, &addend?], &[y])?.does(linear.work(y)).in_place([3]);
        Ok(())
    }

    fn small_dense(&mut self, linear: &Linear, y: &Value) -> Result {
        let (&Linear { window, groups, channels, ref x, .. }, depth) = (linear, linear.terms());
        let (mut packed, filters) = (Vec::new(), channels / groups);
        for two in linear.centred_filters()?.chunks(filters).flat_map(|group| group.chunks(2)) {
            let weight =
                |n: usize, k: usize| two.get(n).and_then(|one| one.weights.get(k)).copied().unwrap_or(0);
            packed.extend([0, 1].map(|n| two.get(n).map_or(0, |filter| filter.bias)));
            for k in (0..depth).step_by(4).flat_map(|k| [k, k + 1]) {
                packed.push(word([weight(0, k), weight(1, k), weight(0, k + 2), weight(1, k + 2)]));
            }
        }
        let (packed, (ending, scales)) = (Value::table(&packed)?, linear.small_ending(y)?);
        let is_whole =
            |axis: Axis| (axis.output, axis.kernel, axis.before, axis.dilation) == (1, axis.input, 0, 1);
        let is_long = window.rows == Axis::pointwise(window.rows.input) && depth > MAX_STAGED_DEPTH;
        let call =
            if groups == 1 && depth >= 4 && is_whole(window.columns) && (is_whole(window.rows) || is_long) {
                let kernel = SmallProduct { rows: y.count() / channels, depth, filters, ending };
                self.push(kernel, &[x, &packed, &scales], &[y])?
            } else {
                let (depth, zero_point) = (window.channels / groups, x.zero_point()? as i8);
                let kernel = SmallConv { window, groups, depth, filters, zero_point, ending };
                self.push(kernel, &[x, &packed, &scales], &[y])?
            };
        call.does(linear.work(y));
        Ok(())
    }

    fn small_depthwise(&mut self, linear: &Linear, y: &Value) -> Result {
        let Linear { window, channels, ref x, .. } = *linear;
        let (mut packed, filters) = (Vec::new(), linear.centred_filters()?);
        for four in (0..channels).step_by(4).map(|first| &filters[first.min(channels - 4)..][..4]) {
            packed.extend(four.iter().map(|filter| filter.bias));
            packed.extend((0..linear.terms()).map(|tap| word([0, 1, 2, 3].map(|n| four[n].weights[tap]))));
        }
        let (ending, scales) = linear.small_ending(y)?;
        let kernel = SmallDepthwise { window, zero_point: x.zero_point()? as i8, ending };
        self.push(kernel, &[x, &Value::table(&packed)?, &scales], &[y])?.does(linear.work(y));
        Ok(())
    }
}

fn word(weights: [i8; 4]) -> i32 {
    i32::from_le_bytes(weights.map(i8::cast_unsigned))
}

impl Linear {
    /// Whether it multiplies `i8` by one constant set of `i8` filters, whose zero point is 0.
    fn is_plain_int8(&self) -> bool {
        [self.x.dtype(), self.filters.dtype()] == [DType::I8; 2]
            && self.bias.iter().chain([&self.filters]).all(|value| value.constant.is_some())
            && self.filters.count() == self.channels * self.terms()
            && self.weight_zero_points().is_ok_and(|points| points.iter().all(|&point| point == 0))
    }

    fn centred_filters(&self) -> Result<Vec<Filter>> {
        let (all, terms) = (self.filters.constant.as_ref().ok_or("expected a constant")?, self.terms());
        let (all, zero_point) = (all.values::<i8>()?, self.x.zero_point()?);
        let biases = self.bias.as_ref().map(Value::integers).transpose()?;
        let (filter_step, step) = if self.by_columns { (1, self.channels) } else { (terms, 1) };
        let filter = |n: usize| {
            let weights: Vec<_> = (0..terms).map(|k| all[n * filter_step + k * step]).collect();
            let bias = biases.as_ref().map_or(0, |biases| biases[n] as i32);
            let bias =
                weights.iter().fold(bias, |bias, &weight| bias.wrapping_sub(zero_point * i32::from(weight)));
            Filter { bias, weights }
        };
        Ok((0..self.channels).map(filter).collect())
    }

    /// The last stage, and the table that it reads.
    fn small_ending(&self, y: &Value) -> Result<(SmallEnding, Value)> {
        let (requantize, table) = self.requantize(y, 1)?;
        let table = table.constant.ok_or("expected a constant")?;
        let words: &[i32] = bytemuck::cast_slice(table.bytes());
        let entry = |n: usize| match requantize.rescale {
            Rescale::FixedPoint => [words[n], words[self.channels + n]],
            Rescale::HalfAway => [words[2 * n], words[2 * n + 1]],
            _ => [words[n], 0],
        };
        let per_channel = (1..self.channels).any(|n| entry(n) != entry(0));
        let entries: Vec<_> = (0..if per_channel { self.channels } else { 1 }).map(entry).collect();
        let quick = |&[mantissa, exponent]: &[i32; 2]| SmallEnding::quick(Multiplier { mantissa, exponent });
        let quick = entries.iter().map(quick).collect::<Option<Vec<_>>>();
        let quick = quick.filter(|_| requantize.rescale == Rescale::FixedPoint);
        let ending = SmallEnding { requantize, per_channel, is_quick: quick.is_some() };
        Ok((ending, Value::table(quick.unwrap_or(entries).as_flattened())?))
    }
}

//! Convolutions.

use neurun_kernels::{
    Axis, ByteOutput, FilterLayout, FloatConv, FloatDepthwise, IntegerConv, IntegerDepthwise,
    MAX_DEPTHWISE_TAPS, PackFilters, Packing, Requantize, Rescale, ScalarConv, Window,
};
use nncc_core::op::{Binary, BinaryKind, Clamp, Conv, FeatureLayout, Rounding, Unary, WindowAxis};
use nncc_core::{DType, Op, View};

use super::convert::{number, widened};
use super::quant::Scales;
use super::value::no_kernel;
use super::{Result, Selector, Value};

/// What happens to the sums of a convolution or a matrix product, after the bias.
#[derive(Clone)]
pub(crate) struct Epilogue {
    /// A float tensor of the output's shape.
    pub(crate) addend: Option<Value>,
    pub(crate) clamp: Clamp,
}

impl Epilogue {
    pub(super) fn clamp(clamp: Clamp) -> Self {
        Self { addend: None, clamp }
    }
}

/// A convolution over two axes, which a matrix product is too.
#[derive(Clone)]
pub(super) struct Linear {
    pub(super) window: Window,
    pub(super) x: Value,
    /// A row for each filter, unless `by_columns`. There may be one such matrix for each image.
    pub(super) filters: Value,
    pub(super) by_columns: bool,
    pub(super) groups: usize,
    /// The number of filters in all groups.
    pub(super) channels: usize,
    /// The axis of `filters` along which their scales may vary.
    pub(super) channel_axis: usize,
    pub(super) bias: Option<Value>,
    /// Those of `x`, if they come at run time: one, or one for each image.
    pub(super) zero_points: Option<Value>,
    pub(super) epilogue: Epilogue,
    pub(super) rounding: Rounding,
    /// See [`Scales`].
    pub(super) single_product: bool,
}

pub(super) fn axis(axis: &WindowAxis) -> Axis {
    let WindowAxis { input, output, kernel, stride, dilation, before, .. } = *axis;
    let (stride, dilation) = (if output == 1 { 1 } else { stride }, if kernel == 1 { 1 } else { dilation });
    Axis { input, output, kernel, stride, dilation, before }
}

impl Selector<'_> {
    /// A convolution or a matrix product, with `epilogue` in the place of its own clamp.
    pub(crate) fn linear(&mut self, op: &Op, inputs: &[Value], y: &Value, epilogue: Epilogue) -> Result {
        if y.is_empty() {
            return Ok(());
        }
        let (x, filters) = (&inputs[0], &inputs[1]);
        let bias = inputs.get(2).filter(|bias| !bias.is_empty());
        let is_byte = |value: &Value| matches!(value.dtype(), DType::I8 | DType::U8);
        let fits = match y.ty.quant {
            Some(_) => [x, filters, y].iter().all(|value| value.is_bytes()) && inputs.len() <= 3,
            None if y.dtype() == DType::I32 && is_byte(x) => {
                is_byte(filters)
                    && epilogue.clamp == Clamp::NONE
                    && inputs.get(3).is_none_or(|zero| zero.dtype() == x.dtype())
            }
            None => {
                inputs.len() <= 3
                    && y.dtype().size() > 1
                    && [x, filters].iter().all(|value| value.ty.element() == y.ty.element())
            }
        };
        if !fits || bias.is_some_and(|bias| bias.dtype() != if is_byte(x) { DType::I32 } else { y.dtype() }) {
            return no_kernel(&inputs.iter().chain([y]).collect::<Vec<_>>());
        }
        if x.is_empty() && y.ty.quant.is_none() {
            return self.finish(&Value::number(y.dtype(), 0.0)?, bias, &epilogue, y);
        } else if x.is_empty() {
            decline!("its input is empty, but its output is not");
        }
        match op {
            Op::Conv(conv) => self.conv(conv, inputs, y, epilogue),
            Op::MatMul(product) => self.matmul(product, inputs, y, epilogue),
            _ => unreachable!("{} is not linear", op.name()),
        }
    }

    /// Adds the bias and does the epilogue, in steps of their own.
    fn finish(&mut self, sums: &Value, bias: Option<&Value>, epilogue: &Epilogue, y: &Value) -> Result {
        let mut sums = self.viewed(sums, View::broadcast(sums.shape(), y.shape())?)?;
        if let Some(bias) = bias {
            let rows = sums.reshaped([y.count() / bias.count(), bias.count()])?;
            sums = self
                .combined(BinaryKind::Add, &rows, &bias.stored()?.reshaped([bias.count()])?)?
                .retyped(y.ty.clone())?;
        }
        match &epilogue.addend {
            Some(addend) => {
                self.binary(Binary { kind: BinaryKind::Add, clamp: epilogue.clamp }, &sums, addend, y)
            }
            None => self.unary(Unary::Clamp(epilogue.clamp), &sums, y),
        }
    }

    /// For element types that have no tuned kernel.
    fn wide(&mut self, linear: &Linear, y: &Value) -> Result {
        let (wide, mut filters) = (widened(y.dtype()), linear.filters.clone());
        if linear.by_columns {
            let depth = linear.window.channels;
            let matrices =
                filters.reshaped([filters.count() / (depth * linear.channels), depth, linear.channels])?;
            filters = self.permuted(&matrices, &[0, 2, 1])?;
        }
        let kernel = ScalarConv {
            window: linear.window,
            groups: linear.groups,
            filters: linear.channels,
            number: number(wide),
        };
        let (x, filters) = (self.converted(&linear.x, wide)?, self.converted(&filters, wide)?);
        let sums = self.temporary(y.ty.clone());
        self.written_as(wide, &sums, |selector, sums| {
            selector.push(kernel, &[&x, &filters], &[sums]).map(drop)
        })?;
        self.finish(&sums, linear.bias.as_ref(), &linear.epilogue, y)
    }

    fn conv(&mut self, conv: &Conv, inputs: &[Value], y: &Value, epilogue: Epilogue) -> Result {
        if conv.layout != FeatureLayout::ChannelsLast {
            decline!("the channels must come last");
        }
        let (x, filters) = (&inputs[0], &inputs[1]);
        let last = x.shape().rank() - 1;
        let (images, channels, depth) = (x.shape()[0], x.shape()[last], filters.shape()[last]);
        let axes: Vec<_> = conv.axes(x.shape(), filters.shape())?.iter().map(axis).collect();
        let taps: usize = axes.iter().map(|axis| axis.kernel).product();
        let depthwise = depth == 1
            && channels == filters.shape()[0]
            && channels > 1
            && (x.dtype() == DType::F32 || x.dtype().size() == 1 && taps <= MAX_DEPTHWISE_TAPS);
        let one = Axis::pointwise(1);
        let (images, rows, columns) = match axes[..] {
            _ if !depthwise
                && inputs.get(3).is_none_or(|zero| zero.count() == 1)
                && axes.iter().all(|axis| *axis == Axis::pointwise(axis.input)) =>
            {
                (1, Axis::pointwise(x.count() / channels), one)
            }
            [line] if depthwise => (images, one, line),
            [line] => (images, line, one),
            [rows, columns] => (images, rows, columns),
            _ => return self.deep_conv(conv, inputs, y, epilogue),
        };
        let linear = Linear {
            window: Window { images, rows, columns, channels },
            x: x.clone(),
            filters: filters.clone(),
            by_columns: false,
            groups: channels / depth,
            channels: filters.shape()[0],
            channel_axis: 0,
            bias: inputs.get(2).filter(|bias| !bias.is_empty()).cloned(),
            zero_points: inputs.get(3).cloned(),
            epilogue,
            rounding: conv.rounding,
            single_product: false,
        };
        if depthwise { self.depthwise(&linear, y) } else { self.dense(&linear, y) }
    }

    pub(super) fn dense(&mut self, linear: &Linear, y: &Value) -> Result {
        let Linear { window, ref x, ref filters, groups, .. } = *linear;
        if !linear.is_integer() && x.dtype() != DType::F32 {
            return self.wide(linear, y);
        }
        let zero_points = linear.weight_zero_points()?;
        let depth = window.channels / groups;
        let (segments, segment_len) = match groups == 1 && window.columns.dilation == 1 {
            true => (window.rows.kernel, window.columns.kernel * depth),
            false => (window.rows.kernel * window.columns.kernel, depth),
        };
        let packing = self.packing(linear, &zero_points);
        let layout = FilterLayout {
            target: self.target(),
            packing,
            groups,
            filters: linear.channels / groups,
            segments,
            segment_len,
        };
        let sets = filters.count() / (linear.channels * segments * segment_len);
        let pack =
            PackFilters { layout, by_columns: linear.by_columns, signed: filters.dtype() == DType::I8 };
        let packed = self.ahead(pack, &[filters], |selector| {
            let packed = selector.opaque(layout.bytes().saturating_mul(sets))?;
            selector.push(pack, &[filters, &Value::table(&zero_points)?], &[&packed])?;
            Ok(packed)
        })?;
        let shape = self.tile(window, layout, sets > 1);
        let (bias, tasks) = (linear.bias.clone().map_or_else(Value::absent, Ok)?, shape.tasks());
        let Epilogue { ref addend, clamp } = linear.epilogue;
        if linear.is_integer() {
            let (requantize, scales) = linear.requantize(y)?;
            let kernel = IntegerConv { shape, tasks, input: x.byte_input()?, requantize };
            self.push(
                kernel,
                &[x, &packed, &bias, &scales, &linear.zero_points.clone().map_or_else(Value::absent, Ok)?],
                &[y],
            )?
            .sums(y, segments * segment_len);
        } else {
            let inputs: Vec<_> = [x, &packed, &bias].into_iter().chain(addend).collect();
            self.push(FloatConv { shape, tasks, min: clamp.min, max: clamp.max }, &inputs, &[y])?
                .sums(y, segments * segment_len)
                .in_place([3]);
        }
        Ok(())
    }

    fn packing(&self, linear: &Linear, zero_points: &[i32]) -> Packing {
        let centre = if linear.filters.dtype() == DType::U8 { 128 } else { 0 };
        let offset = zero_points.iter().any(|&zero_point| zero_point != centre);
        match (linear.is_integer(), self.target().dot_depth(), offset) {
            (false, ..) => Packing::Floats,
            (true, 2, true) => Packing::Halves,
            (true, _, true) => Packing::OffsetBytes,
            (true, _, false) => Packing::Bytes,
        }
    }

    fn depthwise(&mut self, linear: &Linear, y: &Value) -> Result {
        let Linear { window, ref x, ref filters, channels, .. } = *linear;
        if linear.epilogue.addend.is_some() {
            let sums = self.temporary(y.ty.clone());
            self.depthwise(&Linear { epilogue: Epilogue::clamp(Clamp::NONE), ..linear.clone() }, &sums)?;
            return self.finish(&sums, None, &linear.epilogue, y);
        }
        let (taps, zero_points) = (filters.count() / channels, linear.weight_zero_points()?);
        let by_taps = self.ahead("depthwise", &[filters], |selector| {
            let by_taps = selector.permuted(&filters.stored()?.reshaped([channels, taps])?, &[1, 0])?;
            if !linear.is_integer() {
                return Ok(by_taps);
            }
            let zero_points = Value::table(&zero_points.iter().map(|&zero| zero as f32).collect::<Vec<_>>())?;
            let floats = selector.converted(&by_taps, DType::F32)?;
            selector.apply(&Op::Binary(BinaryKind::Sub.into()), &[floats, zero_points], DType::F32)
        })?;
        let (bias, clamp) = (linear.bias.clone().map_or_else(Value::absent, Ok)?, linear.epilogue.clamp);
        let cycles = taps / 2 + if linear.is_integer() { 8 } else { 2 };
        let tasks = self.vector_tasks(y.count(), cycles).min(window.images * window.rows.output);
        if linear.is_integer() {
            let (requantize, scales) = linear.requantize(y)?;
            let kernel = IntegerDepthwise { window, tasks, input: x.byte_input()?, requantize };
            self.push(
                kernel,
                &[x, &by_taps, &bias, &scales, &linear.zero_points.clone().map_or_else(Value::absent, Ok)?],
                &[y],
            )?
            .sums(y, taps);
        } else {
            let kernel = FloatDepthwise { window, tasks, min: clamp.min, max: clamp.max };
            self.push(kernel, &[x, &by_taps, &bias], &[y])?.sums(y, taps);
        }
        Ok(())
    }
}

impl Linear {
    fn is_integer(&self) -> bool {
        self.x.dtype().size() == 1
    }

    /// One, or one for each filter.
    fn weight_zero_points(&self) -> Result<Vec<i32>> {
        let Some(quant) = &self.filters.ty.quant else { return Ok(vec![0]) };
        if quant.axis().is_some_and(|axis| axis != self.channel_axis) {
            decline!("the weights' scales are not along the output's channels");
        }
        Ok(quant.zero_points().to_vec())
    }

    /// The last stage of an integer kernel, and the table that it reads.
    fn requantize(&self, y: &Value) -> Result<(Requantize, Value)> {
        let (Some(quant), true) = (&self.filters.ty.quant, y.is_bytes()) else {
            let output = ByteOutput { zero_point: 0, min: i32::MIN, max: i32::MAX };
            return Ok((Requantize { rescale: Rescale::Sums, output }, Value::absent()?));
        };
        let scales = Scales {
            input: self.x.quant()?.0,
            weights: (0..self.channels).map(|channel| quant.channel(channel).0).collect(),
            rounding: self.rounding,
            single_product: self.single_product,
        };
        scales.requantize(y, self.epilogue.clamp)
    }
}

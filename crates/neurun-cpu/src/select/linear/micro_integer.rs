//! Integer layers with constant filters on microcontrollers, and fully connected ones in parts.

use std::ops::Range;

use neurun_kernels::{
    Activation, Axis, ByteOutput, MicroConv, MicroDepthwise, MicroGemv, MicroOperands,
    MicroRequantize,
};
use nncc_core::op::{MatMul, Rounding};
use nncc_core::{DType, Op};

use super::{Epilogue, Linear};
use crate::select::micro::{MicroScales, Part};
use crate::select::quant::{Scales, bounds, multiplier};
use crate::select::{HostTensor, Result, Selector};

/// Longer rows of a matrix are not staged, which would take four bytes for each element.
const MAX_STAGED_DEPTH: usize = 512;

/// A layer, with all that its kernel needs to know.
struct Layer<'a> {
    linear: &'a Linear,
    input: Activation,
    zero_point: i32,
    /// Each filter's weights in turn, less its zero point.
    weights: Vec<i32>,
    /// What makes each filter's weights fit `i8` again, where they do not.
    zero_points: Vec<i32>,
    biases: Vec<i64>,
    /// Absent if the result is the sums.
    ending: Option<(MicroScales, ByteOutput)>,
}

impl Selector<'_> {
    /// Appends the calls for a layer with a 16-bit operand and returns true, if it has a rule here.
    pub(crate) fn micro_wide(
        &mut self,
        op: &Op,
        inputs: &[HostTensor],
        y: &HostTensor,
    ) -> Result<bool> {
        let (linear, is_depthwise) = match op {
            _ if !self.target().is_microcontroller() => return Ok(false),
            Op::Conv(conv) => {
                let is_depthwise = Self::has_depthwise_shape(&inputs[0], &inputs[1]);
                (
                    Linear::of_conv(conv, inputs, Epilogue::clamp(conv.clamp), is_depthwise)?,
                    is_depthwise,
                )
            }
            Op::MatMul(product) => (self.plain_product(product, inputs)?, false),
            _ => return Ok(false),
        };
        linear.map_or(Ok(false), |linear| {
            self.micro_integer(&linear, is_depthwise, y)
        })
    }

    /// Appends the calls and returns true, if it has a rule here.
    pub(super) fn micro_integer(
        &mut self,
        linear: &Linear,
        is_depthwise: bool,
        y: &HostTensor,
    ) -> Result<bool> {
        let Some(layer) = Layer::of(linear, y) else {
            return Ok(false);
        };
        let Linear { window, groups, .. } = *linear;
        let is_whole = |axis: Axis| {
            (axis.output, axis.kernel, axis.before, axis.dilation) == (1, axis.input, 0, 1)
        };
        let is_long =
            window.rows == Axis::pointwise(window.rows.input) && linear.terms() > MAX_STAGED_DEPTH;
        let is_gemv = groups == 1
            && linear.terms() >= layer.input.step(self.target())
            && is_whole(window.columns)
            && (is_whole(window.rows) || is_long);
        let fits_shorts = layer
            .weights
            .iter()
            .all(|&weight| i16::try_from(weight).is_ok());
        if is_depthwise && fits_shorts && linear.channels >= MicroDepthwise::block(self.target()) {
            self.micro_depthwise(&layer, y)?;
        } else if linear.filters.dtype().size() > 1 {
            return Ok(false);
        } else if is_gemv {
            self.micro_gemv(&layer, &Part::whole(&linear.x), 0..linear.terms(), y)?;
        } else {
            self.micro_conv(&layer, y)?;
        }
        Ok(true)
    }

    /// A fully connected layer, for these bytes of its one row.
    pub(crate) fn product_part(
        &mut self,
        product: &MatMul,
        inputs: &[HostTensor],
        bytes: &Range<usize>,
        y: &HostTensor,
    ) -> Result {
        let x = &inputs[0];
        if !(x.is_bytes() && y.is_bytes()) || x.pixels_and_channels()[0] != 1 {
            decline!("only one row of bytes is taken in parts");
        }
        let part = self.part(x, bytes, y)?;
        let linear = self.plain_product(product, inputs)?;
        let layer = linear.as_ref().and_then(|linear| Layer::of(linear, y));
        match layer.filter(|layer| part.elements.len() >= layer.input.step(self.micro_target())) {
            Some(layer) => self.micro_gemv(&layer, &part, part.elements.clone(), y),
            None => decline!("the layer is not taken in such parts"),
        }
    }

    /// The product with one matrix, for which nothing has to be moved.
    fn plain_product(&mut self, product: &MatMul, inputs: &[HostTensor]) -> Result<Option<Linear>> {
        let is_plain = !product.transpose_a && inputs[1].shape().rank() == 2;
        is_plain
            .then(|| self.as_linear(product, inputs, Epilogue::clamp(product.clamp)))
            .transpose()
    }

    fn micro_gemv(
        &mut self,
        layer: &Layer<'_>,
        part: &Part,
        taps: Range<usize>,
        y: &HostTensor,
    ) -> Result {
        let filters = layer.linear.channels;
        let (requantizer, scales) = self.ending(layer, part.sums.is_none(), y)?;
        let kernel = MicroGemv {
            target: self.micro_target(),
            rows: y.count() / filters,
            depth: taps.len(),
            filters,
            input: layer.input,
            is_asymmetric: !layer.zero_points.is_empty(),
            requantizer,
        };
        let mut packed = Vec::new();
        kernel.layout().pack(
            |n| layer.bias(n, &taps, layer.input.offset()),
            |n, tap| layer.byte(n, taps.start + tap),
            |word| packed.push(word),
        );
        let operands = MicroOperands {
            x: &part.x,
            filters: &HostTensor::table(&packed)?,
            zero_points: &HostTensor::table(&layer.zero_points)?,
            carried: &part.carried,
            scales: &scales,
            y: part.sums.as_ref().unwrap_or(y),
        };
        let mut work = layer.linear.work(y);
        work.macs = (y.count() * taps.len()) as u64;
        self.push(kernel, operands)?.does(work);
        Ok(())
    }

    fn micro_conv(&mut self, layer: &Layer<'_>, y: &HostTensor) -> Result {
        let linear @ &Linear { window, groups, .. } = layer.linear;
        let filters = linear.channels / groups;
        let (requantizer, scales) = self.ending(layer, true, y)?;
        let kernel = MicroConv {
            target: self.target(),
            window,
            groups,
            depth: window.channels / groups,
            filters,
            input: layer.input,
            zero_point: (layer.zero_point - layer.input.offset()) as i16,
            is_asymmetric: !layer.zero_points.is_empty(),
            requantizer,
        };
        let mut packed = Vec::new();
        for first in (0..linear.channels).step_by(filters) {
            kernel.layout().pack(
                |n| layer.bias(first + n, &(0..linear.terms()), layer.input.offset()),
                |n, tap| layer.byte(first + n, tap),
                |word| packed.push(word),
            );
        }
        let operands = MicroOperands {
            x: &linear.x,
            filters: &HostTensor::table(&packed)?,
            zero_points: &HostTensor::table(&layer.zero_points)?,
            carried: HostTensor::absent(),
            scales: &scales,
            y,
        };
        self.push(kernel, operands)?.does(linear.work(y));
        Ok(())
    }

    fn micro_depthwise(&mut self, layer: &Layer<'_>, y: &HostTensor) -> Result {
        let linear = layer.linear;
        let (requantizer, scales) = self.ending(layer, true, y)?;
        let kernel = MicroDepthwise {
            target: self.target(),
            window: linear.window,
            input: layer.input,
            zero_point: layer.zero_point as i16,
            requantizer,
        };
        let mut packed = Vec::new();
        kernel.pack(
            |n| layer.bias(n, &(0..linear.terms()), 0),
            |n, tap| layer.filter(n)[tap] as i16,
            |word| packed.push(word),
        );
        let operands = MicroOperands {
            x: &linear.x,
            filters: &HostTensor::table(&packed)?,
            zero_points: HostTensor::absent(),
            carried: HostTensor::absent(),
            scales: &scales,
            y,
        };
        self.push(kernel, operands)?.does(linear.work(y));
        Ok(())
    }

    fn ending(
        &self,
        layer: &Layer<'_>,
        is_last: bool,
        y: &HostTensor,
    ) -> Result<(MicroRequantize, HostTensor)> {
        match layer.ending.as_ref().filter(|_| is_last) {
            Some((scales, output)) => scales.requantizer(self.micro_target(), y, *output),
            None => Ok((MicroRequantize::SUMS, HostTensor::absent().clone())),
        }
    }
}

impl<'a> Layer<'a> {
    fn of(linear: &'a Linear, y: &HostTensor) -> Option<Self> {
        let Linear {
            x,
            filters,
            channels,
            ..
        } = linear;
        let fused = linear.fused();
        let terms = linear.terms();
        let is_plain =
            linear.zero_points.is_none() && fused.factor.is_none() && fused.addend.is_none();
        (is_plain && filters.count() == channels * terms && terms > 0).then_some(())?;
        let stored = filters.integers().ok()?;
        let points = linear.weight_zero_points().ok()?;
        let point = |n: usize| points[n % points.len()];
        let (filter_step, step) = if linear.by_columns {
            (1, *channels)
        } else {
            (terms, 1)
        };
        let weight = |at: usize| {
            stored[at / terms * filter_step + at % terms * step] as i32 - point(at / terms)
        };
        let weights: Vec<_> = (0..stored.len()).map(weight).collect();
        let offset = filters.activation()?.offset();
        let zero_points = match weights.iter().all(|&weight| i8::try_from(weight).is_ok()) {
            true => Vec::new(),
            false => (0..*channels).map(|n| point(n) - offset).collect(),
        };
        let mut layer = Self {
            linear,
            input: x.activation()?,
            zero_point: x.zero_point().ok()?,
            weights,
            zero_points,
            biases: linear
                .bias
                .as_ref()
                .map_or(Some(vec![0; *channels]), |bias| bias.integers().ok())?,
            ending: None,
        };
        (layer.biases.len() == *channels).then_some(())?;
        if y.dtype() != DType::I32 {
            let [min, max] = bounds(y, fused.clamp).ok()?;
            let output = ByteOutput {
                zero_point: y.quant().ok()?.1,
                min,
                max,
            };
            layer.ending = Some((layer.scales(y)?, output));
        }
        Some(layer)
    }

    fn scales(&self, y: &HostTensor) -> Option<MicroScales> {
        let Linear {
            x,
            filters,
            bias,
            channels,
            rounding,
            ..
        } = self.linear;
        let quant = filters.ty.quant.as_ref()?;
        let scales = Scales {
            input: x.quant().ok()?.0,
            weights: (0..*channels).map(|n| quant.channel(n).0).collect(),
            rounding: *rounding,
        };
        let factors: Vec<_> = scales.factors(y.quant().ok()?.0).collect();
        let multipliers: Vec<_> = factors
            .iter()
            .map(|&factor| multiplier(factor).ok())
            .collect::<Option<_>>()?;
        // The bias tells how wide LiteRT's sums are.
        let wraps = x.is_bytes() || bias.as_ref().is_some_and(|bias| bias.dtype() == DType::I32);
        let is_narrow = x.is_bytes() && y.is_bytes();
        match rounding {
            Rounding::FixedPoint if wraps => Some(MicroScales::FixedPoint(multipliers)),
            _ if !is_narrow && !self.sums_fit() => None,
            Rounding::FixedPoint => MicroScales::short(&multipliers),
            Rounding::HalfAway => Some(MicroScales::HalfAway(factors)),
            Rounding::HalfEven => Some(MicroScales::HalfEven(
                factors.iter().map(|&factor| factor as f32).collect(),
            )),
        }
    }

    /// Whether no input takes a sum past 32 bits.
    fn sums_fit(&self) -> bool {
        let greatest_step: u64 = if self.input == Activation::I16 {
            1 << 15
        } else {
            255
        };
        self.biases.iter().enumerate().all(|(n, bias)| {
            let weight: u64 = self
                .filter(n)
                .iter()
                .map(|weight| u64::from(weight.unsigned_abs()))
                .sum();
            bias.unsigned_abs()
                .saturating_add(weight.saturating_mul(greatest_step))
                < 1 << 31
        })
    }

    fn filter(&self, n: usize) -> &[i32] {
        let terms = self.linear.terms();
        &self.weights[n * terms..][..terms]
    }

    fn byte(&self, n: usize, tap: usize) -> i8 {
        (self.filter(n)[tap] + self.zero_points.get(n).unwrap_or(&0)) as i8
    }

    /// What a sum over these taps starts from, if the kernel takes `offset` off each activation.
    fn bias(&self, n: usize, taps: &Range<usize>, offset: i32) -> i32 {
        let own = if taps.start == 0 {
            self.biases[n] as i32
        } else {
            0
        };
        let weights = self.filter(n)[taps.clone()].iter();
        weights.fold(own, |bias, weight| {
            bias.wrapping_sub(weight.wrapping_mul(self.zero_point - offset))
        })
    }
}

//! Convolutions and matrix products.

use nncc_core::op::{Conv, ConvTranspose, MatMul, Rounding};
use nncc_core::{Op, Quant, Shape, View};

use super::call::{check_padding, shape_of};
use super::{Call, Expr};
use crate::error::{Result, ensure};
use crate::operand::Code;

/// How far, relatively, Android lets the scale of a bias be from that of the products.
const BIAS_SCALE_TOLERANCE: f32 = 1e-6;

pub(super) fn conv(call: &Call) -> Result {
    let (conv, _) = options(call, 3, 0)?;
    ensure!(
        groups(call, &conv)? == 1,
        "the filter's depth is not the input's"
    );
    check_window(call, &conv)?;
    call.finish(Op::Conv(conv), &operands(call, 0)?)
}

pub(super) fn grouped(call: &Call) -> Result {
    let (conv, n) = options(call, 3, 1)?;
    ensure!(
        groups(call, &conv)? == call.at_least(n, 1)?,
        "the filter's depth does not suit the groups"
    );
    check_window(call, &conv)?;
    call.finish(Op::Conv(conv), &operands(call, 0)?)
}

pub(super) fn depthwise(call: &Call) -> Result {
    let (conv, n) = options(call, 3, 1)?;
    check_window(call, &conv)?;
    let [x, filter, bias] = operands(call, 3)?;
    let channels = call.ranked::<4>(0)?.1[conv.layout.channel_axis(4)];
    let lengths = call.ranked::<4>(1)?.1;
    let fits = lengths[0] == 1 && lengths[3] == channels.saturating_mul(call.at_least(n, 1)?);
    ensure!(
        fits,
        "the filter {lengths:?} does not suit {channels} channels and the multiplier"
    );
    call.finish(Op::Conv(conv), &[x, channels_to_front(filter)?, bias])
}

/// A depthwise filter with its last axis first. A constant stays one, so that it is still packed
/// ahead.
fn channels_to_front(filter: Expr<'_>) -> Result<Expr<'_>> {
    let view = View::dense(&shape_of(filter)).permuted(&[3, 1, 2, 0]);
    let mut element = filter.element();
    element.quant = element.quant.map(|quant| quant.along(0));
    let Some(value) = filter.literal() else {
        return Ok(filter.apply_as(Op::View(view), &[], element));
    };
    Ok(filter
        .composer
        .constant(value.picked(&view, element.shaped(Shape::new(view.dims.clone())?))))
}

/// With implicit padding, the output's shape comes first.
pub(super) fn transpose_conv(call: &Call) -> Result {
    let (conv, _) = options(call, 3 + call.operation.form, 0)?;
    let mut inputs = operands(call, 0)?.to_vec();
    ensure!(
        groups(call, &conv)? == 1,
        "the filter's depth is not the input's"
    );
    if call.operation.form == 1 {
        let lengths = call.integers(3)?;
        ensure!(
            lengths.len() == 4,
            "{lengths:?} is not the shape of an image"
        );
        inputs.push(call.composer.vector(&lengths[conv.layout.spatial_axes(4)]));
    }
    call.finish(
        Op::ConvTranspose(ConvTranspose {
            conv,
            extra: Vec::new(),
        }),
        &inputs,
    )
}

/// The input is cut into rows as long as those of the weights. Android rounds the sums twice, as a
/// convolution's.
pub(super) fn fully_connected(call: &Call) -> Result {
    let [x, weights, bias] = operands(call, 0)?;
    let (_, [_, depth]) = call.ranked(1)?;
    let shape = shape_of(x);
    ensure!(
        shape.rank() >= 2,
        "the input must have at least 2 axes, but is {shape}"
    );
    let x = x.reshape(&[shape.count() / depth.max(1), depth][..]);
    let product = MatMul {
        transpose_a: false,
        transpose_b: true,
        clamp: call.clamp(3)?,
        rounding: Rounding::FixedPoint,
    };
    call.finish(Op::MatMul(product), &[x, weights, bias])
}

pub(super) fn batch_matmul(call: &Call) -> Result {
    let product = MatMul {
        transpose_a: call.flag(2)?,
        transpose_b: call.flag(3)?,
        ..MatMul::default()
    };
    call.finish(Op::MatMul(product), &[call.input(0)?, call.input(1)?])
}

/// Reads the window at `start`, skips the operator's `own` scalars, and reads the rest. Also tells
/// where those are.
fn options(call: &Call, start: usize, own: usize) -> Result<(Conv, usize)> {
    let (mut window, n) = call.window(start)?;
    if call.optional(n + own + 2)?.is_some() {
        window.dilations = call.extent(n + own + 2)?;
    }
    Ok((
        Conv {
            window,
            clamp: call.clamp(n + own)?,
            layout: call.layout(n + own + 1)?,
            ..Conv::default()
        },
        n,
    ))
}

fn groups(call: &Call, conv: &Conv) -> Result<usize> {
    Ok(call.ranked::<4>(0)?.1[conv.layout.channel_axis(4)] / call.ranked::<4>(1)?.1[3].max(1))
}

fn check_window(call: &Call, conv: &Conv) -> Result {
    let (_, [_, height, width, _]) = call.ranked(1)?;
    check_padding(&conv.window, &[height, width])
}

/// The input, the weights and the bias. The weights have their output channels along
/// `channel_axis`.
fn operands<'a>(call: &Call<'a>, channel_axis: usize) -> Result<[Expr<'a>; 3]> {
    let [x, weights, bias] = [0, 1, 2].map(|n| call.declared(n));
    let is_quantised = x.element.quant.is_some();
    if is_quantised && weights.code == Code::Quant8PerChannel {
        let axis = weights.element.quant.as_ref().and_then(Quant::axis);
        ensure!(
            axis.is_none_or(|axis| axis == channel_axis),
            "the scales must run along axis {channel_axis}"
        );
    } else {
        ensure!(
            weights.code == x.code,
            "the weights must be {:?}, as the input is",
            x.code
        );
        let product = x.scale * weights.scale;
        let fits = (product - bias.scale).abs() <= BIAS_SCALE_TOLERANCE * product.min(bias.scale);
        ensure!(
            fits,
            "the bias must have the scale {product}, not {}",
            bias.scale
        );
    }
    let bias_code = if is_quantised {
        Code::TensorInt32
    } else {
        x.code
    };
    ensure!(bias.code == bias_code, "the bias must be {bias_code:?}");
    let (bias, [_]) = call.ranked(2)?;
    Ok([call.input(0)?, call.input(1)?, bias])
}

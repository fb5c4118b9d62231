//! Convolutions and matrix products.

use neurun_core::OperandId;
use nncc_core::op::{Conv, ConvTranspose, MatMul, Rounding};
use nncc_core::{Op, Quant};

use super::Node;
use super::node::check_padding;
use crate::error::{Result, ensure};
use crate::operand::Code;

/// How far, relatively, Android lets the scale of a bias be from that of the products.
const BIAS_SCALE_TOLERANCE: f32 = 1e-6;

pub(super) fn conv(node: &Node) -> Result {
    let (conv, _) = options(node, 3, 0)?;
    ensure!(groups(node, &conv)? == 1, "the filter's depth is not the input's");
    check_window(node, &conv)?;
    node.finish(Op::Conv(conv), &operands(node, 0)?)
}

pub(super) fn grouped(node: &Node) -> Result {
    let (conv, n) = options(node, 3, 1)?;
    ensure!(groups(node, &conv)? == node.at_least(n, 1)?, "the filter's depth does not suit the groups");
    check_window(node, &conv)?;
    node.finish(Op::Conv(conv), &operands(node, 0)?)
}

pub(super) fn depthwise(node: &Node) -> Result {
    let (conv, n) = options(node, 3, 1)?;
    check_window(node, &conv)?;
    let [x, filter, bias] = operands(node, 3)?;
    let (channels, lengths) = (node.ranked::<4>(0)?.1[conv.layout.channel_axis(4)], node.ranked::<4>(1)?.1);
    let fits = lengths[0] == 1 && lengths[3] == channels.saturating_mul(node.at_least(n, 1)?);
    ensure!(fits, "the filter {lengths:?} does not suit {channels} channels and the multiplier");
    node.finish(Op::Conv(conv), &[x, node.transpose(filter, &[3, 1, 2, 0])?, bias])
}

/// With implicit padding, the output's shape comes first.
pub(super) fn transpose_conv(node: &Node) -> Result {
    let (conv, _) = options(node, 3 + node.operation.form, 0)?;
    let mut inputs = operands(node, 0)?.to_vec();
    ensure!(groups(node, &conv)? == 1, "the filter's depth is not the input's");
    if node.operation.form == 1 {
        let lengths = node.integers(3)?;
        ensure!(lengths.len() == 4, "{lengths:?} is not the shape of an image");
        inputs.push(node.vector(&lengths[conv.layout.spatial_axes(4)])?);
    }
    node.finish(Op::ConvTranspose(ConvTranspose { conv, extra: Vec::new() }), &inputs)
}

/// The input is cut into rows as long as those of the weights. Android rounds the sums twice, as a convolution's.
pub(super) fn fully_connected(node: &Node) -> Result {
    let [x, weights, bias] = operands(node, 0)?;
    let (_, [_, depth]) = node.ranked(1)?;
    let shape = node.shape(x)?;
    ensure!(shape.rank() >= 2, "the input must have at least 2 axes, but is {shape}");
    let x = node.reshape(x, &[shape.count() / depth.max(1), depth])?;
    let product = MatMul {
        transpose_a: false,
        transpose_b: true,
        clamp: node.clamp(3)?,
        rounding: Rounding::FixedPoint,
    };
    node.finish(Op::MatMul(product), &[x, weights, bias])
}

pub(super) fn batch_matmul(node: &Node) -> Result {
    let product = MatMul { transpose_a: node.flag(2)?, transpose_b: node.flag(3)?, ..MatMul::default() };
    node.finish(Op::MatMul(product), &[node.input(0)?, node.input(1)?])
}

/// Reads the window at `start`, skips the operator's `own` scalars, and reads the rest. Also tells where those are.
fn options(node: &Node, start: usize, own: usize) -> Result<(Conv, usize)> {
    let (mut window, n) = node.window(start)?;
    if node.optional(n + own + 2)?.is_some() {
        window.dilations = node.extent(n + own + 2)?;
    }
    Ok((
        Conv { window, clamp: node.clamp(n + own)?, layout: node.layout(n + own + 1)?, ..Conv::default() },
        n,
    ))
}

fn groups(node: &Node, conv: &Conv) -> Result<usize> {
    Ok(node.ranked::<4>(0)?.1[conv.layout.channel_axis(4)] / node.ranked::<4>(1)?.1[3].max(1))
}

fn check_window(node: &Node, conv: &Conv) -> Result {
    let (_, [_, height, width, _]) = node.ranked(1)?;
    check_padding(&conv.window, &[height, width])
}

/// The input, the weights and the bias. The weights have their output channels along `channel_axis`.
fn operands(node: &Node, channel_axis: usize) -> Result<[OperandId; 3]> {
    let [x, weights, bias] = [0, 1, 2].map(|n| node.declared(n));
    let is_quantised = x.element.quant.is_some();
    if is_quantised && weights.code == Code::Quant8PerChannel {
        let axis = weights.element.quant.as_ref().and_then(Quant::axis);
        ensure!(
            axis.is_none_or(|axis| axis == channel_axis),
            "the scales must run along axis {channel_axis}"
        );
    } else {
        ensure!(weights.code == x.code, "the weights must be {:?}, as the input is", x.code);
        let product = x.scale * weights.scale;
        let fits = (product - bias.scale).abs() <= BIAS_SCALE_TOLERANCE * product.min(bias.scale);
        ensure!(fits, "the bias must have the scale {product}, not {}", bias.scale);
    }
    let bias_code = if is_quantised { Code::TensorInt32 } else { x.code };
    ensure!(bias.code == bias_code, "the bias must be {bias_code:?}");
    let (bias, [_]) = node.ranked(2)?;
    Ok([node.input(0)?, node.input(1)?, bias])
}

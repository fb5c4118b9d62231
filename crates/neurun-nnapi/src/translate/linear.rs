//! Convolutions and matrix products.

use neurun_core::OperandId;
use nncc_core::op::{Conv, ConvTranspose, MatMul, Rounding};
use nncc_core::{Op, Quant};

use super::Node;
use crate::error::{Result, ensure};

pub(super) fn conv(node: &Node) -> Result {
    let (conv, _) = options(node, 3, 0)?;
    ensure!(groups(node, &conv)? == 1, "the filter's depth is not the input's");
    node.finish(Op::Conv(conv), &operands(node)?)
}

pub(super) fn grouped(node: &Node) -> Result {
    let (conv, n) = options(node, 3, 1)?;
    ensure!(groups(node, &conv)? == node.at_least(n, 1)?, "the filter's depth does not suit the groups");
    node.finish(Op::Conv(conv), &operands(node)?)
}

pub(super) fn depthwise(node: &Node) -> Result {
    let ((conv, n), [x, filter, bias]) = (options(node, 3, 1)?, operands(node)?);
    let (channels, lengths) = (node.ranked::<4>(0)?.1[conv.layout.channel_axis(4)], node.ranked::<4>(1)?.1);
    let fits = lengths[0] == 1 && lengths[3] == channels.saturating_mul(node.at_least(n, 1)?);
    ensure!(fits, "the filter {lengths:?} does not suit {channels} channels and the multiplier");
    node.finish(Op::Conv(conv), &[x, node.transpose(filter, &[3, 1, 2, 0])?, bias])
}

/// With implicit padding, the output's shape comes first.
pub(super) fn transpose_conv(node: &Node) -> Result {
    let ((conv, _), mut inputs) = (options(node, 3 + node.operation.form, 0)?, operands(node)?.to_vec());
    ensure!(groups(node, &conv)? == 1, "the filter's depth is not the input's");
    if node.operation.form == 1 {
        let lengths = node.integers(3)?;
        ensure!(lengths.len() == 4, "{lengths:?} is not the shape of an image");
        inputs.push(node.vector(&lengths[conv.layout.spatial_axes(4)])?);
    }
    node.finish(Op::ConvTranspose(ConvTranspose { conv, extra: Vec::new() }), &inputs)
}

/// The input is cut into rows as long as those of the weights.
pub(super) fn fully_connected(node: &Node) -> Result {
    let ([x, weights, bias], [_, depth]) = (operands(node)?, node.ranked(1)?.1);
    let x = node.reshape(x, &[node.shape(x)?.count() / depth.max(1), depth])?;
    let product =
        MatMul { transpose_a: false, transpose_b: true, clamp: node.clamp(3)?, rounding: Rounding::HalfAway };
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

/// The input, the weights and the bias.
fn operands(node: &Node) -> Result<[OperandId; 3]> {
    // Kernels take a bias to be in units of the product, so any other would give a wrong answer.
    if let (Some((scale, _)), true) =
        (node.output().quant.as_ref().and_then(Quant::uniform), node.declared(1).scale > 0.0)
    {
        let (product, bias) = (node.declared(0).scale * node.declared(1).scale, node.declared(2).scale);
        ensure!((product - bias).abs() <= 0.02 * scale, "the bias must have the scale {product}, not {bias}");
    }
    Ok([node.input(0)?, node.input(1)?, node.input(2)?])
}

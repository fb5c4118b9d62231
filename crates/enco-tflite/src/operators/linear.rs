//! Convolutions and matrix products.

use coco_ir::{Generic, Nhwc, ObjectId};
use nncc_core::op::{Conv, MatMul, Reshape, Rounding};
use nncc_core::{DType, Op, Quant};

use crate::error::{Result, ensure, unsupported};
use crate::node::{Node, describe};
use crate::options::window;
use crate::schema::{BatchMatMulOptionsRef, ConvOptionsRef, DepthwiseOptionsRef, FullyConnectedOptionsRef};

pub(super) fn conv(node: &mut Node) -> Result<()> {
    let options: ConvOptionsRef = node.options()?;
    let strides = [options.stride_height()?, options.stride_width()?];
    let window =
        window(options.padding()?, strides, [options.dilation_height()?, options.dilation_width()?])?;
    let mut inputs = operands(node, Some(0))?;
    inputs[1] = node.builder.filter(inputs[1], Nhwc);
    node.finish_fused(Op::Conv(Conv { window, ..Conv::default() }), &inputs, options.activation()?)
}

/// The depth multiplier follows from the shapes. As in LiteRT the option is ignored, since converters have
/// written wrong ones.
pub(super) fn depthwise(node: &mut Node) -> Result<()> {
    let options: DepthwiseOptionsRef = node.options()?;
    let strides = [options.stride_height()?, options.stride_width()?];
    let window =
        window(options.padding()?, strides, [options.dilation_height()?, options.dilation_width()?])?;
    let mut inputs = operands(node, Some(3))?;
    if let Some(shape) = node.builder.shape(inputs[1]) {
        ensure!(
            matches!(shape[..], [1, _, _, _]),
            "expected a filter of [1, rows, columns, channels], found {shape}"
        );
    }
    inputs[1] = node.builder.filter(inputs[1], Generic::DEPTHWISE);
    node.finish_fused(Op::Conv(Conv { window, ..Conv::default() }), &inputs, options.activation()?)
}

/// Unless told to keep its axes, this cuts the input into rows as long as those of the weights.
pub(super) fn fully_connected(node: &mut Node) -> Result<()> {
    let options: FullyConnectedOptionsRef = node.options()?;
    if options.weights_format()? != 0 {
        unsupported!("shuffled weights");
    }
    let mut inputs = operands(node, Some(0))?;
    let weights = node.builder.shape(inputs[1]);
    if let Some(shape) = weights {
        ensure!(shape.rank() == 2, "expected weights of [units, depth], found {shape}");
    }
    if !options.keep_dims()? {
        let Some(depth) = weights.map(|shape| shape[1]) else { unsupported!("weights of an open shape") };
        if !node.builder.shape(inputs[0]).is_some_and(|shape| shape.rank() == 2 && shape[1] == depth) {
            let shape = node.integers("shape", &[-1, depth as i32])?;
            inputs[0] =
                node.step("rows", Op::Reshape(Reshape::To), &[inputs[0], shape], node.element(inputs[0]))?;
        }
    }
    let product = MatMul { transpose_b: true, rounding: Rounding::HalfAway, ..MatMul::default() };
    node.finish_fused(Op::MatMul(product), &inputs, options.activation()?)
}

pub(super) fn batch_matmul(node: &mut Node) -> Result<()> {
    let options: BatchMatMulOptionsRef = node.options()?;
    let (transpose_a, transpose_b) = (options.transpose_a()?, options.transpose_b()?);
    let inputs = operands(node, None)?;
    node.finish(Op::MatMul(MatMul { transpose_a, transpose_b, ..MatMul::default() }), &inputs)
}

/// The input, the weights and the bias if there is one. The weights may have a scale for each index of
/// `channel_axis`.
fn operands(node: &mut Node, channel_axis: Option<usize>) -> Result<Vec<ObjectId>> {
    let (x, weights, bias) = (node.input_like_output(0)?, node.input(1)?, node.optional_input(2)?);
    let (input, factor) = (node.element(x), node.element(weights));
    let is_quantised = input.quant.is_some() && factor.quant.is_some();
    let sum = match (input.dtype, factor.dtype) {
        (DType::F32, DType::F32) => DType::F32,
        (DType::I8, DType::I8) | (DType::U8, DType::U8) if is_quantised => DType::I32,
        (DType::F32, DType::I8 | DType::U8) => unsupported!("hybrid operators (float input, 8-bit weights)"),
        _ => unsupported!("{} inputs with {} weights", describe(&input), describe(&factor)),
    };
    if let Some(axis) = factor.quant.as_ref().and_then(Quant::axis).filter(|&axis| Some(axis) != channel_axis)
    {
        unsupported!("weights with scales along axis {axis}");
    }
    if let Some(bias) = bias.map(|bias| node.element(bias).dtype) {
        ensure!(bias == sum, "expected a bias of {sum}, found {bias}");
    }
    Ok([x, weights].into_iter().chain(bias).collect())
}

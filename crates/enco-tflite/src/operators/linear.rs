//! Convolutions and matrix products.

use coco_ir::{Generic, Nhwc, ObjectId};
use nncc_core::op::{BinaryKind, Conv, ConvTranspose, MatMul, Reshape, Rounding};
use nncc_core::{DType, Op, Quant};

use super::hybrid::{self, Weights};
use crate::error::{Result, ensure, unsupported};
use crate::integer::Int;
use crate::node::{Node, describe};
use crate::options::{Conv3dOptions, ConvSumOptions, TransposeConvSumOptions, window};
use crate::schema::{
    BatchMatMulOptionsRef, ConvOptionsRef, DepthwiseOptionsRef, FullyConnectedOptionsRef,
    TransposeConvOptionsRef,
};
use crate::tensor;

pub(super) fn conv(node: &Node) -> Result<()> {
    let options: ConvOptionsRef = node.options()?;
    let strides = [options.stride_height()?, options.stride_width()?];
    let window =
        window(options.padding()?, strides, [options.dilation_height()?, options.dilation_width()?])?;
    let (op, mut inputs) =
        (Op::Conv(Conv { window, ..Conv::default() }), operands(node, [0, 1, 2], Some(0))?);
    if hybrid::applies(node, &inputs) {
        // LiteRT has a symmetric kernel only for one scale and one group.
        let scales = node.element(inputs[1]).quant.map_or(Vec::new(), |quant| quant.scales().to_vec());
        let is_grouped = node.dims(0)?.last() != node.dims(1)?.last();
        let asymmetric = is_grouped || scales.iter().any(|&scale| scale != scales[0]);
        let y = Weights::of(node, inputs[1])?.apply(node, op, inputs[0], asymmetric)?;
        return finish_hybrid(node, y, &inputs, options.activation()?);
    }
    add_bias_for_sums(node, &mut inputs, node.options::<ConvSumOptions>()?.sum_type()?)?;
    inputs[1] = node.builder().filter(inputs[1], Nhwc);
    node.finish_fused(op, &inputs, options.activation()?)
}

/// The depth multiplier follows from the shapes. As in LiteRT the option is ignored, since converters have
/// written wrong ones.
pub(super) fn depthwise(node: &Node) -> Result<()> {
    let options: DepthwiseOptionsRef = node.options()?;
    let strides = [options.stride_height()?, options.stride_width()?];
    let window =
        window(options.padding()?, strides, [options.dilation_height()?, options.dilation_width()?])?;
    let (op, mut inputs) =
        (Op::Conv(Conv { window, ..Conv::default() }), operands(node, [0, 1, 2], Some(3))?);
    if let Some(shape) = node.shape(inputs[1]) {
        ensure!(
            matches!(shape[..], [1, _, _, _]),
            "expected a filter of [1, rows, columns, channels], found {shape}"
        );
    }
    if hybrid::applies(node, &inputs) {
        let mut weights = Weights::of(node, inputs[1])?;
        weights.stored = node.builder().filter(weights.stored, Generic::DEPTHWISE);
        return finish_hybrid(
            node,
            weights.apply(node, op, inputs[0], true)?,
            &inputs,
            options.activation()?,
        );
    }
    inputs[1] = node.builder().filter(inputs[1], Generic::DEPTHWISE);
    node.finish_fused(op, &inputs, options.activation()?)
}

/// The filter is `[depth, height, width, input channels, output channels]`.
pub(super) fn conv_3d(node: &Node) -> Result<()> {
    let options: Conv3dOptions = node.options()?;
    let strides = [options.stride_depth()?, options.stride_height()?, options.stride_width()?];
    let dilations = [options.dilation_depth()?, options.dilation_height()?, options.dilation_width()?];
    let conv = Conv { window: window(options.padding()?, strides, dilations)?, ..Conv::default() };
    let mut inputs = operands(node, [0, 1, 2], None)?;
    inputs[1] = node.transpose(inputs[1], &[4, 0, 1, 2, 3])?;
    node.finish_fused(Op::Conv(conv), &inputs, options.activation()?)
}

/// The first input is the output's shape.
pub(super) fn transpose_conv(node: &Node) -> Result<()> {
    let options: TransposeConvOptionsRef = node.options()?;
    let window = window(options.padding()?, [options.stride_height()?, options.stride_width()?], [1, 1])?;
    let mut inputs = operands(node, [2, 1, 3], Some(0))?;
    if hybrid::applies(node, &inputs) {
        [inputs[0], inputs[1]] = [hybrid::rounded(node, inputs[0])?, node.real(inputs[1])?];
    }
    // TensorFlow Lite Micro always sums in 64 bits here.
    if !node.follows_micro() {
        add_bias_for_sums(node, &mut inputs, node.options::<TransposeConvSumOptions>()?.sum_type()?)?;
    }
    if inputs.len() == 2 {
        inputs.push(match node.element(inputs[0]).dtype {
            DType::F32 => node.constants::<f32>(&[])?,
            DType::I16 => node.constants::<i64>(&[])?,
            _ => node.constants::<i32>(&[])?,
        });
    }
    let lengths = node.input(0)?;
    inputs.push(match node.value(lengths) {
        Some(_) => node.vector(node.integers(0)?.get(1..3).unwrap_or_default())?,
        None => node.slice(lengths, 0, 1, 3)?,
    });
    let conv = ConvTranspose { conv: Conv { window, ..Conv::default() }, extra: Vec::new() };
    node.finish_fused(Op::ConvTranspose(conv), &inputs, options.activation()?)
}

/// Its options are a C struct of the padding, which counts from 1, and the strides across and down.
pub(super) fn mediapipe_transpose_conv(node: &Node) -> Result<()> {
    let (&[padding, across, down, ..], _) = node.custom_options()?.as_chunks() else {
        unsupported!("options of under 12 bytes")
    };
    let padding = i8::try_from(i32::from_le_bytes(padding).saturating_sub(1)).unwrap_or(i8::MAX);
    let window = window(padding, [down, across].map(i32::from_le_bytes), [1, 1])?;
    let conv = ConvTranspose { conv: Conv { window, ..Conv::default() }, extra: Vec::new() };
    node.finish(Op::ConvTranspose(conv), &operands(node, [0, 1, 2], Some(0))?)
}

/// Unless told to keep its axes, this cuts the input into rows as long as those of the weights.
pub(super) fn fully_connected(node: &Node) -> Result<()> {
    let options: FullyConnectedOptionsRef = node.options()?;
    if options.weights_format()? != 0 {
        unsupported!("shuffled weights");
    }
    if !options.quant_spec()?.is_empty() {
        unsupported!("layers with a quant_spec");
    }
    let mut inputs = operands(node, [0, 1, 2], Some(0))?;
    add_bias_for_sums(node, &mut inputs, options.sum_type()?)?;
    if let Some(shape) = node.shape(inputs[1]) {
        ensure!(shape.rank() == 2, "expected weights of [units, depth], found {shape}");
    }
    if !options.keep_dims()? {
        let depth = node.length(inputs[1], 1)?;
        if !node
            .shape(inputs[0])
            .is_some_and(|shape| shape.rank() == 2 && depth == Int::Known(shape[1] as i64))
        {
            inputs[0] =
                node.apply(Op::Reshape(Reshape::To), &[inputs[0], node.vector(&[Int::Known(-1), depth])?])?;
        }
    }
    let rounding = if node.follows_micro() { Rounding::FixedPoint } else { Rounding::HalfAway };
    let op = Op::MatMul(MatMul { transpose_b: true, rounding, ..MatMul::default() });
    if hybrid::applies(node, &inputs) {
        let y = Weights::of(node, inputs[1])?.apply(node, op, inputs[0], options.asymmetric_inputs()?)?;
        return finish_hybrid(node, y, &inputs, options.activation()?);
    }
    node.finish_fused(op, &inputs, options.activation()?)
}

pub(super) fn batch_matmul(node: &Node) -> Result<()> {
    let options: BatchMatMulOptionsRef = node.options()?;
    let (transpose_a, transpose_b) = (options.transpose_a()?, options.transpose_b()?);
    let (mut inputs, product) =
        (operands(node, [0, 1, 2], None)?, MatMul { transpose_b, ..MatMul::default() });
    if !hybrid::applies(node, &inputs) {
        return node.finish(Op::MatMul(MatMul { transpose_a, ..product }), &inputs);
    }
    if transpose_a {
        let rank = node.rank(0)? as i64;
        inputs[0] = node.transpose(inputs[0], &(0..rank - 2).chain([-1, -2]).collect::<Vec<_>>())?;
    }
    if options.asymmetric_inputs()? && node.rank(1)? > 2 {
        let rows =
            hybrid::rounded(node, node.reshape(inputs[0], &[Int::Known(-1), node.length(inputs[0], -1)?])?)?;
        return node
            .finish(Op::MatMul(product), &[node.reshape_like(rows, inputs[0])?, node.real(inputs[1])?]);
    }
    let weights = Weights::of(node, inputs[1])?;
    node.give(0, weights.apply(node, Op::MatMul(product), inputs[0], options.asymmetric_inputs()?)?)
}

/// The products of 16-bit inputs are rounded by one rule if they are summed in 32 bits, and by another in 64. The
/// type of the bias says which, so a layer that has none and asks for 32 bits gets one of zeros.
fn add_bias_for_sums(node: &Node, inputs: &mut Vec<ObjectId>, sum_type: i8) -> Result<()> {
    let is_wide_without_bias = inputs.len() == 2 && node.element(inputs[0]).dtype == DType::I16;
    if is_wide_without_bias && tensor::dtype(sum_type)? == DType::I32 {
        let channels = node.vector(&[node.length(inputs[1], 0)?])?;
        inputs.push(node.apply(Op::Broadcast, &[node.constant(0i32)?, channels])?);
    }
    Ok(())
}

fn finish_hybrid(node: &Node, product: ObjectId, inputs: &[ObjectId], activation: i8) -> Result<()> {
    let bias = match (inputs.get(2), activation) {
        (Some(&bias), _) => node.reshape(bias, &[node.length(product, -1)?])?,
        (None, 0) => return node.give(0, product),
        (None, _) => node.constant(0f32)?,
    };
    node.finish_fused(Op::Binary(BinaryKind::Add.into()), &[product, bias], activation)
}

/// The input, the weights and the bias if there is one, from these positions. The weights may have a scale for
/// each index of `channel_axis`.
fn operands(
    node: &Node,
    [x, weights, bias]: [usize; 3],
    channel_axis: Option<usize>,
) -> Result<Vec<ObjectId>> {
    // 8-bit products may be kept in 16 bits.
    let x =
        if node.output_element()?.dtype == DType::I16 { node.input(x)? } else { node.input_like_output(x)? };
    let (weights, bias) = (node.input(weights)?, node.optional_input(bias)?);
    let (input, factor) = (node.element(x), node.element(weights));
    let is_quantised = input.quant.is_some() && factor.quant.is_some();
    let sums: &[_] = match (input.dtype, factor.dtype) {
        (DType::F32, DType::F32) => &[DType::F32],
        (DType::F32, DType::I8 | DType::U8) if factor.quant.is_some() => &[DType::F32],
        (DType::I8, DType::I8) | (DType::U8, DType::U8) if is_quantised => &[DType::I32],
        (DType::I16, DType::I8 | DType::I16) if is_quantised => &[DType::I64, DType::I32],
        _ => unsupported!("{} inputs with {} weights", describe(&input), describe(&factor)),
    };
    if let Some(axis) = factor.quant.as_ref().and_then(Quant::axis).filter(|&axis| Some(axis) != channel_axis)
    {
        unsupported!("weights with scales along axis {axis}");
    }
    if let Some(bias) = bias.map(|bias| node.element(bias).dtype) {
        ensure!(sums.contains(&bias), "expected a bias of {}, found {bias}", sums[0]);
    }
    Ok([x, weights].into_iter().chain(bias).collect())
}

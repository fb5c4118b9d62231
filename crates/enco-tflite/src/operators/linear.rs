//! Convolutions and matrix products.

use coco_ir::{Generic, KernelLayout, Nhwc};
use nncc_compose::{ensure, unsupported};
use nncc_core::op::{BinaryKind, Conv, ConvTranspose, MatMul, Rounding};
use nncc_core::{DType, Op, Quant, Shape};

use super::hybrid::{self, Weights};
use crate::blockwise;
use crate::error::Result;
use crate::importer::Expr;
use crate::operator::{Operator, describe};
use crate::options::{NO_ACTIVATION, window};
use crate::schema::{
    BatchMatMulOptionsRef, Conv3dOptionsRef, ConvOptionsRef, DepthwiseOptionsRef,
    FullyConnectedOptionsRef, TransposeConvOptionsRef,
};
use crate::tensor;

pub(super) fn conv(operator: &Operator<'_>) -> Result<()> {
    let options: ConvOptionsRef = operator.options()?;
    let strides = [options.stride_height()?, options.stride_width()?];
    let window = window(
        options.padding()?,
        strides,
        [options.dilation_height()?, options.dilation_width()?],
    )?;
    let op = Op::Conv(Conv {
        window,
        ..Conv::default()
    });
    let mut inputs = operands(operator, [0, 1, 2], Some(0))?;
    if hybrid::applies(&inputs) {
        // LiteRT has a symmetric kernel only for one scale and one group.
        let scales = inputs[1]
            .element()
            .quant
            .map_or(Vec::new(), |quant| quant.scales().to_vec());
        let is_grouped = operator.dims(0)?.last() != operator.dims(1)?.last();
        let asymmetric = is_grouped || scales.iter().any(|&scale| scale != scales[0]);
        let y = Weights::of(inputs[1])?.apply(op, inputs[0], asymmetric);
        return finish_hybrid(operator, y, &inputs, options.activation()?);
    }
    add_bias_for_sums(&mut inputs, options.sum_type()?)?;
    inputs[1] = labelled(inputs[1], Nhwc);
    operator.finish_fused(op, &inputs, options.activation()?)
}

/// The depth multiplier follows from the shapes. As in LiteRT the option is ignored, since
/// converters have written wrong ones.
pub(super) fn depthwise(operator: &Operator<'_>) -> Result<()> {
    let options: DepthwiseOptionsRef = operator.options()?;
    let strides = [options.stride_height()?, options.stride_width()?];
    let window = window(
        options.padding()?,
        strides,
        [options.dilation_height()?, options.dilation_width()?],
    )?;
    let op = Op::Conv(Conv {
        window,
        ..Conv::default()
    });
    let mut inputs = operands(operator, [0, 1, 2], Some(3))?;
    if let Some(shape) = inputs[1].fixed_shape() {
        ensure!(
            matches!(shape[..], [1, _, _, _]),
            "expected a filter of [1, rows, columns, channels], found {shape}"
        );
    }
    if hybrid::applies(&inputs) {
        let mut weights = Weights::of(inputs[1])?;
        weights.stored = labelled(weights.stored, Generic::DEPTHWISE);
        return finish_hybrid(
            operator,
            weights.apply(op, inputs[0], true),
            &inputs,
            options.activation()?,
        );
    }
    inputs[1] = labelled(inputs[1], Generic::DEPTHWISE);
    operator.finish_fused(op, &inputs, options.activation()?)
}

/// The filter is `[depth, height, width, input channels, output channels]`.
pub(super) fn conv_3d(operator: &Operator<'_>) -> Result<()> {
    let options: Conv3dOptionsRef = operator.options()?;
    let strides = [
        options.stride_depth()?,
        options.stride_height()?,
        options.stride_width()?,
    ];
    let dilations = [
        options.dilation_depth()?,
        options.dilation_height()?,
        options.dilation_width()?,
    ];
    let conv = Conv {
        window: window(options.padding()?, strides, dilations)?,
        ..Conv::default()
    };
    let mut inputs = operands(operator, [0, 1, 2], None)?;
    inputs[1] = inputs[1].transpose([4, 0, 1, 2, 3]);
    operator.finish_fused(Op::Conv(conv), &inputs, options.activation()?)
}

/// The first input is the output's shape.
pub(super) fn transpose_conv(operator: &Operator<'_>) -> Result<()> {
    let options: TransposeConvOptionsRef = operator.options()?;
    let window = window(
        options.padding()?,
        [options.stride_height()?, options.stride_width()?],
        [1, 1],
    )?;
    let mut inputs = operands(operator, [2, 1, 3], Some(0))?;
    if hybrid::applies(&inputs) {
        inputs[0] = hybrid::rounded(inputs[0]);
        inputs[1] = inputs[1].real();
    }
    // TensorFlow Lite Micro always sums in 64 bits here.
    if !operator.follows_micro() {
        add_bias_for_sums(&mut inputs, options.sum_type()?)?;
    }
    if inputs.len() == 2 {
        inputs.push(match inputs[0].element().dtype {
            DType::F32 => operator.composer.vector::<f32>(&[]),
            DType::I16 => operator.composer.vector::<i64>(&[]),
            _ => operator.composer.vector::<i32>(&[]),
        });
    }
    let lengths = operator.input(0)?;
    inputs.push(match lengths.literal_list() {
        Some(lengths) => operator
            .composer
            .list(lengths.get(1..3).unwrap_or_default()),
        None => lengths.slice(0, 1, 3),
    });
    let conv = ConvTranspose {
        conv: Conv {
            window,
            ..Conv::default()
        },
        extra: Vec::new(),
    };
    operator.finish_fused(Op::ConvTranspose(conv), &inputs, options.activation()?)
}

/// Its options are a C struct of the padding, which counts from 1, and the strides across and down.
pub(super) fn mediapipe_transpose_conv(operator: &Operator<'_>) -> Result<()> {
    let (&[padding, across, down, ..], _) = operator.custom_options()?.as_chunks() else {
        unsupported!("options of under 12 bytes")
    };
    let padding = i8::try_from(i32::from_le_bytes(padding).saturating_sub(1)).unwrap_or(i8::MAX);
    let window = window(padding, [down, across].map(i32::from_le_bytes), [1, 1])?;
    let conv = ConvTranspose {
        conv: Conv {
            window,
            ..Conv::default()
        },
        extra: Vec::new(),
    };
    operator.finish(
        Op::ConvTranspose(conv),
        &operands(operator, [0, 1, 2], Some(0))?,
    )
}

/// Unless told to keep its axes, this cuts the input into rows as long as those of the weights.
pub(super) fn fully_connected(operator: &Operator<'_>) -> Result<()> {
    let options: FullyConnectedOptionsRef = operator.options()?;
    if options.weights_format()? != 0 {
        unsupported!("shuffled weights");
    }
    if options.quant_spec()?.is_some_and(|spec| !spec.is_empty()) {
        unsupported!("layers with a quant_spec");
    }
    if let Some(weights) = blockwise::weights(operator, 1)? {
        let mut x = operator.input_like_output(0)?;
        if x.dtype() != DType::F32 {
            unsupported!("weights in blocks for an input of {}", x.dtype());
        }
        if !options.keep_dims()? {
            x = x.reshape((-1, weights.product.depth as i64));
        }
        let y = weights.project(x, operator.optional_input(2)?);
        return operator.give(
            0,
            y.activated(crate::options::activation(options.activation()?)?),
        );
    }
    let mut inputs = operands(operator, [0, 1, 2], Some(0))?;
    add_bias_for_sums(&mut inputs, options.sum_type()?)?;
    if let Some(shape) = inputs[1].fixed_shape() {
        ensure!(
            shape.rank() == 2,
            "expected weights of [units, depth], found {shape}"
        );
    }
    if !options.keep_dims()? {
        let depth = inputs[1].dim(1);
        let has_rows =
            |shape: Shape| shape.rank() == 2 && depth.literal_integer() == Some(shape[1] as i64);
        if !inputs[0].fixed_shape().is_some_and(has_rows) {
            inputs[0] = inputs[0].reshape((-1, depth));
        }
    }
    let rounding = if operator.follows_micro() {
        Rounding::FixedPoint
    } else {
        Rounding::HalfAway
    };
    let op = Op::MatMul(MatMul {
        transpose_b: true,
        rounding,
        ..MatMul::default()
    });
    if hybrid::applies(&inputs) {
        let y = Weights::of(inputs[1])?.apply(op, inputs[0], options.asymmetric_inputs()?);
        return finish_hybrid(operator, y, &inputs, options.activation()?);
    }
    operator.finish_fused(op, &inputs, options.activation()?)
}

pub(super) fn batch_matmul(operator: &Operator<'_>) -> Result<()> {
    let options: BatchMatMulOptionsRef = operator.options()?;
    let transpose_a = options.transpose_a()?;
    let transpose_b = options.transpose_b()?;
    let column_axis = operator.rank(1)?.checked_sub(1 + usize::from(transpose_b));
    let inputs = operands(operator, [0, 1, 2], column_axis)?;
    let product = MatMul {
        transpose_b,
        ..MatMul::default()
    };
    if !hybrid::applies(&inputs) {
        return operator.finish(
            Op::MatMul(MatMul {
                transpose_a,
                ..product
            }),
            &inputs,
        );
    }
    let [mut a, b] = [inputs[0], inputs[1]];
    if transpose_a {
        a = a.transpose((0..operator.rank(0)? as i64 - 2, -1, -2));
    }
    if options.asymmetric_inputs()? && operator.rank(1)? > 2 {
        let rows = hybrid::rounded(a.reshape((-1, a.dim(-1))));
        return operator.finish(Op::MatMul(product), &[rows.reshape(a.shape()), b.real()]);
    }
    operator.give(
        0,
        Weights::with_outputs_along(b, column_axis.unwrap_or(0))?.apply(
            Op::MatMul(product),
            a,
            options.asymmetric_inputs()?,
        ),
    )
}

/// The same filter, labelled with the order that the file has it in.
fn labelled(filter: Expr<'_>, layout: impl KernelLayout) -> Expr<'_> {
    filter.viewed(|builder, filter| Ok(builder.filter(filter, layout)))
}

/// The products of 16-bit inputs are rounded by one rule if they are summed in 32 bits, and by
/// another in 64. The type of the bias says which, so a layer that has none and asks for 32 bits
/// gets one of zeros.
fn add_bias_for_sums(inputs: &mut Vec<Expr<'_>>, sum_type: i8) -> Result<()> {
    let is_wide_without_bias = inputs.len() == 2 && inputs[0].element().dtype == DType::I16;
    if is_wide_without_bias && tensor::dtype(sum_type)? == DType::I32 {
        let weights = inputs[1];
        inputs.push(
            weights
                .composer
                .number(DType::I32, 0.0)
                .broadcast(weights.dim(0)),
        );
    }
    Ok(())
}

fn finish_hybrid<'a>(
    operator: &Operator<'a>,
    product: Expr<'a>,
    inputs: &[Expr<'a>],
    activation: i8,
) -> Result<()> {
    let bias = match inputs.get(2) {
        Some(bias) => bias.reshape(product.dim(-1)),
        None if activation == NO_ACTIVATION => return operator.give(0, product),
        None => product.same_type(0),
    };
    operator.finish_fused(
        Op::Binary(BinaryKind::Add.into()),
        &[product, bias],
        activation,
    )
}

/// The input, the weights and the bias if there is one, from these positions. The weights may have
/// a scale for each index of `channel_axis`.
fn operands<'a>(
    operator: &Operator<'a>,
    [x, weights, bias]: [usize; 3],
    channel_axis: Option<usize>,
) -> Result<Vec<Expr<'a>>> {
    // 8-bit products may be kept in 16 bits.
    let x = if operator.output_element()?.dtype == DType::I16 {
        operator.input(x)?
    } else {
        operator.input_like_output(x)?
    };
    let weights = operator.input(weights)?;
    let bias = operator.optional_input(bias)?;
    let input = x.element();
    let factor = weights.element();
    let is_quantised = input.quant.is_some() && factor.quant.is_some();
    let sums: &[_] = match (input.dtype, factor.dtype) {
        (DType::F32, DType::F32) => &[DType::F32],
        (DType::F32, DType::I8 | DType::U8) if factor.quant.is_some() => &[DType::F32],
        (DType::I8, DType::I8) | (DType::U8, DType::U8) if is_quantised => &[DType::I32],
        (DType::I16, DType::I8 | DType::I16) if is_quantised => &[DType::I64, DType::I32],
        _ => unsupported!(
            "{} inputs with {} weights",
            describe(&input),
            describe(&factor)
        ),
    };
    if let Some(axis) = factor
        .quant
        .as_ref()
        .and_then(Quant::axis)
        .filter(|&axis| Some(axis) != channel_axis)
    {
        unsupported!("weights with scales along axis {axis}");
    }
    if let Some(bias) = bias.map(|bias| bias.element().dtype) {
        ensure!(
            sums.contains(&bias),
            "expected a bias of {}, found {bias}",
            sums[0]
        );
    }
    Ok([x, weights].into_iter().chain(bias).collect())
}

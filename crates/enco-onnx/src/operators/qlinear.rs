//! The quantised operators of ONNX Runtime, with the order of operations that decides their last
//! bit.

use nncc_compose::{END, Result, unsupported};
use nncc_core::op::{BinaryKind, FeatureLayout, Padding, Pool, PoolKind, ReduceKind};
use nncc_core::{DType, ElementType, Op};

use super::activation::Activation;
use super::pool::average;
use super::quantize::Scaling;
use super::reduce::normalised;
use crate::expr::Expr;
use crate::node::Node;

/// The scale and the zero point at inputs `n` and `n + 1`, as float32 scalars.
fn numbers<'a>(node: &Node<'a>, n: usize) -> Result<[Expr<'a>; 2]> {
    let scaling = Scaling::at(node, n)?.map(|parameter| parameter.scalar().cast(DType::F32));
    Ok([
        scaling.scale,
        scaling.zero.unwrap_or(scaling.scale.same_type(0)),
    ])
}

/// For steps that include the zero point already.
fn rounded(steps: Expr<'_>, dtype: DType) -> Expr<'_> {
    Scaling {
        scale: steps.same_type(1),
        zero: None,
    }
    .saturate(steps, dtype)
}

pub(super) fn qlinear_add<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let quant = |n| -> Result<_> {
        let Some(quant) = Scaling::at(node, n)?.quant(None) else {
            unsupported!("such nodes without constant, positive scales")
        };
        Ok(quant)
    };
    let a = node.input(0)?.quantised(quant(1)?);
    let b = node.input(3)?.quantised(quant(4)?);
    let sum = Op::Binary(BinaryKind::FusedAdd.into());
    let element = ElementType {
        dtype: a.dtype(),
        quant: Some(quant(6)?),
    };
    Ok(a.apply_as(sum, &[b], element))
}

pub(super) fn qlinear_mul<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let [a_scale, a_zero] = numbers(node, 1)?;
    let [b_scale, b_zero] = numbers(node, 4)?;
    let [scale, zero] = numbers(node, 6)?;
    let a = node.input(0)?;
    let b = node.input(3)?;
    let product = (a.like(scale) - a_zero) * (b.like(scale) - b_zero);
    Ok(rounded(
        product * (a_scale * b_scale / scale) + zero,
        a.dtype(),
    ))
}

/// Input `n`, which its scale and zero point follow, as real numbers.
fn real<'a>(node: &Node<'a>, n: usize) -> Result<Expr<'a>> {
    Ok(Scaling::at(node, n + 1)?.dequantize(node.input(n)?))
}

pub(super) fn qlinear_activation<'a>(node: &Node<'a>, name: &str) -> Result<Expr<'a>> {
    let y = Activation::new(name, |_| node.get("alpha"))?.apply(real(node, 0)?);
    Ok(Scaling::at(node, 3)?.quantize(y, node.input(0)?.dtype()))
}

pub(super) fn qlinear_softmax<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let y = normalised(
        node.need("opset")?,
        real(node, 0)?,
        node.axis(-1)?,
        |x, axis| x.softmax(axis, false),
    );
    let output = Scaling::at(node, 3)?;
    Ok(output.saturate(
        y * (y.same_type(1) / output.scale).floor(),
        node.input(0)?.dtype(),
    ))
}

/// Input `n` in the quantisation `output`.
fn rescaled<'a>(node: &Node<'a>, n: usize, output: Scaling<'a>) -> Result<Expr<'a>> {
    let x = node.input(n)?;
    let quant = Scaling::at(node, n + 1)?.quant(None);
    Ok(if quant.is_some() && quant == output.quant(None) {
        x
    } else {
        output.quantize(real(node, n)?, x.dtype()).plain()
    })
}

pub(super) fn qlinear_concat<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let output = Scaling::at(node, 0)?;
    let others = (5..node.input_count())
        .step_by(3)
        .map(|n| rescaled(node, n, output))
        .collect::<Result<Vec<_>>>()?;
    Ok(rescaled(node, 2, output)?.concat(node.need("axis")?, &others))
}

pub(super) fn qlinear_where<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let output = Scaling::at(node, 7)?;
    Ok(rescaled(node, 1, output)?.only_if(node.input(0)?, rescaled(node, 4, output)?))
}

fn layout(node: &Node<'_>) -> Result<FeatureLayout> {
    Ok(if node.get_or("channels_last", false)? {
        FeatureLayout::ChannelsLast
    } else {
        FeatureLayout::ChannelsFirst
    })
}

/// Where padding counts, this operator counts what overhangs it too, unlike `AveragePool`. If a
/// window can overhang, this gives the same pool with as much more padding.
fn padded_for_overhang(mut pool: Pool) -> Option<Pool> {
    let mut pairs = match pool.window.padding {
        _ if !pool.ceil || pool.kind != PoolKind::PaddedAverage => return None,
        Padding::SameUpper | Padding::SameLower => return None,
        Padding::Valid => vec![[0, 0]; pool.size.len()],
        Padding::Explicit(pairs) => pairs,
    };
    for ([_, after], stride) in pairs.iter_mut().zip(&pool.window.strides) {
        *after += stride.saturating_sub(1);
    }
    pool.window.padding = Padding::Explicit(pairs);
    Some(Pool {
        ceil: false,
        ..pool
    })
}

pub(super) fn qlinear_average_pool<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let x = real(node, 0)?;
    let pool = Pool {
        layout: layout(node)?,
        ..average(node)?
    };
    let mut means = x.apply(Op::Pool(pool.clone()), &[]);
    if let Some(whole_windows) = padded_for_overhang(pool) {
        // The further padding may add a last window.
        let lengths = means.shape();
        let origin = lengths.filled(0.0, lengths.shape());
        means = x
            .apply(Op::Pool(whole_windows), &[])
            .apply(Op::Slice, &[origin, lengths]);
    }
    let [scale, zero] = numbers(node, 3)?;
    Ok(rounded(means / scale + zero, node.input(0)?.dtype()))
}

pub(super) fn qlinear_global_average_pool<'a>(node: &Node<'a>) -> Result<Expr<'a>> {
    let x = node.input(0)?;
    let [scale, zero] = numbers(node, 1)?;
    let output = Scaling::at(node, 3)?;
    let (start, end) = if layout(node)? == FeatureLayout::ChannelsLast {
        (1, -1)
    } else {
        (2, END)
    };
    let count = x.dims(start, end).product().cast(DType::I32);
    let sums = x
        .like(count)
        .reduce(ReduceKind::Sum, x.axes().slice(0, start, end), true)
        - count * zero.like(count);
    Ok(output.saturate(
        sums.like(scale) * (scale / (output.scale * count.like(scale))),
        x.dtype(),
    ))
}

//! The quantised operators of ONNX Runtime, with the order of operations that decides their last bit.

use nncc_core::op::{FeatureLayout, Pool, ReduceKind};
use nncc_core::{DType, Op};

use super::activation::Activation;
use super::pool::average;
use super::quantize::Scaling;
use super::reduce::normalised;
use crate::error::{Result, ensure};
use crate::expr::{END, Value};
use crate::node::Node;

/// The scale and the zero point at inputs `n` and `n + 1`, as float32 scalars.
fn numbers<'a>(node: &Node<'a>, n: usize) -> Result<[Value<'a>; 2]> {
    let scaling = Scaling::at(node, n)?.map(|parameter| parameter.scalar().cast(DType::F32));
    Ok([scaling.scale, scaling.zero.unwrap_or(scaling.scale.peer(0))])
}

/// For steps that include the zero point already.
fn rounded(steps: Value<'_>, dtype: DType) -> Value<'_> {
    Scaling { scale: steps.peer(1), zero: None }.saturate(steps, dtype)
}

/// `a * b + c` with one rounding. Each `a` here has 8 bits, so float64 holds the product.
fn fused<'a>(a: Value<'a>, b: Value<'a>, c: Value<'a>) -> Value<'a> {
    (a.cast(DType::F64) * b.cast(DType::F64) + c.cast(DType::F64)).cast(DType::F32)
}

/// The sums of all pairs of bytes are worked out ahead, since fused multiplies are slow to imitate.
pub(super) fn qlinear_add<'a>(node: &Node<'a>) -> Result<Value<'a>> {
    let (a, b) = (node.input(0)?, node.input(3)?);
    ensure!(a.dtype().size() == 1 && a.dtype() == b.dtype(), "expected 8-bit integers of one type");
    let ([a_scale, a_zero], [b_scale, b_zero], [scale, zero]) =
        (numbers(node, 1)?, numbers(node, 4)?, numbers(node, 6)?);
    let bytes = node.graph.range(256).cast(DType::U8).bits_as(a.dtype());
    let terms = [[bytes.unsqueeze(1), a_scale / scale, a_zero], [bytes, b_scale / scale, b_zero]];
    let table = |[[x, x_ratio, x_zero], [y, y_ratio, y_zero]]: [[Value<'a>; 3]; 2]| {
        let offset = zero - fused(x_zero, x_ratio, y_ratio * y_zero);
        rounded(fused(x, x_ratio, fused(y, y_ratio, offset)), a.dtype()).flat()
    };
    let pairs = a.bits_as(DType::U8).cast(DType::I32) * 256 + b.bits_as(DType::U8).cast(DType::I32);

    // The term that is added first is `b`'s, unless `a` repeats along the last axis that is longer than 1.
    let lengths = node.graph.list((1, pairs.shape()));
    let last = lengths.positions(0).only_if(lengths.greater(1), 0).total(ReduceKind::Max);
    let repeats = a.broadcast(lengths * 0 + 1).shape().gather(0, last).equals(1);
    Ok(table([terms[1], terms[0]]).only_if(repeats, table(terms)).gather(0, pairs))
}

pub(super) fn qlinear_mul<'a>(node: &Node<'a>) -> Result<Value<'a>> {
    let ([a_scale, a_zero], [b_scale, b_zero], [scale, zero]) =
        (numbers(node, 1)?, numbers(node, 4)?, numbers(node, 6)?);
    let (a, b) = (node.input(0)?, node.input(3)?);
    let product = (a.like(scale) - a_zero) * (b.like(scale) - b_zero);
    Ok(rounded(product * (a_scale * b_scale / scale) + zero, a.dtype()))
}

/// Input `n`, which its scale and zero point follow, as real numbers.
fn real<'a>(node: &Node<'a>, n: usize) -> Result<Value<'a>> {
    Ok(Scaling::at(node, n + 1)?.dequantize(node.input(n)?))
}

pub(super) fn qlinear_activation<'a>(node: &Node<'a>, name: &str) -> Result<Value<'a>> {
    let alpha = node.get("alpha")?;
    let y = Activation::new(name, |_| alpha)?.apply(real(node, 0)?);
    Ok(Scaling::at(node, 3)?.quantize(y, node.input(0)?.dtype()))
}

pub(super) fn qlinear_softmax<'a>(node: &Node<'a>) -> Result<Value<'a>> {
    let (y, output) = (
        normalised(node, node.need("opset")?, real(node, 0)?, |x, axis| x.softmax(axis, false))?,
        Scaling::at(node, 3)?,
    );
    Ok(output.saturate(y * (y.peer(1) / output.scale).floor(), node.input(0)?.dtype()))
}

/// Input `n` in the quantisation `output`.
fn rescaled<'a>(node: &Node<'a>, n: usize, output: Scaling<'a>) -> Result<Value<'a>> {
    let (x, quant) = (node.input(n)?, Scaling::at(node, n + 1)?.quant(None));
    Ok(if quant.is_some() && quant == output.quant(None) {
        x
    } else {
        output.quantize(real(node, n)?, x.dtype()).plain()
    })
}

pub(super) fn qlinear_concat<'a>(node: &Node<'a>) -> Result<Value<'a>> {
    let output = Scaling::at(node, 0)?;
    let others =
        (5..node.inputs.len()).step_by(3).map(|n| rescaled(node, n, output)).collect::<Result<Vec<_>>>()?;
    Ok(rescaled(node, 2, output)?.concat(node.need("axis")?, &others))
}

pub(super) fn qlinear_where<'a>(node: &Node<'a>) -> Result<Value<'a>> {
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

pub(super) fn qlinear_average_pool<'a>(node: &Node<'a>) -> Result<Value<'a>> {
    let means = real(node, 0)?.apply(Op::Pool(Pool { layout: layout(node)?, ..average(node)? }), &[]);
    let [scale, zero] = numbers(node, 3)?;
    Ok(rounded(means / scale + zero, node.input(0)?.dtype()))
}

pub(super) fn qlinear_global_average_pool<'a>(node: &Node<'a>) -> Result<Value<'a>> {
    let (x, [scale, zero], output) = (node.input(0)?, numbers(node, 1)?, Scaling::at(node, 3)?);
    let (start, end) = if layout(node)? == FeatureLayout::ChannelsLast { (1, -1) } else { (2, END) };
    let count = x.dims(start, end).total(ReduceKind::Product).cast(DType::I32);
    let sums =
        x.like(count).reduce(ReduceKind::Sum, x.axes().slice(0, start, end), true) - count * zero.like(count);
    Ok(output.saturate(sums.like(scale) * (scale / (output.scale * count.like(scale))), x.dtype()))
}

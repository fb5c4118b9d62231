//! Arithmetic, activations and changes of type.

use coco_ir::ObjectId;
use nncc_core::op::{BinaryKind, Clamp, Rounding, Unary};
use nncc_core::{DType, ElementType, Op};

use crate::error::{Result, ensure, unsupported};
use crate::integer::Int;
use crate::node::{Node, describe};
use crate::options::{FakeQuantOptions, SumOptions};
use crate::schema::{ActivationOptionsRef, GeluOptionsRef, LeakyReluOptionsRef};

pub(super) fn binary(node: &Node, kind: BinaryKind) -> Result<()> {
    let activation = node.options::<ActivationOptionsRef>()?.activation()?;
    let mut inputs = [node.input_like_output(0)?, node.input_like_output(1)?];
    if matches!(kind, BinaryKind::Add | BinaryKind::Sub) && node.options::<SumOptions>()?.powers_of_two()? {
        inputs = shifted(node, inputs)?;
    }
    node.finish_fused(Op::Binary(kind.into()), &inputs, activation)
}

/// TensorFlow Lite Micro leaves quantised results in the input's scale, whatever the output's is.
pub(super) fn relu6(node: &Node) -> Result<()> {
    let (x, function) = (node.input_like_output(0)?, Unary::Clamp(Clamp::RELU6));
    if node.follows_micro() && matches!(node.element(x).dtype, DType::I8 | DType::I16) {
        return node.give(0, node.relabel(node.unary(function, x)?, node.output_element()?)?);
    }
    unary(node, function)
}

/// Where all three int16 scales are powers of two, an input with a finer one is rounded to the output's before it
/// is added, half away from zero.
fn shifted(node: &Node, mut inputs: [ObjectId; 2]) -> Result<[ObjectId; 2]> {
    let output = node.output_element()?;
    let power = |element: &ElementType| {
        let log = element.quant.as_ref().filter(|_| element.dtype == DType::I16)?.channel(0).0.log2();
        ((log - log.round()).abs() < 1e-3).then_some(log.round() as i32)
    };
    let [Some(a), Some(b)] = inputs.map(|x| Some(power(&output)? - power(&node.element(x))?)) else {
        return Ok(inputs);
    };
    for (input, bits) in inputs.iter_mut().zip([a, b]).filter(|(_, bits)| (1..31).contains(bits)) {
        let x = node.cast(*input, DType::I32)?;
        let sign = node.binary(x, BinaryKind::ShiftRight, node.constant(31i32)?)?;
        let x = node.binary(
            node.binary(x, BinaryKind::Add, sign)?,
            BinaryKind::Add,
            node.constant(1i32 << (bits - 1))?,
        )?;
        *input = node.apply_as(
            Op::Cast,
            &[node.binary(x, BinaryKind::ShiftRight, node.constant(bits)?)?],
            output.clone(),
        )?;
    }
    Ok(inputs)
}

/// MAXIMUM and MINIMUM, which compare stored values.
pub(super) fn extreme(node: &Node, kind: BinaryKind) -> Result<()> {
    node.finish(Op::Binary(kind.into()), &[node.input_as_output(0)?, node.input_as_output(1)?])
}

/// Compares the inputs in this order.
pub(super) fn compare(node: &Node, kind: BinaryKind, order: [usize; 2]) -> Result<()> {
    let inputs = [node.input(order[0])?, node.input(order[1])?];
    let [a, b] = inputs.map(|input| describe(&node.element(input)));
    let output = describe(&node.output_element()?);
    ensure!(a == b && output == "bool", "cannot compare {a} with {b} and give {output}");
    node.finish(Op::Binary(kind.into()), &inputs)
}

pub(super) fn add_all(node: &Node) -> Result<()> {
    let add = |sum, n| node.binary(sum, BinaryKind::Add, node.input_like_output(n)?);
    let first = node.input_like_output(0)?;
    if node.element(first).quant.is_some() {
        unsupported!("sums of many quantised tensors");
    }
    node.give(0, (1..node.inputs.len()).try_fold(first, add)?)
}

/// With `by_rows`, a condition that is a vector picks along the first axis and not the last.
pub(super) fn select(node: &Node, by_rows: bool) -> Result<()> {
    let (mut condition, a, b) = (node.input(0)?, node.input_as_output(1)?, node.input_as_output(2)?);
    let dtype = node.element(condition).dtype;
    ensure!(dtype == DType::Bool, "expected a condition of bool, found {dtype}");
    if by_rows && node.rank(0)? == 1 && node.rank(1)? > 1 {
        let mut lengths = node.lengths(a, node.rank(1)?)?;
        lengths[1..].fill(Int::Known(1));
        condition = node.reshape(condition, &lengths)?;
    }
    node.finish(Op::Select, &[condition, a, b])
}

pub(super) fn leaky_relu(node: &Node) -> Result<()> {
    unary(node, Unary::LeakyRelu { slope: node.options::<LeakyReluOptionsRef>()?.alpha()? })
}

pub(super) fn gelu(node: &Node) -> Result<()> {
    unary(node, if node.options::<GeluOptionsRef>()?.approximate()? { Unary::GeluTanh } else { Unary::Gelu })
}

pub(super) fn unary(node: &Node, function: Unary) -> Result<()> {
    let x = node.input_like_output(0)?;
    node.finish(Op::Unary(function), &[x])
}

pub(super) fn cast(node: &Node) -> Result<()> {
    let x = node.input(0)?;
    node.finish(Op::Cast, &[x])
}

pub(super) fn bitcast(node: &Node) -> Result<()> {
    let x = node.input(0)?;
    if node.element(x).dtype.size() != node.output_element()?.dtype.size() {
        unsupported!("bit casts between types of different sizes");
    }
    node.finish(Op::Bitcast, &[x])
}

/// Rounds floats to the levels of a quantisation, whose range is moved so that zero is one of them.
pub(super) fn fake_quantize(node: &Node) -> Result<()> {
    let options: FakeQuantOptions = node.options()?;
    let (low, high, bits) = (options.min()?, options.max()?, options.bits()?);
    ensure!((2..=16).contains(&bits) && low < high, "cannot quantise {low} to {high} in {bits} bits");
    let steps = ((1 << bits) - 1 - i32::from(options.narrow_range()?)) as f32;
    let scale = (high - low) / steps;
    let zero = (-low / scale).max(0.0).min(steps).round();
    let (min, max) = (-zero * scale, (steps - zero) * scale);
    let x = node.unary(Unary::Clamp(Clamp { min, max }), node.input_like_output(0)?)?;
    let x = node.binary(
        node.binary(x, BinaryKind::Sub, node.constant(min)?)?,
        BinaryKind::Mul,
        node.constant(1.0 / scale)?,
    )?;
    let level = node.unary(Unary::Floor, node.binary(x, BinaryKind::Add, node.constant(0.5f32)?)?)?;
    node.finish(
        Op::Binary(BinaryKind::Add.into()),
        &[node.binary(level, BinaryKind::Mul, node.constant(scale)?)?, node.constant(min)?],
    )
}

pub(super) fn quantize(node: &Node) -> Result<()> {
    let x = node.input(0)?;
    let (from, to) = (node.element(x), node.output_element()?);
    let is_real = from.dtype == DType::F32 || from.quant.is_some();
    ensure!(is_real && to.quant.is_some(), "cannot quantise {} to {}", describe(&from), describe(&to));
    node.finish(Op::Requantize(Rounding::FixedPoint), &[x])
}

/// Besides quantised tensors, this widens the weights of float16 models.
pub(super) fn dequantize(node: &Node) -> Result<()> {
    let x = node.input(0)?;
    let (from, to) = (node.element(x), node.output_element()?);
    let is_half = from.dtype == DType::F16;
    let fits = (is_half || from.quant.is_some()) && to.dtype == DType::F32;
    ensure!(fits, "cannot dequantise {} to {}", describe(&from), describe(&to));
    node.finish(if is_half { Op::Cast } else { Op::Requantize(Rounding::FixedPoint) }, &[x])
}

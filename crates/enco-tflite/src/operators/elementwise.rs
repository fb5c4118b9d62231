//! Arithmetic, activations and changes of type.

use nncc_compose::{ensure, unsupported};
use nncc_core::op::{BinaryKind, Clamp, Rounding, Unary};
use nncc_core::{DType, ElementType, Op};

use crate::error::Result;
use crate::importer::Expr;
use crate::operator::{Operator, describe};
use crate::schema::{
    ActivationOptionsRef, FakeQuantOptionsRef, GeluOptionsRef, LeakyReluOptionsRef, SumOptionsRef,
};

/// How far the logarithm of a scale may be from a whole number, for LiteRT to take it for a power
/// of two.
const POWER_TOLERANCE: f32 = 1e-3;

pub(super) fn binary(operator: &Operator<'_>, kind: BinaryKind) -> Result<()> {
    let activation = operator.options::<ActivationOptionsRef>()?.activation()?;
    let mut inputs = [
        operator.input_like_output(0)?,
        operator.input_like_output(1)?,
    ];
    if matches!(kind, BinaryKind::Add | BinaryKind::Sub)
        && operator.options::<SumOptionsRef>()?.powers_of_two()?
    {
        inputs = shifted(operator, inputs)?;
    }
    operator.finish_fused(Op::Binary(kind.into()), &inputs, activation)
}

/// TensorFlow Lite Micro leaves quantised results in the input's scale, whatever the output's is.
pub(super) fn relu6(operator: &Operator<'_>) -> Result<()> {
    let x = operator.input_like_output(0)?;
    let function = Unary::Clamp(Clamp::RELU6);
    if operator.follows_micro() && matches!(x.element().dtype, DType::I8 | DType::I16) {
        return operator.give(0, x.unary(function));
    }
    unary(operator, function)
}

/// Where all three int16 scales are powers of two, an input with a finer one is rounded to the
/// output's before it is added, half away from zero.
fn shifted<'a>(operator: &Operator<'a>, mut inputs: [Expr<'a>; 2]) -> Result<[Expr<'a>; 2]> {
    let output = operator.output_element()?;
    let power = |element: &ElementType| {
        let log = element
            .quant
            .as_ref()
            .filter(|_| element.dtype == DType::I16)?
            .channel(0)
            .0
            .log2();
        ((log - log.round()).abs() < POWER_TOLERANCE).then_some(log.round() as i64)
    };
    let [Some(a), Some(b)] = inputs.map(|x| Some(power(&output)? - power(&x.element())?)) else {
        return Ok(inputs);
    };
    for (input, bits) in inputs
        .iter_mut()
        .zip([a, b])
        .filter(|(_, bits)| (1..31).contains(bits))
    {
        let x = input.cast(DType::I32);
        let minus_one_if_negative = x >> 31;
        let rounded = (x + minus_one_if_negative + (1i64 << (bits - 1))) >> bits;
        *input = rounded.apply_as(Op::Cast, &[], output.clone());
    }
    Ok(inputs)
}

/// MAXIMUM and MINIMUM, which compare stored values.
pub(super) fn extreme(operator: &Operator<'_>, kind: BinaryKind) -> Result<()> {
    operator.finish(
        Op::Binary(kind.into()),
        &[operator.input_as_output(0)?, operator.input_as_output(1)?],
    )
}

/// Compares the inputs in this order.
pub(super) fn compare(operator: &Operator<'_>, kind: BinaryKind, order: [usize; 2]) -> Result<()> {
    let inputs = [operator.input(order[0])?, operator.input(order[1])?];
    let [a, b] = inputs.map(|input| describe(&input.element()));
    let output = describe(&operator.output_element()?);
    ensure!(
        a == b && output == "bool",
        "cannot compare {a} with {b} and give {output}"
    );
    operator.finish(Op::Binary(kind.into()), &inputs)
}

pub(super) fn add_all(operator: &Operator<'_>) -> Result<()> {
    let add = |sum, n| operator.input_like_output(n).map(|term| sum + term);
    let first = operator.input_like_output(0)?;
    if first.element().quant.is_some() {
        unsupported!("sums of many quantised tensors");
    }
    operator.give(0, (1..operator.inputs.len()).try_fold(first, add)?)
}

/// With `by_rows`, a condition that is a vector picks along the first axis and not the last.
pub(super) fn select(operator: &Operator<'_>, by_rows: bool) -> Result<()> {
    let mut condition = operator.input(0)?;
    let a = operator.input_as_output(1)?;
    let b = operator.input_as_output(2)?;
    let dtype = condition.element().dtype;
    ensure!(
        dtype == DType::Bool,
        "expected a condition of bool, found {dtype}"
    );
    if by_rows && operator.rank(0)? == 1 && operator.rank(1)? > 1 {
        condition = condition.reshape((a.dim(0), vec![1; operator.rank(1)? - 1]));
    }
    operator.finish(Op::Select, &[condition, a, b])
}

pub(super) fn leaky_relu(operator: &Operator<'_>) -> Result<()> {
    unary(
        operator,
        Unary::LeakyRelu {
            slope: operator.options::<LeakyReluOptionsRef>()?.alpha()?,
        },
    )
}

pub(super) fn gelu(operator: &Operator<'_>) -> Result<()> {
    unary(
        operator,
        if operator.options::<GeluOptionsRef>()?.approximate()? {
            Unary::GeluTanh
        } else {
            Unary::Gelu
        },
    )
}

pub(super) fn unary(operator: &Operator<'_>, function: Unary) -> Result<()> {
    let x = operator.input_like_output(0)?;
    operator.finish(Op::Unary(function), &[x])
}

pub(super) fn cast(operator: &Operator<'_>) -> Result<()> {
    let x = operator.input(0)?;
    operator.finish(Op::Cast, &[x])
}

pub(super) fn bitcast(operator: &Operator<'_>) -> Result<()> {
    let x = operator.input(0)?;
    if x.element().dtype.size() != operator.output_element()?.dtype.size() {
        unsupported!("bit casts between types of different sizes");
    }
    operator.finish(Op::Bitcast, &[x])
}

/// Rounds floats to the levels of a quantisation, whose range is moved so that zero is one of them.
pub(super) fn fake_quantize(operator: &Operator<'_>) -> Result<()> {
    let options: FakeQuantOptionsRef = operator.options()?;
    let low = options.min()?;
    let high = options.max()?;
    let bits = options.bits()?;
    ensure!(
        (2..=16).contains(&bits) && low < high,
        "cannot quantise {low} to {high} in {bits} bits"
    );
    let steps = ((1 << bits) - 1 - i32::from(options.narrow_range()?)) as f32;
    let scale = (high - low) / steps;
    let zero = (-low / scale).max(0.0).min(steps).round();
    let min = -zero * scale;
    let max = (steps - zero) * scale;
    let x = operator
        .input_like_output(0)?
        .unary(Unary::Clamp(Clamp { min, max }));
    let level = ((x - min) * (1.0 / scale) + 0.5).floor();
    operator.give(0, level * scale + min)
}

pub(super) fn quantize(operator: &Operator<'_>) -> Result<()> {
    let x = operator.input(0)?;
    let from = x.element();
    let to = operator.output_element()?;
    let is_real = from.dtype == DType::F32 || from.quant.is_some();
    ensure!(
        is_real && to.quant.is_some(),
        "cannot quantise {} to {}",
        describe(&from),
        describe(&to)
    );
    operator.finish(Op::Requantize(Rounding::FixedPoint), &[x])
}

/// Besides quantised tensors, this widens the weights of float16 models.
pub(super) fn dequantize(operator: &Operator<'_>) -> Result<()> {
    let x = operator.input(0)?;
    let from = x.element();
    let to = operator.output_element()?;
    let is_half = from.dtype == DType::F16;
    let fits = (is_half || from.quant.is_some()) && to.dtype == DType::F32;
    ensure!(
        fits,
        "cannot dequantise {} to {}",
        describe(&from),
        describe(&to)
    );
    operator.finish(
        if is_half {
            Op::Cast
        } else {
            Op::Requantize(Rounding::FixedPoint)
        },
        &[x],
    )
}

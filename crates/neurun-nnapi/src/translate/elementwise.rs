//! Arithmetic, activations and changes of type.

use nncc_core::op::{Binary, BinaryKind, Clamp, Rounding, Unary};
use nncc_core::{DType, Op};

use super::Call;
use super::call::shape_of;
use crate::error::{Result, ensure};
use crate::operand::Code;

/// A quantised sum is taken in steps of this much of its coarser input's.
const FINEST_SUM_RATIO: f32 = 1.0 / (1 << 19) as f32;

pub(super) fn unary(call: &Call, function: Unary) -> Result {
    call.finish(Op::Unary(function), &[call.input(0)?])
}

pub(super) fn relu(call: &Call, clamp: Clamp) -> Result {
    call.finish_moved(Op::Unary(Unary::Clamp(clamp)), &[call.input(0)?])
}

pub(super) fn logistic(call: &Call) -> Result {
    call.check_output_quant(256, 0)?;
    unary(call, Unary::Sigmoid)
}

pub(super) fn tanh(call: &Call) -> Result {
    call.check_output_quant(128, 128)?;
    unary(call, Unary::Tanh)
}

pub(super) fn binary(call: &Call, kind: BinaryKind) -> Result {
    call.finish(
        Op::Binary(Binary {
            kind,
            clamp: activation(call)?,
        }),
        &[call.input(0)?, call.input(1)?],
    )
}

/// The fused activation that may follow two inputs.
fn activation(call: &Call) -> Result<Clamp> {
    let clamp = if call.operation.inputs.len() > 2 {
        call.clamp(2)?
    } else {
        Clamp::NONE
    };
    ensure!(
        clamp == Clamp::NONE || call.output().dtype != DType::I32,
        "int32 takes no fused activation"
    );
    Ok(clamp)
}

/// ADD and SUB. Android's last multiplier must be below 1.
pub(super) fn sum(call: &Call, kind: BinaryKind) -> Result {
    let least = call.declared(0).scale.max(call.declared(1).scale) * FINEST_SUM_RATIO;
    ensure!(
        call.output_scale().is_none_or(|scale| scale > least),
        "the output's scale must be above {least}"
    );
    binary(call, kind)
}

pub(super) fn multiply(call: &Call) -> Result {
    let product = call.declared(0).scale * call.declared(1).scale;
    let fits = call.output_scale().is_none_or(|scale| scale > product);
    ensure!(
        fits,
        "the output's scale must be above the product of the inputs', {product}"
    );
    binary(call, BinaryKind::Mul)
}

/// NNAPI rounds a quotient of integers down, and gives 0 for a divisor of 0.
pub(super) fn divide(call: &Call) -> Result {
    if call.output().dtype != DType::I32 {
        return binary(call, BinaryKind::Div);
    }
    activation(call)?;
    let divisor = call.input(1)?;
    let divides = divisor.differs(0);
    call.give(
        0,
        call.input(0)?
            .binary(BinaryKind::FloorDiv, divisor.only_if(divides, 1))
            .only_if(divides, 0),
    )
}

/// MAXIMUM and MINIMUM, whose three operands may each have their own scale.
pub(super) fn extreme(call: &Call, kind: BinaryKind) -> Result {
    let inputs = [call.input(0)?, call.input(1)?].map(|x| x.requantized(call.output()));
    call.finish(Op::Binary(kind.into()), &inputs)
}

/// Compares the inputs in this order, and quantised ones by their real values.
pub(super) fn compare(call: &Call, kind: BinaryKind, [a, b]: [usize; 2]) -> Result {
    ensure!(
        call.declared(a).code == call.declared(b).code,
        "the inputs differ in type"
    );
    let inputs = [call.input(a)?, call.input(b)?].map(|x| {
        if x.element().quant.is_some() {
            x.real()
        } else {
            x
        }
    });
    call.finish(Op::Binary(kind.into()), &inputs)
}

pub(super) fn select(call: &Call) -> Result {
    let shape = shape_of(call.input(0)?);
    for n in [1, 2] {
        ensure!(
            shape_of(call.input(n)?) == shape,
            "input {n} must have the condition's shape, {shape}"
        );
    }
    let [a, b] = [call.input(1)?, call.input(2)?].map(|x| x.requantized(call.output()));
    call.finish(Op::Select, &[call.input(0)?, a, b])
}

/// It converts stored values, and saturates them on the way to uint8.
pub(super) fn cast(call: &Call) -> Result {
    let from = call.declared(0).code;
    let into = call.output_code();
    let converts = |code| {
        matches!(
            code,
            Code::TensorFloat16 | Code::TensorFloat32 | Code::TensorInt32 | Code::Quant8Asymm
        )
    };
    ensure!(
        from == into || converts(from) && converts(into),
        "cannot cast {from:?} to {into:?}"
    );
    let mut x = call.input(0)?;
    if from != into && into == Code::Quant8Asymm {
        x = x.unary(Unary::Clamp(Clamp {
            min: u8::MIN.into(),
            max: u8::MAX.into(),
        }));
    }
    call.finish(Op::Cast, &[x])
}

pub(super) fn quantize(call: &Call) -> Result {
    let code = call.output_code();
    ensure!(
        matches!(code, Code::Quant8Asymm | Code::Quant8AsymmSigned),
        "cannot quantise to {code:?}"
    );
    call.finish(
        Op::Requantize(Rounding::FixedPoint),
        &[call.input(0)?.cast(DType::F32)],
    )
}

pub(super) fn dequantize(call: &Call) -> Result {
    let element = &call.declared(0).element;
    ensure!(
        element.quant.is_some() && element.dtype.size() == 1,
        "the input is not quantised to 8 bits"
    );
    call.give(0, call.input(0)?.real().cast(call.output().dtype))
}

pub(super) fn fill(call: &Call) -> Result {
    call.finish_moved(Op::Broadcast, &[call.input(1)?, call.parameter(0)?])
}

pub(super) fn rank(call: &Call) -> Result {
    call.give(
        0,
        call.composer
            .number(DType::I32, call.input(0)?.known_rank()? as f64),
    )
}

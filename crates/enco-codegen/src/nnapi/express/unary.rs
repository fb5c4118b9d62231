//! Functions of one element, and changes of type.

use nncc_core::TensorType;
use nncc_core::op::{Binary, BinaryKind, Clamp, Rounding, Unary};

use super::operators::*;
use super::tensor::{keeps_type, resized, same_type};
use super::{NnapiTensor, Result, Writer, fixed_point};
use crate::nnapi::FeatureLevel::V1_3;
use crate::nnapi::model::Argument;

const ACTIVATIONS: [(Clamp, Operator); 3] = [
    (Clamp::RELU, RELU),
    (
        Clamp {
            min: -1.0,
            max: 1.0,
        },
        RELU1,
    ),
    (Clamp::RELU6, RELU6),
];

/// The fused activation for `clamp`, and what is then left for [`Writer::clamp`] to do.
pub(super) fn activation(clamp: Clamp) -> (Argument, Clamp) {
    match ACTIVATIONS.iter().find(|(own, _)| *own == clamp) {
        Some((_, operator)) => (Argument::Activation(operator.code), Clamp::NONE),
        None => (Argument::Activation("NONE"), clamp),
    }
}

impl Writer {
    pub(super) fn unary(
        &mut self,
        function: Unary,
        x: &NnapiTensor,
        y: &TensorType,
    ) -> Result<NnapiTensor> {
        same_type(x, y)?;
        let operator = match function {
            Unary::Clamp(clamp) => {
                return keeps_type(x, y).and_then(|()| self.clamp(x.clone(), clamp));
            }
            Unary::Elu { alpha } => return self.map(ELU, x, &[x.parameter(alpha)?], y),
            Unary::Sigmoid => fixed_point::logistic(x, y).map(|()| LOGISTIC)?,
            Unary::Tanh => fixed_point::tanh(x, y).map(|()| TANH)?,
            Unary::HardSwish if self.has(V1_3) || y.quant.is_some() => HARD_SWISH,
            Unary::Not => LOGICAL_NOT,
            Unary::Floor => FLOOR,
            Unary::Abs => ABS,
            Unary::Neg => NEG,
            Unary::Sqrt => SQRT,
            Unary::Rsqrt => RSQRT,
            Unary::Exp => EXP,
            Unary::Log => LOG,
            Unary::Sin => SIN,
            _ if y.dtype.is_float() => return self.composed(function, x),
            _ => refuse!("NNAPI has no such function of {}", y.dtype),
        };
        self.map(operator, x, &[], y)
    }

    /// A function of floats that NNAPI has only in parts.
    fn composed(&mut self, function: Unary, x: &NnapiTensor) -> Result<NnapiTensor> {
        let gate = match function {
            Unary::Square => x.clone(),
            Unary::Reciprocal => return self.combined(&x.number(1.0)?, BinaryKind::Div, x),
            Unary::LeakyRelu { slope } => {
                x.parameter(slope)?;
                return self.combined(x, BinaryKind::Prelu, &x.number(slope)?);
            }
            Unary::HardSigmoid { slope, offset } => return self.hard_sigmoid(x, slope, offset),
            Unary::HardSwish => self.hard_sigmoid(x, 1.0 / 6.0, 0.5)?,
            Unary::Swish => self
                .may_restate(x)
                .and_then(|()| self.unary(Unary::Sigmoid, x, &x.ty))?,
            _ => refuse!("NNAPI has no such function"),
        };
        self.combined(x, BinaryKind::Mul, &gate)
    }

    /// By way of RELU6, which every level has.
    fn hard_sigmoid(&mut self, x: &NnapiTensor, slope: f32, offset: f32) -> Result<NnapiTensor> {
        self.may_restate(x)?;
        let scaled = self.combined(x, BinaryKind::Mul, &x.number(6.0 * slope)?)?;
        let add = Binary {
            kind: BinaryKind::Add,
            clamp: Clamp::RELU6,
        };
        let sixfold = self.binary(add, &scaled, &x.number(6.0 * offset)?, &x.ty)?;
        self.combined(&sixfold, BinaryKind::Mul, &x.number(1.0 / 6.0)?)
    }

    pub(super) fn clamp(&mut self, mut x: NnapiTensor, clamp: Clamp) -> Result<NnapiTensor> {
        if let Some(&(_, operator)) = ACTIVATIONS.iter().find(|(own, _)| *own == clamp) {
            return self.map(operator, &x, &[], &x.ty);
        }
        if clamp.min > Clamp::NONE.min {
            x = self.combined(&x, BinaryKind::Max, &x.number(clamp.min)?)?;
        }
        if clamp.max < Clamp::NONE.max {
            x = self.combined(&x, BinaryKind::Min, &x.number(clamp.max)?)?;
        }
        Ok(x)
    }

    /// NNAPI leaves open what becomes of a float that no integer can hold.
    pub(super) fn cast(&mut self, x: &NnapiTensor, y: &TensorType) -> Result<NnapiTensor> {
        require!(
            y.dtype.is_float(),
            "NNAPI's CAST to {} may give other values",
            y.dtype
        );
        self.map(CAST, x, &[], y)
    }

    pub(super) fn requantize(
        &mut self,
        rounding: Rounding,
        x: &NnapiTensor,
        y: &TensorType,
    ) -> Result<NnapiTensor> {
        match (x.kind()?, Kind::of(y)?) {
            (Kind::Quantised, Kind::Float) => self.map(DEQUANTIZE, x, &[], y),
            (Kind::Float, Kind::Quantised) if rounding == Rounding::HalfEven => {
                refuse!("NNAPI would round ties away from zero")
            }
            (Kind::Float, Kind::Quantised) => self.map(QUANTIZE, x, &[], y),
            _ => refuse!("NNAPI has no operation that only changes the quantisation"),
        }
    }

    /// An operation on each element, for which the shape does not matter.
    fn map(
        &mut self,
        operator: Operator,
        x: &NnapiTensor,
        parameters: &[Argument],
        y: &TensorType,
    ) -> Result<NnapiTensor> {
        let (flat, _) = x.around(0)?;
        let mapped = self.apply(
            operator,
            &[&flat],
            parameters,
            &resized(y, flat.shape().dims())?,
        )?;
        self.result(mapped, y)
    }
}

//! Operators that work along whole axes.

use nncc_core::op::{BinaryKind, Normalize, Reduce, ReduceKind, Softmax, Unary};
use nncc_core::{DType, TensorType};

use super::operators::*;
use super::tensor::{has_quant, keeps_type, resized, same_type};
use super::{NnapiTensor, Result, Writer, fixed_point};
use crate::nnapi::FeatureLevel::V1_2;
use crate::nnapi::model::Argument;

impl Writer {
    pub(super) fn reduce(
        &mut self,
        reduce: Reduce,
        mask: &[bool],
        x: &NnapiTensor,
        y: &TensorType,
    ) -> Result<NnapiTensor> {
        let axes: Vec<_> = (0..mask.len()).filter(|&axis| mask[axis]).collect();
        require!(!axes.is_empty(), "it reduces no axis");
        let is_boolean = x.kind()? == Kind::Boolean;
        let operator = match reduce.kind {
            ReduceKind::ArgMax | ReduceKind::ArgMin => {
                require!(
                    axes.len() == 1 && !reduce.keep_dims,
                    "NNAPI finds a position along one axis, and drops it"
                );
                require!(
                    Kind::of(y)? == Kind::Integer,
                    "NNAPI gives positions as int32"
                );
                let operator = if reduce.kind == ReduceKind::ArgMax {
                    ARGMAX
                } else {
                    ARGMIN
                };
                return self.apply(operator, &[x], &[Argument::size(axes[0])], y);
            }
            ReduceKind::Mean | ReduceKind::MeanOrZero => {
                return self.mean(reduce.keep_dims, &axes, x, y);
            }
            ReduceKind::Sum => REDUCE_SUM,
            ReduceKind::Product => REDUCE_PROD,
            ReduceKind::Max if is_boolean => REDUCE_ANY,
            ReduceKind::Max => REDUCE_MAX,
            ReduceKind::Min if is_boolean => REDUCE_ALL,
            ReduceKind::Min => REDUCE_MIN,
        };
        self.admit(operator, x)?;
        keeps_type(x, y)?;
        if matches!(reduce.kind, ReduceKind::Sum | ReduceKind::Product) {
            has_wide_accumulator(x)?;
        }
        self.apply(
            operator,
            &[x],
            &[Argument::sizes(&axes), Argument::Flag(reduce.keep_dims)],
            y,
        )
    }

    fn mean(
        &mut self,
        keep_dims: bool,
        axes: &[usize],
        x: &NnapiTensor,
        y: &TensorType,
    ) -> Result<NnapiTensor> {
        require!(
            x.kind()? != Kind::Quantised,
            "Android would truncate a quantised mean"
        );
        self.admit(MEAN, x)?;
        keeps_type(x, y)?;
        // Older versions do not agree on the shape of a result without axes.
        let is_scalar = y.shape.is_empty();
        let y = if is_scalar {
            resized(y, vec![1; x.shape().rank()])?
        } else {
            y.clone()
        };
        self.apply(
            MEAN,
            &[x],
            &[
                Argument::sizes(axes),
                Argument::Integer((keep_dims || is_scalar).into()),
            ],
            &y,
        )
    }

    pub(super) fn softmax(
        &mut self,
        softmax: Softmax,
        x: &NnapiTensor,
        y: &TensorType,
    ) -> Result<NnapiTensor> {
        let Softmax { axis, beta, log } = softmax;
        let operator = if softmax.log { LOG_SOFTMAX } else { SOFTMAX };
        self.admit(operator, x)?;
        same_type(x, y)?;
        has_quant(y, 256, 0)?;
        require!(
            beta.is_finite() && beta > 0.0,
            "NNAPI wants a factor above zero"
        );
        fixed_point::softmax(beta, x)?;
        if log {
            has_wide_accumulator(x)?;
        }
        let mut parameters = vec![x.parameter(beta)?];
        let axis = x.shape().axis(axis)?;
        // Before 1.2 it is along the last of two or four axes.
        let x = match x.shape().around(axis) {
            [_, _, 1] if !log && axis == 3 && x.shape().rank() == 4 => x.clone(),
            [rows, depth, 1] if !log => x.reshaped([rows, depth])?,
            _ => {
                self.needs(V1_2, "a softmax along another axis than the last")?;
                let (x, axis) = x.around(axis)?;
                parameters.push(Argument::size(axis));
                x
            }
        };
        self.apply(operator, &[&x], &parameters, &resized(y, x.shape().dims())?)
    }

    pub(super) fn normalize(
        &mut self,
        normalize: Normalize,
        inputs: &[NnapiTensor],
    ) -> Result<NnapiTensor> {
        let mut x = inputs[0].clone();
        self.may_restate(&x)?;
        let axes = x.shape().axis(normalize.axes[0])?..=x.shape().axis(normalize.axes[1])?;
        let mask: Vec<_> = (0..x.shape().rank())
            .map(|axis| axes.contains(&axis))
            .collect();
        let kept = x
            .shape()
            .iter()
            .zip(&mask)
            .map(|(&length, &reduced)| if reduced { 1 } else { length });
        let statistic = resized(&x.ty, kept.collect::<Vec<_>>())?;
        let mean = Reduce {
            kind: ReduceKind::Mean,
            keep_dims: true,
        };
        if !normalize.rms {
            let centre = self.reduce(mean, &mask, &x, &statistic)?;
            x = self.combined(&x, BinaryKind::Sub, &centre)?;
        }
        let squares = self.combined(&x, BinaryKind::Mul, &x)?;
        let variance = self.reduce(mean, &mask, &squares, &statistic)?;
        let variance = self.combined(&variance, BinaryKind::Add, &x.number(normalize.epsilon)?)?;
        let factor = self.unary(Unary::Rsqrt, &variance, &statistic)?;
        x = self.combined(&x, BinaryKind::Mul, &factor)?;
        let mut affine = inputs[1..].iter().zip([BinaryKind::Mul, BinaryKind::Add]);
        affine.try_fold(x, |x, (operand, kind)| self.combined(&x, kind, operand))
    }
}

/// For the operations in which Android keeps the running total in the tensor's own type.
fn has_wide_accumulator(x: &NnapiTensor) -> Result {
    require!(
        x.ty.dtype != DType::F16,
        "Android would accumulate in float16"
    );
    Ok(())
}

//! Functions of two quantised elements.

use neurun_kernels::{BinaryOperands, CommonScale, PairFunction, StepOutput, ZipSteps};
use nncc_core::DType;
use nncc_core::op::{Binary, BinaryKind};

use crate::select::binary::broadcast;
use crate::select::quant::multiplier;
use crate::select::{HostTensor, Result, Selector};

const BOOLEANS: StepOutput = StepOutput {
    element_bytes: 1,
    zero_point: 0,
    min: 0,
    max: 1,
};

impl Selector<'_> {
    /// Returns whether the function has a rule here.
    pub(super) fn zip_steps(
        &mut self,
        Binary { kind, clamp }: Binary,
        a: &HostTensor,
        b: &HostTensor,
        y: &HostTensor,
    ) -> Result<bool> {
        let compares = kind.is_comparison() && y.dtype() == DType::Bool;
        if !(compares || y.is_narrow()) {
            return Ok(false);
        }
        let [left, right, result] = [
            a.quant()?.0,
            b.quant()?.0,
            if compares { 1.0 } else { y.quant()?.0 },
        ]
        .map(f64::from);
        // Both inputs go to steps of `unit / 2^shift`.
        let common = |unit: f64, shift: u32| -> Result<_> {
            let a = multiplier(left / unit)?;
            let b = multiplier(right / unit)?;
            Ok((CommonScale { shift, a, b }, unit / f64::from(1 << shift)))
        };
        let twice = 2.0 * left.max(right);
        let wide = a.is_wide() || b.is_wide();
        let (function, factor) = match kind {
            _ if compares => {
                // LiteRT's unit is 1, unless the scales are too large for that. It orders int16 by
                // stored values, which is right only if the scales are equal, and this agrees with
                // it there.
                let orders = matches!(kind, BinaryKind::Less | BinaryKind::LessEqual);
                let (common, _) = if wide && orders {
                    common(twice, 15)?
                } else {
                    common((twice / 16.0).max(1.0), 8)?
                };
                let [less, equal, greater] = match kind {
                    BinaryKind::Equal => [false, true, false],
                    BinaryKind::NotEqual => [true, false, true],
                    _ => [true, kind == BinaryKind::LessEqual, false],
                };
                (
                    PairFunction::Compare {
                        common,
                        less,
                        equal,
                        greater,
                    },
                    1.0,
                )
            }
            BinaryKind::Add | BinaryKind::Sub => {
                let (common, step) = common(twice, if wide { 15 } else { 20 })?;
                (
                    PairFunction::Sum {
                        common,
                        subtract: kind == BinaryKind::Sub,
                    },
                    step / result,
                )
            }
            BinaryKind::SquaredDifference => {
                let (common, step) = common(twice, if wide { 0 } else { 7 })?;
                (
                    PairFunction::SquaredDifference(common),
                    step * step / result,
                )
            }
            BinaryKind::Mul => (PairFunction::Product, left * right / result),
            BinaryKind::Prelu => (
                PairFunction::Prelu(multiplier(left / result)?),
                left * right / result,
            ),
            BinaryKind::Div => (PairFunction::Quotient, left / (right * result)),
            _ => return Ok(false),
        };
        let kernel = ZipSteps {
            nest: broadcast(a, b, y)?,
            a: a.step_input()?,
            b: b.step_input()?,
            function,
            multiplier: multiplier(factor)?,
            output: if compares {
                BOOLEANS
            } else {
                y.step_output(clamp)?
            },
        };
        self.push(kernel, BinaryOperands { a, b, y }).map(|_| true)
    }
}

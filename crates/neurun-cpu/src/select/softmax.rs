//! Softmax.

use neurun_kernels::{FloatSoftmax, IntegerSoftmax, fixed};
use nncc_core::op::{BinaryKind, Softmax};
use nncc_core::{DType, Op, View};

use super::quant::multiplier;
use super::value::no_kernel;
use super::{Result, Selector, Value};

/// The integer bits of a scaled difference of logits.
const DIFFERENCE_BITS: u32 = 5;

impl Selector<'_> {
    pub(super) fn softmax(&mut self, softmax: &Softmax, x: &Value, y: &Value) -> Result {
        let [outer, len, inner] = x.shape().around(x.shape().axis(softmax.axis)?);
        if inner > 1 {
            let rows = self.permuted(&x.reshaped([outer, len, inner])?, &[0, 2, 1])?;
            let rows = self.apply(&Op::Softmax(Softmax { axis: -1, ..*softmax }), &[rows], y.ty.element())?;
            return self.copy_view(&rows, &View::dense(rows.shape()).permuted(&[0, 2, 1]), y);
        }
        let Softmax { beta, log, .. } = *softmax;
        if [x.dtype(), y.dtype()] == [DType::F32; 2] {
            if beta < 0.0 {
                let scaled = [x.clone(), Value::table(&[beta])?];
                let scaled = self.apply(&Op::Binary(BinaryKind::Mul.into()), &scaled, DType::F32)?;
                return self.softmax(&Softmax { beta: 1.0, ..*softmax }, &scaled, y);
            }
            let tasks = self.vector_tasks(x.count(), 12).min(outer);
            self.push(FloatSoftmax { rows: outer, len, tasks, beta, log }, &[x], &[y])?.in_place([0]);
        } else if x.is_bytes() && y.is_bytes() && x.dtype() == y.dtype() && !log {
            let (signed, (scale, zero_point)) = (x.dtype() == DType::I8, y.quant()?);
            if (scale * 256.0 - 1.0).abs() > 0.001 || zero_point != if signed { -128 } else { 0 } {
                decline!("the output must run from 0 to 1 in steps of 1/256");
            }
            let powers = Value::table(&powers(f64::from(beta) * f64::from(x.quant()?.0))?)?;
            self.push(IntegerSoftmax { len, signed }, &[x, &powers], &[y])?;
        } else if x.dtype().is_float() && y.dtype().is_float() {
            self.through(DType::F32, &Op::Softmax(*softmax), std::slice::from_ref(x), y)?;
        } else {
            return no_kernel(&[x, y]);
        }
        Ok(())
    }
}

/// `exp(-step * n)` for each `n`, in LiteRT's fixed point.
pub(super) fn powers(step: f64) -> Result<[i32; 256]> {
    Ok(logits(step)?.map(|logit| logit.map_or(0, |logit| fixed::exp_of_negative(logit, DIFFERENCE_BITS))))
}

/// `-step * n` for each `n`, as far as it fits.
pub(super) fn logits(step: f64) -> Result<[Option<i32>; 256]> {
    let one = 1 << (31 - DIFFERENCE_BITS);
    let scale = multiplier((step * f64::from(one)).min(f64::from((1 << 30) - 1)))?;
    let radius = (((1 << DIFFERENCE_BITS) - 1) * one) >> scale.exponent.max(0);
    Ok(std::array::from_fn(|n| (n as i32 <= radius).then(|| scale.apply(-(n as i32)))))
}

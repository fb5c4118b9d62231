//! The Fourier transform.

use std::f64::consts::FRAC_PI_2;

use neurun_kernels::{Fourier, FourierOperands};
use nncc_core::{DType, Op};

use super::tensor::no_kernel;
use super::{HostTensor, Result, Selector};

impl Selector<'_> {
    pub(super) fn fourier(&mut self, inverse: bool, x: &HostTensor, y: &HostTensor) -> Result {
        if !x.dtype().is_float() || x.dtype() != y.dtype() {
            return no_kernel(&[x, y]);
        } else if x.dtype() == DType::F16 {
            return self.through(
                DType::F32,
                &Op::Fourier { inverse },
                std::slice::from_ref(x),
                y,
            );
        }
        let [rows, len, parts] = x.shape().around(x.shape().rank() - 2);
        let is_double = x.dtype() == DType::F64;
        let is_trial = self.is_trial();
        let part = |n: usize| {
            if is_trial {
                0.0
            } else {
                root(n / 2, len, inverse)[n % 2]
            }
        };
        let roots = match is_double {
            true => HostTensor::tabulate(2 * len, part)?,
            false => HostTensor::tabulate(2 * len, |n| part(n) as f32)?,
        };
        let lanes = self.target().lanes();
        let lanes = if is_double || self.is_frugal() || 4 * rows < lanes || rows == 1 {
            1
        } else {
            lanes
        };
        let batches = rows.div_ceil(lanes);
        let cycles = (batches * len).saturating_mul(4 * len.ilog2() as usize);
        let kernel = Fourier {
            rows,
            len,
            parts,
            is_double,
            lanes,
            tasks: self.tasks(cycles).min(batches),
        };
        self.push(
            kernel,
            FourierOperands {
                x,
                roots: &roots,
                y,
            },
        )
        .map(drop)
    }
}

/// The complex number that turns by `n / len` of a circle, backwards unless `inverse`. Whole
/// quarters are exact.
fn root(n: usize, len: usize, inverse: bool) -> [f64; 2] {
    let (sin, cos) = libm::sincos(FRAC_PI_2 * (4 * n % len) as f64 / len as f64);
    let [re, im] = [[cos, sin], [-sin, cos], [-cos, -sin], [sin, -cos]][4 * n / len];
    [re, if inverse { im } else { -im }]
}

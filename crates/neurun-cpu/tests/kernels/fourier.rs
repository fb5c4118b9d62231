//! The Fourier transform, against its defining sum.

use std::f64::consts::TAU;

use nncc_core::{DType, Op};
use proptest::prelude::*;

use crate::harness::*;

properties! { 60;
    #[test]
    fn transforms_of_any_length(
        rows in prop_oneof![1..4usize, 1..36usize],
        len in prop_oneof![1..50usize, prop::sample::select(vec![64, 128, 100])],
        parts in 1..=2usize,
        (inverse, double) in any::<(bool, bool)>(),
        seed: u64,
    ) {
        let dtype = if double { DType::F64 } else { DType::F32 };
        let x = Noise(seed).tensor(dtype, &[rows, len, parts], -1.0, 1.0);
        let values = x.numbers();
        let turn = if inverse { TAU } else { -TAU } / len as f64;
        let roots: Vec<_> = (0..len).map(|n| (turn * n as f64).sin_cos()).collect();
        let spectra = values.chunks(len * parts).flat_map(|row| (0..len).map(move |bin| (row, bin))).flat_map(|(row, bin)| {
            row.chunks(parts).enumerate().fold([0.0; 2], |[re, im], (n, sample)| {
                let (sin, cos) = roots[n * bin % len];
                let [a, b] = [sample[0], sample.get(1).copied().unwrap_or(0.0)];
                [re + a * cos - b * sin, im + a * sin + b * cos]
            })
        });
        let expected = Expected { tolerance: if double { 1e-12 } else { 1e-5 }, ..exactly(dtype, spectra) };
        check(Op::Fourier { inverse }, &[x], 1, &[expected]);
    }
}

//! An output depends only on the inputs that its operator reads, and exact sums stay exact.

use std::num::NonZeroUsize;

use neurun_cpu::{Cpu, Isa};
use nncc_core::op::{Clamp, Conv, ConvTranspose, Padding, Window};
use nncc_core::{DType, Op, Tensor};
use proptest::prelude::*;

use crate::harness::*;
use crate::linear::{Geometry, square, sums};

fn outliers() -> impl Strategy<Value = f64> {
    prop::sample::select(vec![f64::NAN, f64::INFINITY, -1e30, 1e6, 3e3])
}

/// Ordinary floats, of which two are `outlier`.
fn spoilt(noise: &mut Noise, dims: &[usize], outlier: f64) -> Tensor {
    let mut values = noise.floats(dims).numbers();
    for _ in 0..2 {
        let at = noise.below(values.len());
        values[at] = outlier;
    }
    tensor(DType::F32, dims, &values)
}

/// Bounds the outputs that do read an outlier, whose own rounding is then of no account.
const BOUNDS: Clamp = Clamp {
    min: -20.0,
    max: 20.0,
};

fn bounded(sums: Vec<f64>) -> Expected {
    nearly(
        2e-4,
        sums.into_iter()
            .map(|sum| sum.clamp(BOUNDS.min.into(), BOUNDS.max.into())),
    )
}

fn check_conv(geometry: &Geometry, inputs: &[Tensor; 3], expect: impl Fn(Vec<f64>) -> Expected) {
    let conv = Conv {
        window: geometry.window.clone(),
        clamp: BOUNDS,
        ..Conv::default()
    };
    let [x, filter, bias] = inputs;
    let sums = sums(
        x,
        filter,
        bias,
        &conv.axes(x.shape(), filter.shape()).unwrap(),
        false,
    );
    check(Op::Conv(conv), inputs, 1, &[expect(sums)]);
}

fn check_outlier(geometry: &Geometry, outlier: f64, seed: u64) {
    let mut noise = Noise(seed);
    let x = spoilt(&mut noise, &geometry.x, outlier);
    // No weight is so small that an outlier would end between the bounds.
    let weights = noise.floats(&geometry.filter).numbers();
    let weights: Vec<_> = weights
        .into_iter()
        .map(|weight| weight / 3.0 + 0.1f64.copysign(weight))
        .collect();
    let inputs = [
        x,
        tensor(DType::F32, &geometry.filter, &weights),
        noise.floats(&geometry.filter[..1]),
    ];
    check_conv(geometry, &inputs, bounded);
}

properties! { 24;
    #[test]
    fn an_outlier_stays_out_of_the_rest_of_its_tile(side in 6..19usize, depth in 16..40usize, filters in 16..40usize, outlier in outliers(), seed: u64) {
        check_outlier(&square(side, 3, 1, (1, depth, filters)), outlier, seed);
    }

    #[test]
    fn an_outlier_stays_out_of_the_neighbours_of_a_thin_convolution(kernel in 1..6usize, stride in 1..3usize, filters in 1..3usize, outlier in outliers(), seed: u64) {
        check_outlier(&square(16, kernel | 1, stride, (1, 3, filters)), outlier, seed);
    }

    #[test]
    fn a_nan_stays_out_of_the_gaps_of_a_transposed_filter(
        (kernel, stride, dilation, groups) in (1..6usize, 1..4usize, 1..3usize, 1..3usize),
        outlier in prop::sample::select(vec![f64::NAN, f64::NEG_INFINITY]),
        seed: u64,
    ) {
        let mut noise = Noise(seed);
        let window = Window { strides: vec![stride, 2], dilations: vec![dilation, 1], padding: Padding::Explicit(vec![[0, 1], [1, 0]]) };
        let transpose = ConvTranspose { conv: Conv { window, clamp: BOUNDS, ..Conv::default() }, extra: Vec::new() };
        let x = spoilt(&mut noise, &[2, 4, 5, 3 * groups], outlier);
        let filter = noise.floats(&[5 * groups, kernel, 3, 3]);
        let bias = noise.floats(&[5 * groups]);
        let sums = sums(&x, &filter, &bias, &transpose.axes(x.shape(), filter.shape(), None).unwrap(), true);
        check(Op::ConvTranspose(transpose), &[x, filter, bias], 1, &[bounded(sums)]);
    }

    #[test]
    fn a_window_of_zeros_gives_exactly_zero(corner in [0..9usize, 0..9usize], scale in prop::sample::select(vec![1.0, 1e-25]), seed: u64) {
        let mut noise = Noise(seed);
        let geometry = square(16, 3, 1, (1, 32, 32));
        let in_hole = |index: &[usize]| (0..2).all(|n| (corner[n]..corner[n] + 7).contains(&index[1 + n]));
        let values: Vec<_> = indices(&geometry.x).map(|index| if in_hole(&index) { 0.0 } else { scale * (0.5 + noise.unit()) }).collect();
        let inputs = [tensor(DType::F32, &geometry.x, &values), noise.floats(&geometry.filter)];
        let graph = graph(Op::Conv(Conv { window: geometry.window, ..Conv::default() }), &inputs, 1, [DType::F32.into()]);
        let found = run(&program(&graph, Cpu::default()), &inputs[..1]).unwrap()[0].numbers();
        for (index, value) in indices(&geometry.x).zip(found) {
            let is_deep = (0..2).all(|n| (corner[n] + 1..corner[n] + 6).contains(&index[1 + n]));
            prop_assert!(!is_deep || value == 0.0, "{value} at {index:?}");
        }
    }
}

#[test]
fn counts_are_exact() {
    let mut noise = Noise(1);
    let geometry = square(16, 3, 1, (1, 32, 32));
    let mut signs = |dims: &[usize]| {
        let values: Vec<_> = indices(dims).map(|_| [-1.0, 1.0][noise.below(2)]).collect();
        tensor(DType::F32, dims, &values)
    };
    let inputs = [
        signs(&geometry.x),
        signs(&geometry.filter),
        signs(&geometry.filter[..1]),
    ];
    check_conv(&geometry, &inputs, |sums| Expected {
        tolerance: 0.0,
        ..bounded(sums)
    });
}

#[test]
fn only_an_optimising_backend_uses_winograds_method() {
    let mut noise = Noise(1);
    let geometry = square(16, 3, 1, (1, 32, 32));
    let inputs = [noise.floats(&geometry.x), noise.floats(&geometry.filter)];
    let conv = Op::Conv(Conv {
        window: geometry.window,
        ..Conv::default()
    });
    let graph = graph(conv, &inputs, 1, [DType::F32.into()]);
    for plain in [false, true] {
        let cpu = Cpu::new(Isa::best(), NonZeroUsize::MIN).plain(plain);
        let expected = !plain && cpu.target().has_winograd();
        assert_eq!(
            program(&graph, cpu).to_string().contains("Winograd"),
            expected
        );
    }
}

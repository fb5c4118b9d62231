//! Operators that work along whole axes.

use nncc_core::op::{
    BinaryKind, Clamp, Cumulate, Normalize, Reduce, ReduceKind, Softmax, Suppress, TopK,
};
use nncc_core::{DType, ElementType, Op, Quant, Tensor};
use proptest::prelude::*;

use crate::harness::*;
use crate::linear::byte_types;

/// A shape, and which of its axes are worked along.
fn axes() -> impl Strategy<Value = (Vec<usize>, Vec<bool>)> {
    prop::collection::vec(
        (prop_oneof![3 => 1..5usize, 1 => 1..40usize], any::<bool>()),
        1..4,
    )
    .prop_map(|axes| axes.into_iter().unzip())
}

fn one_axis() -> impl Strategy<Value = (Vec<usize>, usize)> {
    (axes(), 0..12usize).prop_map(|((dims, _), axis)| (dims.clone(), axis % dims.len()))
}

/// For each result, the positions of the elements behind it.
fn groups(dims: &[usize], mask: &[bool]) -> Vec<Vec<usize>> {
    let kept: Vec<_> = dims
        .iter()
        .zip(mask)
        .map(|(&dim, &along)| if along { 1 } else { dim })
        .collect();
    let mut groups = vec![Vec::new(); kept.iter().product()];
    indices(dims)
        .enumerate()
        .for_each(|(n, index)| groups[position(&kept, &index)].push(n));
    groups
}

/// Maps each line of values along some axes to another.
fn along(
    x: &Tensor,
    axes: std::ops::RangeInclusive<usize>,
    map: impl Fn(Vec<f64>) -> Vec<f64>,
) -> Vec<f64> {
    let mut values = x.numbers();
    let mask: Vec<_> = (0..x.shape().rank())
        .map(|axis| axes.contains(&axis))
        .collect();
    for group in groups(x.shape(), &mask) {
        let line = map(group.iter().map(|&n| values[n]).collect());
        group
            .iter()
            .zip(line)
            .for_each(|(&n, value)| values[n] = value);
    }
    values
}

fn listed(mask: &[bool]) -> Tensor {
    integers(
        &(0..mask.len() as i64)
            .filter(|&axis| mask[axis as usize])
            .collect::<Vec<_>>(),
    )
}

fn softmax(line: Vec<f64>, beta: f64) -> Vec<f64> {
    let total: f64 = line.iter().map(|x| (beta * x).exp()).sum();
    line.iter().map(|x| (beta * x).exp() / total).collect()
}

properties! { 120;
    #[test]
    fn reductions((dims, mask) in axes(), dtype in prop::sample::select(vec![DType::F32, DType::F32, DType::F64, DType::I8, DType::I64]), seed: u64) {
        let x = Noise(seed).tensor(dtype, &dims, -1.0, if dtype.is_float() { 1.0 } else { 2.0 });
        let values = x.numbers();
        let lines: Vec<Vec<f64>> = groups(&dims, &mask).iter().map(|group| group.iter().map(|&n| values[n]).collect()).collect();
        for kind in [ReduceKind::Sum, ReduceKind::Mean, ReduceKind::Product, ReduceKind::Max, ReduceKind::Min, ReduceKind::ArgMax, ReduceKind::ArgMin] {
            let results = lines.iter().map(|line| {
                let [least, most] = [f64::min, f64::max].map(|pick| line.iter().copied().reduce(pick).unwrap());
                let sum: f64 = line.iter().sum();
                match kind {
                    ReduceKind::Sum => sum,
                    ReduceKind::Mean if dtype.is_float() => sum / line.len() as f64,
                    ReduceKind::Mean => (sum / line.len() as f64).trunc(),
                    ReduceKind::Product => line.iter().product(),
                    ReduceKind::Max => most,
                    ReduceKind::Min => least,
                    _ => line.iter().position(|&x| x == if kind == ReduceKind::ArgMax { most } else { least }).unwrap() as f64,
                }
            });
            let element = if matches!(kind, ReduceKind::ArgMax | ReduceKind::ArgMin) { DType::I32 } else { dtype }.into();
            check(Op::Reduce(Reduce { kind, keep_dims: false }), &[x.clone(), listed(&mask)], 1, &[Expected { element, ..nearly(1e-5, results) }]);
        }
    }

    #[test]
    fn the_first_best_of_any_bytes((dims, mask) in axes(), dtype in byte_types(), greatest: bool, seed: u64) {
        let mut noise = Noise(seed);
        let element = noise.byte_type(dtype, 0.1);
        let x = noise.bytes(element, &dims);
        let values = x.numbers();
        let (kind, sign) = if greatest { (ReduceKind::ArgMax, -1) } else { (ReduceKind::ArgMin, 1) };
        let places = groups(&dims, &mask).into_iter().map(|group| (0..group.len()).min_by_key(|&n| sign * values[group[n]] as i64).unwrap() as f64);
        check(Op::Reduce(Reduce { kind, keep_dims: false }), &[x, listed(&mask)], 1, &[exactly(DType::I64, places)]);
    }

    #[test]
    fn quantised_sums((dims, mask) in axes(), dtype in byte_types(), seed: u64) {
        let mut noise = Noise(seed);
        let input = noise.byte_type(dtype, 0.1);
        let output = noise.byte_type(dtype, 1.0);
        let x = noise.bytes(input.clone(), &dims);
        let values = x.numbers();
        let (scale, zero_point) = quant(&input);
        let results = groups(&dims, &mask).into_iter().map(|group| {
            let sum = group.iter().map(|&n| values[n] as i64 - i64::from(zero_point)).sum();
            stored(fixed_point(sum, f64::from(scale) / f64::from(quant(&output).0)), &output, Clamp::NONE)
        });
        check(Op::Reduce(Reduce { kind: ReduceKind::Sum, keep_dims: true }), &[x, listed(&mask)], 1, &[exactly(output.clone(), results)]);
    }

    #[test]
    fn softmaxes((dims, axis) in one_axis(), beta in -2.0..3.0f32, log: bool, seed: u64) {
        let x = Noise(seed).tensor(DType::F32, &dims, -9.0, 9.0);
        let results = along(&x, axis..=axis, |line| softmax(line, beta.into())).into_iter().map(|p| if log { p.ln() } else { p });
        check(Op::Softmax(Softmax { axis: axis as i64, beta, log }), &[x], 1, &[nearly(3e-6, results)]);
    }

    #[test]
    fn quantised_softmax_is_within_a_step((dims, axis) in one_axis(), seed: u64) {
        let mut noise = Noise(seed);
        let input = noise.byte_type(DType::U8, 0.05);
        let x = noise.bytes(input.clone(), &dims);
        let output = ElementType { dtype: DType::U8, quant: Some(Quant::per_tensor(1.0 / 256.0, 0).unwrap()) };
        let graph = graph(Op::Softmax(Softmax { axis: axis as i64, ..Softmax::default() }), std::slice::from_ref(&x), 1, [output]);
        let found = run(&program(&graph, neurun_cpu::Cpu::default()), std::slice::from_ref(&x)).unwrap()[0].numbers();
        let exact = along(&x, axis..=axis, |line| softmax(line, quant(&input).0.into()));
        prop_assert!(found.iter().zip(exact).all(|(found, p)| (found - (256.0 * p).min(255.0)).abs() < 0.51));
    }

    #[test]
    fn normalisation((dims, first) in one_axis(), to_the_end: bool, rms: bool, operands in 1..=3usize, seed: u64) {
        let mut noise = Noise(seed);
        let last = if to_the_end { dims.len() - 1 } else { first };
        let inputs = [noise.tensor(DType::F32, &dims, 2.0, 4.0), noise.floats(&dims[first..]), noise.floats(&dims[first..])];
        let normal = along(&inputs[0], first..=last, |line| {
            let mean = if rms { 0.0 } else { line.iter().sum::<f64>() / line.len() as f64 };
            let variance = line.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / line.len() as f64;
            line.iter().map(|x| (x - mean) / (variance + 0.125).sqrt()).collect()
        });
        let scale = inputs[1].numbers();
        let bias = inputs[2].numbers();
        let results = normal.iter().enumerate().map(|(n, &y)| [y, y * scale[n % scale.len()], y * scale[n % scale.len()] + bias[n % scale.len()]][operands - 1]);
        check(Op::Normalize(Normalize { axes: [first as i64, last as i64], epsilon: 0.125, rms }), &inputs[..operands], 1, &[nearly(1e-5, results)]);
    }

    #[test]
    fn running_totals((dims, axis) in one_axis(), exclusive: bool, reverse: bool, seed: u64) {
        let x = Noise(seed).tensor(DType::I16, &dims, -9.0, 9.0);
        let counts = |n: usize, m: usize| if n == m { !exclusive } else { (m > n) == reverse };
        let results = along(&x, axis..=axis, |line| (0..line.len()).map(|n| (0..line.len()).filter(|&m| counts(n, m)).map(|m| line[m]).sum()).collect());
        check(Op::Cumulate(Cumulate { kind: BinaryKind::Add, exclusive, reverse }), &[x, integers(&[axis as i64])], 1, &[exactly(DType::I16, results)]);
    }

    #[test]
    fn the_best_elements((dims, axis) in one_axis(), greatest: bool, seed: u64) {
        let mut noise = Noise(seed);
        let x = noise.tensor(DType::I8, &dims, -5.0, 5.0);
        let k = 1 + noise.below(dims[axis]);
        let order = |line: &[f64]| {
            let mut order: Vec<_> = (0..line.len()).collect();
            order.sort_by_key(|&n| if greatest { -line[n] } else { line[n] } as i64);
            order
        };
        let first = |all: Vec<f64>| all.into_iter().zip(indices(&dims)).filter(|(_, index)| index[axis] < k).map(|(value, _)| value);
        let values = first(along(&x, axis..=axis, |line| order(&line).iter().map(|&n| line[n]).collect()));
        let places = first(along(&x, axis..=axis, |line| order(&line).iter().map(|&n| n as f64).collect()));
        let expected = [exactly(DType::I8, values), exactly(DType::I32, places)];
        check(Op::TopK(TopK { axis: axis as i64, greatest }), &[x, integers(&[k as i64])], 1, &expected);
    }
}

#[test]
fn long_sums_stay_accurate_and_nan_is_not_lost() {
    let all = |kind| {
        Op::Reduce(Reduce {
            kind,
            keep_dims: false,
        })
    };
    check(
        all(ReduceKind::Sum),
        &[tensor(DType::F32, &[300_000], &vec![0.1; 300_000])],
        1,
        &[nearly(1e-5, [30_000.0])],
    );
    for at in [0, 17, 40] {
        let x = tensor(
            DType::F32,
            &[41],
            &std::array::from_fn::<_, 41, _>(|n| if n == at { f64::NAN } else { n as f64 }),
        );
        for kind in [ReduceKind::Max, ReduceKind::Min] {
            check(
                all(kind),
                std::slice::from_ref(&x),
                1,
                &[exactly(DType::F32, [f64::NAN])],
            );
        }
    }
}

#[test]
fn suppression_keeps_the_best_of_boxes_that_overlap() {
    let boxes = [
        [0.0, 0.0, 2.0, 2.0],
        [2.0, 2.2, 0.0, 0.2],
        [5.0, 5.0, 6.0, 6.0],
        [8.0, 8.0, 9.0, 9.0],
    ];
    let scores = tensor(
        DType::F32,
        &[1, 2, 4],
        &[0.6, 0.9, 0.7, 0.5, 0.8, 0.8, 0.1, 0.9],
    );
    let half = Tensor::scalar(0.5f32).unwrap();
    let inputs = [
        tensor(DType::F32, &[1, 4, 4], boxes.as_flattened()),
        scores,
        integers(&[3]),
        half.clone(),
        half,
    ];
    for (inclusive, candidates, kept) in [
        (false, None, [1.0, 2.0, -1.0, 3.0, 0.0, -1.0]),
        (true, None, [1.0, 2.0, 3.0, 3.0, 0.0, -1.0]),
        (true, Some(1), [1.0, -1.0, -1.0, 3.0, -1.0, -1.0]),
    ] {
        check(
            Op::Suppress(Suppress {
                inclusive,
                candidates,
            }),
            &inputs,
            2,
            &[exactly(DType::I64, kept)],
        );
    }
}

#[test]
fn a_log_probability_near_zero_keeps_its_digits() {
    let x = tensor(DType::F32, &[3], &[-18.0, 0.0, -18.0]);
    let graph = graph(
        Op::Softmax(Softmax {
            log: true,
            ..Softmax::default()
        }),
        std::slice::from_ref(&x),
        1,
        [DType::F32.into()],
    );
    let y = run(&program(&graph, neurun_cpu::Cpu::default()), &[x]).unwrap();
    assert!((y[0].numbers()[1] / (-2.0 * (-18f64).exp()) - 1.0).abs() < 1e-5);
}

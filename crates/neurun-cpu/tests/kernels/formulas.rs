//! Chains of elementwise operations in one step, and the functions that only such a step has.

use nncc_core::op::{Binary, BinaryKind, Conv, Reduce, ReduceKind, Rounding, Unary};
use nncc_core::{DType, ElementType, Op, Quant, Tensor, View, f16};
use proptest::prelude::*;

use crate::chain::Chain;
use crate::elementwise::shapes;
use crate::harness::*;
use crate::linear::{byte_types, clamps};

const QUANTIZE: Op = Op::Requantize(Rounding::HalfEven);

properties! { 60;
    #[test]
    fn a_chain_with_any_broadcasts_is_one_step([x, factor, bound] in shapes::<3>(), rows in 1..90usize, clamp in clamps(), seed: u64) {
        let mut noise = Noise(seed);
        let mut chain = Chain::default();
        let whole: Vec<_> = [rows].into_iter().chain((0..x.len()).map(|n| x[n].max(factor[n]).max(bound[n]))).collect();
        prop_assume!(whole.iter().product::<usize>() < 20_000);
        let [x, factor, bound] = [whole, factor, bound].map(|dims| chain.input(noise.floats(&dims)));
        let product = chain.binary(Binary { kind: BinaryKind::Mul, clamp }, x, factor);
        let is_less = chain.apply(Op::Binary(BinaryKind::Less.into()), &[product, bound], DType::Bool);
        let is_not = chain.apply(Op::Unary(Unary::Not), &[is_less], DType::Bool);
        let wave = chain.apply(Op::Unary(Unary::Sin), &[product], DType::F32);
        let half = chain.constant(Tensor::scalar(0.5f32).unwrap());
        let chosen = chain.apply(Op::Select, &[is_not, wave, half], DType::F32);
        let ones = chain.apply(Op::Cast, &[is_less], DType::F32);
        let sum = chain.binary(BinaryKind::Add, chosen, ones);
        chain.binary(BinaryKind::Sub, x, sum);
        prop_assert_eq!(chain.check(), 1);
    }

    #[test]
    fn a_chain_reads_and_writes_parts_of_pixels(pixels in 2..200usize, channels in 8..40usize, seed: u64) {
        let mut noise = Noise(seed);
        let mut chain = Chain::default();
        let x = chain.input(noise.floats(&[pixels, 2 * channels]));
        let whole = chain.apply(Op::Unary(Unary::Abs), &[x], DType::F32);
        let [left, right] = [0, channels].map(|offset| {
            let half = View { offset, dims: vec![pixels, channels], strides: vec![2 * channels as isize, 1] };
            chain.apply(Op::View(half), &[whole], DType::F32)
        });
        let product = chain.binary(BinaryKind::Mul, left, right);
        let root = chain.apply(Op::Unary(Unary::Sqrt), &[product], DType::F32);
        let joined = chain.apply(Op::Concat(1), &[whole, root], DType::F32);
        chain.apply(Op::Unary(Unary::Neg), &[joined], DType::F32);
        chain.check();
    }

    #[test]
    fn bytes_are_scaled_and_quantised_by_channel(pixels in 1..300usize, channels in 2..70usize, types in [byte_types(), byte_types()], seed: u64) {
        let mut noise = Noise(seed);
        let mut chain = Chain::default();
        let element = noise.byte_type(types[0], 0.02);
        let x = chain.input(noise.bytes(element, &[pixels, channels]));
        let gate = chain.input(noise.floats(&[channels]));
        let real = chain.apply(QUANTIZE, &[x], DType::F32);
        let product = chain.binary(BinaryKind::Mul, real, gate);
        let bytes = chain.apply(QUANTIZE, &[product], by_channel(&mut noise, types[1], 0.01, [1, channels]));
        if seed % 2 == 0 {
            chain.apply(QUANTIZE, &[bytes], DType::F32);
        }
        prop_assert_eq!(chain.check_within(0.0), 1);
    }

    #[test]
    fn a_convolution_that_only_scales_channels_joins_a_chain(side in 1..12usize, channels in 2..20usize, clamp in clamps(), seed: u64) {
        let mut noise = Noise(seed);
        let mut chain = Chain::default();
        let x = chain.input(noise.floats(&[1, side, side, channels]));
        let [slopes, filter, bias] = [&[channels][..], &[channels, 1, 1, 1], &[channels]].map(|dims| chain.constant(noise.floats(dims)));
        let rectified = chain.binary(BinaryKind::Prelu, x, slopes);
        chain.apply(Op::Conv(Conv { clamp, ..Conv::default() }), &[rectified, filter, bias], DType::F32);
        prop_assert_eq!(chain.check(), 1);
    }

    #[test]
    fn a_function_of_bytes_is_one_table(len in 2..400usize, dtype in byte_types(), through_floats: bool, seed: u64) {
        let mut noise = Noise(seed);
        let mut chain = Chain::default();
        let [input, gate, output] = [0.05, 0.004, 0.03].map(|scale| noise.byte_type(dtype, scale));
        let x = chain.input(noise.bytes(input, &[len]));
        if through_floats {
            let real = chain.apply(QUANTIZE, &[x], DType::F32);
            let opening = chain.apply(Op::Unary(Unary::Sigmoid), &[real], DType::F32);
            let product = chain.binary(BinaryKind::Mul, real, opening);
            chain.apply(QUANTIZE, &[product], output);
        } else {
            let opening = chain.apply(Op::Unary(Unary::Sigmoid), &[x], gate);
            chain.apply(Op::Binary(BinaryKind::Mul.into()), &[x, opening], output);
        }
        prop_assert_eq!(chain.check_within(0.0), 1);
    }

    #[test]
    fn a_sum_squares_or_dequantises_its_terms(dims in [1..4usize, 1..30usize, 1..150usize], axis in 1..3i64, (of_bytes, mean) in any::<(bool, bool)>(), seed: u64) {
        let mut noise = Noise(seed);
        let mut chain = Chain::default();
        let element = noise.byte_type(DType::I8, 0.01);
        let x = chain.input(if of_bytes { noise.bytes(element, &dims) } else { noise.floats(&dims) });
        let terms = chain.apply(if of_bytes { QUANTIZE } else { Op::Unary(Unary::Square) }, &[x], DType::F32);
        let axes = chain.constant(integers(&[axis]));
        let kind = if mean { ReduceKind::Mean } else { ReduceKind::Sum };
        chain.apply(Op::Reduce(Reduce { kind, keep_dims: false }), &[terms, axes], DType::F32);
        prop_assert_eq!(chain.check(), 1);
    }

    #[test]
    fn a_short_row_of_bytes_repeats(rows in 16..200usize, len in 2..40usize, row_first: bool, dtype in byte_types(), seed: u64) {
        let mut noise = Noise(seed);
        let [left, right, output] = [0.05, 0.03, 0.2].map(|scale| noise.byte_type(dtype, scale));
        let mut inputs = [noise.bytes(left, &[rows, len]), noise.bytes(right, &[len])];
        inputs.rotate_left(row_first.into());
        for kind in [BinaryKind::Sub, BinaryKind::Mul] {
            let results = crate::elementwise::byte_arithmetic(kind.into(), &inputs, &output);
            check(Op::Binary(kind.into()), &inputs, 2, &[results]);
        }
    }
}

/// A type with scales of about this size, and any zero points, for the `len` indices of an axis.
pub(crate) fn by_channel(
    noise: &mut Noise,
    dtype: DType,
    scale: f64,
    [axis, len]: [usize; 2],
) -> ElementType {
    let (scales, zero_points): (Vec<_>, Vec<_>) = (0..len)
        .map(|_| quant(&noise.byte_type(dtype, scale)))
        .unzip();
    ElementType {
        dtype,
        quant: Some(Quant::per_axis(axis, &scales, &zero_points).unwrap()),
    }
}

/// Checks a function of every pair of these numbers and their negatives.
fn check_pairs(kind: BinaryKind, numbers: &[f64], tolerance: f64, function: fn(f64, f64) -> f64) {
    let all: Vec<_> = numbers.iter().flat_map(|&x| [x, -x]).collect();
    let inputs = [[all.len(), 1], [1, all.len()]].map(|dims| tensor(DType::F32, &dims, &all));
    let all = inputs[0].numbers();
    let results = all
        .iter()
        .flat_map(|&a| all.iter().map(move |&b| f64::from(function(a, b) as f32)));
    check(
        Op::Binary(kind.into()),
        &inputs,
        2,
        &[nearly(tolerance, results)],
    );
}

const EDGES: [f64; 14] = [
    0.0,
    1e-40,
    1e-3,
    0.1,
    0.5,
    1.0,
    1.7,
    2.0,
    3.0,
    37.3,
    16777218.0,
    1e30,
    f64::INFINITY,
    f64::NAN,
];

#[test]
fn powers_at_their_edges() {
    check_pairs(BinaryKind::Pow, &EDGES, 1.2e-7, f64::powf);
}

#[test]
fn whole_powers_are_exact() {
    let bases: Vec<_> = (-60..=60).map(f64::from).collect();
    let exponents = [0.0, 1.0, 2.0, 3.0, 4.0];
    let inputs = [
        tensor(DType::F32, &[bases.len(), 1], &bases),
        tensor(DType::F32, &[5], &exponents),
    ];
    let powers = bases
        .iter()
        .flat_map(|base| exponents.map(|exponent| base.powi(exponent as i32)));
    check(
        Op::Binary(BinaryKind::Pow.into()),
        &inputs,
        2,
        &[exactly(DType::F32, powers)],
    );
}

#[test]
fn remainders_are_exact() {
    check_pairs(BinaryKind::Rem, &EDGES, 0.0, |a, b| a % b);
    check_pairs(BinaryKind::FloorMod, &EDGES, 0.0, |a, b| match a % b {
        rest if rest != 0.0 && (rest < 0.0) != (b < 0.0) => rest + b,
        rest => rest,
    });
}

#[test]
fn large_angles_keep_their_accuracy() {
    let angles: Vec<_> = (0..4000).map(|n| 1.004f64.powi(n)).collect();
    let x = tensor(DType::F32, &[angles.len()], &angles);
    for (unary, function) in [
        (Unary::Sin, f64::sin as fn(f64) -> f64),
        (Unary::Cos, f64::cos),
    ] {
        check(
            Op::Unary(unary),
            std::slice::from_ref(&x),
            1,
            &[nearly(1.5e-7, x.numbers().into_iter().map(function))],
        );
    }
}

#[test]
fn every_tie_between_halves_goes_to_the_even_one() {
    let half = |bits: u16| f16::from_bits(bits).to_f32();
    let ties = (0..0x7bff)
        .step_by(7)
        .map(|bits| (half(bits) + half(bits + 1)) / 2.0);
    let around = ties
        .chain([65520.0, f32::INFINITY, f32::NAN])
        .flat_map(|x| [x.next_down(), x, -x.next_up()]);
    let x = Tensor::vector(&around.collect::<Vec<_>>()).unwrap();
    let rounded: Vec<_> = x
        .values::<f32>()
        .unwrap()
        .iter()
        .map(|&x| f16::from_f32(x).to_f64())
        .collect();
    check(
        Op::Cast,
        std::slice::from_ref(&x),
        1,
        &[exactly(DType::F16, rounded)],
    );

    let mut chain = Chain::default();
    let x = chain.input(x);
    let halves = chain.apply(Op::Cast, &[x], DType::F16);
    chain.apply(Op::Cast, &[halves], DType::F32);
    assert_eq!(chain.check_within(0.0), 1);
}

#[test]
fn floats_past_32_bits_are_truncated_too() {
    let numbers = [-2.5, 2147483648.0, -3e9, 7.9, 1e15];
    let x = tensor(DType::F32, &[5], &numbers);
    let whole = exactly(DType::I64, x.numbers().into_iter().map(f64::trunc));
    check(Op::Cast, &[x], 1, &[whole]);
}

#[test]
fn integers_that_are_one_float_still_differ() {
    let inputs = [
        Tensor::vector(&[16777216i32, 16777217, i32::MIN, -1]).unwrap(),
        Tensor::vector(&[16777217i32, 16777217, 0, -1]).unwrap(),
    ];
    let mut chain = Chain::default();
    let [a, b] = inputs.map(|x| chain.input(x));
    let same = chain.apply(Op::Binary(BinaryKind::Equal.into()), &[a, b], DType::Bool);
    chain.apply(Op::Cast, &[same], DType::F32);
    assert_eq!(chain.check_within(0.0), 1);
}

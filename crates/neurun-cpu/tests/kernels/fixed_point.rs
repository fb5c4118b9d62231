//! LiteRT's 16-bit arithmetic and its rarer operators. Rules with a short definition are checked
//! exactly, and fixed-point approximations against the real function, to within their own error.

use neurun_cpu::{Cpu, Isa};
use nncc_core::op::{
    BinaryKind, Clamp, Conv, Coordinates, Interpolation, LstmCell, LstmGate, MatMul, Normalize,
    Pool, PoolKind, Reduce, ReduceKind, Rounding, Softmax, Unary,
};
use nncc_core::{DType, ElementType, Op, Quant, Tensor};

use crate::harness::*;

fn typed(dtype: DType, scale: f64, zero_point: i32) -> ElementType {
    ElementType {
        dtype,
        quant: Quant::per_tensor(scale as f32, zero_point).ok(),
    }
}

fn wide(scale: f64) -> ElementType {
    typed(DType::I16, scale, 0)
}

fn halves(noise: &mut Noise, scale: f64, dims: &[usize]) -> Tensor {
    let element = wide(scale * (0.5 + noise.unit()));
    noise.tensor(element, dims, -32768.0, 32768.0)
}

fn scale(element: &ElementType) -> f64 {
    quant(element).0.into()
}

fn steps(x: &Tensor) -> Vec<i64> {
    let zero_point = i64::from(quant(&x.ty().element()).1);
    x.integers()
        .unwrap()
        .into_iter()
        .map(|x| x - zero_point)
        .collect()
}

fn reals(x: &Tensor) -> Vec<f64> {
    steps(x)
        .into_iter()
        .map(|step| step as f64 * scale(&x.ty().element()))
        .collect()
}

fn in_steps(element: &ElementType, steps: impl IntoIterator<Item = i64>) -> Expected {
    exactly(
        element.clone(),
        steps
            .into_iter()
            .map(|steps| stored(steps, element, Clamp::NONE)),
    )
}

/// Checks that each output is within `slack` steps of real values, and the same on every
/// instruction set.
fn check_near(op: Op, inputs: &[Tensor], slack: f64, expected: &[(ElementType, Vec<f64>)]) {
    let graph = graph(
        op,
        inputs,
        inputs.len(),
        expected.iter().map(|(element, _)| element.clone()),
    );
    let outputs = run(
        &program(&graph, Cpu::new(Isa::PORTABLE, 1.try_into().unwrap())),
        inputs,
    )
    .unwrap();
    for (output, (element, reals)) in outputs.iter().zip(expected) {
        assert_eq!(output.shape().count(), reals.len());
        for (found, real) in output.numbers().into_iter().zip(reals) {
            let wanted = stored((real / scale(element)).round() as i64, element, Clamp::NONE);
            assert!(
                (found - wanted).abs() <= slack,
                "found {found}, not {wanted}"
            );
        }
    }
    check_graph(
        &graph,
        inputs,
        &outputs
            .iter()
            .map(|y| exactly(y.ty().element(), y.numbers()))
            .collect::<Vec<_>>(),
    );
}

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

/// The multiplier of 16x8 convolutions, which has 16 bits and rounds once.
fn short(sum: i64, factor: f64) -> i64 {
    let exponent = factor.log2().floor() as i32 + 1;
    let mantissa =
        ((((factor * 2f64.powi(31 - exponent)).round() as i64) + (1 << 15)) >> 16).min(32767);
    (sum * mantissa + (1 << (14 - exponent))) >> (15 - exponent)
}

properties! { 12;
    #[test]
    fn wide_products(seed: u64, rows in 1..6usize, depth in 1..40usize, columns in 1..150usize, form in 0..4usize) {
        let mut noise = Noise(seed);
        let x = halves(&mut noise, 1e-4, &[rows, depth]);
        let weights = match form {
            0 => halves(&mut noise, 1e-4, &[columns, depth]),
            _ => noise.tensor(typed(DType::I8, 1.0 / 64.0, 0), &[columns, depth], -127.0, 128.0),
        };
        let bias = noise.tensor(if form == 1 { DType::I32 } else { DType::I64 }, &[columns], -1e6, 1e6);
        let output = wide(1e-3);
        let rounding = if form == 2 { Rounding::HalfAway } else { Rounding::FixedPoint };
        let product = scale(&x.ty().element()) * scale(&weights.ty().element());
        let a = steps(&x);
        let b = steps(&weights);
        let offsets = bias.integers().unwrap();
        let factor = product / scale(&output);
        let expected = in_steps(&output, indices(&[rows, columns]).map(|at| {
            let sum = offsets[at[1]] + (0..depth).map(|n| a[at[0] * depth + n] * b[at[1] * depth + n]).sum::<i64>();
            match form {
                1 => fixed_point(sum, factor),
                2 => (sum as f64 * factor).round() as i64,
                _ => short(sum, factor),
            }
        }));
        check(Op::MatMul(MatMul { transpose_b: true, rounding, ..MatMul::default() }), &[x, weights, bias], 1, &[expected]);
    }

    #[test]
    fn a_history_is_weighed_by_age(seed: u64, rows in 1..3usize, taps in 1..9usize, units in 1..40usize) {
        let mut noise = Noise(seed);
        let x = halves(&mut noise, 1e-4, &[rows, taps, units]);
        let weights = noise.tensor(wide(3e-4), &[units, taps, 1], -4000.0, 4000.0);
        let output = noise.byte_type(DType::I8, 0.1);
        let bias = noise.tensor(DType::I32, &[units], -1e6, 1e6);
        let factor = scale(&x.ty().element()) * scale(&wide(3e-4)) / scale(&output);
        let a = steps(&x);
        let b = steps(&weights);
        let offsets = bias.integers().unwrap();
        let expected = in_steps(&output, indices(&[rows, units]).map(|at| {
            let terms = (0..taps).map(|n| a[(at[0] * taps + n) * units + at[1]] * b[at[1] * taps + n]);
            fixed_point(offsets[at[1]] + terms.sum::<i64>(), factor)
        }));
        check(Op::Conv(Conv::default()), &[x, weights, bias], 1, &[expected]);
    }

    #[test]
    fn wide_pairs(seed: u64, rows in 1..40usize, columns in 1..70usize, side in 0..2usize) {
        let mut noise = Noise(seed);
        let mut dims = [rows, columns];
        dims[side] = 1;
        let inputs = [halves(&mut noise, 1e-4, &[rows, columns]), halves(&mut noise, 1e-4, &dims)];
        let [left, right] = inputs.each_ref().map(|x| scale(&x.ty().element()));
        let [a, b] = inputs.each_ref().map(steps);
        let pairs = || indices(&[rows, columns]).map(|at| (a[position(&[rows, columns], &at)], b[position(&dims, &at)]));
        let output = wide(3e-4);
        let unit = 2.0 * left.max(right);
        let product = |a: i64, b: i64| fixed_point(a * b, left * right / scale(&output));
        let difference = |a: i64, b: i64| fixed_point(a << 15, left / unit) - fixed_point(b << 15, right / unit);
        let rules: [(_, &dyn Fn(i64, i64) -> i64); 3] = [
            (BinaryKind::Mul, &product),
            (BinaryKind::Sub, &|a, b| fixed_point(difference(a, b), unit / 32768.0 / scale(&output))),
            (BinaryKind::Prelu, &|a, b| if a < 0 { product(a, b) } else { fixed_point(a, left / scale(&output)) }),
        ];
        for (kind, rule) in rules {
            check(Op::Binary(kind.into()), &inputs, 2, &[in_steps(&output, pairs().map(|(a, b)| rule(a, b)))]);
        }
        let less = exactly(DType::Bool, pairs().map(|(a, b)| f64::from(u8::from(difference(a, b) < 0))));
        check(Op::Binary(BinaryKind::Less.into()), &inputs, 2, &[less]);
    }

    #[test]
    fn byte_slopes_and_extremes(seed: u64, rows in 1..40usize, columns in 1..70usize, signed: bool) {
        let mut noise = Noise(seed);
        let dtype = if signed { DType::I8 } else { DType::U8 };
        let input = noise.byte_type(dtype, 0.02);
        let output = noise.byte_type(dtype, 0.03);
        let inputs = [noise.bytes(input.clone(), &[rows, columns]), noise.bytes(input.clone(), &[columns])];
        let [a, b] = inputs.each_ref().map(steps);
        let pairs = || a.iter().copied().zip(b.iter().copied().cycle());
        let ratio = scale(&input) / scale(&output);
        let rectified = pairs().map(|(a, b)| if a < 0 { fixed_point(a * b, scale(&input) * scale(&input) / scale(&output)) } else { fixed_point(a, ratio) });
        check(Op::Binary(BinaryKind::Prelu.into()), &inputs, 2, &[in_steps(&output, rectified)]);
        check(Op::Binary(BinaryKind::Max.into()), &inputs, 2, &[in_steps(&input, pairs().map(|(a, b)| a.max(b)))]);
        check(Op::Binary(BinaryKind::Min.into()), &inputs, 2, &[in_steps(&input, pairs().map(|(a, b)| a.min(b)))]);
        let greatest = (0..columns).map(|column| a[column..].iter().step_by(columns).copied().max().unwrap());
        let reduce = Op::Reduce(Reduce { kind: ReduceKind::Max, keep_dims: false });
        check(reduce, &[inputs[0].clone(), integers(&[0])], 1, &[in_steps(&input, greatest)]);
    }

    #[test]
    fn byte_quotients_and_squares(seed: u64, len in 1..300usize) {
        let mut noise = Noise(seed);
        let input = noise.byte_type(DType::I8, 0.02);
        let output = noise.byte_type(DType::I8, 0.1);
        let inputs = [noise.bytes(input, &[len]), noise.tensor(typed(DType::I8, 0.02, 5), &[len], -128.0, 5.0)];
        let pairs = || reals(&inputs[0]).into_iter().zip(reals(&inputs[1]));
        check_near(Op::Binary(BinaryKind::Div.into()), &inputs, 1.0, &[(output.clone(), pairs().map(|(a, b)| a / b).collect())]);
        let squares = pairs().map(|(a, b)| (a - b).powi(2)).collect();
        check_near(Op::Binary(BinaryKind::SquaredDifference.into()), &inputs, 1.0, &[(output, squares)]);
    }

    /// No two entries of this table are alike, but for the last.
    #[test]
    fn tables_of_bytes(seed: u64, len in 1..1500usize) {
        let element = typed(DType::I8, 0.5, 0);
        let x = Noise(seed).tensor(element.clone(), &[len], -128.0, 128.0);
        let expected = exactly(element, x.numbers().into_iter().map(|x| (-x).min(127.0)));
        check(Op::Unary(Unary::Neg), &[x], 1, &[expected]);
    }

    #[test]
    fn wide_functions(seed: u64, len in 1..600usize) {
        let mut noise = Noise(seed);
        let x = [halves(&mut noise, 1e-4, &[len])];
        let output = wide(1.3e-4);
        let ratio = scale(&x[0].ty().element()) / scale(&output);
        let bent = steps(&x[0]).into_iter().map(|x| fixed_point(x, if x < 0 { ratio / 4.0 } else { ratio }));
        check(Op::Unary(Unary::LeakyRelu { slope: 0.25 }), &x, 1, &[in_steps(&output, bent)]);
        type Real = fn(f64) -> f64;
        let functions: [(_, Real, _); 3] =
            [(Unary::Sigmoid, sigmoid, 1.0 / 32768.0), (Unary::Tanh, f64::tanh, 1.0 / 32768.0), (Unary::Exp, f64::exp, 0.005)];
        for (unary, function, scale) in functions {
            check_near(Op::Unary(unary), &x, 5.0, &[(wide(scale), reals(&x[0]).into_iter().map(function).collect())]);
        }
        let whole = typed(DType::I32, 3e-5, 7);
        let factor = scale(&x[0].ty().element()) / scale(&whole);
        let rescaled = in_steps(&whole, steps(&x[0]).into_iter().map(|x| fixed_point(x, factor)));
        check(Op::Requantize(Rounding::FixedPoint), &x, 1, &[rescaled]);
    }

    #[test]
    fn rows(seed: u64, len in 2..6usize, unsigned: bool) {
        let mut noise = Noise(seed);
        let dtype = if unsigned { DType::U8 } else { DType::I8 };
        let input = noise.byte_type(dtype, 0.005);
        let offset = if unsigned { 128 } else { 0 };
        let bytes = [noise.bytes(input, &[9, len])];
        let halves = [halves(&mut noise, 5e-5, &[9, len])];
        let each = |x: &[Tensor], term: fn(f64) -> f64, result: fn(f64, f64) -> f64| -> Vec<f64> {
            let rows = reals(&x[0]);
            rows.chunks(len).flat_map(|row| row.iter().map(|&x| result(x, row.iter().map(|&x| term(x)).sum()))).collect()
        };
        let softmax = Op::Softmax(Softmax::default());
        let share = |x: f64, sum: f64| x.exp() / sum;
        check_near(softmax.clone(), &halves, 6.0, &[(wide(1.0 / 32768.0), each(&halves, f64::exp, share))]);
        check_near(softmax, &bytes, 1.0, &[(typed(DType::I16, 1.0 / 65536.0, -32768), each(&bytes, f64::exp, share))]);
        let logs = (typed(dtype, 1.0 / 16.0, 127 + offset), each(&bytes, f64::exp, |x, sum| x - sum.ln()));
        check_near(Op::Softmax(Softmax { log: true, ..Softmax::default() }), &bytes, 0.0, &[logs]);

        let root = (len as f64).sqrt();
        let units = each(&bytes, |x| x * x, |x, sum| x / sum.sqrt()).into_iter().map(|x| x * root).collect();
        let normalize = Op::Normalize(Normalize { axes: [1, 1], epsilon: 0.0, rms: true });
        check_near(normalize, &bytes, 1.0, &[(typed(dtype, root / 128.0, offset), units)]);
        let reduce = |kind| Op::Reduce(Reduce { kind, keep_dims: false });
        let pair = [noise.bytes(typed(dtype, 0.01, offset), &[2])];
        let few = [noise.tensor(wide(1e-4), &[len], -3e4, 3e4)];
        check_near(reduce(ReduceKind::Product), &pair, 1.0, &[(typed(dtype, 0.02, offset), vec![reals(&pair[0]).iter().product()])]);
        check_near(reduce(ReduceKind::Mean), &few, 1.0, &[(wide(2e-4), vec![reals(&few[0]).iter().sum::<f64>() / len as f64])]);
    }

    #[test]
    fn wide_images(seed: u64, channels in 1..300usize) {
        let x = [halves(&mut Noise(seed), 1e-4, &[2, 2, 2, channels])];
        let element = x[0].ty().element();
        let values = steps(&x[0]);
        let at = |image: usize, pixel: usize, channel: usize| values[(image * 4 + pixel) * channels + channel];
        let corners = || indices(&[2, channels]).map(|n| [0, 1, 2, 3].map(|pixel| at(n[0], pixel, n[1])));
        let pool = |kind| Op::Pool(Pool { kind, size: vec![2, 2], ..Pool::default() });
        check(pool(PoolKind::Max), &x, 1, &[in_steps(&element, corners().map(|taps| taps.into_iter().max().unwrap()))]);
        let means = corners().map(|taps| (taps.iter().sum::<i64>() as f64 / 4.0).round() as i64);
        check(pool(PoolKind::Average), &x, 1, &[in_steps(&element, means)]);

        // Each output lies on an input, or halfway between two.
        let blends = indices(&[2, 4, 4, channels]).map(|n| {
            let sources = |at: usize| [at / 2, at.div_ceil(2).min(1)];
            let taps = sources(n[1]).into_iter().flat_map(|row| sources(n[2]).map(|column| at(n[0], 2 * row + column, n[3])));
            (taps.sum::<i64>() as f64 / 4.0).round() as i64
        });
        let resize = format!("Resize(axes: [1, 2], interpolation: {:?}, coordinates: {:?})", Interpolation::Linear, Coordinates::Asymmetric);
        check(resize.parse().unwrap(), &[x[0].clone(), integers(&[4, 4])], 1, &[in_steps(&element, blends)]);
    }

    #[test]
    fn lstm_cells(seed: u64, units in 4..40usize, gates in 3..5usize, normalised: bool) {
        let mut noise = Noise(seed);
        let count = gates * units;
        let [x, h] = [(); 2].map(|()| noise.tensor(DType::I32, &[2, count], -2e4, 2e4));
        let cell = noise.tensor(wide(1.0 / 2048.0), &[2, units], -4e3, 4e3);
        let [peepholes, weights] = [(); 2].map(|()| noise.tensor(DType::I16, &[count], -1e4, 1e4));
        let biases = noise.tensor(DType::I32, &[count], -1e7, 1e7);
        let inputs = [x, h, cell, peepholes, weights, biases];
        let [x, h, old, peepholes, weights, biases] = inputs.each_ref().map(Tensor::numbers);
        let gate = |row: usize, n: usize, cell: &[f64]| -> Vec<f64> {
            let sums = (0..units).map(|unit| {
                let at = row * count + n * units + unit;
                0.25 * x[at] + 0.125 * h[at] + 1e-4 * peepholes[n * units + unit] * cell[unit]
            });
            if !normalised {
                return sums.map(|sum| sum / 4096.0).collect();
            }
            let mean = sums.clone().sum::<f64>() / units as f64;
            let deviation = (sums.clone().map(|sum| (sum - mean).powi(2)).sum::<f64>() / units as f64).sqrt();
            sums.zip(n * units..).map(|(sum, at)| 1e-4 * ((sum - mean) / deviation * weights[at] + biases[at] / 1024.0)).collect()
        };
        let mut hidden = Vec::new();
        let mut cells = Vec::new();
        for (row, old) in old.chunks(units).enumerate() {
            let [admit, forget, news] = [0, gates - 3, gates - 2].map(|n| gate(row, n, old));
            let new: Vec<_> = (0..units).map(|n| {
                let admit = if gates == 4 { sigmoid(admit[n]) } else { 1.0 - sigmoid(forget[n]) };
                (sigmoid(forget[n]) * old[n] + 2048.0 * admit * news[n].tanh()).clamp(-3072.0, 3072.0)
            }).collect();
            hidden.extend(gate(row, gates - 1, &new).iter().zip(&new).map(|(&gate, cell)| sigmoid(gate) * (cell / 2048.0).tanh()));
            cells.extend(new.iter().map(|cell| cell / 2048.0));
        }
        let scales = LstmGate { input: 0.25, recurrent: 0.125, peephole: 1e-4, norm: 1e-4 };
        let op = Op::LstmCell(LstmCell { gates: vec![scales; gates], clip: 1.5 });
        let expected = [(typed(DType::I8, 1.0 / 128.0, 3), hidden), (wide(1.0 / 2048.0), cells)];
        check_near(op, &inputs[..if normalised { 6 } else { 4 }], 5.0, &expected);
    }
}

#[test]
fn byte_functions() {
    let x = [tensor(
        typed(DType::I8, 0.25, -2),
        &[4],
        &[-2.0, -1.0, 5.0, 14.0],
    )];
    let output = typed(DType::I8, 0.125, 0);
    for (unary, expected) in [
        (Unary::Sqrt, [0, 4, 10, 16]),
        (Unary::Rsqrt, [127, 16, 6, 4]),
        (Unary::Log, [-128, -11, 4, 11]),
    ] {
        check(Op::Unary(unary), &x, 1, &[in_steps(&output, expected)]);
    }
}

#[test]
fn parts_are_rescaled_when_joined() {
    let output = typed(DType::U8, 0.5, 10);
    let values = [0.0, 3.0, 255.0];
    let parts = [
        tensor(output.clone(), &[3], &values),
        tensor(typed(DType::U8, 0.25, 2), &[3], &values),
    ];
    check(
        Op::Concat(0),
        &parts,
        2,
        &[exactly(output, [0.0, 3.0, 255.0, 9.0, 11.0, 137.0])],
    );
}

#[test]
fn floats_are_quantised_half_away_from_zero() {
    let x = [Tensor::vector(&[0.25f32, -0.75, 0.24, 1e9, -1e9]).unwrap()];
    check(
        Op::Requantize(Rounding::FixedPoint),
        &x,
        1,
        &[in_steps(&wide(0.5), [1, -2, 0, 32767, -32768])],
    );
}

#[test]
fn a_product_with_a_vanishing_scale_saturates() {
    let x = tensor(typed(DType::U8, 0.02, 100), &[3], &[99.0, 100.0, 101.0]);
    let y = tensor(typed(DType::U8, 0.004, 0), &[1], &[255.0]);
    let output = typed(DType::U8, 3e-35, 7);
    check(
        Op::Binary(BinaryKind::Mul.into()),
        &[x, y],
        2,
        &[exactly(output, [0.0, 7.0, 255.0])],
    );
}

/// With these scales a product in f32 would move one threshold.
#[test]
fn unsigned_convolutions_multiply_their_scales_in_f64() {
    let [input, weight, output] =
        [0.259_168_48, 0.001_220_880_5, 0.023_529_463].map(|scale| typed(DType::U8, scale, 0));
    let count = 19_000;
    let factor = scale(&input) * scale(&weight) / scale(&output);
    let bias = Tensor::vector(&(0..count as i32).collect::<Vec<_>>()).unwrap();
    let inputs = [
        tensor(input, &[1, 1, 1], &[0.0]),
        tensor(weight, &[count, 1, 1], &vec![1.0; count]),
        bias,
    ];
    check(
        Op::Conv(Conv::default()),
        &inputs,
        1,
        &[in_steps(
            &output,
            (0..count as i64).map(|sum| fixed_point(sum, factor)),
        )],
    );
}

/// At this scale LiteRT's 32-bit product wraps from 8,739 steps on, and so does ours.
#[test]
fn gates_of_a_coarse_scale() {
    let x = [tensor(wide(20.0), &[5], &[0.0, 1.0, -1.0, 8738.0, 8739.0])];
    for (unary, expected) in [
        (Unary::Sigmoid, [16384, 32767, 1, 32767, 1]),
        (Unary::Tanh, [0, 32767, -32767, 32767, -32767]),
    ] {
        let expected = in_steps(&wide(1.0 / 32768.0), expected);
        check(Op::Unary(unary), &x, 1, &[expected]);
    }
}

//! What only the kernels for microcontrollers have. The other tests run them too, as
//! [`Target::Scalar`].

use neurun_cpu::{Cpu, Target};
use neurun_kernels::fixed::scale_half_away;
use nncc_core::op::{Conv, MatMul, Padding, Rounding, Window};
use nncc_core::{DType, ElementType, Op, Quant};

use crate::harness::*;
use crate::linear::{byte_operands, requantized, square, sums};

fn quantised(scale: f32) -> ElementType {
    ElementType {
        dtype: DType::I8,
        quant: Some(Quant::per_tensor(scale, 0).unwrap()),
    }
}

properties! { 20000;
    #[test]
    fn integers_round_as_f64_does_beside_a_tie(x: i32, shift in 0..31, whole in 0..66000, places in -3..=3i64) {
        let x = (x >> shift) | 1;
        let factor = ((f64::from(whole) + 0.5) / f64::from(x).abs()).to_bits().wrapping_add_signed(places);
        assert_eq!(f64::from(scale_half_away(x, factor)), (f64::from(x) * f64::from_bits(factor)).round());
    }
}

properties! { 30;
    #[test]
    fn rows_that_are_not_staged(rows in 1..4usize, depth in 505..530usize, columns in 1..70usize, transpose_b: bool, seed: u64) {
        let mut noise = Noise(seed);
        let ([x, _, bias], output) = byte_operands(&mut noise, &[rows, depth], &[columns, depth], DType::I8);
        let inputs = [x, noise.bytes(quantised(0.01), &[columns, depth]), bias];
        let conv = Conv { rounding: Rounding::HalfAway, ..Conv::default() };
        let expected = requantized(&sums(&inputs[0], &inputs[1], &inputs[2], &[], false), &inputs, output, &conv);
        let [x, by_rows, bias] = inputs;
        let product = MatMul { transpose_b, rounding: conv.rounding, ..MatMul::default() };
        let values = by_rows.numbers();
        let turned: Vec<_> = indices(&[depth, columns]).map(|at| values[at[1] * depth + at[0]]).collect();
        let weights = if transpose_b { by_rows } else { tensor(quantised(0.01), &[depth, columns], &turned) };
        check(Op::MatMul(product), &[x, weights, bias], 1, &[expected]);
    }
}

#[test]
fn extreme_factors_and_sums_keep_their_side() {
    for (x, factor, least, most) in [
        (0, 1e9, 0, 0),
        (7, 0.0, 0, 0),
        (i32::MAX, 1e-300, 0, 0),
        (1, 1e9, 1024, i32::MAX),
    ] {
        assert!((least..=most).contains(&scale_half_away(x, f64::to_bits(factor))));
        assert!((-most..=-least).contains(&scale_half_away(-x, f64::to_bits(factor))));
    }
    let inputs = [
        tensor(quantised(1.0), &[1, 4], &[0.0; 4]),
        tensor(quantised(1.0), &[2, 4], &[0.0; 8]),
        tensor(DType::I32, &[2], &[i32::MIN.into(), i32::MAX.into()]),
    ];
    for rounding in [Rounding::FixedPoint, Rounding::HalfAway, Rounding::HalfEven] {
        for (scale, values) in [
            (4.001, [-128.0, 127.0]),
            (1e9, [-2.0, 2.0]),
            (1e20, [0.0, 0.0]),
        ] {
            let product = MatMul {
                transpose_b: true,
                rounding,
                ..MatMul::default()
            };
            check(
                Op::MatMul(product),
                &inputs,
                1,
                &[exactly(quantised(scale), values)],
            );
        }
    }
}

/// A power of two makes ties, which the quick multiplier must send away from zero too.
#[test]
fn every_sum_near_a_step_rounds_as_f64_does() {
    for scale in [8.0, 48.0, 77.7, 1234.5] {
        let edges = (-130..130).map(|step| (scale * (step as f32 + 0.5)) as i32);
        let sums: Vec<_> = edges
            .flat_map(|edge| edge - 1..=edge + 1)
            .map(f64::from)
            .collect();
        let inputs = [
            tensor(quantised(1.0), &[1, 4], &[0.0; 4]),
            tensor(quantised(1.0), &[sums.len(), 4], &vec![0.0; 4 * sums.len()]),
            tensor(DType::I32, &[sums.len()], &sums),
        ];
        let product = MatMul {
            transpose_b: true,
            rounding: Rounding::HalfAway,
            ..MatMul::default()
        };
        let steps = sums.iter().map(|sum| {
            (sum * (1.0 / f64::from(scale)))
                .round()
                .clamp(-128.0, 127.0)
        });
        check(
            Op::MatMul(product),
            &inputs,
            1,
            &[exactly(quantised(scale), steps)],
        );
    }
}

#[test]
fn scratch_does_not_grow_with_the_image() {
    let valid = Window {
        padding: Padding::Explicit(vec![[0, 0]; 2]),
        ..Window::default()
    };
    for (channels, window, name, most) in [
        ((1, 16, 8), None, "MicroConv", 4 * 9 * 16),
        ((16, 1, 1), None, "MicroDepthwise", 128),
        ((1, 16, 8), Some(valid), "MicroGemv", 0),
    ] {
        let layer = square(if window.is_some() { 3 } else { 40 }, 3, 1, channels);
        let (inputs, output) = byte_operands(&mut Noise(1), &layer.x, &layer.filter, DType::I8);
        let op = Op::Conv(Conv {
            window: window.unwrap_or(layer.window),
            ..Conv::default()
        });
        let program = program(
            &graph(op, &inputs, 1, [output]),
            Cpu::for_target(Target::Dsp),
        );
        assert!(
            program.to_string().contains(name) && program.arena_bytes() <= most,
            "{program}"
        );
    }
}

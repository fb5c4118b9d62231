//! The stages of an audio front end, against their definitions.

use std::f64::consts::TAU;

use neurun_cpu::Cpu;
use neurun_kernels::Isa;
use nncc_core::DType::{self, F32, I16, I32, U32, U64};
use nncc_core::op::{Signal, SpectralSubtraction};
use nncc_core::{Op, Tensor};

use crate::harness::*;

fn check_stage(stage: Signal, inputs: &[Tensor], expected: &[Expected]) {
    check(Op::Signal(stage), inputs, inputs.len(), expected);
}

/// The only output, which has been the same on every instruction set.
fn outcome(stage: Signal, inputs: &[Tensor], dtype: DType) -> neurun_core::Result<Vec<f64>> {
    let graph = graph(Op::Signal(stage), inputs, inputs.len(), [dtype.into()]);
    let cpu = Cpu::new(Isa::PORTABLE, 1.try_into().unwrap());
    let values = run(&program(&graph, cpu), inputs)?[0].numbers();
    check_graph(&graph, inputs, &[exactly(dtype, values.clone())]);
    Ok(values)
}

fn assert_near(found: &[f64], expected: impl IntoIterator<Item = f64>, slack: f64) {
    let expected: Vec<_> = expected.into_iter().collect();
    assert_eq!(found.len(), expected.len());
    for (found, expected) in found.iter().zip(expected) {
        assert!(
            (found - expected).abs() <= slack,
            "found {found}, not {expected}"
        );
    }
}

/// Unsigned numbers of all magnitudes below `2^bits`.
fn levels(noise: &mut Noise, dtype: DType, len: usize, bits: f64) -> Tensor {
    let values: Vec<_> = (0..len)
        .map(|_| (noise.unit() * bits).exp2().floor() - 1.0)
        .collect();
    tensor(dtype, &[len], &values)
}

fn saturated(x: f64) -> f64 {
    x.clamp(-32768.0, 32767.0)
}

properties! { 24;
    #[test]
    fn windows(seed: u64, rows in 1..4usize, len in 1..40usize, shift in 0..20u32) {
        let mut noise = Noise(seed);
        let x = noise.tensor(I16, &[rows, len], -32768.0, 32768.0);
        let window = noise.tensor(I16, &[len], -8000.0, 8000.0);
        let weights = window.numbers().into_iter().cycle();
        let products = x.numbers().into_iter().zip(weights).map(|(x, weight)| x * weight);
        let expected = exactly(I16, products.map(|product| saturated((product / f64::from(1 << shift)).floor())));
        check_stage(Signal::Window { shift }, &[x, window], &[expected]);
    }

    #[test]
    fn scaling_fills_the_range(seed: u64, len in 1..40usize, bits in 0..16u32) {
        let peak = f64::from((1 << bits) - 1);
        let x = Noise(seed).tensor(I16, &[len], -peak, peak);
        let values = x.numbers();
        let fits = |&shift: &i32| values.iter().all(|x| x.abs() * 2f64.powi(shift) < 32768.0);
        let is_silent = values.iter().all(|&x| x == 0.0);
        let shift = if is_silent { 0 } else { (0..16).rfind(fits).unwrap() };
        let scaled = exactly(I16, values.iter().map(|x| x * 2f64.powi(shift)));
        check_stage(Signal::AutoScale, &[x], &[scaled, exactly(I32, [shift.into()])]);
    }

    #[test]
    fn transforms(seed: u64, rows in 1..3usize, bits in 2..10u32) {
        let mut noise = Noise(seed);
        let length = 1 << bits;
        let turn = |n: usize| (TAU * n as f64 / length as f64).sin_cos();
        let samples = length - noise.below(length);
        let x = [noise.tensor(I16, &[rows, samples], -16000.0, 16000.0)];
        let values = x[0].numbers();
        let bins = indices(&[rows, length / 2 + 1, 2]).map(|at| {
            let term = |n: usize| values[at[0] * samples + n] * [turn(n * at[1]).1, -turn(n * at[1]).0][at[2]];
            (0..samples).map(term).sum::<f64>() / length as f64
        });
        assert_near(&outcome(Signal::Rfft { length }, &x, I16).unwrap(), bins, 5.0);

        let x = [noise.tensor(I16, &[rows, length + 2], -8000.0, 8000.0)];
        let values = x[0].numbers();
        let samples = indices(&[rows, length]).map(|at| {
            let term = |bin: usize| {
                let parts = &values[at[0] * (length + 2) + 2 * bin..];
                let (sin, cos) = turn(bin * at[1]);
                let copies = if bin == 0 || bin == length / 2 { 1.0 } else { 2.0 };
                copies * (parts[0] * cos - parts[1] * sin)
            };
            (0..=length / 2).map(term).sum::<f64>() / length as f64
        });
        assert_near(&outcome(Signal::Irfft { length }, &x, I16).unwrap(), samples, 5.0);
    }

    #[test]
    fn energies(seed: u64, start in 0..5usize, end in 5..=9usize) {
        let x = Noise(seed).tensor(I16, &[18], -32768.0, 32768.0);
        let parts = x.numbers();
        let energy = |n: usize| parts[2 * n].powi(2) + parts[2 * n + 1].powi(2);
        let expected = exactly(U32, (0..9).map(|n| if (start..end).contains(&n) { energy(n) } else { 0.0 }));
        check_stage(Signal::Energy { start, end }, &[x], &[expected]);
    }

    #[test]
    fn filter_banks(seed: u64, channels in 1..9usize) {
        let mut noise = Noise(seed);
        let mut inputs = vec![levels(&mut noise, U32, 20, 32.0)];
        inputs.extend([(); 2].map(|()| noise.tensor(I16, &[20], 0.0, 4096.0)));
        inputs.extend([(); 3].map(|()| noise.tensor(I16, &[channels + 1], 0.0, 11.0)));
        let [x, falling, rising, bins, weights, widths] = std::array::from_fn(|n| inputs[n].numbers());
        let band = |n: usize, slope: &[f64]| -> f64 {
            (0..widths[n] as usize).map(|k| x[bins[n] as usize + k] * slope[weights[n] as usize + k]).sum()
        };
        let expected = exactly(U64, (0..channels).map(|n| band(n, &rising) + band(n + 1, &falling)));
        check_stage(Signal::FilterBank { channels }, &inputs, &[expected]);
    }

    #[test]
    fn roots(seed: u64, bits in 0..8i32) {
        let x = levels(&mut Noise(seed), U64, 50, 50.0);
        let expected = exactly(U32, x.numbers().into_iter().map(|x| (x.sqrt().round() / 2f64.powi(bits)).floor()));
        check_stage(Signal::SquareRoot, &[x, Tensor::scalar(bits).unwrap()], &[expected]);
    }

    #[test]
    fn noise_is_subtracted(seed: u64, attack in [0..256u32, 0..256u32], floor in 0..64u32, clamps: bool) {
        let mut noise = Noise(seed);
        let inputs = [levels(&mut noise, U32, 21, 20.0), levels(&mut noise, U32, 21, 24.0)];
        let [x, old] = inputs.each_ref().map(Tensor::numbers);
        let share = |weight: u32| f64::from(weight) / 256.0;
        let mixed = |n: usize| (16.0 * x[n] * share(attack[n % 2]) + old[n] * share(256 - attack[n % 2])).floor();
        let y = (0..21).map(|n| (x[n] - mixed(n) / 16.0).max(x[n] * share(floor)).floor());
        let new = (0..21).map(|n| if clamps { mixed(n).min(16.0 * x[n]) } else { mixed(n) });
        let decay = attack.map(|weight| 256 - weight);
        let rule = SpectralSubtraction { attack, decay, floor, weight_bits: 8, noise_bits: 4, clamps };
        check_stage(Signal::SpectralSubtraction(rule), &inputs, &[exactly(U32, y), exactly(U32, new)]);
    }

    #[test]
    fn gain_control(seed: u64) {
        let mut noise = Noise(seed);
        let mut gains = noise.tensor(I16, &[Signal::GAINS], -2000.0, 2000.0).numbers();
        (0..Signal::GAINS).filter(|&n| n < 2 || n % 4 == 2).for_each(|n| gains[n] += 8000.0);
        let inputs = [levels(&mut noise, U32, 60, 11.0), levels(&mut noise, U32, 60, 32.0), tensor(I16, &[Signal::GAINS], &gains)];
        let expected = inputs[0].numbers().into_iter().zip(inputs[1].numbers()).map(|(x, level)| {
            let gain = if level < 2.0 {
                gains[level as usize]
            } else {
                let octave = level.log2().floor();
                let t = ((level / octave.exp2() - 1.0) * 1024.0).floor() / 1024.0;
                let parabola = &gains[4 * octave as usize - 2..];
                parabola[0] + parabola[1] * t + parabola[2] * t * t
            };
            let ratio = x * gain / 64.0 / 4096.0;
            64.0 * if ratio < 2.0 { ratio * ratio / 4.0 } else { ratio - 1.0 }
        });
        assert_near(&outcome(Signal::Pcan { shift: 6 }, &inputs, U32).unwrap(), expected, 1.5);
    }

    #[test]
    fn logarithms(seed: u64, shift in 0..4u32, scale in 1..2900u32) {
        let x = [levels(&mut Noise(seed), U32, 60, 28.0)];
        let logs = x[0].numbers().into_iter().map(|x| (x * f64::from(1 << shift)).max(1.0).ln());
        let expected = logs.map(|log| saturated(log * f64::from(scale)));
        // The table is hardly interpolated, and its neighbours differ by up to 0.0024 nepers.
        let slack = 0.5 + 0.0025 * f64::from(scale);
        assert_near(&outcome(Signal::Log { shift, scale }, &x, I16).unwrap(), expected, slack);
    }

    #[test]
    fn overlapping_frames(seed: u64, frames in 1..5usize, step in 1..5usize, overlap in 0..9usize, is_float: bool) {
        let mut noise = Noise(seed);
        let dtype = if is_float { F32 } else { I16 };
        let size = step + overlap;
        let inputs = [&[2, frames, size][..], &[2, size]].map(|dims| noise.tensor(dtype, dims, -3e4, 3e4));
        let [x, tails] = inputs.each_ref().map(Tensor::numbers);
        let mut samples = Vec::new();
        let mut new_tails = Vec::new();
        for (row, tail) in x.chunks(frames * size).zip(tails.chunks(size)) {
            let mut sums = [tail, &vec![0.0; frames * step]].concat();
            for (n, x) in row.iter().enumerate() {
                let sum = &mut sums[n / size * step + n % size];
                *sum = if is_float { f64::from((*sum + x) as f32) } else { saturated(*sum + x) };
            }
            new_tails.extend(sums.split_off(frames * step));
            samples.extend(sums);
        }
        check_stage(Signal::OverlapAdd { step }, &inputs, &[exactly(dtype, samples), exactly(dtype, new_tails)]);
    }
}

#[test]
fn roots_at_the_ends_of_32_and_64_bits_round_down() {
    let x = Tensor::vector(&[u32::MAX.into(), 1 << 32, u64::MAX]).unwrap();
    let expected = exactly(U32, [65535.0, 65536.0, u32::MAX.into()]);
    check_stage(
        Signal::SquareRoot,
        &[x, Tensor::scalar(0).unwrap()],
        &[expected],
    );
}

#[test]
fn a_band_outside_the_spectrum_is_a_fault() {
    let pair = |second: f64| tensor(I16, &[2], &[0.0, second]);
    for [bin, weight] in [[2.0, 0.0], [0.0, 2.0], [-1.0, 0.0]] {
        let x = tensor(U32, &[2], &[1.0, 1.0]);
        let inputs = [x, pair(1.0), pair(1.0), pair(bin), pair(weight), pair(1.0)];
        assert!(outcome(Signal::FilterBank { channels: 1 }, &inputs, U64).is_err());
    }
}

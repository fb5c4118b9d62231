//! Fourier transforms against their definition.

use std::f64::consts::TAU;

use crate::net::*;

/// The first `bins` of the transform of a real signal.
fn spectrum(signal: &[f64], bins: usize) -> Vec<f32> {
    let angle = |k: usize, n: usize| -TAU * (k * n) as f64 / signal.len() as f64;
    let part = |k, wave: fn(f64) -> f64| {
        signal
            .iter()
            .enumerate()
            .map(|(n, x)| x * wave(angle(k, n)))
            .sum::<f64>()
    };
    (0..bins)
        .flat_map(|k| [part(k, f64::cos) as f32, part(k, f64::sin) as f32])
        .collect()
}

#[test]
fn a_transform_and_its_inverse_at_square_prime_and_other_lengths() {
    for length in [1, 2, 9, 13, 24] {
        let x = noise(&[1, length, 1], 1);
        let bins = length / 2 + 1;
        let net = Net::new(20)
            .input("x", x.clone())
            .node("y = DFT x", [int("onesided", 1)]);
        net.check(&[floats(&[1, bins, 2], &spectrum(&x.numbers(), bins))]);
        let net = net.constant("length", scalar(length as i64));
        net.node("z = DFT y length", [int("onesided", 1), int("inverse", 1)])
            .check(&[x]);
    }
}

#[test]
fn short_transforms_slide_a_window() {
    let x = noise(&[1, 13, 1], 2);
    let net = Net::new(17)
        .input("x", x.clone())
        .constant("step", scalar(3i64))
        .constant("size", scalar(6i64));
    let windowed = |frame: &[f64]| -> Vec<_> {
        frame
            .iter()
            .zip([0.0, 0.25, 0.75, 1.0, 0.75, 0.25])
            .map(|(x, weight)| x * weight)
            .collect()
    };
    let expected: Vec<_> = x
        .numbers()
        .windows(6)
        .step_by(3)
        .flat_map(|frame| spectrum(&windowed(frame), 4))
        .collect();
    net.node("window = HannWindow size", [])
        .node("y = STFT x step window", [])
        .check(&[floats(&[1, 3, 4, 2], &expected)]);
}

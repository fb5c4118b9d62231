//! A prototxt, a byte of zero, and a caffemodel.

#![no_main]

use enco_fuzz::{exercise, from_code, mutate, survey};
use libfuzzer_sys::{fuzz_mutator, fuzz_target};

fn halves(file: &[u8]) -> (&[u8], &[u8]) {
    let mut parts = file.splitn(2, |&byte| byte == 0);
    (
        parts.next().unwrap_or_default(),
        parts.next().unwrap_or_default(),
    )
}

fn either_half(file: &[u8], rng: &mut fastrand::Rng) -> Option<Vec<u8>> {
    let (text, weights) = halves(file);
    Some(match rng.u8(..8) {
        0 => [text, &[0], &mutate::protobuf(weights, rng)?].concat(),
        _ => [&mutate::text(text, rng)?, &[0][..], weights].concat(),
    })
}

fuzz_target!(|file: &[u8]| {
    let (text, weights) = halves(file);
    survey(file, || {
        exercise(file, |options| {
            from_code(enco_caffe::import(text, weights), options)
        })
    });
});

fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    mutate::with(either_half, data, size, most, seed)
});

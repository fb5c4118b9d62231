//! An ONNX file.

#![no_main]

use enco_fuzz::{exercise, mutate, survey};
use libfuzzer_sys::{fuzz_mutator, fuzz_target};

fuzz_target!(
    |file: &[u8]| survey(file, || exercise(file, |options| enco::Model::from_bytes(
        file, options
    )))
);

fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    mutate::with(mutate::protobuf, data, size, most, seed)
});

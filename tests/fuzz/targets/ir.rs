//! The IR's text form.

#![no_main]

use enco_fuzz::{exercise, from_code, mutate, survey};
use libfuzzer_sys::{fuzz_mutator, fuzz_target};

fuzz_target!(|file: &[u8]| {
    let text = String::from_utf8_lossy(file);
    survey(file, || {
        exercise(file, |options| {
            from_code(text.parse::<coco_ir::Code>(), options)
        })
    });
});

fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    mutate::with(mutate::text, data, size, most, seed)
});

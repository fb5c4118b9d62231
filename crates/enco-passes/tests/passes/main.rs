//! Each pass from text to text, and all of them against an interpreter.

mod attention;
mod cleanup;
mod control_flow;
mod decoding;
mod folding;
mod fusing;
mod interpreter;
mod patterns;
mod quantized;
mod random;
mod scale;
mod scaling;
mod simplifying;
mod split;
mod weights;

use coco_ir::Code;
use enco_passes::{Pass, Pipeline};
use nncc_core::Shape;
use proptest::test_runner::{Config, RngSeed};

/// The code that `pipeline` makes of `text`, or its error.
fn after_all(pipeline: Pipeline<'_>, text: &str) -> String {
    let mut code: Code = text.parse().unwrap();
    if let Err(error) = pipeline.run(&mut code) {
        return format!("error: {error}");
    }
    let printed = code.to_string();
    assert_eq!(printed.parse::<Code>().unwrap().to_string(), printed);
    printed
}

fn after(pass: impl Pass, text: &str) -> String {
    after_all(Pipeline::default().then(pass), text)
}

#[track_caller]
fn assert_unchanged(pass: impl Pass, text: &str) {
    assert_eq!(after(pass, text), after_all(Pipeline::default(), text));
}

fn shape(dims: &[usize]) -> Shape {
    Shape::new(dims).unwrap()
}

/// The same cases on every run.
fn seeded() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

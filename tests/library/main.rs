//! Whole models through the library: run, and compiled.

mod cases;
mod compile;
mod control_flow;
mod diff;
mod driver;
mod generated;
mod impostors;
mod limits;
mod numbers;
mod passes;
mod plan;
mod shapes;
mod sharing;
mod summary;

use enco::{Input, Model, Options, Session, Tensor};

const SAMPLE: &[u8] = include_bytes!("../models/shapes.tflite");

/// What LiteRT's reference kernels give for [`image`].
fn answer() -> [i8; 4] {
    include_bytes!("../models/shapes_output.npy")
        .last_chunk()
        .unwrap()
        .map(u8::cast_signed)
}

fn image() -> Tensor {
    let pixels: &[u8; 3072] = include_bytes!("../models/shapes_input.npy")
        .last_chunk()
        .unwrap();
    Tensor::from_slice([1, 32, 32, 3], &pixels.map(u8::cast_signed)).unwrap()
}

fn sample() -> Model {
    Model::from_bytes(SAMPLE, &Options::default()).unwrap()
}

fn model(text: &str) -> Model {
    let code = text
        .parse()
        .unwrap_or_else(|error| panic!("{error} in {text}"));
    Model::from_code(code, &Options::default()).unwrap()
}

/// Constants as the IR writes them, with `;` between: `float32[2] = [1, 2]; bool[] = 1`.
fn tensors(text: &str) -> Vec<Tensor> {
    let tensor = |text: &str| {
        let code: coco_ir::Code = format!("const %c: {text}\noutput %c").parse().unwrap();
        code.data
            .iter()
            .map(|(_, value)| value.clone())
            .next()
            .unwrap()
    };
    text.split(';')
        .filter(|text| !text.is_empty())
        .map(tensor)
        .collect()
}

fn run(session: &mut Session, inputs: &[Tensor]) -> enco::Result<Vec<Tensor>> {
    let inputs: Vec<_> = inputs.iter().map(Input::from).collect();
    session
        .run(&inputs)?
        .iter()
        .map(|output| output.to_tensor())
        .collect()
}

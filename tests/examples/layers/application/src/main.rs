//! An application that reads TFLite alone: it carries no other importer and no code generator.

use enco::{Input, Model};

const MODEL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../models/shapes.tflite");
const LABELS: [&str; 4] = ["circle", "square", "triangle", "cross"];

/// What the sample model sees in a bright disc on a dark ground.
fn classify() -> enco::Result<&'static str> {
    let model = Model::load(MODEL)?;
    let (scale, zero_point) = model.inputs()[0]
        .quant
        .as_ref()
        .expect("the sample is quantised")
        .channel(0);
    let image: [i8; 32 * 32 * 3] = std::array::from_fn(|n| {
        let x = (n / 3 % 32).abs_diff(16);
        let y = (n / 3 / 32).abs_diff(16);
        let brightness = if x * x + y * y < 80 { 0.7 } else { 0.2 };
        (brightness / scale + zero_point as f32).round() as i8
    });
    let mut session = model.session();
    let scores = session.run(&[Input::new(&[1, 32, 32, 3], &image)])?[0].values::<i8>()?;
    Ok(scores
        .iter()
        .zip(LABELS)
        .max()
        .expect("there are four classes")
        .1)
}

fn main() -> enco::Result<()> {
    println!("{}", classify()?);
    Ok(())
}

#[test]
fn it_sees_a_circle() {
    assert_eq!(classify().unwrap(), "circle");
}

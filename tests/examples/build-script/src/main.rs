//! Draws a disc, and asks the sample model what it is.

#[allow(dead_code)]
mod shapes {
    include!(concat!(env!("OUT_DIR"), "/shapes.rs"));
}

use shapes::inputs::image;
use shapes::outputs::probabilities;

fn main() -> Result<(), shapes::Error> {
    let disc = std::array::from_fn(|n| {
        let x = (n / 3 % 32).abs_diff(16);
        let y = (n / 3 / 32).abs_diff(16);
        image::quantize(if x * x + y * y < 80 { 0.7 } else { 0.2 })
    });
    let mut scores = [0; probabilities::LEN];
    shapes::run(&mut shapes::Scratch::new(), &disc, &mut scores)?;

    let (score, label) = scores
        .into_iter()
        .zip(["circle", "square", "triangle", "cross"])
        .max()
        .unwrap();
    println!(
        "{label}, with probability {:.2}",
        probabilities::dequantize(score)
    );
    Ok(())
}

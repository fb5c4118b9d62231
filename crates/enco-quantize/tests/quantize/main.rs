//! Quantises the small float models of `tests/models/float`.

mod accuracy;
mod files;
mod refusals;
mod weights;

use std::path::{Path, PathBuf};

use enco::{Input, Model, Options, Shape};
use enco_quantize::{Quantized, Quantizer, Result, Settings};

const SIDE: usize = 32;
const PICTURE: [usize; 4] = [1, SIDE, SIDE, 3];
const SAMPLES: u64 = 24;

/// The seeds of pictures that no test calibrates on.
const UNSEEN: std::ops::Range<u64> = 1000..1020;

fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../../tests/models/float")
        .join(name)
}

/// Cells of 8 by 8 noisy pixels, each dark or bright.
fn picture(seed: u64) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(seed);
    let levels: Vec<_> = (0..16)
        .map(|_| [0.0, 0.6][random.usize(..2)] + 0.1 * random.f32())
        .collect();
    let cell = |n: usize| n / 3 / SIDE / 8 * 4 + n / 3 % SIDE / 8;
    (0..SIDE * SIDE * 3)
        .map(|n| levels[cell(n)] + 0.3 * random.f32())
        .collect()
}

fn quantize(path: &Path, settings: &Settings) -> Result<Quantized> {
    let mut quantizer = Quantizer::open(path, settings)?;
    for seed in 0..SAMPLES {
        quantizer.add(&[Input::new(&PICTURE, &picture(seed))])?;
    }
    quantizer.finish()
}

fn load(quantized: &Quantized) -> Model {
    Model::from_bytes(&quantized.bytes, &Options::default()).unwrap()
}

/// The real numbers of the first output, for a picture.
fn result(model: &Model, seed: u64) -> Vec<f64> {
    let pixels: Vec<_> = picture(seed).into_iter().map(f64::from).collect();
    let input = model.inputs()[0]
        .encode(Shape::new(PICTURE).unwrap(), &pixels)
        .unwrap();
    model.session().run(&[(&input).into()]).unwrap()[0]
        .reals()
        .unwrap()
}

fn relative_error(exact: &[f64], found: &[f64]) -> f64 {
    assert_eq!(exact.len(), found.len());
    let squares: f64 = exact.iter().zip(found).map(|(a, b)| (a - b).powi(2)).sum();
    (squares / exact.iter().map(|a| a * a).sum::<f64>()).sqrt()
}

/// On pictures that the quantiser has not seen.
fn error(name: &str, quantized: &Quantized) -> f64 {
    let models = [Model::load(path(name)).unwrap(), load(quantized)];
    let [exact, found] = models.map(|model| {
        UNSEEN
            .flat_map(|seed| result(&model, seed))
            .collect::<Vec<_>>()
    });
    relative_error(&exact, &found)
}

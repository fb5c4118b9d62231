//! Weights in blocks.

use enco::{Input, Model};
use enco_quantize::{Quantized, Quantizer, Settings, Weights};
use nncc_core::Op;

use crate::{load, path, relative_error};

fn tokens(seed: u64) -> Vec<i64> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..20 + seed % 30).map(|_| random.i64(0..128)).collect()
}

fn quantize(settings: &Settings) -> Quantized {
    let mut quantizer = Quantizer::open(path("language.onnx"), settings).unwrap();
    for tokens in (0..24).map(tokens) {
        quantizer
            .add(&[Input::new(&[1, tokens.len()], &tokens)])
            .unwrap();
    }
    quantizer.finish().unwrap()
}

/// For a length that no sample has.
fn error(quantized: &Quantized) -> f64 {
    let tokens: Vec<_> = (0..128i64).collect();
    let logits = |model: Model| {
        model
            .session()
            .run(&[Input::new(&[1, 128], &tokens)])
            .unwrap()[0]
            .reals()
            .unwrap()
    };
    relative_error(
        &logits(Model::load(path("language.onnx")).unwrap()),
        &logits(load(quantized)),
    )
}

fn bits(quantized: &Quantized) -> Vec<usize> {
    let model = load(quantized);
    let module = &model.source().module;
    let products = module
        .all_instrs()
        .into_iter()
        .filter_map(|id| match module[id].op() {
            Some(Op::BlockwiseMatMul(product)) => Some(product.bits),
            _ => None,
        });
    products.collect()
}

#[test]
fn a_table_that_is_also_a_layer_is_stored_once_in_8_bits() {
    let quantized = quantize(&Settings::default().weights(Weights::Int4));
    assert_eq!(bits(&quantized), [4, 4, 8]);
    assert!(
        quantized.bytes.len() < 2 * 128 * 32 + 2 * 48 * 32,
        "{}",
        quantized.bytes.len()
    );
    assert!(error(&quantized) < 0.05, "{}", error(&quantized));
}

#[test]
fn eight_bits_lose_next_to_nothing() {
    let quantized = quantize(&Settings::default().weights(Weights::Int8));
    assert_eq!(bits(&quantized), [8, 8, 8]);
    assert!(error(&quantized) < 0.01, "{}", error(&quantized));
}

#[test]
fn a_greatest_error_gives_a_layer_8_bits() {
    let settings = Settings::default().weights(Weights::Int4);
    let limit = 0.9 * quantize(&settings).report.error;
    let mut bits = bits(&quantize(&settings.max_error(limit)));
    bits.sort_unstable();
    assert_eq!(bits, [4, 8, 8]);
}

#[test]
fn with_activations_in_8_bits_the_table_has_them_too() {
    let quantized = quantize(&Settings::default());
    assert!(
        quantized.bytes.len() < quantized.report.float_bytes / 2,
        "{}",
        quantized.report
    );
    assert!(error(&quantized) < 0.03, "{}", error(&quantized));
}

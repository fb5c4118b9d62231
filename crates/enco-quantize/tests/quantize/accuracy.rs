//! The quantised models give what the float ones do.

use enco::{DType, Input, Model};
use enco_quantize::{Quantizer, Settings};

use crate::{PICTURE, SAMPLES, UNSEEN, error, load, path, picture, quantize, result};

#[test]
fn channels_of_very_different_sizes_keep_their_digits() {
    for (name, most) in [("uneven.onnx", 0.015), ("uneven.tflite", 0.03)] {
        let quantized = quantize(&path(name), &Settings::default()).unwrap();
        let error = error(name, &quantized);
        assert!(error < most, "{name}: {error}");
        assert!(
            (0.5..2.0).contains(&(quantized.report.error / error)),
            "{}",
            quantized.report
        );
        assert!(quantized.report.wider_nodes.is_empty());
    }
}

#[test]
fn tflite_is_all_integers() {
    let model = load(&quantize(&path("uneven.tflite"), &Settings::default()).unwrap());
    let module = &model.source().module;
    assert!(
        module
            .bags()
            .all(|bag| !module.home(bag).dtype().is_float())
    );
    assert_eq!(
        [model.inputs()[0].dtype, model.outputs()[0].dtype],
        [DType::I8; 2]
    );
}

#[test]
fn a_detector_whose_output_has_pixels_and_probabilities_finds_its_objects() {
    for name in ["detector.onnx", "detector.tflite"] {
        let float = Model::load(path(name)).unwrap();
        let quantised = load(&quantize(&path(name), &Settings::default()).unwrap());
        let mut objects = 0;
        for seed in UNSEEN {
            let [exact, found] = [&float, &quantised].map(|model| result(model, seed));
            for (n, (exact, found)) in exact.iter().zip(found).enumerate() {
                let is_score = n >= 2 * 16;
                assert!(
                    (exact - found).abs() < if is_score { 0.01 } else { 4.0 },
                    "{name}: {found} for {exact}"
                );
                objects += usize::from(is_score && found > 0.5);
            }
        }
        assert!((100..220).contains(&objects), "{objects}");
    }
}

#[test]
fn an_old_opset_is_raised_and_a_batch_normalisation_folded() {
    let quantized = quantize(&path("dated.onnx"), &Settings::default()).unwrap();
    let error = error("dated.onnx", &quantized);
    assert!(error < 0.02, "{error}");
}

#[test]
fn a_greatest_error_widens_only_some_layers() {
    for name in ["uneven.onnx", "uneven.tflite"] {
        let plain = quantize(&path(name), &Settings::default()).unwrap();
        let loose = quantize(&path(name), &Settings::default().max_error(0.5)).unwrap();
        assert_eq!(loose.bytes, plain.bytes);
        let limit = 0.6 * plain.report.error;
        let tight = quantize(&path(name), &Settings::default().max_error(limit)).unwrap();
        assert!(tight.report.error <= limit && error(name, &tight) < error(name, &plain));
        assert!(!tight.report.wider_nodes.is_empty() && !tight.report.losses.is_empty());
    }
}

#[test]
fn one_damaged_sample_does_not_set_the_ranges() {
    let mut quantizer = Quantizer::open(path("uneven.tflite"), &Settings::default()).unwrap();
    for seed in 0..SAMPLES {
        let mut pixels = picture(seed);
        pixels[100] *= if seed == 5 { 1e4 } else { 1.0 };
        quantizer.add(&[Input::new(&PICTURE, &pixels)]).unwrap();
    }
    let quantized = quantizer.finish().unwrap();
    assert_eq!(quantized.report.outliers, 1);
    assert!(error("uneven.tflite", &quantized) < 0.03);
}

//! Each refusal names its cause.

use std::ops::ControlFlow;

use enco::Input;
use enco_quantize::{Error, Quantizer, Result, Settings, Stage, Weights};

use crate::{PICTURE, SAMPLES, path, picture, quantize};

#[track_caller]
fn refused<T>(outcome: Result<T>, cause: &str) {
    let message = outcome.err().expect("it was not refused").to_string();
    assert!(message.contains(cause), "{message}");
}

fn open(name: &str) -> Quantizer {
    Quantizer::open(path(name), &Settings::default()).unwrap()
}

#[test]
fn models_that_do_not_suit() {
    let plain = Settings::default();
    refused(
        Quantizer::open(path("../shapes.tflite"), &plain),
        "already quantised",
    );
    refused(
        Quantizer::open(path("../tint_float.coco"), &plain),
        "only ONNX and TFLite",
    );
    let int4 = Settings::default().weights(Weights::Int4);
    refused(
        Quantizer::open(path("uneven.tflite"), &int4),
        "only to ONNX",
    );
    refused(
        Quantizer::open(path("detector.onnx"), &int4),
        "no matrix product",
    );

    let folder = tempfile::tempdir().unwrap();
    let own = folder.path().join("own.onnx");
    quantize(&path("detector.onnx"), &plain)
        .unwrap()
        .save(&own)
        .unwrap();
    refused(Quantizer::open(own, &plain), "already quantised");
}

#[test]
fn samples_that_do_not_suit() {
    let mut quantizer = open("detector.onnx");
    let mut pixels = picture(0);
    refused(
        quantizer.add(&[Input::new(&[1, 3, 32, 32], &pixels)]),
        "expected the shape [1, 32, 32, 3]",
    );
    refused(
        quantizer.add(&[Input::new(&PICTURE, &[0u8; 3072])]),
        "expected float32",
    );
    for _ in 0..SAMPLES {
        quantizer.add(&[Input::new(&PICTURE, &pixels)]).unwrap();
    }
    pixels[7] = f32::NAN;
    refused(quantizer.add(&[Input::new(&PICTURE, &pixels)]), "NaN");
    refused(quantizer.finish(), "too few samples: found 1");
}

#[test]
fn errors_that_cannot_be_had() {
    for share in [0.0, 5.0, f64::NAN] {
        refused(
            quantize(
                &path("detector.onnx"),
                &Settings::default().max_error(share),
            ),
            "between 0 and 1",
        );
    }
    refused(
        quantize(&path("detector.onnx"), &Settings::default().max_error(1e-9)),
        "no layer can be quantised",
    );
}

#[test]
fn a_useless_result() {
    // Too many samples have a vast pixel for those to be outliers, so all other pixels round to zero.
    let mut quantizer = open("shapes.onnx");
    for seed in 0..SAMPLES {
        let mut pixels = picture(seed);
        pixels[3071] = if seed % 6 == 0 { 1e6 } else { 1.0 };
        quantizer.add(&[Input::new(&PICTURE, &pixels)]).unwrap();
    }
    let outcome = quantizer.finish();
    assert!(
        matches!(outcome, Err(Error::Useless(_))),
        "{:?}",
        outcome.map(|quantized| quantized.report)
    );
}

#[test]
fn an_observer_can_stop_the_work() {
    let mut quantizer = open("detector.onnx");
    for seed in 0..SAMPLES {
        quantizer
            .add(&[Input::new(&PICTURE, &picture(seed))])
            .unwrap();
    }
    let stop = |progress: enco_quantize::Progress| match progress.stage {
        Stage::Rounding => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    };
    assert!(matches!(
        quantizer.finish_watched(stop),
        Err(Error::Model(enco::Error::Stopped))
    ));
}

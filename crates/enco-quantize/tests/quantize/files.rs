//! What is written.

use std::fs;
use std::num::NonZeroUsize;

use enco::Input;
use enco_quantize::{Quantizer, Settings};
use nncc_core::Blob;

use crate::{PICTURE, SAMPLES, load, path, picture, quantize};

fn onnx_nodes(bytes: &[u8]) -> String {
    let document =
        enco_onnx::document::Document::read(Blob::copy_of(bytes).unwrap(), None).unwrap();
    let nodes = document
        .nodes
        .iter()
        .map(|node| format!("{:?} = {} {:?}\n", node.outputs, node.operator, node.inputs));
    format!("opset {}\n{}", document.opset(), nodes.collect::<String>())
}

#[test]
fn layers_read_their_inputs_and_weights_through_dequantisations() {
    insta::assert_snapshot!(onnx_nodes(
        &quantize(&path("detector.onnx"), &Settings::default())
            .unwrap()
            .bytes
    ));
}

#[test]
fn the_bytes_depend_neither_on_the_threads_nor_on_the_order_of_the_samples() {
    for name in ["uneven.onnx", "uneven.tflite"] {
        let threads = |count| Settings::default().threads(NonZeroUsize::new(count).unwrap());
        let mut backwards = Quantizer::open(path(name), &threads(3)).unwrap();
        for seed in (0..SAMPLES).rev() {
            backwards
                .add(&[Input::new(&PICTURE, &picture(seed)).named("image")])
                .unwrap();
        }
        assert!(
            backwards.finish().unwrap().bytes == quantize(&path(name), &threads(1)).unwrap().bytes
        );
    }
}

#[test]
fn ports_and_metadata_stay() {
    for name in ["uneven.onnx", "uneven.tflite"] {
        let float = enco::Model::load(path(name)).unwrap();
        let quantised = load(&quantize(&path(name), &Settings::default()).unwrap());
        assert_eq!(quantised.metadata(), float.metadata());
        let ports = |model: &enco::Model| {
            let ports = model.inputs().iter().chain(model.outputs());
            ports
                .map(|port| (port.name.clone(), port.dims.clone()))
                .collect::<Vec<_>>()
        };
        assert_eq!(ports(&quantised), ports(&float));
    }
}

#[test]
fn a_field_of_a_later_onnx_stays() {
    // Field 1000, with 5 bytes.
    const FIELD: &[u8] = b"\xc2\x3e\x05later";
    let folder = tempfile::tempdir().unwrap();
    let later = folder.path().join("later.onnx");
    fs::write(
        &later,
        [&fs::read(path("detector.onnx")).unwrap(), FIELD].concat(),
    )
    .unwrap();
    assert!(
        quantize(&later, &Settings::default())
            .unwrap()
            .bytes
            .ends_with(FIELD)
    );
}

#[test]
fn saving_replaces_nothing_and_leaves_nothing_else() {
    let quantized = quantize(&path("detector.onnx"), &Settings::default()).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("new/small.onnx");
    quantized.save(&file).unwrap();
    assert_eq!(fs::read(&file).unwrap(), quantized.bytes);
    fs::write(&file, "mine").unwrap();
    assert!(
        quantized
            .save(&file)
            .unwrap_err()
            .to_string()
            .contains("it exists")
    );
    assert_eq!(fs::read(&file).unwrap(), b"mine");
    assert_eq!(fs::read_dir(folder.path().join("new")).unwrap().count(), 1);
}

//! Imports small models that the tests write, and the sample.

mod converters;
mod custom;
mod damage;
mod document;
mod flatbuffer;
mod micro;
mod model;
mod operators;
mod refusals;
mod rounding;
mod signal;
mod signatures;
mod stablehlo;
mod stateful;
mod values;

use coco_ir::Code;
use enco_tflite::Error;
use nncc_core::Blob;

const SAMPLE: &[u8] = include_bytes!("../../../../tests/models/shapes.tflite");

fn import(bytes: &[u8]) -> Result<Code, Error> {
    enco_tflite::import(&Blob::copy_of(bytes).unwrap())
}

#[test]
fn weights_are_slices_of_the_file() {
    let file = Blob::copy_of(SAMPLE).unwrap();
    let code = enco_tflite::import(&file).unwrap();
    assert_eq!(code.data.iter().count(), 12);
    assert!(
        code.data
            .iter()
            .all(|(_, value)| file.as_ptr_range().contains(&value.bytes().as_ptr()))
    );
}

#[test]
fn metadata_that_is_text_is_kept() {
    let metadata = import(SAMPLE).unwrap().module.metadata;
    insta::assert_debug_snapshot!(metadata, @r#"
    {
        "description": "MLIR Converted.",
        "keep_stablehlo_constant": "true",
        "min_runtime_version": "2.0.0",
    }
    "#);
}

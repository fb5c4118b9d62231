//! Finds the importer for a file.

use std::borrow::Cow;
use std::path::Path;
use std::str::SplitWhitespace;

use coco_ir::Code;
use coco_ir::text::ParseError;
use nncc_core::Buffer;

use crate::{Error, Options, Result, Rounding};

/// Goes by the contents, and only for Caffe by the name. A model that comes from a `path` may have
/// further files beside it.
#[cfg_attr(not(any(feature = "caffe", feature = "onnx")), allow(unused_variables))]
pub(crate) fn import(bytes: Buffer, path: Option<&Path>, options: &Options) -> Result<Code> {
    crate::impostor::refuse(&bytes)?;
    if let Some(option) = option_for_tflite(options) {
        #[cfg(feature = "tflite")]
        if enco_tflite::recognises(&bytes) {
            return import_tflite(bytes, options);
        }
        return Err(Error::Import(
            format!("expected a TFLite file, for {option}").into(),
        ));
    }
    #[cfg(feature = "caffe")]
    if let Some(outcome) = path.and_then(|path| crate::caffe::import(&bytes, path)) {
        return outcome;
    }
    #[cfg(feature = "tflite")]
    if enco_tflite::recognises(&bytes) {
        return import_tflite(bytes, options);
    }
    #[cfg(feature = "onnx")]
    if enco_onnx::recognises(&bytes) {
        let folder = path.and_then(Path::parent);
        return enco_onnx::import_with(bytes, folder, &options.operators)
            .map_err(|error| Error::Import(error.into()));
    }
    if let Some(text) = as_ir(&bytes) {
        return text
            .parse()
            .map_err(|error: ParseError| Error::Import(error.into()));
    }
    let found = if bytes.is_empty() {
        "the file is empty"
    } else {
        "this is no model"
    };
    Err(Error::Import(
        format!("{found}; expected a TFLite or ONNX file, or one named *.caffemodel").into(),
    ))
}

/// An option that is set, and that no other format could honour.
fn option_for_tflite(options: &Options) -> Option<&'static str> {
    if options.rounding == Rounding::TfliteMicro {
        Some("TensorFlow Lite Micro's rounding")
    } else if options.signature.is_some() {
        Some("a signature")
    } else if !options.resized.is_empty() {
        Some("resized inputs")
    } else {
        None
    }
}

#[cfg(feature = "tflite")]
fn import_tflite(bytes: Buffer, options: &Options) -> Result<Code> {
    let engine = match options.rounding {
        Rounding::Standard => enco_tflite::Engine::LiteRt,
        Rounding::TfliteMicro => enco_tflite::Engine::Micro,
    };
    let entry_point = enco_tflite::EntryPoint {
        signature: options.signature.clone(),
        shapes: options.resized.clone(),
    };
    enco_tflite::import_entry_point(&bytes.into(), &entry_point, engine, &options.operators)
        .map_err(|error| Error::Import(error.into()))
}

/// The IR's text form has no mark, but no other text declares a port as it does.
fn as_ir(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    let is_port = |mut words: SplitWhitespace<'_>| {
        matches!(words.next(), Some("input" | "output"))
            && words.next().is_some_and(|name| name.starts_with('%'))
    };
    text.lines()
        .map(str::split_whitespace)
        .any(is_port)
        .then_some(text)
}

//! What is downloaded in the place of a model, and models that only look like something else.

use std::fs;
use std::path::Path;

use enco::{Model, Options};
use insta::assert_snapshot;

const POINTER: &[u8] = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 11664\n";

#[test]
fn each_is_named_for_what_it_is() {
    let files: [&[u8]; 13] = [
        POINTER,
        b"\n\n\n<!DOCTYPE html>\n<html lang=en>",
        b"\xef\xbb\xbf<HTML><HEAD><TITLE>404 Not Found",
        b"<?xml version='1.0'?><Error><Code>AccessDenied",
        b"PK\x03\x04\0\0",
        b"\x1f\x8b\x08\0",
        b"\x89HDF\r\n",
        b"\x14\0\0\0ORTM",
        b"GGUF\x03\0\0\0",
        b"\x08\x01\0\0\0\0\0\0{\"__metadata__\"",
        b"PK\x03\x04\0\0model/data.pkl",
        b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9",
        b"\x80\x04\x95",
    ];
    let refusals = files.map(|file| {
        Model::from_bytes(file, &Options::default())
            .unwrap_err()
            .to_string()
    });
    assert_snapshot!(refusals.join("\n"), @r"
    this is no model but a Git LFS pointer; fetch the file with `git lfs pull`
    this is no model but an HTML page; download the raw file rather than the page that shows it
    this is no model but an HTML page; download the raw file rather than the page that shows it
    this is no model but an XML document, as servers send in place of a file that they refuse
    this is no model but a zip archive; unpack it, or if Keras saved it, convert the model to TFLite or ONNX
    this is no model but a gzip archive; unpack it
    this is no model but an HDF5 file; convert the model to TFLite or ONNX
    this is no model but a file in ONNX Runtime's own format; use the .onnx file that it was converted from
    this is no model but a GGUF file, which has weights without a graph; download the model's ONNX version, or export the original with `optimum-cli export onnx`
    this is no model but a safetensors file, which has weights without a graph; export the model with `optimum-cli export onnx` or `torch.onnx.export`
    this is no model but a PyTorch file; load it in PyTorch, and export the model with `torch.onnx.export` or `litert_torch.convert`
    this is no model but a PyTorch file; load it in PyTorch, and export the model with `torch.onnx.export` or `litert_torch.convert`
    this is no model but a Python pickle; load it in Python, and export the model to ONNX, as skl2onnx and onnxmltools do
    ");
}

#[test]
fn either_file_of_a_caffe_model_may_be_one() {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("pointer.caffemodel");
    fs::write(&path, POINTER).unwrap();
    fs::write(path.with_extension("prototxt"), "input: 'x'").unwrap();
    for given in [&path, &path.with_extension("prototxt")] {
        let refusal = Model::load(given).unwrap_err().to_string();
        assert!(
            refusal.contains("pointer.caffemodel: this is no model but a Git LFS pointer"),
            "{refusal}"
        );
    }
}

#[test]
fn the_text_form_is_read_as_windows_saves_it() {
    let text = "\u{feff}input %\"größe\": float32[2]\r\noutput %\"größe\"\r\n";
    for file in [
        text.as_bytes().to_vec(),
        text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ] {
        assert_eq!(
            Model::from_bytes(&file, &Options::default())
                .unwrap()
                .inputs()[0]
                .name,
            "größe"
        );
    }
}

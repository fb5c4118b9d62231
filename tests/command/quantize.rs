//! `enco quantize`

use std::fs;

use crate::Desk;

const FLOATS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/models/float");

fn desk_with(name: &str) -> Desk {
    let desk = Desk::new();
    desk.write(name, &fs::read(format!("{FLOATS}/{name}")).unwrap());
    desk
}

#[test]
fn texts_give_the_same_file_whatever_their_encoding_and_line_ends() {
    let desk = desk_with("language.onnx");
    desk.write(
        "tokenizer.json",
        include_bytes!("../models/counter/tokenizer.json"),
    );
    for n in 10..22 {
        let text = format!("{}\n{n}\n", 7u64.pow(n));
        desk.write(&format!("plain/{n}.txt"), text.as_bytes());
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let bytes: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        desk.write(&format!("windows/{n}.TXT"), &bytes);
    }
    let report =
        desk.succeeds("quantize language.onnx --samples plain --weights int4 -o a.onnx --json");
    let report: serde_json::Value = serde_json::from_str(&report).unwrap();
    assert_eq!(report["calibrated"], 9);
    desk.succeeds("quantize language.onnx --samples windows --weights int4 -o b.onnx");
    assert!(desk.read("a.onnx") == desk.read("b.onnx"));
}

#[test]
fn a_refusal_names_the_file_and_writes_nothing() {
    let desk = desk_with("detector.onnx");
    desk.write("samples/image.npy", crate::IMAGE);
    desk.refuses(
        "quantize detector.onnx --samples samples -o small.onnx",
        "image.npy: input \"image\": expected float32",
    );
    desk.refuses(
        "quantize detector.onnx --samples samples -o detector.onnx",
        "it exists",
    );
    desk.write("texts/a.txt", b"words");
    desk.refuses(
        "quantize detector.onnx --samples texts -o small.onnx",
        "no tokenizer.json",
    );
    assert!(!desk.has("small.onnx"));
}

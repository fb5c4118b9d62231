//! `enco run`, `enco bench` and `enco inspect`.

use serde_json::{Value, json};

use crate::{Desk, IMAGE, MODEL};

/// The sample's input with some text of its header replaced by other text of that length.
fn image_with(old: &str, new: &str) -> Vec<u8> {
    let at = IMAGE
        .windows(old.len())
        .position(|window| window == old.as_bytes())
        .unwrap();
    [&IMAGE[..at], new.as_bytes(), &IMAGE[at + old.len()..]].concat()
}

#[test]
fn run_writes_or_prints_the_reference_answer() {
    let desk = Desk::new();
    assert_eq!(
        desk.succeeds("run shapes.tflite -i image.npy -o out --repeat 2"),
        ""
    );
    let expected = include_bytes!("../models/shapes_output.npy");
    assert_eq!(
        desk.read("out/output_0.npy").last_chunk::<4>(),
        expected.last_chunk()
    );
    assert!(
        desk.succeeds("run shapes.tflite -i image=image.npy")
            .ends_with("= [-124, -124, 113, -121]\n")
    );
}

#[test]
fn a_bad_model_is_refused() {
    let desk = Desk::new();
    desk.write("cut.tflite", &MODEL[..MODEL.len() / 2]);
    desk.write("empty.tflite", b"");
    desk.refuses(
        "run cut.tflite -i image.npy -o out",
        "cut.tflite: the file is truncated or damaged: expected",
    );
    desk.refuses(
        "run empty.tflite -i image.npy -o out",
        "empty.tflite: the file is empty; expected ",
    );
    desk.refuses(
        "run image.npy -i image.npy -o out",
        "image.npy: this is no model; expected ",
    );
    desk.refuses("run absent.tflite -i image.npy -o out", "absent.tflite: ");
    assert!(!desk.has("out"));
}

#[test]
fn a_bad_input_is_refused() {
    let desk = Desk::new();
    desk.write("type.npy", &image_with("|i1", "|u1"));
    desk.write("shape.npy", &image_with("(1, 32, 32, 3)", "(1, 3, 32, 32)"));
    desk.write("cut.npy", &IMAGE[..IMAGE.len() - 1]);
    for (inputs, reason) in [
        (
            "",
            r#"expected 1 inputs, found 0; the model takes "image": int8[1, 32, 32, 3]"#,
        ),
        ("-i image.npy -i image.npy", "expected 1 inputs, found 2"),
        ("-i photo=image.npy", r#"there is no input "photo""#),
        ("-i type.npy", r#"input "image": expected int8 elements"#),
        (
            "-i shape.npy",
            "expected the shape [1, 32, 32, 3], found [1, 3, 32, 32]",
        ),
        (
            "-i cut.npy",
            "cut.npy: expected 3072 bytes for int8[1, 32, 32, 3], found 3071",
        ),
        ("-i shapes.tflite", "expected a .npy file"),
    ] {
        desk.refuses(&format!("run shapes.tflite -o out {inputs}"), reason);
    }
    assert!(!desk.has("out"));
}

#[test]
fn json_is_one_object() {
    let desk = Desk::new();
    let json = |line| serde_json::from_str::<Value>(&desk.succeeds(line)).unwrap();
    assert_eq!(
        json("inspect shapes.tflite --json")["inputs"][0]["shape"],
        json!([1, 32, 32, 3])
    );
    assert!(json("bench shapes.tflite --seconds 0 --json")["median_ms"].is_f64());
}

#[test]
fn an_input_that_is_set_takes_no_file() {
    let desk = Desk::new();
    assert!(
        desk.succeeds("run shapes.tflite --set image=image.npy")
            .ends_with("= [-124, -124, 113, -121]\n")
    );
    desk.refuses(
        "run shapes.tflite --set 0=image.npy -i image.npy",
        "expected 0 inputs, found 1",
    );
    desk.refuses(
        "run shapes.tflite --set photo=1",
        r#"--set: there is no input "photo""#,
    );
    desk.refuses(
        "run shapes.tflite --set image=1,2",
        "expected the shape [1, 32, 32, 3], found [1, 1, 1, 2]",
    );
}

#[test]
fn a_caffe_model_is_found_by_either_of_its_files() {
    let desk = Desk::new();
    desk.write("net.caffemodel", b"");
    desk.refuses(
        "inspect net.caffemodel",
        "a Caffe model also needs the file net.prototxt",
    );
    desk.write(
        "net.prototxt",
        b"input: 'x' input_shape { dim: 2 } layer { type: 'ReLU' bottom: 'x' top: 'x' }",
    );
    for file in ["net.caffemodel", "net.prototxt"] {
        assert!(
            desk.succeeds(&format!("run {file} --set x=-1,3"))
                .ends_with("= [0.0, 3.0]\n")
        );
    }
}

#[test]
fn an_archive_fills_inputs_by_name_or_in_order() {
    let desk = Desk::new();
    desk.write(
        "sub.coco",
        b"input %a: float32[2]\ninput %b: float32[2]\n%y = Binary(kind: Sub) %a, %b\noutput %y",
    );
    desk.write("named.npz", include_bytes!("files/named.npz"));
    desk.write("numbered.npz", include_bytes!("files/numbered.npz"));
    for inputs in [
        "-i named.npz",
        "-i numbered.npz",
        "-i b=named.npz -i a=named.npz",
    ] {
        assert!(
            desk.succeeds(&format!("run sub.coco {inputs}"))
                .ends_with("= [4.0, 5.0]\n")
        );
    }
    desk.refuses(
        "run sub.coco -i a=numbered.npz",
        r#"numbered.npz: it has no array "a""#,
    );
    desk.write("cut.npz", &desk.read("named.npz")[..200]);
    desk.refuses("run sub.coco -i cut.npz", "cut.npz: the archive is damaged");
    desk.refuses(
        "run shapes.tflite -i named.npz",
        "expected 1 inputs, found 2",
    );
}

#[test]
fn labels_rank_each_row_of_the_outputs_that_they_fit() {
    let desk = Desk::new();
    desk.write(
        "two.coco",
        b"const %s: float32[2, 2] = [1, 2, 4, 3]\nconst %n: int32[3] = 0\noutput %s\noutput %n",
    );
    desk.write("labels.txt", "\u{feff}cat\r\ndog\r\n".as_bytes());
    let expected = "\"s\", row 0:\ndog   2.0000  class 1\n\"s\", row 1:\ncat   4.0000  class 0\n\"n\": int32[3] = [0, 0, 0]\n";
    assert_eq!(
        desk.succeeds("run two.coco --labels labels.txt --top 1"),
        expected
    );
    desk.refuses(
        "run shapes.tflite -i image.npy --labels labels.txt -o out",
        "labels.txt: it has 2 labels for 4 classes",
    );
    assert!(!desk.has("out"));
}

#[test]
fn bench_times_each_sample_and_totals_each_kernel() {
    let desk = Desk::new();
    ["b", "a"]
        .iter()
        .for_each(|name| desk.write(&format!("samples/{name}.npy"), IMAGE));
    let report = desk.succeeds("bench shapes.tflite --samples samples --json");
    let report: Value = serde_json::from_str(&report).unwrap();
    assert_eq!(
        [0, 1].map(|n| report["samples"][n]["name"].as_str().unwrap()),
        ["a.npy", "b.npy"]
    );
    assert!(report["samples"][1]["binding_ms"].is_f64());

    let profile = desk.succeeds("bench shapes.tflite --seconds 0 --profile");
    for (totals, wanted) in profile
        .split("\n\n")
        .zip([" 3  IntegerConv", " 1  Softmax"])
    {
        assert!(
            totals.lines().any(|line| line.ends_with(wanted)),
            "{totals}"
        );
    }
    assert!(profile.contains("by operator"), "{profile}");
}

//! `enco generate`, on the counter.

use std::fs::{self, File};
use std::path::Path;

use serde_json::{Value, json};

use crate::{Desk, exits};

fn desk() -> Desk {
    let desk = Desk::new();
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/models/counter");
    for path in fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        desk.write(
            &format!("counter/{}", path.file_name().unwrap().display()),
            &fs::read(path).unwrap(),
        );
    }
    desk
}

#[test]
fn json_has_the_text_the_tokens_and_the_times() {
    let report: Value =
        serde_json::from_str(&desk().succeeds("generate counter --prompt 8 --json")).unwrap();
    let found = ["text", "prompt_tokens", "tokens", "end"].map(|key| report[key].clone());
    assert_eq!(
        found,
        [json!(" 9"), json!([0, 9]), json!([11, 10, 0]), json!("eos")]
    );
    assert!(
        ["load_ms", "prefill_ms", "decode_ms"]
            .iter()
            .all(|key| report[key].as_f64().unwrap() > 0.0)
    );
}

#[test]
fn a_prompt_may_come_through_standard_input_and_a_full_context_is_noted() {
    let desk = desk();
    desk.write("prompt.txt", &[b'1'; 1022]);
    let prompt = File::open(desk.0.path().join("prompt.txt")).unwrap();
    let output = exits(desk.command("generate counter --raw").stdin(prompt), 0);
    assert_eq!(output.stdout, b" 2 \n");
    assert!(String::from_utf8_lossy(&output.stderr).contains("context was full"));
}

#[test]
fn a_model_cannot_steer_the_terminal() {
    let desk = desk();
    let tokenizer = String::from_utf8(desk.read("counter/tokenizer.json")).unwrap();
    desk.write(
        "counter/tokenizer.json",
        tokenizer
            .replace(r#"" ": 11"#, r#""\u001b[2J\t\n": 11"#)
            .as_bytes(),
    );
    assert_eq!(
        desk.succeeds("generate counter --prompt 8"),
        "\\u{1b}[2J\t\n9\n"
    );
}

#[test]
fn wrong_inputs_are_named() {
    let desk = desk();
    desk.refuses("generate shapes.tflite --prompt 1", "expected the folder");
    desk.refuses("generate counter -i image.npy", "expected a sound");
    exits(
        &mut desk.command("generate counter --prompt 1 -i image.npy"),
        2,
    );
}

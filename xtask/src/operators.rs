//! docs/operators.md, whose lists come from the importers' own tables.

use std::path::PathBuf;

/// The width to which the lists are wrapped.
const WIDTH: usize = 110;

pub(crate) fn path() -> PathBuf {
    crate::root().join("docs/operators.md")
}

pub(crate) fn page() -> String {
    let formats = [
        ("tflite", enco_tflite::operators()),
        ("onnx", enco_onnx::operators()),
        ("caffe", enco_caffe::operators()),
    ];
    let mut page = include_str!("operators.md").replace('\r', "");
    for (format, names) in formats {
        page = page.replace(&format!("{{{format} count}}"), &names.len().to_string());
        page = page.replace(&format!("{{{format}}}"), &list(&names));
    }
    page
}

/// The names as code, with commas between them, on lines that are as full as they can be.
fn list(names: &[&str]) -> String {
    let mut lines: Vec<String> = Vec::new();
    for name in names {
        let continuation = format!(", `{name}`");
        match lines.last_mut() {
            Some(line) if line.len() + continuation.len() < WIDTH => *line += &continuation,
            _ => lines.push(format!("`{name}`")),
        }
    }
    lines.join(",\n")
}

#[test]
fn the_page_is_current() {
    let written = std::fs::read_to_string(path()).unwrap().replace('\r', "");
    assert!(
        written == page(),
        "docs/operators.md is stale: run `cargo xtask operators`"
    );
}

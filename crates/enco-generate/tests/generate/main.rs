//! Folders with small models of our own.

mod exports;
mod refusals;
mod speech;
mod text;
mod transformer;

use std::fs;
use std::path::Path;

use enco_generate::{Generator, Piece, Result};
use tempfile::TempDir;

const COUNTER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/models/counter");

fn counter_file(name: &str) -> String {
    fs::read_to_string(Path::new(COUNTER).join(name)).unwrap()
}

/// The counter's tokeniser and configuration with these files. One without text is left out.
fn load(files: &[(&str, &str)]) -> Result<Generator> {
    let folder = TempDir::new().unwrap();
    for name in ["tokenizer.json", "config.json"] {
        fs::write(folder.path().join(name), counter_file(name)).unwrap();
    }
    for &(name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        if text.is_empty() {
            fs::remove_file(path)
        } else {
            fs::write(path, text)
        }
        .unwrap();
    }
    Generator::load(folder.path())
}

fn texts(pieces: impl Iterator<Item = Result<Piece>>) -> Vec<String> {
    pieces.map(|piece| piece.unwrap().text).collect()
}

//! Makes a test of the Rust in each of these pages: its blocks, one after the other, as one
//! function's body.

use std::path::Path;
use std::{env, fs, io};

const PAGES: [(&str, &str); 4] = [
    ("readme", "../README.md"),
    ("generate", "../docs/generate.md"),
    ("quantize", "../docs/quantize.md"),
    ("rust", "../docs/rust.md"),
];

fn main() -> io::Result<()> {
    let mut tests = String::new();
    for (name, path) in PAGES {
        println!("cargo::rerun-if-changed={path}");
        let page = fs::read_to_string(path)?.replace("\r\n", "\n");
        let body: String = page
            .split("```")
            .filter_map(|block| block.strip_prefix("rust\n"))
            .collect();
        tests +=
            &format!("#[test]\nfn {name}() -> Outcome {{\nenter_the_root()?;\n{body}Ok(())\n}}\n");
    }
    fs::write(
        Path::new(&env::var_os("OUT_DIR").unwrap_or_default()).join("manual.rs"),
        tests,
    )
}

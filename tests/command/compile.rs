//! `enco compile`, short of building C, which `.ci/run` does with the examples.

use crate::{Desk, refuses};

const RUST: &str = "compile shapes.tflite --emit rust";

#[test]
fn a_crate_needs_no_toolchain_and_is_the_same_each_time() {
    let desk = Desk::new();
    let report = desk.succeeds(&format!("{RUST} -o a --self-test"));
    assert!(
        report.starts_with("RAM ") && report.contains("3072 of inputs, 4 of outputs"),
        "{report}"
    );
    assert!(report.contains(&format!(
        "weights    {} bytes",
        desk.read("a/src/weights.bin").len()
    )));
    crate::exits(
        desk.command(&format!("{RUST} -o b --self-test"))
            .env("PATH", ""),
        0,
    );
    for manifest in ["a/Cargo.toml", "a/kernels/Cargo.toml"] {
        assert!(
            String::from_utf8(desk.read(manifest))
                .unwrap()
                .contains("\nlicense = \"Apache-2.0\"\n")
        );
    }
    // The record has the digest of every file.
    assert_eq!(
        desk.read("a/.enco-shapes-rust"),
        desk.read("b/.enco-shapes-rust")
    );
}

#[test]
fn it_replaces_its_own_files_and_no_others() {
    let desk = Desk::new();
    desk.succeeds(&format!("{RUST} -o out --self-test -i image.npy"));
    desk.succeeds(&format!("{RUST} -o out --isa avx512"));
    assert!(!desk.has("out/src/self_test.bin"));

    desk.write("Cargo.toml", b"mine");
    desk.refuses(
        &format!("{RUST} -o ."),
        "Cargo.toml is not as enco wrote it",
    );
    assert!(desk.read("Cargo.toml") == b"mine" && !desk.has("src") && !desk.has("kernels"));
}

#[test]
fn an_input_can_be_made_a_constant() {
    let report = Desk::new().succeeds(&format!("{RUST} -o out --set image=image.npy"));
    assert!(
        report.contains("0 of inputs") && report.contains("weights    4 bytes"),
        "{report}"
    );
}

#[test]
fn a_refusal_says_what_to_do_and_writes_nothing() {
    let desk = Desk::new();
    desk.refuses(
        &format!("{RUST} -o out --max-ram 4k"),
        "over the limit of 4096",
    );
    desk.refuses(
        &format!("{RUST} -o out --shape 0=1x8x8x3"),
        "expected the shape [1, 32, 32, 3]",
    );
    desk.refuses(
        &format!("{RUST} -o out --target thumb"),
        "see `rustc --print target-list`",
    );
    desk.refuses(
        &format!("{RUST} -o out --cpu z80"),
        "see `rustc --print target-cpus`",
    );
    let c = "compile shapes.tflite --emit c -o out";
    refuses(
        desk.command(c).env("PATH", ""),
        "needs cargo, which was not found; install Rust from",
    );
    // Nobody has this target installed.
    let mut exotic = desk.command(&format!("{c} --target armv7a-none-eabihf"));
    refuses(
        exotic.env("CARGO_NET_OFFLINE", "true"),
        "`rustup target add armv7a-none-eabihf`",
    );
    assert!(!desk.has("out"));
}

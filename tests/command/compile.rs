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

#[test]
fn another_target_needs_no_toolchain_either() {
    let desk = Desk::new();
    // NNAPI takes all of it. A host block would need Cargo.
    desk.write(
        "sum.coco",
        b"input %x: float32[1, 4]\n%y = Binary(kind: Add) %x, %x\noutput %y",
    );
    for (flags, kernels) in [
        (
            "--emit rust --target thumbv8m.main-none-eabihf --cpu cortex-m55",
            "helium",
        ),
        ("--emit rust --target riscv32imc-esp-espidf", "scalar"),
        (
            "--emit rust --target aarch64-pc-windows-msvc --cpu cortex-a76",
            "neon-dot",
        ),
        ("--emit nnapi --target aarch64-linux-android", "neon"),
    ] {
        let mut command = desk.command(&format!("compile sum.coco {flags} -o {kernels}"));
        let output = command.env("PATH", "").output().unwrap();
        let told = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.success() && told.contains(&format!("with the {kernels} kernels")),
            "{told}"
        );
    }
}

#[test]
fn xtensa_is_sent_to_its_own_toolchain() {
    Desk::new().refuses(
        "compile shapes.tflite --emit c --target xtensa-esp32s3-espidf -o out",
        "Espressif's Rust toolchain",
    );
}

#[test]
fn the_plan_for_a_device_is_the_one_that_is_compiled() {
    let desk = Desk::new();
    let device = "--target thumbv8m.main-none-eabihf --cpu cortex-m55";
    let plan = desk.succeeds(&format!("inspect shapes.tflite --show plan {device}"));
    let arena: usize = plan.split(' ').nth(1).unwrap().parse().unwrap();
    let report = desk.succeeds(&format!("{RUST} -o out {device}"));
    assert!(
        plan.contains("MicroConv")
            && report.contains(&format!("{} of scratch", arena.next_multiple_of(64))),
        "{plan}{report}"
    );
}

#[test]
fn any_tensor_can_be_the_output() {
    let desk = Desk::new();
    desk.write("tint.coco", include_bytes!("../models/tint_int8.coco"));
    desk.succeeds("compile tint.coco --emit rust --tensor mean -o out");
    assert!(
        String::from_utf8(desk.read("out/src/lib.rs"))
            .unwrap()
            .contains("mean: &mut [i8; 3]")
    );
}

#[test]
fn choices_that_cannot_hold_are_refused() {
    let desk = Desk::new();
    desk.write("tint.coco", include_bytes!("../models/tint_float.coco"));
    desk.refuses(
        "compile tint.coco --emit rust --integer-io -o out",
        "quantise the model first",
    );
    desk.refuses(
        &format!("{RUST} --weights-image -o out"),
        "only a C library",
    );
    desk.refuses(
        &format!("{RUST} --weights-section a\"b -o out"),
        "not the name of a section",
    );
}

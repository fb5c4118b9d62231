//! `cargo xtask compile` compiles the sample, runs the generated crate and checks it against the
//! runtime. With arguments it is `enco compile`.
//!
//! `cargo xtask verify MODEL INPUT.npy` makes the same check for any model with one int8 input and
//! output.
//!
//! `cargo xtask operators` writes docs/operators.md.
//!
//! `cargo xtask bench` times enco beside other engines on public models or on whole jobs, or compares their RAM.
//!
//! `cargo xtask install-libenco PREFIX` installs the library for C and C++. It builds `enco-capi`, unless the
//! variable `ENCO_CAPI` names that archive.
//!
//! The first two build `enco`, unless the variable `ENCO` names a binary.

#![forbid(unsafe_code)]

mod bench;
mod libenco;
mod operators;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};
use std::{env, fs};

use anyhow::{Context, Result, ensure};

const WRONG_USAGE: u8 = 2;

const RUNNER_MANIFEST: &str = r#"
[package]
name = "runner"
edition = "2024"

[dependencies]
net = { path = "net" }

[workspace]
"#;

fn main() -> Result<ExitCode> {
    let arguments: Vec<OsString> = env::args_os().skip(1).collect();
    match &arguments[..] {
        [task] if task == "compile" => sample()?,
        [task, ..] if task == "compile" => return Ok(exit_code(enco().args(&arguments).status()?)),
        [task, model, input] if task == "verify" => drop(verify(model.as_ref(), input.as_ref())?),
        [task] if task == "operators" => fs::write(operators::path(), operators::page())?,
        [task, options @ ..] if task == "bench" => return Ok(exit_code(bench::compare(options)?)),
        [task, prefix] if task == "install-libenco" => libenco::install(prefix.as_ref())?,
        _ => {
            eprintln!("usage: cargo xtask compile [ARGUMENTS OF enco compile]");
            eprintln!("       cargo xtask verify MODEL INPUT.npy");
            eprintln!("       cargo xtask operators");
            eprintln!("       cargo xtask bench [--help | OPTIONS] [MODEL...]");
            eprintln!("       cargo xtask install-libenco PREFIX");
            return Ok(ExitCode::from(WRONG_USAGE));
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// That of a child, which has failed if a signal has ended it.
fn exit_code(status: ExitStatus) -> ExitCode {
    status
        .code()
        .map_or(ExitCode::FAILURE, |code| ExitCode::from(code as u8))
}

fn sample() -> Result<()> {
    let models = root().join("tests/models");
    let scores = verify(
        &models.join("shapes.tflite"),
        &models.join("shapes_input.npy"),
    )?;
    let labels = fs::read_to_string(models.join("shapes_labels.txt"))?;
    let (_, label) = scores
        .iter()
        .zip(labels.lines())
        .max()
        .context("the sample has no labels")?;
    println!("The image shows a {label}.");
    Ok(())
}

/// The generated crate's answer, if it is the runtime's too.
fn verify(model: &Path, input: &Path) -> Result<Vec<i8>> {
    let folder = root().join("target/xtask");
    run(enco()
        .arg("compile")
        .arg(model)
        .args(["--emit", "rust", "--name", "net", "-o"])
        .arg(folder.join("net")))?;
    run(enco()
        .arg("run")
        .arg(model)
        .arg("-i")
        .arg(input)
        .arg("-o")
        .arg(&folder))?;
    fs::create_dir_all(folder.join("src"))?;
    fs::write(
        folder.join("src/main.rs"),
        include_str!("../runner/main.rs"),
    )?;
    fs::write(folder.join("Cargo.toml"), RUNNER_MANIFEST)?;
    run(cargo_run(&folder, "runner", "release")
        .arg(input)
        .arg(folder.join("answer")))?;

    let signed = |bytes: &[u8]| {
        bytes
            .iter()
            .map(|byte| byte.cast_signed())
            .collect::<Vec<_>>()
    };
    let generated = signed(&fs::read(folder.join("answer"))?);
    let runtime = signed(npy_elements(&fs::read(folder.join("output_0.npy"))?));
    println!(
        "\nThe crate in {} answers {generated:?}.",
        folder.join("net").display()
    );
    ensure!(generated == runtime, "the runtime answers {runtime:?}");
    println!("The runtime gives the same bytes.");
    Ok(generated)
}

/// What follows the header of a `.npy` file, whose length stands after the magic string and the
/// version.
fn npy_elements(file: &[u8]) -> &[u8] {
    const LENGTH_OFFSET: usize = 8;
    let (length, rest) = file[LENGTH_OFFSET..]
        .split_first_chunk()
        .expect("enco has written a header");
    &rest[usize::from(u16::from_le_bytes(*length))..]
}

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .ancestors()
        .nth(1)
        .expect("xtask is in the workspace")
        .to_owned()
}

fn enco() -> Command {
    env::var_os("ENCO").map_or_else(|| cargo_run(&root(), "enco-cli", "dev"), Command::new)
}

fn cargo_run(workspace: &Path, package: &str, profile: &str) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args([
        "run",
        "--profile",
        profile,
        "--package",
        package,
        "--manifest-path",
    ]);
    cargo.arg(workspace.join("Cargo.toml")).arg("--");
    cargo
}

fn run(command: &mut Command) -> Result<()> {
    ensure!(command.status()?.success(), "this failed: {command:?}");
    Ok(())
}

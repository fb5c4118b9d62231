//! The copy of the kernels that a generated crate carries, and the manifests of the two.

use include_dir::Dir;
use neurun_cpu::Target;

use crate::Files;
use crate::library::NOTICE;

/// The manifest of the crate `name`.
pub(crate) fn manifest(name: &str) -> String {
    // The copy is named after its model, or Cargo would refuse two models in one program.
    let kernels = format!(r#"neurun-kernels = {{ package = "{name}-kernels", path = "kernels" }}"#);
    let licence = "# That is the licence of the code. The weights keep that of their model.";
    format!("{}{licence}\n\n[dependencies]\n{kernels}\n", package(name))
}

/// Adds the folder `kernels`, with only one instruction set enabled.
pub(crate) fn copy(name: &str, kernels: Target, files: &mut Files) {
    let is_detected = matches!(
        kernels,
        Target::Avx2 | Target::AvxVnni | Target::Avx512 | Target::NeonDot | Target::NeonI8mm
    );
    let needs = if is_detected {
        "\"dep:cpufeatures\""
    } else {
        ""
    };
    let features = format!("[features]\ndefault = [\"{kernels}\"]\n{kernels} = [{needs}]\n");
    let rest = include_str!("../../templates/kernels.toml");
    files.add(
        "kernels/Cargo.toml",
        format!(
            "{}\n{features}\n{rest}",
            package(&format!("{name}-kernels"))
        ),
    );
    add_sources(&neurun_kernels::SOURCES, files);
}

fn add_sources(folder: &Dir<'_>, files: &mut Files) {
    for file in folder
        .files()
        .filter(|file| file.path().extension().is_some_and(|end| end == "rs"))
    {
        files.add(
            format!("kernels/src/{}", file.path().display()),
            file.contents(),
        );
    }
    folder.dirs().for_each(|inner| add_sources(inner, files));
}

fn package(name: &str) -> String {
    let mut text = format!("# {NOTICE}\n\n[package]\nname = \"{name}\"\n");
    put!(
        text,
        "version = \"{}\"\nedition = \"2024\"",
        env!("CARGO_PKG_VERSION")
    );
    put!(
        text,
        "rust-version = \"{}\"",
        env!("CARGO_PKG_RUST_VERSION")
    );
    put!(text, "license = \"{}\"", env!("CARGO_PKG_LICENSE"));
    text
}

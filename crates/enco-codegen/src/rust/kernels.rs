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

/// Where the kernels get `libm` from.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Libm {
    Registry,
    /// A copy beside them, of the one that enco was built with.
    Carried,
}

static LIBM: Dir<'_> = include_dir::include_dir!("$LIBM_FOLDER");

/// Adds the folder `kernels`, with only one instruction set enabled.
pub(crate) fn copy(name: &str, kernels: Target, libm: Libm, files: &mut Files) {
    let source = match libm {
        Libm::Registry => r#""0.2""#,
        Libm::Carried => r#"{ path = "../libm" }"#,
    };
    let features = format!(
        "[features]\ndefault = [\"{kernels}\"]\n{kernels} = []\n\n[dependencies]\nlibm = {source}\n"
    );
    let rest = include_str!("../../templates/kernels.toml");
    files.add(
        "kernels/Cargo.toml",
        format!(
            "{}\n{features}\n{rest}",
            package(&format!("{name}-kernels"))
        ),
    );
    add_sources(&neurun_kernels::SOURCES, "kernels/src", files);
    if libm == Libm::Carried {
        add_sources(&LIBM, "libm", files);
    }
}

fn add_sources(folder: &Dir<'_>, root: &str, files: &mut Files) {
    for file in folder.files().filter(|file| {
        file.path()
            .extension()
            .is_some_and(|end| end == "rs" || end == "toml")
    }) {
        files.add(format!("{root}/{}", file.path().display()), file.contents());
    }
    folder
        .dirs()
        .for_each(|inner| add_sources(inner, root, files));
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

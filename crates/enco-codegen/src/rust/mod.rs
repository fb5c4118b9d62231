//! A library as Rust source: a module, or a crate with its own copy of the kernels.

pub(crate) mod blocks;
mod data;
mod interface;
pub(crate) mod kernels;
mod literal;
mod repeats;
mod self_test;
mod steps;

use self::data::Data;
pub(crate) use self::self_test::tolerance;
pub(crate) use self::steps::filler;
use crate::library::NOTICE;
use crate::{Files, Flash, Generated, Library, Ram, Result};

/// `NAME.rs` and its data, for `include!` in a crate that depends on `neurun-kernels`.
pub fn module(library: &Library) -> Result<Generated> {
    let mut files = Files::new(&format!("{}-module", library.name));
    let (source, flash) = source(library, &format!("{}.", library.name), "", &mut files)?;
    files.add(
        format!("{}.rs", library.name),
        format!("// {NOTICE}\n\n{source}"),
    );
    Ok(Generated {
        files,
        ram: Ram::of(&library.program),
        flash,
    })
}

/// A `no_std` crate that needs nothing of enco.
pub fn package(library: &Library) -> Result<Generated> {
    let name = library.name.to_string();
    let mut files = Files::new(&format!("{name}-rust"));
    let (source, flash) = source(library, "", "src/", &mut files)?;
    let about = "A neural network, which [`run`] computes without a heap or an operating system.";
    let is_snake_case = library.name == crate::Name::like(&name);
    let lints = if is_snake_case {
        ""
    } else {
        "#![allow(non_snake_case)]\n"
    };
    files.add(
        "src/lib.rs",
        format!("// {NOTICE}\n\n//! {about}\n\n#![no_std]\n{lints}\n{source}"),
    );
    files.add("Cargo.toml", kernels::manifest(&name));
    kernels::copy(&name, library.kernels, &mut files);
    Ok(Generated {
        files,
        ram: Ram::of(&library.program),
        flash,
    })
}

/// The items of the library. Its data goes into `files`, under names that start with `prefix`, in
/// the `folder` where the source is to lie.
pub(crate) fn source(
    library: &Library,
    prefix: &str,
    folder: &str,
    files: &mut Files,
) -> Result<(String, Flash)> {
    // Adds the file, and gives the item that includes it.
    let mut embed = |name: &str, data: &Data| {
        let file = format!("{prefix}{}.bin", name.to_lowercase());
        let bytes = data.bytes();
        files.add(format!("{folder}{file}"), bytes);
        format!(
            "static {name}: Aligned<{}> = Aligned(*include_bytes!({file:?}));\n",
            bytes.len()
        )
    };
    let weights = steps::weights(library)?;
    let mut private = include_str!("../../templates/steps.rs").to_owned();
    put!(
        private,
        "\n{}\n{}",
        embed("WEIGHTS", &weights),
        steps::print(library, &weights)?.trim_end()
    );
    let mut flash = Flash {
        weights: weights.bytes().len(),
        self_test: 0,
        code: None,
    };
    if let Some(test) = &library.self_test {
        let data = Data::new(test.inputs.iter().chain(&test.outputs), library.kernels)?;
        put!(
            private,
            "\n{}\n{}",
            embed("SELF_TEST", &data),
            self_test::print(library, test, &data).trim_end()
        );
        flash.self_test = data.bytes().len();
    }
    let lints = "#[allow(clippy::all, clippy::pedantic, unsafe_op_in_unsafe_fn, unused)]";
    Ok((
        format!(
            "{}\n{lints}\nmod steps {{\n{}}}\n",
            interface::print(library),
            indent(&private)
        ),
        flash,
    ))
}

/// Each line of `text`, one level deeper.
fn indent(text: &str) -> String {
    text.lines()
        .map(|line| {
            if line.is_empty() {
                "\n".to_owned()
            } else {
                format!("    {line}\n")
            }
        })
        .collect()
}

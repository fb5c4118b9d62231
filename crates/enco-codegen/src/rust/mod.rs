//! A library as Rust source: a module, or a crate with its own copy of the kernels.

pub(crate) mod blocks;
mod data;
mod interface;
pub(crate) mod kernels;
pub(crate) mod layers;
mod literal;
mod repeats;
mod self_test;
mod steps;
mod storage;

use neurun_core::Step;

use self::data::Data;
pub(crate) use self::data::alignment;
use self::kernels::Libm;
pub(crate) use self::layers::Layers;
use self::literal::{Parameters, bracketed};
pub(crate) use self::self_test::tolerance;
pub(crate) use self::steps::filler;
use crate::library::NOTICE;
use crate::{Error, Files, Flash, Generated, Library, Result, Weights};

const NO_HOOK: &str = "fn on_step(_: usize, _: bool) {}";

/// The items of a library, and its weights if they are not built in.
pub(crate) struct Source {
    pub(crate) text: String,
    pub(crate) flash: Flash,
    pub(crate) image: Option<Vec<u8>>,
}

/// `NAME.rs` and its data, for `include!` in a crate that depends on `neurun-kernels`.
pub fn module(library: &Library) -> Result<Generated> {
    let mut files = Files::new(&format!("{}-module", library.name));
    let (source, flash) = whole_source(library, &format!("{}.", library.name), "", &mut files)?;
    files.add(
        format!("{}.rs", library.name),
        format!("// {NOTICE}\n\n{source}"),
    );
    Ok(Generated {
        files,
        ram: library.ram(),
        flash,
    })
}

/// A `no_std` crate that needs nothing of enco.
pub fn package(library: &Library) -> Result<Generated> {
    let name = library.name.to_string();
    let mut files = Files::new(&format!("{name}-rust"));
    let (source, flash) = whole_source(library, "", "src/", &mut files)?;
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
    kernels::copy(&name, library.kernels, Libm::Registry, &mut files);
    Ok(Generated {
        files,
        ram: library.ram(),
        flash,
    })
}

fn whole_source(
    library: &Library,
    prefix: &str,
    folder: &str,
    files: &mut Files,
) -> Result<(String, Flash)> {
    if library.board.weights == Weights::Image {
        return Err(Error::Argument(
            "only a C library takes its weights as an image".into(),
        ));
    }
    source(library, prefix, folder, files).map(|Source { text, flash, .. }| (text, flash))
}

/// Data that is built in goes into `files`, under names that start with `prefix`, in the `folder`
/// where the source is to lie.
pub(crate) fn source(
    library: &Library,
    prefix: &str,
    folder: &str,
    files: &mut Files,
) -> Result<Source> {
    let is_image = library.board.weights == Weights::Image;
    let parameters = if is_image {
        storage::image_parameters(library)
    } else {
        Parameters::default()
    };
    let weights = steps::weights(library)?;
    let (functions, called) = steps::print(library, &weights, &parameters)?;
    let mut private = include_str!("../../templates/steps.rs").to_owned();
    put!(private, "\n{functions}\n{}", hooks(library, &called));
    let mut recorded = Data::default();
    if let Some(test) = &library.self_test {
        let (text, data) = self_test::print(library, test, &called, &parameters)?;
        put!(private, "{text}");
        recorded = data;
    }

    let mut flash = Flash {
        weights: weights.bytes().len(),
        self_test: recorded.bytes().len(),
        code: None,
    };
    let mut image = None;
    if is_image {
        let (text, bytes) = storage::image(library, &private, [&weights, &recorded], parameters);
        private += &text;
        flash.weights = bytes.len() - flash.self_test;
        image = Some(bytes);
    } else {
        let self_test = library
            .self_test
            .as_ref()
            .map(|_| ("SELF_TEST", &recorded, &Weights::BuiltIn));
        for (name, data, place) in [("WEIGHTS", &weights, &library.board.weights)]
            .into_iter()
            .chain(self_test)
        {
            let file = format!("{prefix}{}.bin", name.to_lowercase());
            files.add(format!("{folder}{file}"), data.bytes());
            put!(
                private,
                "{}",
                storage::built_in(name, &file, data.bytes().len(), place)?
            );
        }
    }
    let names: Vec<_> = called
        .iter()
        .map(|step| format!("{:?}", step.name))
        .collect();
    put!(
        private,
        "{}",
        bracketed(
            &format!("pub(super) static NODES: [&str; {}] = [", names.len()),
            &names,
            "];"
        )
    );
    let lints = "#[allow(clippy::all, clippy::pedantic, unsafe_op_in_unsafe_fn, unused)]";
    let text = format!(
        "{}\n{lints}\nmod steps {{\n{}}}\n",
        interface::print(library),
        indent(&private)
    );
    Ok(Source { text, flash, image })
}

/// What happens around each step, of which `called` has one for each number.
fn hooks(library: &Library, called: &[Step]) -> String {
    let mut text = format!(
        "const IS_OBSERVABLE: bool = {};\n",
        library.self_test.is_some()
    );
    if library.names_layers() {
        let layers = Layers::of(&library.program);
        let numbers: Vec<_> = called.iter().map(|step| layers.number(step)).collect();
        put!(
            text,
            "static LAYER_OF: [u32; {}] = {numbers:?};",
            numbers.len()
        );
    }
    if library.board.has_layer_hook {
        text + &crate::c::renamed(include_str!("../../templates/layer_hook.rs"), library)
    } else {
        text + NO_HOOK + "\n"
    }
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

//! A library for C: the Rust source, built into an archive that exports nothing but `NAME_*`.

mod cargo;
mod exports;
pub(crate) mod header;
pub(crate) mod host;
mod seal;

use self::cargo::Build;
use crate::library::NOTICE;
use crate::rust::Source;
use crate::{Files, Generated, Library, Optimize, Platform, Result, rust};

/// `NAME.h`, `libNAME.a` and `NAME.cmake`, and `NAME.weights` if those are an image.
pub fn archive(
    library: &Library,
    platform: &Platform,
    optimize: Optimize,
    progress: &mut dyn FnMut(&str),
) -> Result<Generated> {
    let name = &library.name;
    let build = Build::open(platform, optimize)?;
    let mut sources = Files::new("build");
    let Source {
        text: source,
        mut flash,
        image,
    } = rust::source(library, "", "src/", &mut sources)?;
    sources.add(
        "src/lib.rs",
        format!(
            "#![no_std]\n{source}\n{}",
            exports::print(library, platform)
        ),
    );
    let archive = build.run(&sources, progress, |archive| {
        if !platform.system.is_elf {
            return std::fs::read(archive).map_err(crate::error::at(archive));
        }
        let seal = |symbols: &[String]| {
            seal::seal(platform, archive, symbols, &exports::panic_handler(library))
        };
        let usual = exports::symbols(library);
        let mut sealed = seal(&usual)?;
        let usual_bytes = sealed.loaded_bytes;
        flash.code =
            Some(usual_bytes.saturating_sub(if image.is_some() { 0 } else { flash.weights }));
        if library.self_test.is_some() {
            sealed = seal(&[usual, exports::self_test_symbols(library)].concat())?;
            let in_image = if image.is_some() { flash.self_test } else { 0 };
            flash.self_test = in_image + sealed.loaded_bytes.saturating_sub(usual_bytes);
        }
        Ok(sealed.archive)
    })?;

    let mut files = Files::new(&format!("{name}-c"));
    files.add(
        format!("{name}.h"),
        header::print(library, platform, &header::archive_notes(library, platform)),
    );
    files.add(format!("lib{name}.a"), archive);
    files.add(format!("{name}.cmake"), cmake(library));
    if let Some(image) = image {
        files.add(format!("{name}.weights"), image);
    }
    Ok(Generated {
        files,
        ram: library.ram(),
        flash,
    })
}

fn cmake(Library { name, .. }: &Library) -> String {
    let mut text = format!("# {NOTICE}\n\nadd_library({name}::{name} STATIC IMPORTED GLOBAL)\n");
    put!(text, "set_target_properties({name}::{name} PROPERTIES");
    put!(
        text,
        "  IMPORTED_LOCATION \"${{CMAKE_CURRENT_LIST_DIR}}/lib{name}.a\""
    );
    put!(
        text,
        "  INTERFACE_INCLUDE_DIRECTORIES \"${{CMAKE_CURRENT_LIST_DIR}}\")"
    );
    text
}

/// A template, which is written for a library called `net`, with this library's name.
pub(crate) fn renamed(template: &str, library: &Library) -> String {
    let prefix = format!("{}_", library.name);
    template
        .replace("NET_", &prefix.to_uppercase())
        .replace("net_", &prefix)
}

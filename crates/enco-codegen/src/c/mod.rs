//! A library for C: the Rust source, built into an archive that exports nothing but `NAME_*`.

mod cargo;
mod exports;
pub(crate) mod header;
pub(crate) mod host;
mod seal;

use self::cargo::Build;
use crate::library::NOTICE;
use crate::{Files, Generated, Library, Optimize, Platform, Ram, Result, rust};

/// `NAME.h`, `libNAME.a` and `NAME.cmake`.
pub fn archive(
    library: &Library,
    platform: &Platform,
    optimize: Optimize,
    progress: &mut dyn FnMut(&str),
) -> Result<Generated> {
    let name = &library.name;
    let build = Build::open(platform, optimize)?;
    let mut sources = Files::new("build");
    let (source, mut flash) = rust::source(library, "", "src/", &mut sources)?;
    sources.add(
        "src/lib.rs",
        format!("#![no_std]\n{source}\n{}", exports::print(library)),
    );
    let archive = build.run(&sources, progress, |archive| {
        if !build.cfg.is_elf() {
            return std::fs::read(archive).map_err(crate::error::at(archive));
        }
        let sealed = seal::seal(platform, &build.cfg, archive, &exports::symbols(library))?;
        flash.code = Some(
            sealed
                .loaded_bytes
                .saturating_sub(flash.weights + flash.self_test),
        );
        Ok(sealed.archive)
    })?;

    let mut files = Files::new(&format!("{name}-c"));
    files.add(
        format!("{name}.h"),
        header::print(library, platform, &build.cfg, ""),
    );
    files.add(format!("lib{name}.a"), archive);
    files.add(format!("{name}.cmake"), cmake(library));
    Ok(Generated {
        files,
        ram: Ram::of(&library.program),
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

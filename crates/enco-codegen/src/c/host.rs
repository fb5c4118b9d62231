//! The archive with the host blocks of a library for NNAPI.

use neurun_core::Step;

use super::cargo::Build;
use super::{renamed, seal};
use crate::error::at;
use crate::{Files, Library, Optimize, Platform, Result, rust};

/// Its bytes, and how many of those are weights.
pub(crate) fn archive(
    library: &Library,
    blocks: &[&[Step]],
    platform: &Platform,
    optimize: Optimize,
    progress: &mut dyn FnMut(&str),
) -> Result<(Vec<u8>, usize)> {
    let build = Build::open(platform, optimize)?;
    let mut sources = Files::new("build");
    let (steps, weights) = rust::blocks::source(library, blocks, &mut sources)?;
    let exports = renamed(include_str!("../../templates/nnapi/host.rs"), library);
    let panic = super::exports::panic(library, platform);
    sources.add(
        "src/lib.rs",
        format!("#![no_std]\n{steps}\n{exports}\n{panic}"),
    );
    let symbols = ["check", "run"].map(|symbol| format!("{}_host_{symbol}", library.name));
    let archive = build.run(&sources, progress, |archive| match platform.system.is_elf {
        true => Ok(seal::seal(
            platform,
            archive,
            &symbols,
            &super::exports::panic_handler(library),
        )?
        .archive),
        false => std::fs::read(archive).map_err(at(archive)),
    })?;
    Ok((archive, weights))
}

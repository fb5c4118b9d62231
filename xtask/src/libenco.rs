//! Installs `libenco` under a prefix, with its header, CMake package and pkg-config file.
//!
//! Cargo's archive exports all of Rust's standard library, which would clash with any other library
//! in Rust. So it is linked into one object in which only the header's functions are global, and both
//! libraries are made from that.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::{root, run};

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Until 1.0, a minor version may change the interface.
const ABI: &str = concat!(
    env!("CARGO_PKG_VERSION_MAJOR"),
    ".",
    env!("CARGO_PKG_VERSION_MINOR")
);

/// Each template, and its folder under the prefix.
const TEMPLATES: [(&str, &str); 3] = [
    ("enco.pc", "lib/pkgconfig"),
    ("enco-config.cmake", "lib/cmake/enco"),
    ("enco-config-version.cmake", "lib/cmake/enco"),
];

pub(crate) fn install(prefix: &Path) -> Result<()> {
    ensure!(
        cfg!(target_os = "linux"),
        "libenco can be installed only on Linux"
    );
    let sources = root().join("crates/enco-capi");
    let header = fs::read_to_string(sources.join("include/enco.h"))?;
    let soname = format!("libenco.so.{ABI}");
    let work = root().join("target/libenco");
    fs::create_dir_all(&work)?;

    let object = work.join("enco.o");
    seal(&cargo_archive()?, &functions(&header), &object)?;
    let archive = work.join("libenco.a");
    run(Command::new("ar").arg("rcsD").arg(&archive).arg(&object))?;
    let shared = work.join(&soname);
    // The workers outlive every model, so their code must never be unloaded.
    run(Command::new("cc")
        .args(["-shared", "-Wl,-z,defs,-z,nodelete,-z,relro,-z,now"])
        .arg(format!("-Wl,-soname,{soname}"))
        .arg(&object)
        .args(["-lpthread", "-ldl", "-lm", "-o"])
        .arg(&shared))?;

    let lib = prefix.join("lib");
    write(&prefix.join("include"), "enco.h", header)?;
    write(&lib, "libenco.a", fs::read(archive)?)?;
    write(&lib, &soname, fs::read(shared)?)?;
    run(Command::new("ln")
        .args(["-sf", "--", &soname])
        .arg(lib.join("libenco.so")))?;
    for (name, folder) in TEMPLATES {
        let text = fs::read_to_string(sources.join("package").join(name))?
            .replace("@VERSION@", VERSION)
            .replace("@ABI@", ABI)
            .replace("@SONAME@", &soname);
        write(&prefix.join(folder), name, text)?;
    }
    println!("Installed libenco {VERSION} under {}.", prefix.display());
    Ok(())
}

fn cargo_archive() -> Result<PathBuf> {
    if let Some(path) = env::var_os("ENCO_CAPI") {
        return Ok(path.into());
    }
    let target = root().join("target");
    run(Command::new(env!("CARGO"))
        .current_dir(root())
        .args([
            "build",
            "--release",
            "--package",
            "enco-capi",
            "--target-dir",
        ])
        .arg(&target))?;
    Ok(target.join("release/libenco_capi.a"))
}

/// The names that the header declares as functions.
fn functions(header: &str) -> Vec<&str> {
    let before_brackets = header
        .lines()
        .filter_map(|line| Some(line.split_once('(')?.0));
    let names = before_brackets.filter_map(|text| text.rsplit([' ', '*']).next());
    names.filter(|name| name.starts_with("enco_")).collect()
}

fn seal(archive: &Path, exports: &[&str], object: &Path) -> Result<()> {
    // A section group would be merged with that of another library, whose symbols are not ours.
    run(Command::new("ld")
        .args([
            "--relocatable",
            "--gc-sections",
            "--force-group-allocation",
            "--strip-debug",
        ])
        .args(
            exports
                .iter()
                .map(|name| format!("--require-defined={name}")),
        )
        .arg(archive)
        .arg("-o")
        .arg(object))
    .context("it needs GNU binutils")?;
    // Code that was dropped has left its undefined symbols behind, which a program would have to find.
    // Rust's own names stay, for debuggers and profilers.
    let unneeded = ["*", "!_ZN*", "!_R*", "!enco_*"];
    run(Command::new("objcopy")
        .arg("--wildcard")
        .args(unneeded.map(|pattern| format!("--strip-unneeded-symbol={pattern}")))
        .args(["--remove-section=.llvmbc", "--remove-section=.llvmcmd"])
        .args(
            exports
                .iter()
                .map(|name| format!("--keep-global-symbol={name}")),
        )
        .arg(object))
}

/// Replaces the file as a whole, since a running program may have the old one mapped.
fn write(folder: &Path, name: &str, contents: impl AsRef<[u8]>) -> Result<()> {
    let path = folder.join(name);
    let partial = path.with_added_extension("partial");
    fs::create_dir_all(folder)
        .and_then(|()| fs::write(&partial, contents))
        .and_then(|()| fs::rename(&partial, &path))
        .with_context(|| format!("cannot write {}", path.display()))
}

//! Turns Cargo's static library into one ELF object in which only the exports are global.
//!
//! As Cargo leaves it, it would clash with a second model over the panic handler, and with a firmware over
//! `memcpy` and `__aeabi_*`. The linker and `objcopy` are those that come with Rust, which know every target.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use object::{Object, ObjectSection, SectionFlags};

use crate::error::at;
use crate::platform::Cfg;
use crate::{Error, Platform, Result, tool};

/// Nothing unwinds, and these tables would keep all code alive and ask for a personality routine.
const SCRIPT: &str =
    "SECTIONS { /DISCARD/ : { *(.eh_frame .ARM.exidx* .ARM.extab* .llvmbc .llvmcmd .comment) } }";

pub(super) struct Sealed {
    pub(super) archive: Vec<u8>,
    /// The size of all that a program gains by linking it.
    pub(super) loaded_bytes: usize,
}

pub(super) fn seal(platform: &Platform, cfg: &Cfg, library: &Path, exports: &[String]) -> Result<Sealed> {
    let folder = tempfile::tempdir().map_err(at(&std::env::temp_dir()))?;
    let (script, path) = (folder.path().join("script"), folder.path().join("model.o"));
    fs::write(&script, SCRIPT).map_err(at(&script))?;
    let libraries = PathBuf::from(tool::output(&mut platform.rustc("sysroot"))?).join("lib");
    let tools = libraries.join("rustlib").join(tool::output(&mut platform.rustc("host-tuple"))?).join("bin");
    let bundled = |name: &str| {
        // They expect to be started by rustc, which has its LLVM on the path.
        let mut command = Command::new(tools.join(name));
        command.env("LD_LIBRARY_PATH", &libraries).env("DYLD_LIBRARY_PATH", &libraries);
        command
    };

    let mut link = bundled("rust-lld");
    link.args([
        "-flavor",
        "gnu",
        "--relocatable",
        "--gc-sections",
        "--force-group-allocation",
        "--strip-debug",
    ]);
    link.args(exports.iter().map(|symbol| format!("--undefined={symbol}")));
    tool::output(link.arg("--script").arg(&script).arg(library).arg("-o").arg(&path))?;
    let mut hide = bundled("rust-objcopy");
    if cfg.is_bare_metal() {
        // GNU ld would warn that the firmware's own objects lack it.
        hide.arg("--remove-section=.note.GNU-stack");
    }
    tool::output(
        hide.args(exports.iter().map(|symbol| format!("--keep-global-symbol={symbol}"))).arg(&path),
    )?;

    let object = fs::read(&path).map_err(at(&path))?;
    Ok(Sealed { loaded_bytes: loaded_bytes(&object)?, archive: archive(&object, exports) })
}

fn loaded_bytes(object: &[u8]) -> Result<usize> {
    let object = object::File::parse(object)
        .map_err(|cause| Error::Tool { tool: "rust-lld".into(), output: cause.to_string() })?;
    let is_loaded = |flags| matches!(flags, SectionFlags::Elf { sh_flags } if sh_flags & u64::from(object::elf::SHF_ALLOC) != 0);
    Ok(object
        .sections()
        .filter(|section| is_loaded(section.flags()))
        .map(|section| section.size() as usize)
        .sum())
}

/// An `ar` archive of one object, after the index that says which symbols it has. It holds no dates.
fn archive(object: &[u8], symbols: &[String]) -> Vec<u8> {
    const MAGIC: &[u8] = b"!<arch>\n";
    let member = |name: &str, bytes: &[u8]| {
        let header = format!("{name:<16}{0:<12}{0:<6}{0:<6}{1:<8}{2:<10}`\n", 0, 644, bytes.len());
        [header.as_bytes(), bytes, &b"\n"[..bytes.len() % 2]].concat()
    };
    let index = |object_offset: usize| {
        let numbers = [symbols.len()].into_iter().chain(symbols.iter().map(|_| object_offset));
        let names = symbols.iter().flat_map(|symbol| symbol.bytes().chain([0]));
        member(
            "/",
            &numbers.flat_map(|number| (number as u32).to_be_bytes()).chain(names).collect::<Vec<_>>(),
        )
    };
    [MAGIC, &index(MAGIC.len() + index(0).len()), &member("model.o/", object)].concat()
}

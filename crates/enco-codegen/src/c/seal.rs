//! Turns Cargo's static library into one ELF object in which only the exports are global.
//!
//! As Cargo leaves it, it would clash with a second model over the panic handler, and with a
//! firmware over `memcpy` and `__aeabi_*`. The linker and `objcopy` are those that come with Rust,
//! which know every target.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use object::{Object, ObjectSection, SectionFlags};

use crate::error::at;
use crate::{Error, Platform, Result, tool};

/// Nothing unwinds, and these tables would keep all code alive and ask for a personality routine.
const SCRIPT: &str =
    "SECTIONS { /DISCARD/ : { *(.eh_frame .ARM.exidx* .ARM.extab* .llvmbc .llvmcmd .comment) } }";

pub(super) struct Sealed {
    pub(super) archive: Vec<u8>,
    /// The size of all that a program gains by linking it.
    pub(super) loaded_bytes: usize,
}

/// The `optional` symbol is the user's to define, and else null.
pub(super) fn seal(
    platform: &Platform,
    library: &Path,
    exports: &[String],
    optional: &str,
) -> Result<Sealed> {
    let folder = tempfile::tempdir().map_err(at(&std::env::temp_dir()))?;
    let script = folder.path().join("script");
    let path = folder.path().join("model.o");
    fs::write(&script, SCRIPT).map_err(at(&script))?;
    let libraries = PathBuf::from(tool::output(&mut platform.rustc("sysroot"))?).join("lib");
    let host = tool::output(&mut platform.rustc("host-tuple"))?;
    let tools = libraries.join("rustlib").join(host).join("bin");
    let bundled = |name: &str| {
        // They expect to be started by rustc, which has its LLVM on the path.
        let mut command = Command::new(tools.join(name));
        command
            .env("LD_LIBRARY_PATH", &libraries)
            .env("DYLD_LIBRARY_PATH", &libraries);
        command
    };

    // Linking keeps only what the exports reach, in one object.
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
    tool::output(
        link.arg("--script")
            .arg(&script)
            .arg(library)
            .arg("-o")
            .arg(&path),
    )?;

    // Then all its other symbols can be local.
    let mut hide = bundled("rust-objcopy");
    hide.arg(format!("--weaken-symbol={optional}"));
    if platform.system.is_embedded {
        // GNU ld would warn that the firmware's own objects lack it.
        hide.arg("--remove-section=.note.GNU-stack");
    }
    hide.args(
        exports
            .iter()
            .map(|symbol| format!("--keep-global-symbol={symbol}")),
    );
    tool::output(hide.arg(&path))?;

    let object = fs::read(&path).map_err(at(&path))?;
    Ok(Sealed {
        loaded_bytes: loaded_bytes(&object)?,
        archive: archive(&object, exports),
    })
}

fn loaded_bytes(object: &[u8]) -> Result<usize> {
    let object = object::File::parse(object).map_err(|cause| Error::Tool {
        tool: "rust-lld".into(),
        output: cause.to_string(),
    })?;
    let is_loaded = |flags| match flags {
        SectionFlags::Elf { sh_flags } => sh_flags & u64::from(object::elf::SHF_ALLOC) != 0,
        _ => false,
    };
    let loaded = object
        .sections()
        .filter(|section| is_loaded(section.flags()));
    Ok(loaded.map(|section| section.size() as usize).sum())
}

/// An `ar` archive of one object, after the index that says which symbols it has. It holds no
/// dates.
fn archive(object: &[u8], symbols: &[String]) -> Vec<u8> {
    const MAGIC: &[u8] = b"!<arch>\n";
    // The index holds the object's offset, but its length does not depend on that.
    let object_offset = MAGIC.len() + index(symbols, 0).len();
    [
        MAGIC,
        &index(symbols, object_offset),
        &member("model.o/", object),
    ]
    .concat()
}

/// The number of symbols, the offset of the member that defines each, and their names.
fn index(symbols: &[String], object_offset: usize) -> Vec<u8> {
    let mut bytes = Vec::from((symbols.len() as u32).to_be_bytes());
    bytes.extend((object_offset as u32).to_be_bytes().repeat(symbols.len()));
    for symbol in symbols {
        bytes.extend(symbol.bytes());
        bytes.push(0);
    }
    member("/", &bytes)
}

/// A header of text in fixed columns, and the bytes, padded to an even length.
fn member(name: &str, bytes: &[u8]) -> Vec<u8> {
    const MODE: &str = "644";
    let [date, owner, group] = [0; 3];
    let size = bytes.len();
    let header = format!("{name:<16}{date:<12}{owner:<6}{group:<6}{MODE:<8}{size:<10}`\n");
    let padding = if size.is_multiple_of(2) { "" } else { "\n" };
    [header.as_bytes(), bytes, padding.as_bytes()].concat()
}

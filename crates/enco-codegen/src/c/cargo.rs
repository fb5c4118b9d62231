//! Builds the Rust source with Cargo, in a cached package where the kernels stay built.

use std::env;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::error::at;
use crate::files::replace;
use crate::platform::Cfg;
use crate::rust::kernels;
use crate::{Error, Files, Optimize, Platform, Result, tool};

/// Every model is built under one name, so that it finds the kernels of the last.
const PACKAGE: &str = "model";
/// What Cargo expects between encoded flags.
const FLAG_SEPARATOR: &str = "\x1f";
/// rustc's code for a crate that it cannot find.
const MISSING_CRATE: &str = "E0463";

/// The cached package for one platform, which no other process uses while this value lives.
pub(super) struct Build<'a> {
    platform: &'a Platform,
    pub(super) cfg: Cfg,
    triple: String,
    folder: PathBuf,
    flags: Vec<String>,
    _lock: File,
}

impl<'a> Build<'a> {
    pub(super) fn open(platform: &'a Platform, optimize: Optimize) -> Result<Self> {
        let toolchain = tool::output(Command::new("cargo").arg("--version"))?;
        let triple = platform
            .triple
            .clone()
            .map_or_else(|| tool::output(&mut platform.rustc("host-tuple")), Ok)?;
        let cfg = platform.cfg()?;
        let flags = flags(platform, &cfg);

        // All that does not depend on the model names the folder, so that what is built there is
        // never out of date.
        let for_size = optimize == Optimize::Size && platform.kernels().is_microcontroller();
        let mut fixed = Files::new("build");
        fixed.add("Cargo.toml", manifest(&cfg, for_size));
        kernels::copy(PACKAGE, platform.kernels(), &mut fixed);
        let fixed: Vec<_> = fixed.iter().collect();
        let mut key = DefaultHasher::new();
        (&fixed, &flags, toolchain).hash(&mut key);
        let folder = cache()?.join(format!("{triple}-{:016x}", key.finish()));

        fs::create_dir_all(&folder).map_err(at(&folder))?;
        let lock = File::create(folder.join("lock")).map_err(at(&folder))?;
        lock.lock().map_err(at(&folder))?;
        let missing: Vec<_> = fixed
            .into_iter()
            .filter(|(path, _)| !folder.join(path).exists())
            .collect();
        replace(&folder, &missing)?;
        Ok(Self {
            platform,
            cfg,
            triple,
            folder,
            flags,
            _lock: lock,
        })
    }

    /// Builds `sources`, and lends the static library to `take`. Nothing of the model stays in the
    /// cache.
    pub(super) fn run<T>(
        &self,
        sources: &Files,
        progress: &mut dyn FnMut(&str),
        take: impl FnOnce(&Path) -> Result<T>,
    ) -> Result<T> {
        replace(&self.folder, &sources.iter().collect::<Vec<_>>())?;
        let built = tool::watched(&mut self.cargo("build"), |line| relay(line, progress));
        let file = if self.cfg.has("env", "msvc") {
            format!("{PACKAGE}.lib")
        } else {
            format!("lib{PACKAGE}.a")
        };
        let archive = self
            .folder
            .join("target")
            .join(&self.triple)
            .join("release")
            .join(file);
        let taken = built
            .map_err(|error| self.explain(error))
            .and_then(|()| take(&archive));
        // The cache is cleaned after a failure too.
        let cleaned = tool::output(self.cargo("clean").args(["--package", PACKAGE]));
        fs::remove_dir_all(self.folder.join("src")).map_err(at(&self.folder))?;
        let taken = taken?;
        cleaned?;
        Ok(taken)
    }

    fn cargo(&self, verb: &str) -> Command {
        let mut cargo = Command::new("cargo");
        cargo.args([verb, "--release", "--color=never", "--target", &self.triple]);
        cargo
            .arg("--manifest-path")
            .arg(self.folder.join("Cargo.toml"));
        cargo.arg("--target-dir").arg(self.folder.join("target"));
        // This outranks flags from the environment and from Cargo's settings, which are not meant
        // for us.
        cargo.env("CARGO_ENCODED_RUSTFLAGS", self.flags.join(FLAG_SEPARATOR));
        cargo
    }

    /// The target is not looked for beforehand, since Cargo may be set up to build its standard
    /// library.
    fn explain(&self, error: Error) -> Error {
        let lacks_core =
            matches!(&error, Error::Tool { output, .. } if output.contains(MISSING_CRATE));
        match tool::output(&mut self.platform.rustc("target-libdir")) {
            Ok(folder) if lacks_core && !Path::new(&folder).exists() => {
                Error::MissingTarget(self.triple.clone())
            }
            _ => error,
        }
    }
}

/// Puts a line of Cargo's in the user's terms, if it tells of progress.
fn relay(line: &str, progress: &mut dyn FnMut(&str)) {
    let words: Vec<_> = line.split(' ').collect();
    match words[..] {
        ["Compiling", PACKAGE, ..] => progress("building the model"),
        ["Compiling", name, ..] if name.starts_with(PACKAGE) => {
            progress("building the kernels, which later models for this target will reuse");
        }
        ["Compiling", name, ..] => progress(&format!("building {name}")),
        ["Updating" | "Downloading" | "Blocking", ..] => progress(&line.to_lowercase()),
        _ => {}
    }
}

fn cache() -> Result<PathBuf> {
    let folder = env::var_os("ENCO_CACHE")
        .map(PathBuf::from)
        .or_else(|| Some(dirs::cache_dir()?.join("enco")));
    folder.ok_or_else(|| Error::Argument("set ENCO_CACHE to a folder in which to build".into()))
}

fn flags(platform: &Platform, cfg: &Cfg) -> Vec<String> {
    // Under an operating system only the kernels go beyond the baseline, so that `init` can check
    // for all they use.
    let cpu = platform
        .cpu
        .as_ref()
        .filter(|_| cfg.is_bare_metal() || cfg.has("family", "wasm"));
    let Some(cpu) = cpu else { return Vec::new() };
    let mut flags = vec![format!("-Ctarget-cpu={cpu}")];
    if cfg.has("arch", "arm") && !cfg.has("abi", "eabihf") {
        // LLVM takes a core's name to mean that it has its optional FPU, even on a soft-float
        // target.
        flags.push("-Ctarget-feature=-fpregs".into());
    }
    flags
}

/// Only microcontrollers' kernels are built `for_size`: a tile of vectors whose loops stay rolled
/// is many times slower.
fn manifest(cfg: &Cfg, for_size: bool) -> String {
    // Link-time optimisation compiles the kernels again for each model, which takes seconds. It is
    // for where flash is scarce, and for hiding symbols where the archive cannot be sealed.
    let lto = cfg.is_bare_metal() || !cfg.is_elf();
    let mut text = kernels::manifest(PACKAGE);
    put!(
        text,
        "\n[workspace]\n\n[lib]\ncrate-type = [\"staticlib\"]\n\n[lints.rust]\nwarnings = \"allow\""
    );
    put!(text, "\n[profile.release]\npanic = \"abort\"\nlto = {lto}");
    put!(text, "opt-level = {}", if for_size { "\"s\"" } else { "3" });
    if lto {
        put!(text, "codegen-units = 1");
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_soft_float_library_does_without_its_cores_fpu() {
        let flags = |triple| {
            let platform = Platform::new(Some(triple), Some("cortex-m4"), None).unwrap();
            flags(&platform, &platform.cfg().unwrap())
        };
        assert_eq!(
            flags("thumbv7em-none-eabi"),
            ["-Ctarget-cpu=cortex-m4", "-Ctarget-feature=-fpregs"]
        );
        assert_eq!(flags("thumbv7em-none-eabihf"), ["-Ctarget-cpu=cortex-m4"]);
    }
}

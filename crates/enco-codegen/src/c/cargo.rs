//! Builds the Rust source with Cargo, in a cached package where the kernels stay built.

use std::env;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::error::at;
use crate::files::replace;
use crate::platform::{Arch, System};
use crate::rust::kernels::{self, Libm};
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
    triple: String,
    folder: PathBuf,
    flags: Vec<String>,
    settings: Vec<String>,
    _lock: File,
}

impl<'a> Build<'a> {
    pub(super) fn open(platform: &'a Platform, optimize: Optimize) -> Result<Self> {
        let toolchain = tool::output(Command::new("cargo").arg("--version"))?;
        let triple = platform
            .triple
            .clone()
            .map_or_else(|| tool::output(&mut platform.rustc("host-tuple")), Ok)?;
        let flags = flags(platform);
        let for_size = optimize == Optimize::Size && platform.kernels().is_microcontroller();
        let settings = settings(platform.system, for_size);

        // All that does not depend on the model names the folder, so that what is built there is
        // never out of date.
        let mut fixed = Files::new("build");
        fixed.add("Cargo.toml", manifest());
        kernels::copy(PACKAGE, platform.kernels(), Libm::Carried, &mut fixed);
        let fixed: Vec<_> = fixed.iter().collect();
        let mut key = DefaultHasher::new();
        (&fixed, &flags, &settings, toolchain).hash(&mut key);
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
            triple,
            folder,
            flags,
            settings,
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
        let file = if self.platform.system.is_msvc {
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
        // These outrank the environment and the user's own settings, which are not meant for us.
        cargo.args(
            self.settings
                .iter()
                .map(|setting| format!("--config={setting}")),
        );
        cargo.env("CARGO_INCREMENTAL", "0");
        cargo.env("CARGO_ENCODED_RUSTFLAGS", self.flags.join(FLAG_SEPARATOR));
        cargo
    }

    /// The target is not looked for beforehand, since Cargo may be set up to build its standard
    /// library.
    fn explain(&self, error: Error) -> Error {
        let lacks_core =
            matches!(&error, Error::Tool { output, .. } if output.contains(MISSING_CRATE));
        let libraries = tool::output(&mut self.platform.rustc("target-libdir"));
        let is_installed = libraries.is_ok_and(|folder| Path::new(&folder).exists());
        let triple = &self.triple;
        match triple.strip_suffix("-esp-espidf") {
            _ if is_installed => error,
            _ if self.platform.system.arch == Arch::Xtensa => Error::Argument(format!(
                "{triple} needs Espressif's Rust toolchain, which `espup install` sets up; build the crate of --emit rust with that"
            )),
            _ if !lacks_core => error,
            Some(arch) => Error::Argument(format!(
                "Rust has no built library for {triple}; compile for {arch}-unknown-none-elf, whose archive links into ESP-IDF too"
            )),
            None => Error::MissingTarget(triple.clone()),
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

fn flags(platform: &Platform) -> Vec<String> {
    let System {
        arch,
        is_embedded,
        is_hard_float,
        ..
    } = platform.system;
    let mut flags = Vec::new();
    // Under an operating system only the kernels go beyond the baseline, so that `init` can check
    // for all they use.
    if let Some(cpu) = platform
        .cpu
        .as_ref()
        .filter(|_| is_embedded || arch == Arch::Wasm32)
    {
        flags.push(format!("-Ctarget-cpu={cpu}"));
        if arch == Arch::Arm && !is_hard_float {
            // LLVM takes a core's name to mean that it has its optional FPU, even on a soft-float
            // target.
            flags.push("-Ctarget-feature=-fpregs".into());
        }
    }
    flags
}

fn manifest() -> String {
    kernels::manifest(PACKAGE)
        + "\n[workspace]\nexclude = [\"libm\"]\n\n[lib]\ncrate-type = [\"staticlib\"]\n\n[lints.rust]\nwarnings = \"allow\"\n"
}

/// Every setting of the profile, for every package, since any of them changes the archive.
///
/// Only microcontrollers' kernels are built `for_size`: a tile of vectors whose loops stay rolled
/// is many times slower.
fn settings(system: System, for_size: bool) -> Vec<String> {
    // Link-time optimisation compiles the kernels again for each model, which takes seconds. It is
    // for where flash is scarce, and for hiding symbols where the archive cannot be sealed.
    let lto = system.is_embedded || !system.is_elf;
    let each = [
        format!("opt-level={}", if for_size { "'s'" } else { "3" }),
        format!("codegen-units={}", if lto { 1 } else { 16 }),
        "debug=false".into(),
        "debug-assertions=false".into(),
        "overflow-checks=false".into(),
        "split-debuginfo='off'".into(),
        "strip='none'".into(),
    ];
    let packages =
        [PACKAGE, &format!("{PACKAGE}-kernels"), "libm"].map(|name| format!("package.{name}."));
    let scopes = packages
        .iter()
        .map(String::as_str)
        .chain(["", "build-override."]);
    let scoped =
        scopes.flat_map(|scope| each.iter().map(move |setting| format!("{scope}{setting}")));
    let whole = [
        format!("lto={lto}"),
        "panic='abort'".into(),
        "rpath=false".into(),
    ];
    scoped
        .chain(whole)
        .map(|setting| format!("profile.release.{setting}"))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_soft_float_library_does_without_its_cores_fpu() {
        let flags = |triple| {
            let platform = Platform::new(Some(triple), Some("cortex-m4"), None).unwrap();
            flags(&platform)
        };
        assert_eq!(
            flags("thumbv7em-none-eabi"),
            ["-Ctarget-cpu=cortex-m4", "-Ctarget-feature=-fpregs"]
        );
        assert_eq!(flags("thumbv7em-none-eabihf"), ["-Ctarget-cpu=cortex-m4"]);
    }
}

//! Finds the sources of `libm`, which `--emit c` carries so that it needs no registry.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// The kernels depend on the same, so Cargo has already fetched it.
const MANIFEST: &str = "[package]\nname = 'probe'\nedition = '2024'\n[lib]\npath = 'Cargo.toml'\n[dependencies]\nlibm = '0.2'\n[workspace]";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let manifest = PathBuf::from(env::var("OUT_DIR")?).join("Cargo.toml");
    fs::write(&manifest, MANIFEST)?;
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.args([
        "metadata",
        "--offline",
        "--format-version=1",
        "--manifest-path",
    ]);
    let output = cargo.arg(manifest).output()?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    let metadata: serde_json::Value = serde_json::from_slice(&output.stdout)?;
    let mut packages = metadata["packages"].as_array().into_iter().flatten();
    let libm = packages.find(|package| package["name"] == "libm");
    let folder = libm.and_then(|libm| Path::new(libm["manifest_path"].as_str()?).parent());
    println!(
        "cargo::rustc-env=LIBM_FOLDER={}",
        folder.ok_or("Cargo lacks libm")?.display()
    );
    println!("cargo::rerun-if-changed=build.rs");
    Ok(())
}

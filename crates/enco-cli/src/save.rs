//! Writes files so that a failure leaves none half done, and none of the user's own is lost.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use enco::Output;
use same_file::is_same_file;

use crate::files::npy;

/// Writes one file, in place of an earlier one only if that is empty or `is_ours`, and is none of
/// the `sources` that the command reads.
pub(crate) fn file(
    path: &Path,
    contents: &str,
    sources: &[PathBuf],
    is_ours: fn(&[u8]) -> bool,
) -> Result<()> {
    let at_path = || path.display().to_string();
    let (folder, name) = path
        .parent()
        .zip(path.file_name())
        .context("expected the name of a file")
        .with_context(at_path)?;
    let folder = Path::new(".").join(folder);
    // Only then does a path such as `new/../old` lead anywhere.
    fs::create_dir_all(&folder).with_context(at_path)?;
    // The path as it was typed may end in a slash, and would then not find the file.
    check_replaceable(&path.with_file_name(name), sources, |path| {
        Ok(is_ours(&fs::read(path)?))
    })?;
    replace(&folder, &[name], |_, staged| {
        Ok(fs::write(staged, contents)?)
    })
    .with_context(at_path)
}

/// Writes `output_0.npy` and so on, and removes any further ones of an earlier run, which would
/// pass for this run's. If a file of such a name must stay, it changes nothing.
pub(crate) fn outputs(folder: &Path, outputs: &[Output], sources: &[PathBuf]) -> Result<()> {
    let in_folder = || folder.display().to_string();
    // Only then does a path such as `new/../old` lead anywhere.
    fs::create_dir_all(folder).with_context(in_folder)?;
    let names: Vec<_> = (0..outputs.len()).map(output_name).collect();
    let earlier = output_numbers(folder).with_context(in_folder)?;
    let stale: Vec<_> = earlier
        .range(outputs.len()..)
        .copied()
        .map(output_name)
        .collect();
    for name in names.iter().chain(&stale) {
        check_replaceable(&folder.join(name), sources, npy::is_ours)?;
    }

    let write = |n: usize, staged: &Path| {
        npy::write(
            &mut File::create(staged)?,
            outputs[n].ty(),
            outputs[n].bytes(),
        )
    };
    replace(folder, &names, write).with_context(in_folder)?;
    for path in stale.iter().map(|name| folder.join(name)) {
        fs::remove_file(&path).with_context(|| path.display().to_string())?;
    }
    Ok(())
}

fn output_name(number: usize) -> String {
    format!("output_{number}.npy")
}

/// The numbers of the files in `folder` that are named like outputs.
fn output_numbers(folder: &Path) -> Result<BTreeSet<usize>> {
    let number = |name: &str| {
        let number = name
            .strip_prefix("output_")?
            .strip_suffix(".npy")?
            .parse()
            .ok()?;
        (name == output_name(number)).then_some(number)
    };
    let mut numbers = BTreeSet::new();
    for entry in fs::read_dir(folder)? {
        numbers.extend(entry?.file_name().to_str().and_then(number));
    }
    Ok(numbers)
}

/// Passes if nothing of the user's is at `path`. A link or a folder there is always theirs.
fn check_replaceable(
    path: &Path,
    sources: &[PathBuf],
    is_ours: impl Fn(&Path) -> Result<bool>,
) -> Result<()> {
    let check = || {
        let old = match fs::symlink_metadata(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            old => old?,
        };
        // Opening a pipe to compare it would wait for a writer.
        let mut sources = sources.iter().filter(|source| source.is_file());
        if path.is_file()
            && let Some(source) = sources.find(|source| is_same_file(source, path).unwrap_or(false))
        {
            bail!(
                "this command reads it, as {}; write somewhere else",
                source.display()
            );
        }
        let may_go = old.is_file() && (old.len() == 0 || is_ours(path)?);
        ensure!(
            may_go,
            "it exists, and this command did not write it; move it, or write somewhere else"
        );
        Ok(())
    };
    check().with_context(|| path.display().to_string())
}

/// Has `write` fill a file for each position in `names` before any takes its name.
fn replace(
    folder: &Path,
    names: &[impl AsRef<OsStr>],
    write: impl Fn(usize, &Path) -> Result<()>,
) -> Result<()> {
    let staging = tempfile::tempdir_in(folder)?;
    let staged = |n: usize| staging.path().join(n.to_string());
    for n in 0..names.len() {
        write(n, &staged(n))?;
    }
    for (n, name) in names.iter().enumerate() {
        fs::rename(staged(n), folder.join(name.as_ref()))?;
    }
    Ok(())
}

//! Writes files so that a failure leaves none half done, and none of the user's own is lost.

use std::ffi::OsStr;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

/// Writes one file, in place of an earlier one only if that is empty or `is_ours`.
pub(crate) fn file(path: &Path, contents: &str, is_ours: impl Fn(&[u8]) -> bool) -> Result<()> {
    let save = || {
        if let Ok(old) = fs::symlink_metadata(path) {
            let may_go = old.is_file() && (old.len() == 0 || is_ours(&fs::read(path)?));
            ensure!(may_go, "it exists, and this command did not write it; choose another name");
        }
        let (folder, name) = path.parent().zip(path.file_name()).context("expected the name of a file")?;
        files(&Path::new(".").join(folder), &[name], |_, staged| Ok(fs::write(staged, contents)?))
    };
    save().with_context(|| path.display().to_string())
}

/// Has `write` fill a file for each position in `names` before any takes its name.
pub(crate) fn files(
    folder: &Path,
    names: &[impl AsRef<OsStr>],
    write: impl Fn(usize, &Path) -> Result<()>,
) -> Result<()> {
    fs::create_dir_all(folder)?;
    let staging = tempfile::tempdir_in(folder)?;
    let staged = |n: usize| staging.path().join(n.to_string());
    (0..names.len()).try_for_each(|n| write(n, &staged(n)))?;
    Ok((0..names.len()).try_for_each(|n| fs::rename(staged(n), folder.join(names[n].as_ref())))?)
}

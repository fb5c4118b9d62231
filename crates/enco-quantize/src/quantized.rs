//! The result, and its way to the disk.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use crate::{Error, Report, Result};

/// A quantised model.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Quantized {
    /// Its file, in the format of the float one.
    pub bytes: Vec<u8>,
    /// How it compares with that.
    pub report: Report,
}

/// Refuses what [`Quantized::save`] would, so that the work is not done for nothing.
pub fn check_destination(path: impl AsRef<Path>) -> Result<()> {
    let path = path.as_ref();
    let check = || {
        if fs::symlink_metadata(path).is_ok() {
            let cause = "it exists; move it, or write somewhere else";
            return Err(io::Error::new(io::ErrorKind::AlreadyExists, cause));
        }
        stage(path).map(drop)
    };
    check().map_err(|cause| Error::Io {
        path: path.to_owned(),
        cause,
    })
}

/// A temporary file beside `path`, with the permissions of an ordinary one.
fn stage(path: &Path) -> io::Result<tempfile::NamedTempFile> {
    let folder = Path::new(".").join(path.parent().unwrap_or(path));
    fs::create_dir_all(&folder)?;
    tempfile::Builder::new().make_in(folder, |path| fs::File::create_new(path))
}

impl Quantized {
    /// Writes the file, whole or not at all. It never replaces one.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        check_destination(path)?;
        let write = || {
            let mut staged = stage(path)?;
            staged.write_all(&self.bytes)?;
            staged.persist_noclobber(path)?;
            Ok(())
        };
        write().map_err(|cause| Error::Io {
            path: path.to_owned(),
            cause,
        })
    }
}

//! Why nothing can be generated.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

/// The result of anything in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A refusal.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file or the folder cannot be read.
    #[error("{}: {cause}", path.display())]
    Io {
        /// Which one.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// The folder lacks a file, or has one that is of no use.
    #[error("{}: {cause}", path.display())]
    Folder {
        /// The file, or the folder.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// A prompt, a sound or a setting does not suit the model.
    #[error("{0}")]
    Argument(String),
    /// A network cannot be loaded or run.
    #[error(transparent)]
    Model(#[from] enco::Error),
}

impl Error {
    pub(crate) fn folder(path: &Path, cause: impl Display) -> Self {
        Self::Folder {
            path: path.to_owned(),
            cause: cause.to_string(),
        }
    }
}

impl From<nncc_core::Error> for Error {
    fn from(error: nncc_core::Error) -> Self {
        Self::Model(error.into())
    }
}

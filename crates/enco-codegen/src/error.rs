//! Why a library cannot be made.

use std::io;
use std::path::{Path, PathBuf};

/// The result of this crate's fallible functions.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A refusal that says what to do about it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Error {
    /// A name, target or processor cannot be used.
    #[error("{0}")]
    Argument(String),
    /// A step is not one of the CPU backend's.
    #[error("node {name:?} cannot be compiled: {cause}")]
    Node { name: String, cause: String },
    /// The program is over the caller's limit. `detail` lists what takes the memory.
    #[error("it needs {needed} bytes of RAM, over the limit of {limit}:{detail}")]
    Ram {
        needed: usize,
        limit: usize,
        detail: String,
    },
    /// A file of the user's is in the way.
    #[error("{} is not as enco wrote it, so it is left alone; move it, or choose another folder", .0.display())]
    Occupied(PathBuf),
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    /// A part of the Rust toolchain is not installed.
    #[error("this needs {0}, which was not found; install Rust from https://rustup.rs")]
    MissingTool(String),
    #[error("the Rust target {0} is not installed; add it with `rustup target add {0}`")]
    MissingTarget(String),
    #[error("{tool} failed:\n{output}")]
    Tool { tool: String, output: String },
    #[error(transparent)]
    Tensor(#[from] nncc_core::Error),
}

/// Names `path` in an error.
pub(crate) fn at(path: &Path) -> impl Fn(io::Error) -> Error {
    |cause| Error::File {
        path: path.to_owned(),
        cause,
    }
}

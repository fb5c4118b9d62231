//! Why a model is not quantised.

use std::io;
use std::path::PathBuf;

use crate::Report;

/// The result of anything in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A refusal.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file cannot be read or written.
    #[error("{}: {cause}", path.display())]
    Io {
        /// Which one.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// The model runs, but is not one that can be quantised in this way.
    #[error("{0}")]
    Unsuitable(String),
    /// A sample or a setting is of no use, or there are too few samples.
    #[error("{0}")]
    Argument(String),
    /// The quantised model is too far from the float one to be of use.
    #[error(
        "the quantised model is useless: {}. Check that the samples are scaled as the model expects, or ask for a \
         smaller error, which gives some layers more bits",
        .0.verdict()
    )]
    Useless(Box<Report>),
    /// The model cannot be loaded or run, or the observer has stopped the work.
    #[error(transparent)]
    Model(#[from] enco::Error),
}

impl From<nncc_core::Error> for Error {
    fn from(error: nncc_core::Error) -> Self {
        Self::Model(error.into())
    }
}

/// All importers have this type of error.
impl From<enco_onnx::Error> for Error {
    fn from(error: enco_onnx::Error) -> Self {
        Self::Unsuitable(format!("the file cannot be rewritten: {error}"))
    }
}

//! Why code cannot become a program.

use crate::MAX_RUN_BYTES;

/// The result of this crate's fallible functions.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An error that names the node at fault.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The shapes at this instruction are known only while the model runs.
    #[error("{0}: its shapes depend on values that are known only at run time")]
    Dynamic(String),
    /// A run would take this many bytes.
    #[error("a run needs {0} bytes, over the limit of {MAX_RUN_BYTES}; use smaller inputs")]
    Memory(u64),
    /// A pass refused the code.
    #[error(transparent)]
    Pass(#[from] enco_passes::Error),
    /// Planning or running failed.
    #[error(transparent)]
    Runtime(#[from] neurun_core::Error),
}

impl From<nncc_core::Error> for Error {
    fn from(error: nncc_core::Error) -> Self {
        Self::Runtime(error.into())
    }
}

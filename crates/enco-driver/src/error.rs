//! Why a model or an input is refused.

use std::path::PathBuf;

use neurun_core::Cause;

use crate::Target;

/// The result of this crate's fallible functions.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A refusal. Text from a model is shown escaped.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// This file cannot be loaded.
    #[error("{}: {cause}", path.display())]
    #[allow(missing_docs)]
    File { path: PathBuf, cause: Box<Error> },
    /// A file cannot be read or written.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// The bytes are no model, or one that is damaged or uses what enco lacks.
    #[error("{0}")]
    Import(Cause),
    /// The caller's names, shapes or tensors do not suit the model.
    #[error("{0}")]
    Argument(String),
    /// The options ask for an instruction set that is not there.
    #[error("this processor does not have {0}")]
    Isa(Target),
    /// The deadline passed, or the run was cancelled.
    #[error("the run was stopped before it finished")]
    Stopped,
    /// An earlier run failed or was stopped after it had begun to update the state.
    /// [`Session::reset`](crate::Session::reset) lets the session run again.
    #[error("an earlier run left the state half updated; reset the session")]
    TornState,
    /// A node cannot be planned or run.
    #[error(transparent)]
    Node(enco_lower::Error),
    /// A library needs every shape ahead, and this node's are not known.
    #[error(transparent)]
    Dynamic(enco_lower::Error),
    /// No GPU can be opened.
    #[cfg(feature = "gpu")]
    #[error(transparent)]
    Gpu(#[from] neurun_gpu::Error),
    /// A library cannot be made or written.
    #[cfg(feature = "compile")]
    #[error(transparent)]
    Compile(#[from] enco_codegen::Error),
}

impl From<enco_lower::Error> for Error {
    fn from(error: enco_lower::Error) -> Self {
        use enco_passes::Error::{Input, InputCount};
        match error {
            enco_lower::Error::Runtime(neurun_core::Error::Interrupted) => Self::Stopped,
            enco_lower::Error::Pass(error @ (Input { .. } | InputCount { .. })) => {
                Self::Argument(error.to_string())
            }
            enco_lower::Error::Dynamic(_) => Self::Dynamic(error),
            other => Self::Node(other),
        }
    }
}

macro_rules! through_lowering {
    ($($source:ty),*) => {
        $(impl From<$source> for Error {
            fn from(error: $source) -> Self {
                enco_lower::Error::from(error).into()
            }
        })*
    };
}

through_lowering!(enco_passes::Error, neurun_core::Error, nncc_core::Error);

//! What can go wrong between building a graph and running it.

use std::collections::BTreeMap;
use std::fmt::Write;

use crate::MAX_TRIPS;

/// The result of this crate's fallible functions.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An error that names the operation or step at fault.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    /// A graph or program is not put together rightly, or is run on the wrong buffers.
    #[error("{0}")]
    Malformed(String),
    /// An operation contradicts its definition, or its backend failed to compile or to run it.
    #[error("node {name:?}: {cause}")]
    Operation { name: String, cause: String },
    /// All operations that no backend takes.
    #[error("no backend can run these operations:{}", summarise(.0))]
    Unsupported(Vec<Unsupported>),
    /// The caller stopped a run between two steps.
    #[error("the run was stopped before it finished")]
    Interrupted,
    /// See [`MAX_TRIPS`].
    #[error("{0} seems endless: it is over the limit of {MAX_TRIPS} trips")]
    Endless(String),
    /// A tensor is over a limit, or memory ran out.
    #[error(transparent)]
    Tensor(#[from] nncc_core::Error),
}

impl Error {
    pub(crate) fn at(name: &str, cause: impl ToString) -> Self {
        Self::Operation {
            name: name.to_owned(),
            cause: cause.to_string(),
        }
    }
}

/// One operation that no backend takes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unsupported {
    /// The operation's name in the model.
    pub name: String,
    /// Its operator.
    pub op: String,
    /// Why the last backend declined.
    pub reason: String,
}

fn summarise(operations: &[Unsupported]) -> String {
    let mut kinds = BTreeMap::new();
    for Unsupported { name, op, reason } in operations {
        kinds.entry((op, reason)).or_insert((0, name)).0 += 1;
    }
    kinds
        .into_iter()
        .fold(String::new(), |mut text, ((op, reason), (count, first))| {
            let _ = write!(text, "\n  {count} x {op}, first at {first:?}: {reason}");
            text
        })
}

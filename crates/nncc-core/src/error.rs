//! What can be wrong with a shape, a tensor or an operator's operands.

use crate::{MAX_ELEMENTS, MAX_RANK};

/// The result of this crate's fallible functions.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The cause alone. Callers add the file and the node.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The values contradict each other or the operator's definition.
    #[error("{0}")]
    Invalid(String),
    /// The output's shape depends on the value of this input, which is not known yet.
    #[error("the output shape depends on the value of input {0}")]
    NeedsValue(usize),
    /// More axes than [`MAX_RANK`].
    #[error("a tensor of rank {0} is over the limit of {MAX_RANK} axes")]
    Rank(usize),
    /// More elements than [`MAX_ELEMENTS`].
    #[error("a tensor of shape {0:?} is over the limit of {MAX_ELEMENTS} elements")]
    TooLarge(Vec<usize>),
    /// The allocator refused this many bytes.
    #[error("cannot allocate {0} bytes")]
    OutOfMemory(usize),
}

/// Returns [`Error::Invalid`] with a formatted message unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::Error::Invalid(format!($($message)+)));
        }
    };
}
pub(crate) use ensure;

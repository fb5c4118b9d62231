//! Why a model is refused.

use std::collections::BTreeMap;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a model is refused. The caller adds the file's name. Text from the model is shown escaped.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file is not a whole protocol buffer of ONNX's schema.
    #[error("the file is truncated or damaged: {0}")]
    Damaged(String),
    /// A tensor's external data cannot be read.
    #[error("cannot read the external data {location:?}: {cause}")]
    External {
        /// The path that the model gives.
        location: String,
        /// What stands in the way.
        cause: String,
    },
    /// Functions or shared tensors make the model so much larger than its file that importing would take undue
    /// time or memory.
    #[error("the model expands to over the limit of {0} bytes")]
    Expansive(usize),
    /// How often each operator without a conversion is used.
    #[error("unsupported operators: {}", tally(.0))]
    UnsupportedOperators(BTreeMap<String, usize>),
    /// These things are valid ONNX, but enco lacks them.
    #[error("{0} are not supported")]
    Unsupported(String),
    /// The model contradicts itself or is over a limit.
    #[error(transparent)]
    Invalid(#[from] nncc_core::Error),
    /// The translated model breaks a rule of the IR.
    #[error(transparent)]
    Unverified(#[from] coco_ir::VerifyError),
    /// An error in one node or tensor.
    #[error("{place}: {cause}")]
    At {
        /// The node or tensor.
        place: String,
        /// What is wrong there.
        cause: Box<Error>,
    },
}

impl Error {
    pub(crate) fn at(self, kind: &str, name: &[u8]) -> Self {
        Self::At { place: format!("{kind} {:?}", String::from_utf8_lossy(name)), cause: Box::new(self) }
    }
}

fn tally(counts: &BTreeMap<String, usize>) -> String {
    let entries: Vec<_> = counts.iter().map(|(name, n)| format!("{} ({n})", name.escape_debug())).collect();
    entries.join(", ")
}

/// An [`Error::Invalid`] with a formatted message.
macro_rules! invalid {
    ($($message:tt)+) => {
        $crate::Error::Invalid(nncc_core::Error::Invalid(format!($($message)+)))
    };
}

/// Returns that error unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        ($condition).then_some(()).ok_or_else(|| $crate::error::invalid!($($message)+))?
    };
}

/// Returns [`Error::Unsupported`]. The formatted message is a plural.
macro_rules! unsupported {
    ($($plural:tt)+) => {
        return Err($crate::Error::Unsupported(format!($($plural)+)))
    };
}
pub(crate) use {ensure, invalid, unsupported};

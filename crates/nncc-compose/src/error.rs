//! Why a model is refused.

use std::collections::BTreeMap;

/// The result of importing, or of a part of it.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a model is refused. The caller adds the file's name. Text from the model is shown escaped.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file does not follow its format's encoding.
    #[error("the file is truncated or damaged: {0}")]
    Damaged(String),
    /// The model is so much larger than its file that importing would take undue time or memory.
    #[error("the model expands to over the limit of {0} bytes")]
    Expansive(usize),
    /// How often each operator without a conversion is used.
    #[error("unsupported operators: {}", tally(.0))]
    UnsupportedOperators(BTreeMap<String, usize>),
    /// These things are valid in their format, but enco lacks them.
    #[error("{0} are not supported")]
    Unsupported(String),
    /// The model contradicts itself or is over a limit.
    #[error(transparent)]
    Invalid(#[from] nncc_core::Error),
    /// The translated model breaks a rule of the IR.
    #[error("{0}")]
    Unverified(String),
    /// An error in one part of the model.
    #[error("{place}: {cause}")]
    At {
        /// Such as a node, a tensor or a line.
        place: String,
        /// What is wrong there.
        cause: Box<Error>,
    },
}

impl Error {
    /// The same error, at a place in the model.
    pub fn at(self, place: impl Into<String>) -> Self {
        Self::At {
            place: place.into(),
            cause: Box::new(self),
        }
    }

    /// The same error, in the `kind` of thing that has this name.
    pub fn in_named(self, kind: &str, name: impl AsRef<[u8]>) -> Self {
        self.at(format!(
            "{kind} {:?}",
            String::from_utf8_lossy(name.as_ref())
        ))
    }

    /// From the error of an IR's verifier.
    pub fn unverified(cause: impl std::error::Error) -> Self {
        Self::Unverified(cause.to_string())
    }
}

fn tally(counts: &BTreeMap<String, usize>) -> String {
    let entries: Vec<_> = counts
        .iter()
        .map(|(name, count)| format!("{name} ({count})"))
        .collect();
    entries.join(", ")
}

/// An [`Error::Invalid`] with a formatted message.
#[macro_export]
macro_rules! invalid {
    ($($message:tt)+) => {
        $crate::Error::Invalid(nncc_core::Error::Invalid(format!($($message)+)))
    };
}

/// Returns [`invalid!`] unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {{
        let holds: bool = $condition;
        if !holds {
            return Err($crate::invalid!($($message)+).into());
        }
    }};
}

/// Returns [`Error::Unsupported`]. The formatted message is a plural.
#[macro_export]
macro_rules! unsupported {
    ($($plural:tt)+) => {
        return Err($crate::Error::Unsupported(format!($($plural)+)).into())
    };
}

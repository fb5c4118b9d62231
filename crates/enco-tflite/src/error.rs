//! Why a model is refused.

use std::collections::BTreeMap;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a model is refused. The caller adds the file's name. Text from the model is shown escaped.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file lacks both formats' identifiers.
    #[error("not a TFLite or circle model: expected the identifier \"TFL3\" or \"CIR0\" at byte 4")]
    NotAModel,
    /// This part of the file reaches past its end or is malformed.
    #[error("the file is truncated or damaged: expected {0}")]
    Damaged(String),
    /// The file refers to the same bytes so often that reading it would take undue time or memory.
    #[error("the file repeats its contents by reference, to over the limit of {0} bytes")]
    Repetitive(usize),
    /// How often each operator without a conversion is used.
    #[error("unsupported operators: {}", list(.0))]
    UnsupportedOperators(BTreeMap<String, usize>),
    /// These things are valid TFLite, but enco lacks them.
    #[error("{0} are not supported")]
    Unsupported(String),
    /// The model contradicts itself or is over a limit.
    #[error(transparent)]
    Invalid(#[from] nncc_core::Error),
    /// The translated model breaks a rule of the IR.
    #[error(transparent)]
    Unverified(#[from] coco_ir::VerifyError),
    /// An error in one operator or tensor.
    #[error("{place}: {cause}")]
    At {
        /// The operator or tensor.
        place: String,
        /// What is wrong there.
        cause: Box<Error>,
    },
}

impl Error {
    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        nncc_core::Error::Invalid(message.into()).into()
    }

    pub(crate) fn at(self, place: String) -> Self {
        Self::At { place, cause: Box::new(self) }
    }
}

impl From<planus::Error> for Error {
    fn from(error: planus::Error) -> Self {
        let planus::errors::ErrorLocation { type_, method, byte_offset } = error.source_location;
        Self::Damaged(match type_.strip_prefix('[').and_then(|name| name.strip_suffix("Ref]")) {
            Some(table) => format!("a whole {table} table, listed from byte {byte_offset}"),
            None => format!("the whole field {method} of the {type_} table at byte {byte_offset}"),
        })
    }
}

fn list(counts: &BTreeMap<String, usize>) -> String {
    counts.iter().map(|(name, count)| format!("{name} ({count})")).collect::<Vec<_>>().join(", ")
}

/// Returns [`Error::Invalid`] with a formatted message unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::Error::invalid(format!($($message)+)));
        }
    };
}
pub(crate) use ensure;

/// Returns [`Error::Unsupported`]. The formatted message is a plural.
macro_rules! unsupported {
    ($($message:tt)+) => {
        return Err($crate::Error::Unsupported(format!($($message)+)))
    };
}
pub(crate) use unsupported;

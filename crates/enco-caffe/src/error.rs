//! Why a model is refused.

use std::collections::BTreeMap;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a model is refused. The caller adds the file's name. Text from the model is shown escaped.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The description cannot be read, or a field of it cannot be used.
    #[error("line {line} of the prototxt: {cause}")]
    Text {
        /// Counted from 1.
        line: usize,
        /// What is wrong there.
        cause: String,
    },
    /// The weights cannot be decoded.
    #[error("the caffemodel is truncated or damaged: {0}")]
    Damaged(String),
    /// How often each type of layer without a conversion is used.
    #[error("unsupported layers: {}", list(.0))]
    UnsupportedLayers(BTreeMap<String, usize>),
    /// The model contradicts itself, is over a limit, or uses a layer in a way that enco lacks.
    #[error(transparent)]
    Invalid(#[from] nncc_core::Error),
    /// The translated model breaks a rule of the IR.
    #[error(transparent)]
    Unverified(#[from] coco_ir::VerifyError),
    /// An error in one layer.
    #[error("layer {name:?}: {cause}")]
    At {
        /// The layer.
        name: String,
        /// What is wrong there.
        cause: Box<Error>,
    },
}

fn list(counts: &BTreeMap<String, usize>) -> String {
    let entries: Vec<_> =
        counts.iter().map(|(name, count)| format!("{} ({count})", name.escape_debug())).collect();
    let trains = counts
        .keys()
        .map(|name| name.to_lowercase())
        .any(|name| name.ends_with("data") || name.ends_with("loss"));
    entries.join(", ")
        + if trains { "; this prototxt is for training, so use the one for deployment" } else { "" }
}

/// An [`Error::Invalid`] with a formatted message.
macro_rules! invalid {
    ($($message:tt)+) => {
        $crate::Error::Invalid(nncc_core::Error::Invalid(format!($($message)+)))
    };
}
pub(crate) use invalid;

/// Returns such an error unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::error::invalid!($($message)+));
        }
    };
}
pub(crate) use ensure;

//! Lets `?` pass on the errors of the FlatBuffer's readers, besides those of all importers.

use nncc_compose::Error;

use crate::schema::field::LISTED;

pub(crate) type Result<T, E = Refusal> = std::result::Result<T, E>;

/// An [`Error`] inside this crate.
pub(crate) struct Refusal(Error);

impl Refusal {
    /// See [`Error::at`].
    pub(crate) fn at(self, place: String) -> Self {
        Self(self.0.at(place))
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        refusal.0
    }
}

impl From<nncc_core::Error> for Refusal {
    fn from(error: nncc_core::Error) -> Self {
        Self(error.into())
    }
}

impl From<planus::Error> for Refusal {
    fn from(error: planus::Error) -> Self {
        let planus::errors::ErrorLocation {
            type_,
            method,
            byte_offset,
        } = error.source_location;
        Self(Error::Damaged(match method {
            LISTED => format!("expected a whole {type_} table, listed from byte {byte_offset}"),
            _ => format!(
                "expected the whole field {method} of the {type_} table at byte {byte_offset}"
            ),
        }))
    }
}

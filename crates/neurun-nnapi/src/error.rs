//! Result codes, and the reasons behind them.

pub(crate) type Result<T = (), E = Error> = std::result::Result<T, E>;

/// The result codes that report a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    OutOfMemory = 1,
    /// Translation needs a shape or a value that only an execution has.
    Incomplete = 2,
    UnexpectedNull = 3,
    BadData = 4,
    OpFailed = 5,
    BadState = 6,
    Unmappable = 7,
    OutputInsufficientSize = 8,
    MissedDeadline = 10,
}

impl Status {
    pub(crate) fn because(self, reason: impl ToString) -> Error {
        Error {
            status: self,
            reason: reason.to_string(),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Error {
    pub(crate) status: Status,
    pub(crate) reason: String,
}

impl From<nncc_core::Error> for Error {
    fn from(error: nncc_core::Error) -> Self {
        match error {
            nncc_core::Error::OutOfMemory(_) => Status::OutOfMemory.because(error),
            _ => Status::BadData.because(error),
        }
    }
}

impl From<nncc_compose::Error> for Error {
    fn from(error: nncc_compose::Error) -> Self {
        match error {
            nncc_compose::Error::Invalid(cause) => cause.into(),
            _ => Status::BadData.because(error),
        }
    }
}

impl From<neurun_core::Error> for Error {
    fn from(error: neurun_core::Error) -> Self {
        match error {
            neurun_core::Error::Tensor(cause) => cause.into(),
            neurun_core::Error::Interrupted => Status::MissedDeadline.because(error),
            _ => Status::BadData.because(error),
        }
    }
}

/// Returns `BAD_DATA` with a formatted reason.
macro_rules! refuse {
    ($($reason:tt)+) => {
        return Err($crate::error::Status::BadData.because(format_args!($($reason)+)))
    };
}

/// The same unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($reason:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            $crate::error::refuse!($($reason)+);
        }
    };
}
pub(crate) use {ensure, refuse};

/// Returns `BAD_STATE` unless the condition holds.
pub(crate) fn in_state(holds: bool, otherwise: &str) -> Result {
    if holds {
        Ok(())
    } else {
        Err(Status::BadState.because(otherwise))
    }
}

/// Runs `work`, and turns a panic into an error, since none may unwind into C.
pub(crate) fn contain<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(Status::OpFailed.because("an internal check failed")))
}

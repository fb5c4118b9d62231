//! Errors and panics as codes, each with a message.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::panic::{self, AssertUnwindSafe};

use enco::Error;

use crate::pointer::c_string;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i32)]
pub enum Status {
    Ok = 0,
    Argument = 1,
    File = 2,
    Model = 3,
    Stopped = 4,
    TornState = 5,
    Busy = 6,
    Internal = 7,
}

pub(crate) type Result<T> = std::result::Result<T, Failure>;

pub(crate) struct Failure {
    status: Status,
    message: String,
}

impl Failure {
    pub(crate) fn new(status: Status, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { status, message }
    }

    pub(crate) fn argument(message: impl Into<String>) -> Self {
        Self::new(Status::Argument, message)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::new(status_of(&error), error.to_string())
    }
}

fn status_of(error: &Error) -> Status {
    match error {
        Error::File { cause, .. } => status_of(cause),
        Error::Io(_) => Status::File,
        Error::Argument(_) | Error::Isa(_) => Status::Argument,
        Error::Stopped => Status::Stopped,
        Error::TornState => Status::TornState,
        _ => Status::Model,
    }
}

thread_local! {
    static MESSAGE: RefCell<CString> = RefCell::default();
}

/// Runs the body of an exported function, and lets no panic out.
pub(crate) fn guarded(body: impl FnOnce() -> Result<()>) -> Status {
    let failure = match panic::catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => return Status::Ok,
        Ok(Err(failure)) => failure,
        Err(payload) => {
            let formatted = payload.downcast_ref().map(String::as_str);
            let text = formatted.or(payload.downcast_ref().copied());
            let message = format!("a fault in enco: {}", text.unwrap_or("a panic"));
            Failure::new(Status::Internal, message)
        }
    };
    // The destructor of a C++ object may call after the thread's own variables are gone.
    let _ = MESSAGE.try_with(|message| message.replace(c_string(&failure.message)));
    failure.status
}

#[unsafe(no_mangle)]
pub extern "C" fn enco_error_message() -> *const c_char {
    let message = MESSAGE.try_with(|message| message.borrow().as_ptr());
    message.unwrap_or(c"".as_ptr())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_a_code_and_a_message() {
        assert_eq!(guarded(|| panic!("a\0b")), Status::Internal);
        MESSAGE.with_borrow(|message| assert_eq!(&**message, c"a fault in enco: a\\0b"));
    }
}

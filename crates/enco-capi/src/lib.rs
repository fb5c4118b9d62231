//! `libenco`: the driver for C and C++. `include/enco.h` says what each function does, and what it
//! asks of its caller.
//!
//! ```
//! use std::ptr::{null, null_mut};
//! use enco_capi::{Status, enco_model_free, enco_model_load};
//!
//! let path = c"../../tests/models/shapes.tflite";
//! let mut model = null_mut();
//! unsafe {
//!     assert_eq!(enco_model_load(path.as_ptr(), null(), &mut model), Status::Ok);
//!     enco_model_free(model);
//! }
//! ```

// The header is the one place for the contract of every function and field.
#![allow(missing_docs, clippy::missing_safety_doc)]

mod model;
mod options;
mod pointer;
mod port;
mod session;
mod status;
mod tensor;

use std::ffi::c_char;

pub use model::*;
pub use options::Options;
pub use port::{Axis, Port};
pub use session::*;
pub use status::{Status, enco_error_message};
pub use tensor::{Tensor, type_code};

#[unsafe(no_mangle)]
pub extern "C" fn enco_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

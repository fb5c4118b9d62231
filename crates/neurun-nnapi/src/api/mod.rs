//! The C functions. They check pointers and leave the rest to the types behind them.
//!
//! One contract holds for all: a pointer is null, or is valid as `NeuralNetworks.h` describes it.
//! Single objects come as optional references, so only functions that take arrays, buffers or
//! descriptors are `unsafe`.

#![allow(non_snake_case, clippy::missing_safety_doc)]

mod compilation;
mod device;
mod execution;
mod memory;
mod model;

use std::io::Write;
use std::{ptr, slice};

pub use self::compilation::*;
pub use self::device::*;
pub use self::execution::*;
pub use self::memory::*;
pub use self::model::*;
use crate::error::{Result, Status, contain};

/// Gives the result code of `call`. A code says little, so the reason goes to standard error.
fn status(call: impl FnOnce() -> Result) -> i32 {
    let Err(error) = contain(call) else { return 0 };
    let line = format!("neuralnetworks: {:?}: {}\n", error.status, error.reason);
    let _ = std::io::stderr().write_all(line.as_bytes());
    error.status as i32
}

/// Hands the client a new object, or null if `make` fails.
fn create<T>(out: Option<&mut *mut T>, make: impl FnOnce() -> Result<T>) -> i32 {
    status(|| {
        let out = required(out)?;
        *out = ptr::null_mut();
        *out = Box::into_raw(Box::new(make()?));
        Ok(())
    })
}

fn required<T>(pointer: Option<T>) -> Result<T> {
    pointer.ok_or_else(|| Status::UnexpectedNull.because("a required pointer is null"))
}

/// # Safety
///
/// `start` is null or points to `count` elements that outlive `'a`.
unsafe fn array<'a, T>(start: *const T, count: u32) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    // SAFETY: the caller vouches for a pointer that is not null.
    required((!start.is_null()).then(|| unsafe { slice::from_raw_parts(start, count as usize) }))
}

//! C's pointers as references, with what can be checked about them.

use std::ffi::{CStr, CString, c_char};
use std::slice;

use crate::status::{Failure, Result};

fn null(what: &str) -> Failure {
    Failure::argument(format!("{what} is null"))
}

/// # Safety
///
/// The pointer is null or valid for `'a`.
pub(crate) unsafe fn reference<'a, T>(pointer: *const T, what: &str) -> Result<&'a T> {
    // SAFETY: the caller has promised it.
    unsafe { pointer.as_ref() }.ok_or_else(|| null(what))
}

/// Gives a result to the caller, whose variable need not be initialised.
///
/// # Safety
///
/// The pointer is null or valid for a write.
pub(crate) unsafe fn store<T>(pointer: *mut T, value: T, what: &str) -> Result<()> {
    if pointer.is_null() {
        return Err(null(what));
    }
    // SAFETY: the caller has promised it.
    unsafe { pointer.write(value) };
    Ok(())
}

/// # Safety
///
/// The pointer is null or leads to `count` items that do not change during `'a`.
pub(crate) unsafe fn items<'a, T>(start: *const T, count: usize, what: &str) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    if start.is_null() {
        return Err(null(what));
    }
    if !start.is_aligned() || count > isize::MAX as usize / size_of::<T>() {
        return Err(Failure::argument(format!(
            "{what} is misaligned or too long"
        )));
    }
    // SAFETY: the caller has promised the rest.
    Ok(unsafe { slice::from_raw_parts(start, count) })
}

/// # Safety
///
/// The pointer is null or leads to a string that does not change during `'a`.
pub(crate) unsafe fn text<'a>(start: *const c_char, what: &str) -> Result<Option<&'a str>> {
    if start.is_null() {
        return Ok(None);
    }
    // SAFETY: the caller has promised it.
    let text = unsafe { CStr::from_ptr(start) }.to_str();
    text.map(Some)
        .map_err(|_| Failure::argument(format!("{what} is not UTF-8")))
}

/// A model's text may have zeros in it, which are spelled out.
pub(crate) fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).expect("no zero is left")
}

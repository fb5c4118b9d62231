//! `ANeuralNetworksMemory_*`

use std::ffi::c_void;
use std::os::fd::BorrowedFd;

use super::{create, required};
use crate::Memory;
use crate::error::{Result, ensure};
use crate::memory::Region;

/// Maps `size` bytes of a file, which the client may then close.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ANeuralNetworksMemory_createFromFd(
    size: usize,
    protect: i32,
    fd: i32,
    offset: usize,
    memory: Option<&mut *mut Memory>,
) -> i32 {
    create(memory, || {
        ensure!(fd >= 0, "{fd} is not a file descriptor");
        // SAFETY: the client keeps the descriptor open during the call.
        Memory::map(size, protect, unsafe { BorrowedFd::borrow_raw(fd) }, offset)
    })
}

/// Frees a memory. Executions that use it keep its pages.
#[unsafe(no_mangle)]
pub extern "C" fn ANeuralNetworksMemory_free(_memory: Option<Box<Memory>>) {}

/// A client's buffer, or nothing for the null and empty one that marks an omitted operand.
///
/// # Safety
///
/// As for [`Region::lent`].
pub(super) unsafe fn optional_buffer(
    start: *const c_void,
    length: usize,
) -> Result<Option<Region>> {
    if start.is_null() {
        return required((length == 0).then_some(None));
    }
    ensure!(
        isize::try_from(length).is_ok(),
        "no buffer has {length} bytes"
    );
    // SAFETY: the caller's contract.
    Ok(Some(unsafe {
        Region::lent(start.cast_mut().cast(), length)
    }))
}

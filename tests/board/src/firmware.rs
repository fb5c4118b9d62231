//! Memory, printing and failing, through the C library.

use alloc::format;
use core::alloc::{GlobalAlloc, Layout};
use core::fmt::Arguments;

unsafe extern "C" {
    fn memalign(align: usize, bytes: usize) -> *mut u8;
    fn free(start: *mut u8);
    fn puts(text: *const u8) -> i32;
    safe fn exit(status: i32) -> !;
}

struct Heap;

#[global_allocator]
static HEAP: Heap = Heap;

// SAFETY: the C library's functions do what the trait asks.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        unsafe { memalign(layout.align().max(8), layout.size()) }
    }

    unsafe fn dealloc(&self, start: *mut u8, _: Layout) {
        unsafe { free(start) }
    }
}

pub(crate) fn print(line: Arguments<'_>) {
    // SAFETY: the text ends with a zero.
    unsafe { puts(format!("{line}\0").as_ptr()) };
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo<'_>) -> ! {
    print(format_args!("{info}"));
    exit(1)
}

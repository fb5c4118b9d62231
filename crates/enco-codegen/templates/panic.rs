// No input makes a kernel panic, but a crate without `std` must say what would happen.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    #[cfg(any(unix, windows))]
    unsafe extern "C" {
        safe fn abort() -> !;
    }
    #[cfg(any(unix, windows))]
    abort();
    #[cfg(not(any(unix, windows)))]
    loop {}
}

// No input makes a kernel panic, but damaged memory might.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    tell_of_panic();
    cfg_select! {
        any(unix, windows) => {
            unsafe extern "C" {
                safe fn abort() -> !;
            }
            abort()
        }
        any(target_arch = "arm", target_arch = "aarch64") => unsafe { core::arch::asm!("udf #0", options(noreturn)) },
        any(target_arch = "riscv32", target_arch = "riscv64") => unsafe { core::arch::asm!("unimp", options(noreturn)) },
        any(target_arch = "x86", target_arch = "x86_64") => unsafe { core::arch::asm!("ud2", options(noreturn)) },
        target_arch = "wasm32" => core::arch::wasm32::unreachable(),
        _ => loop {},
    }
}

const ALIGN: usize = 64;

enum Error {
    Cpu,
    Memory,
    Step(usize, neurun_kernels::Fault),
    Loop,
}

fn status(outcome: Result<(), Error>) -> core::ffi::c_int {
    match outcome {
        Ok(()) => 0,
        Err(Error::Cpu) => 1,
        Err(_) => 3,
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn net_host_check() -> core::ffi::c_int {
    status(steps::isa().map(drop))
}

/// The C++ has checked every pointer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn net_host_run(
    state: *mut u8,
    scratch: *mut u8,
    inputs: &[*const u8; steps::INPUTS],
    outputs: &[*mut u8; steps::OUTPUTS],
) -> core::ffi::c_int {
    status(unsafe { steps::invoke(scratch, state, *inputs, *outputs) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn net_init(arena: *mut u8) -> core::ffi::c_int {
    status(|| unsafe { init(checked(arena, ARENA_BYTES, ALIGN)?) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn net_init_state(state: *mut u8) -> core::ffi::c_int {
    status(|| unsafe { init(checked(state, STATE_BYTES, ALIGN)?) })
}

unsafe fn init(state: *mut u8) -> Result<(), Error> {
    steps::isa().map(|_| unsafe { steps::reset(state) })
}

unsafe fn has_weights(_: *mut u8) -> bool {
    true
}

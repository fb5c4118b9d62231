#[unsafe(no_mangle)]
pub unsafe extern "C" fn net_self_test(arena: *mut u8, outputs: *const *mut u8) -> core::ffi::c_int {
    status(|| unsafe {
        let arena = checked(arena, ARENA_BYTES, ALIGN)?;
        steps::self_test(scratch_in(arena), arena, buffers(outputs, OUTPUT_LAYOUTS)?)
    })
}

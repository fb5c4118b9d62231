#[unsafe(no_mangle)]
pub unsafe extern "C" fn net_self_test(arena: *mut u8, outputs: *const *mut u8) -> core::ffi::c_int {
    status_with(arena, |_| {
        let arena = checked(arena, ARENA_BYTES, ALIGN)?;
        steps::self_test(scratch_in(arena), arena, buffers(outputs, OUTPUT_LAYOUTS)?)
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn net_first_wrong_layer(arena: *mut u8, outputs: *const *mut u8) -> *const u8 {
    let mut name = core::ptr::null();
    status_with(arena, |_| {
        let arena = checked(arena, ARENA_BYTES, ALIGN)?;
        if let Some(layer) = steps::first_wrong_layer(scratch_in(arena), arena, buffers(outputs, OUTPUT_LAYOUTS)?)? {
            name = net_layers.0[layer];
        }
        Ok(())
    });
    name
}

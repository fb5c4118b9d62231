#[unsafe(no_mangle)]
pub unsafe extern "C" fn net_init(arena: *mut u8, weights: *const u8, bytes: usize) -> core::ffi::c_int {
    net_init_state(arena, weights, bytes)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn net_init_state(state: *mut u8, weights: *const u8, bytes: usize) -> core::ffi::c_int {
    let code = status(|| {
        steps::set_image(checked(state, STATE_BYTES, ALIGN)?, core::ptr::null());
        checked(weights.cast_mut(), 1, steps::IMAGE_ALIGN)?;
        steps::isa().map(drop)
    });
    if code != 0 {
        return code;
    }
    if !neurun_kernels::image::fits(core::slice::from_raw_parts(weights, bytes), steps::FINGERPRINT) {
        return ERROR_WEIGHTS;
    }
    steps::set_image(state, weights);
    steps::reset(state);
    0
}

unsafe fn has_weights(state: *mut u8) -> bool {
    !steps::image(state).is_null()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn net_tensors(state: *mut u8, inputs: *mut Tensor, outputs: *mut Tensor) -> core::ffi::c_int {
    status_with(state, |state| {
        let mut port = 0;
        for (tensors, list) in [(&INPUT_TENSORS[..], inputs), (&OUTPUT_TENSORS[..], outputs)] {
            for (n, tensor) in tensors.iter().enumerate() {
                let (scale, zero_point) = steps::quantization(state, port);
                checked(list.cast(), 1, align_of::<Tensor>())?;
                list.add(n).write(Tensor { scale, zero_point, ..*tensor });
                port += 1;
            }
        }
        Ok(())
    })
}

pub(super) const unsafe fn image(state: *mut u8) -> *const u8 {
    state.add(IMAGE_SLOT).cast::<*const u8>().read()
}

pub(super) unsafe fn set_image(state: *mut u8, image: *const u8) {
    state.add(IMAGE_SLOT).cast::<*const u8>().write(image)
}

const unsafe fn weights_start(state: *mut u8) -> *const u8 {
    image(state).add(WEIGHTS_AT)
}

const unsafe fn self_test_start(state: *mut u8) -> *const u8 {
    image(state).add(SELF_TEST_AT)
}

#[inline(always)]
unsafe fn parameter<T>(state: *mut u8, at: usize) -> T {
    image(state).add(PARAMETERS_AT + at).cast::<T>().read()
}

/// The scale and the zero point of a port, counting the inputs first.
pub(super) unsafe fn quantization(state: *mut u8, port: usize) -> (f32, i32) {
    (parameter(state, 8 * port), parameter(state, 8 * port + 4))
}


fn tell_of_panic() {
    unsafe extern "C" {
        safe fn net_on_panic();
    }
    // The symbol becomes weak after compiling, so the compiler must not take it for defined.
    let handler = core::hint::black_box(net_on_panic as *const ());
    if !handler.is_null() {
        unsafe { core::mem::transmute::<*const (), extern "C" fn()>(handler)() }
    }
}

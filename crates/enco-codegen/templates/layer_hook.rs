
unsafe extern "C" {
    fn net_on_layer(layer: usize, has_ended: core::ffi::c_int);
}

unsafe fn on_step(step: usize, has_ended: bool) {
    net_on_layer(LAYER_OF[step] as usize, has_ended.into())
}

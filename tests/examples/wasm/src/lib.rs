//! The sample model as a WebAssembly module. JavaScript fills the pixels and reads the
//! probabilities.

#![no_std]

use shapes::inputs::image;
use shapes::outputs::probabilities;

/// RGB, from 0 to 1.
#[unsafe(no_mangle)]
static mut PIXELS: [f32; image::LEN] = [0.0; _];
#[unsafe(no_mangle)]
static mut PROBABILITIES: [f32; probabilities::LEN] = [0.0; _];

/// Returns whether it succeeded.
#[unsafe(no_mangle)]
extern "C" fn classify() -> bool {
    // SAFETY: the module has one thread, and JavaScript waits for this call.
    let pixels = unsafe { PIXELS }.map(image::quantize);
    let mut scores = [0; _];
    let outcome = shapes::run(&mut shapes::Scratch::new(), &pixels, &mut scores);
    // SAFETY: likewise.
    unsafe { PROBABILITIES = scores.map(probabilities::dequantize) };
    outcome.is_ok()
}

/// Returns whether the module gives the answer of the machine that compiled the model.
#[unsafe(no_mangle)]
extern "C" fn self_test() -> bool {
    shapes::self_test(&mut shapes::Scratch::new(), &mut [0; _]).is_ok()
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    core::arch::wasm32::unreachable()
}

//! Cortex-M4 firmware that checks itself, draws a disc, and asks the sample model what it is.

#![no_std]
#![no_main]

use cortex_m_semihosting::{debug, hprintln};
use panic_semihosting as _;
use shapes::inputs::image;
use shapes::outputs::probabilities;

#[cortex_m_rt::entry]
fn main() -> ! {
    // `entry` turns this into a `&'static mut`.
    static mut SCRATCH: shapes::Scratch = shapes::Scratch::new();

    let mut scores = [0; probabilities::LEN];
    shapes::self_test(SCRATCH, &mut scores).unwrap();

    let disc = core::array::from_fn(|n| {
        let x = (n / 3 % 32).abs_diff(16);
        let y = (n / 3 / 32).abs_diff(16);
        image::quantize(if x * x + y * y < 80 { 0.7 } else { 0.2 })
    });
    shapes::run(SCRATCH, &disc, &mut scores).unwrap();

    let (score, label) = scores
        .into_iter()
        .zip(["circle", "square", "triangle", "cross"])
        .max()
        .unwrap();
    hprintln!(
        "{}, with probability {:.2}",
        label,
        probabilities::dequantize(score)
    );
    debug::exit(debug::EXIT_SUCCESS);
    loop {
        cortex_m::asm::wfi();
    }
}

//! An audio front end in fixed point, which gives the bits of TensorFlow Lite Micro.
//!
//! Where that engine's arithmetic overflows, this wraps as well.

mod fft;
mod filter_bank;
mod frames;
mod levels;

pub use fft::*;
pub use filter_bank::*;
pub use frames::*;
pub use levels::*;

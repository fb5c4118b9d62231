//! The rest of LiteRT's integer arithmetic: 16-bit activations, and the rarer operators on 8 bits.
//!
//! Most of it works on "steps", which are stored values less their zero point, whatever their type.
//! Blocks of them are widened to `i32`, so that each function is one short loop for the compiler to
//! vectorise.

mod functions;
mod gates;
mod lstm;
mod map;
mod rows;
mod softmax;
mod spatial;
mod steps;
mod sums;
mod zip;

pub use functions::inverse_root;
pub use lstm::*;
pub use map::*;
pub use rows::*;
pub use softmax::*;
pub use spatial::*;
pub use steps::{StepInput, StepOutput};
pub use sums::*;
pub use zip::*;

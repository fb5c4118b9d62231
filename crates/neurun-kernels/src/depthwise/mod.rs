//! Depthwise convolution.

mod float;
mod integer;

pub use float::FloatDepthwise;
pub use integer::*;

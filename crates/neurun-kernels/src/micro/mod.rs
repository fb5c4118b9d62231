//! Convolutions for microcontrollers: little code, next to no scratch, and weights that keep their
//! size. Tiles are written out, since a build for size unrolls nothing.
//!
//! Bytes are `i8`, and the weights' zero point is 0. That of the input stands in the padding, and
//! its share of each sum has been taken off the bias, so the inner loops multiply stored values.
//! They leave a few sums on the stack for one [`MicroRequantize`] to write, which keeps its
//! constants out of their registers.

mod conv;
mod depthwise;
mod float;
mod gemv;
mod pair;
mod requantize;

pub use conv::{MicroConv, MicroOperands};
pub use depthwise::MicroDepthwise;
pub use float::MicroFloatConv;
pub use gemv::MicroGemv;
pub use requantize::MicroRequantize;

/// The channels whose sums wait on the stack together.
const CHUNK: usize = 32;

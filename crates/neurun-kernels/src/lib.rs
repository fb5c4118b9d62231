//! The arithmetic of neurun, with no standard library and no allocation.
//!
//! A kernel is a plain value that holds its parameters. The runtime makes such values and calls
//! them; a generated crate has the same values as constants. Hot kernels are written once, over a
//! small vector trait, and compiled for each [`Isa`].
//!
//! ```
//! use neurun_kernels::{CpuKernel, FloatUnary, Function, Isa};
//!
//! let (x, mut y) = ([-1.0f32, 2.0], [0.0f32; 2]);
//! let function = Function::Clamp { min: 0.0, max: f32::INFINITY };
//! let relu = FloatUnary { pixels: 1, channels: 2, tasks: 1, function };
//! let inputs = [std::ptr::slice_from_raw_parts(x.as_ptr().cast::<u8>(), 8)];
//! let outputs = [std::ptr::slice_from_raw_parts_mut(y.as_mut_ptr().cast::<u8>(), 8)];
//! // SAFETY: the buffers hold the two floats that the kernel's contract asks for.
//! unsafe { relu.run_all(Isa::best(), &inputs, &outputs) }.unwrap();
//! assert_eq!(y, [0.0, 2.0]);
//! ```

#![no_std]
// Tiles are indexed by constants, so that their loops unroll into registers.
#![allow(clippy::needless_range_loop)]
// A build for fewer instruction sets, or for an architecture with fewer, leaves some of their
// helpers over.
#![cfg_attr(
    not(all(feature = "avx2", feature = "portable", target_arch = "x86_64")),
    allow(unused)
)]

/// A loop of up to four rounds, written out. The compiler would keep one with a long body rolled,
/// and the sums that it indexes in memory.
macro_rules! unrolled {
    ($v:ident in 0..$end:expr, $body:block) => {
        unrolled!(@ $v, $end, $body, 0 1 2 3)
    };
    (@ $v:ident, $end:expr, $body:block, $($round:literal)*) => {
        $(let $v: usize = $round;
        if $v < $end $body)*
    };
}

mod attention;
mod best;
mod buffer;
mod bytes;
mod cast;
mod clause;
mod conv;
mod copy;
mod depthwise;
mod digest;
mod dynamic;
mod elementwise;
pub mod fixed;
mod fourier;
mod gather;
mod generic;
pub mod image;
mod int16;
mod interleave;
mod isa;
mod kernel;
mod list;
mod lstm;
mod math;
mod matrices;
mod micro;
mod nest;
mod non_zero;
mod normalize;
mod operands;
mod peak;
mod planar_pool;
mod pool;
mod quantize;
mod random;
mod reduce;
mod requantize;
mod resize;
mod rotary;
mod signal;
mod simd;
mod softmax;
mod splice;
mod suppress;
mod target;
mod window;

// Generated code names every kernel and parameter type from here.
pub use attention::*;
pub use best::*;
pub use buffer::*;
pub use bytes::*;
pub use cast::*;
pub use clause::*;
pub use conv::*;
pub use copy::*;
pub use depthwise::*;
pub use digest::*;
pub use dynamic::*;
pub use elementwise::*;
pub use fixed::Multiplier;
pub use fourier::*;
pub use gather::*;
pub use generic::*;
pub use int16::*;
pub use interleave::*;
pub use isa::*;
pub use kernel::*;
pub use list::*;
pub use lstm::*;
pub use matrices::*;
pub use micro::*;
pub use nest::*;
pub use non_zero::*;
pub use normalize::*;
pub use operands::*;
pub use peak::*;
pub use planar_pool::*;
pub use pool::*;
pub use quantize::*;
pub use random::*;
pub use reduce::*;
pub use requantize::*;
pub use resize::*;
pub use rotary::*;
pub use signal::*;
pub use softmax::*;
pub use splice::*;
pub use suppress::*;
pub use target::*;
pub use window::*;

/// This crate's `src` folder.
#[cfg(feature = "sources")]
pub static SOURCES: include_dir::Dir<'_> = include_dir::include_dir!("$CARGO_MANIFEST_DIR/src");

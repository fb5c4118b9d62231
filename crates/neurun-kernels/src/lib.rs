//! The arithmetic of neurun, with no standard library and no allocation.
//!
//! A kernel is a plain value that holds its parameters. The runtime makes such values and calls them; a
//! generated crate has the same values as constants. Hot kernels are written once, over a small vector trait,
//! and compiled for each [`Isa`].
//!
//! ```
//! use neurun_kernels::{Args, FloatUnary, Function, Isa, Kernel};
//!
//! let (x, mut y) = ([-1.0f32, 2.0], [0.0f32; 2]);
//! let relu = FloatUnary { count: 2, tasks: 1, function: Function::Clamp { min: 0.0, max: f32::INFINITY } };
//! let inputs = [std::ptr::slice_from_raw_parts(x.as_ptr().cast::<u8>(), 8)];
//! let outputs = [std::ptr::slice_from_raw_parts_mut(y.as_mut_ptr().cast::<u8>(), 8)];
//! // SAFETY: the buffers hold the two floats that the kernel reads and writes.
//! unsafe { relu.run_all(&Args::new(Isa::best(), &inputs, &outputs)) }.unwrap();
//! assert_eq!(y, [0.0, 2.0]);
//! ```

#![no_std]
// Tiles are indexed by constants, so that their loops unroll into registers.
#![allow(clippy::needless_range_loop)]
// A build for fewer instruction sets, or for an architecture with fewer, leaves some of their helpers over.
#![cfg_attr(not(all(feature = "avx2", feature = "portable", target_arch = "x86_64")), allow(unused))]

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

mod bytes;
mod cast;
mod conv;
mod copy;
mod depthwise;
mod dynamic;
mod elementwise;
pub mod fixed;
mod gather;
mod isa;
mod kernel;
mod list;
mod litert;
mod lstm;
mod math;
mod nest;
mod normalize;
mod peak;
mod pool;
mod quantize;
mod reduce;
mod requantize;
mod resize;
mod scalar;
mod simd;
mod small;
mod softmax;
mod suppress;
mod target;
mod window;

// Generated code names every kernel and parameter type from here.
pub use bytes::*;
pub use cast::*;
pub use conv::*;
pub use copy::*;
pub use depthwise::*;
pub use dynamic::*;
pub use elementwise::*;
pub use fixed::Multiplier;
pub use gather::*;
pub use isa::*;
pub use kernel::*;
pub use list::*;
pub use litert::*;
pub use lstm::*;
pub use nest::*;
pub use normalize::*;
pub use peak::*;
pub use pool::*;
pub use quantize::*;
pub use reduce::*;
pub use requantize::*;
pub use resize::*;
pub use scalar::*;
pub use small::*;
pub use softmax::*;
pub use suppress::*;
pub use target::*;
pub use window::*;

/// This crate's `src` folder.
#[cfg(feature = "sources")]
pub static SOURCES: include_dir::Dir<'_> = include_dir::include_dir!("$CARGO_MANIFEST_DIR/src");

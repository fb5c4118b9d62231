//! Operators on any type of number, one element at a time. Real models do little of their work
//! here.
//!
//! They take `u8`, `i32`, `i64`, `u64`, `f32` and `f64`; other types are widened first.

mod arithmetic;
mod conv;
mod elementwise;
mod fold;
mod int32;
mod rank;

pub use arithmetic::Arithmetic;
use arithmetic::with_known;
pub(crate) use arithmetic::{Arithmetical, for_number};
pub use conv::*;
pub use elementwise::*;
pub use fold::*;
pub use int32::*;
pub use rank::*;

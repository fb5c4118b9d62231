//! Functions of one or two elements. Each kernel here may write its output over an input of the same size.

mod binary;
mod function;
mod fused_sum;
mod unary;

pub use binary::*;
pub use function::*;
pub use fused_sum::*;
pub use unary::*;

/// Tasks start at multiples of this many elements, so that no two write one cache line.
pub(crate) const GRAIN: usize = 64;

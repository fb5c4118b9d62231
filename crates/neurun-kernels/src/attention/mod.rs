//! Attention: `softmax(scale * q * transposed(k) + bias) * v` for each head.
//!
//! Keys and values are read where they lie, and the scores of a whole head never exist at once.

mod few;
mod many;

pub use few::*;
pub use many::*;

use crate::operands::operands;
use crate::{Clause, Matrices};

operands! {
    /// Each is floats, as [`AttentionShape`] says. The bias may be empty.
    AttentionOperands { q, k, v, bias => y }
}

/// What both kernels know. Each operand has a matrix for each head.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct AttentionShape {
    /// In the whole batch.
    pub heads: usize,
    pub queries: usize,
    pub keys: usize,
    /// Of a query and of a key.
    pub width: usize,
    pub value_width: usize,
    pub q: Matrices,
    pub k: Matrices,
    pub v: Matrices,
    /// A row for each query, and a column for each key.
    pub bias: Matrices,
    pub y: Matrices,
    pub scale: f32,
    /// Whether a query whose weights are NaN gets zeros.
    pub nan_as_zero: bool,
}

/// Where the matrices of one head start.
#[derive(Clone, Copy)]
struct Head {
    q: *const f32,
    k: *const f32,
    v: *const f32,
    bias: Option<*const f32>,
    y: *mut f32,
}

/// The greatest score starts as this, which is finite so that a score of minus infinity gets no
/// weight. A query that has no other then has a total of zero.
const LEAST_PEAK: f32 = f32::MIN;

/// The floats in a line of the cache.
const LINE: usize = 16;

impl AttentionShape {
    fn contract(&self) -> AttentionOperands<Clause, Clause> {
        AttentionOperands {
            q: self.q.clause(),
            k: self.k.clause(),
            v: self.v.clause(),
            bias: self.bias.clause(),
            y: self.y.clause(),
        }
    }

    #[inline(always)]
    fn head(&self, args: &AttentionOperands, number: usize) -> Head {
        let bias = args.bias.optional::<f32>();
        Head {
            q: args.q.start::<f32>().wrapping_add(self.q.start(number)),
            k: args.k.start::<f32>().wrapping_add(self.k.start(number)),
            v: args.v.start::<f32>().wrapping_add(self.v.start(number)),
            bias: bias.map(|bias| bias.wrapping_add(self.bias.start(number))),
            y: args.y.start::<f32>().wrapping_add(self.y.start(number)),
        }
    }
}

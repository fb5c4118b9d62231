//! Attention: `softmax(scale * q * transposed(k) + bias) * v` for each head.
//!
//! Keys and values are read where they lie, and the scores of a whole head never exist at once.

mod few;
mod many;

pub use few::*;
pub use many::*;

use crate::operands::operands;
use crate::{Args, Clause};

operands! {
    /// Each is four axes of floats, as [`AttentionShape`] says. The bias may be empty.
    AttentionOperands { q, k, v, bias => y }
}

/// What both kernels know.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct AttentionShape {
    pub batch: usize,
    pub q: Heads,
    /// Neighbouring heads of `q` share one of these.
    pub k: Heads,
    pub v: Heads,
    pub y: Heads,
    /// The bias's lengths for the batch, the heads and the queries. It is repeated where one is 1.
    pub bias: [usize; 3],
    pub scale: f32,
    /// Whether a query whose weights are NaN gets zeros.
    pub nan_as_zero: bool,
}

/// One item of an operand: `[heads, rows, width]`, or `[rows, heads, width]` if `are_inner`.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct Heads {
    pub heads: usize,
    pub rows: usize,
    pub width: usize,
    pub are_inner: bool,
}

impl Heads {
    #[inline(always)]
    fn count(self) -> usize {
        self.heads * self.rows * self.width
    }

    /// The elements from one row to the next.
    #[inline(always)]
    fn pitch(self) -> usize {
        if self.are_inner {
            self.heads * self.width
        } else {
            self.width
        }
    }

    #[inline(always)]
    fn offset(self, item: usize, head: usize) -> usize {
        item * self.count() + head * self.width * if self.are_inner { 1 } else { self.rows }
    }
}

/// Where the matrices of one head of queries start.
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

impl AttentionShape {
    fn contract(&self) -> AttentionOperands<Clause, Clause> {
        let clause = |heads: Heads| Clause::floats(self.batch * heads.count());
        AttentionOperands {
            q: clause(self.q),
            k: clause(self.k),
            v: clause(self.v),
            bias: Clause::floats(self.bias.iter().product::<usize>() * self.k.rows).optional(),
            y: clause(self.y),
        }
    }

    /// Head `number`, counted through the whole batch.
    #[inline(always)]
    fn head(&self, args: &Args<AttentionOperands>, number: usize) -> Head {
        let item = number / self.q.heads;
        let head = number % self.q.heads;
        let shared = head / (self.q.heads / self.k.heads);
        let [items, heads, queries] = self.bias;
        let bias_offset = (item % items * heads + head % heads) * queries * self.k.rows;
        Head {
            q: args
                .q
                .start::<f32>()
                .wrapping_add(self.q.offset(item, head)),
            k: args
                .k
                .start::<f32>()
                .wrapping_add(self.k.offset(item, shared)),
            v: args
                .v
                .start::<f32>()
                .wrapping_add(self.v.offset(item, shared)),
            bias: args
                .bias
                .optional::<f32>()
                .map(|bias| bias.wrapping_add(bias_offset)),
            y: args
                .y
                .start::<f32>()
                .wrapping_add(self.y.offset(item, head)),
        }
    }

    /// Whether a query whose weights have this total before they are divided by it gets zeros.
    #[inline(always)]
    fn is_void(&self, total: f32) -> bool {
        self.nan_as_zero && (total == 0.0 || total.is_nan())
    }
}

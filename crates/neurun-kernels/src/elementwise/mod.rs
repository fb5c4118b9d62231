//! Functions of single elements. Each kernel here may write its output over an input of the
//! same size.

mod binary;
mod formula;
mod function;
mod fused_sum;
mod instruction;
mod unary;

pub use binary::*;
pub use formula::*;
pub use function::*;
pub use fused_sum::*;
pub use instruction::*;
pub use unary::*;

use crate::kernel::share;
use crate::{Input, Output};

/// Tasks start at multiples of this many elements, so that no two write one cache line.
pub(crate) const GRAIN: usize = 64;

/// One task's share of an input and an output that have the same pixels: `count` rows of `len`
/// elements.
pub(crate) struct Rows<T> {
    /// The first row, and the distance to the next.
    pub(crate) from: (*const T, usize),
    pub(crate) into: (*mut T, usize),
    pub(crate) count: usize,
    pub(crate) len: usize,
}

impl<T> Rows<T> {
    /// A row is a pixel if either buffer has gaps. Otherwise the whole share is one row.
    #[inline(always)]
    pub(crate) fn of(
        x: Input,
        y: Output,
        [pixels, channels]: [usize; 2],
        tasks: usize,
        task: usize,
    ) -> Self {
        let x_stride = x.stride::<T>(pixels, channels);
        let y_stride = y.stride::<T>(pixels, channels);
        let from = x.start::<T>();
        let into = y.start::<T>();
        if x_stride == channels && y_stride == channels {
            let part = share(pixels * channels, GRAIN, tasks, task);
            let from = (from.wrapping_add(part.start), 0);
            let into = (into.wrapping_add(part.start), 0);
            return Self {
                from,
                into,
                count: 1,
                len: part.len(),
            };
        }
        let part = share(pixels, 1, tasks, task);
        let from = (from.wrapping_add(part.start * x_stride), x_stride);
        let into = (into.wrapping_add(part.start * y_stride), y_stride);
        Self {
            from,
            into,
            count: part.len(),
            len: channels,
        }
    }
}

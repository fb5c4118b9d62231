//! How the filters of a product lie in flash.

use crate::{Clause, Target};

/// The type of an integer activation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub enum Activation {
    I8,
    U8,
    I16,
}

impl Activation {
    /// In bytes.
    #[inline(always)]
    pub const fn size(self) -> usize {
        if matches!(self, Self::I16) { 2 } else { 1 }
    }

    /// What a dense product takes off each stored value, so that it is signed as the weights are.
    #[inline(always)]
    pub const fn offset(self) -> i32 {
        if matches!(self, Self::U8) { 128 } else { 0 }
    }

    pub(super) fn clause(self, count: usize) -> Clause {
        Clause::sized(self.size(), count)
    }

    /// The taps that one step of an inner loop multiplies.
    #[inline(always)]
    pub const fn step(self, target: Target) -> usize {
        match target {
            Target::Helium => 16 / self.size(),
            _ => 4,
        }
    }
}

/// Filters of `i8` in tiles. A tile is its `i32` biases and then, for each step of the inner loop,
/// each filter's weights. Zeros make up the last tile and the one step that is not full.
#[derive(Clone, Copy, Debug)]
pub struct MicroLayout {
    pub(super) tile: usize,
    pub(super) step: usize,
    /// Whether the step that is not full is the first, so that no step reads past the input's end.
    pub(super) starts_short: bool,
    pub(super) filters: usize,
    pub(super) depth: usize,
    /// Whether a tile comes first whose filter is all ones, and so gives the total of the taps.
    pub(super) has_ones: bool,
}

impl MicroLayout {
    /// The packed size.
    pub(super) fn words(self) -> usize {
        let tiles = self.filters.div_ceil(self.tile) + usize::from(self.has_ones);
        tiles * self.tile * (1 + self.depth.next_multiple_of(self.step) / 4)
    }

    /// Hands each packed word to `push`. `weight` takes a filter and a tap.
    pub fn pack(
        self,
        bias: impl Fn(usize) -> i32,
        weight: impl Fn(usize, usize) -> i8,
        mut push: impl FnMut(i32),
    ) {
        if self.has_ones {
            self.pack_tile(1, |_| 0, |_, _| 1, &mut push);
        }
        for first in (0..self.filters).step_by(self.tile) {
            let count = self.filters - first;
            self.pack_tile(
                count,
                |n| bias(first + n),
                |n, tap| weight(first + n, tap),
                &mut push,
            );
        }
    }

    fn pack_tile(
        self,
        count: usize,
        bias: impl Fn(usize) -> i32,
        weight: impl Fn(usize, usize) -> i8,
        mut push: impl FnMut(i32),
    ) {
        (0..self.tile).for_each(|n| push(if n < count { bias(n) } else { 0 }));
        let mut start = 0;
        while start < self.depth {
            let left = self.depth - start;
            let len = if self.starts_short {
                (left - 1) % self.step + 1
            } else {
                left.min(self.step)
            };
            for n in 0..self.tile {
                let byte = |k: usize| {
                    if n < count && k < len {
                        weight(n, start + k) as u8
                    } else {
                        0
                    }
                };
                for k in (0..self.step).step_by(4) {
                    push(i32::from_le_bytes([k, k + 1, k + 2, k + 3].map(byte)));
                }
            }
            start += len;
        }
    }
}

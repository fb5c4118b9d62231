//! Nested loops over two strided buffers.

use core::ops::Range;

use crate::{LIST_CAPACITY, List};

/// One level of a loop nest. A nest lists its levels outermost first, and none is empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Loop {
    /// The number of rounds.
    pub len: usize,
    /// The stride in the first buffer, in elements.
    pub a: isize,
    /// The stride in the second.
    pub b: isize,
}

/// Consecutive rounds of the innermost loop.
#[derive(Clone, Copy)]
pub(crate) struct Run {
    /// The number of rounds before the first, in the whole nest.
    pub(crate) index: usize,
    pub(crate) len: usize,
    /// The offsets of the first round.
    pub(crate) a: isize,
    pub(crate) b: isize,
}

impl List<Loop> {
    /// The number of rounds in the whole nest.
    #[inline(always)]
    pub fn count(&self) -> usize {
        self.iter().map(|level| level.len).product()
    }

    /// The elements that each of the two buffers must have, where no stride is negative.
    pub(crate) fn extents(&self) -> [usize; 2] {
        [
            extent(0, self.iter().map(|level| (level.len, level.a))),
            extent(0, self.iter().map(|level| (level.len, level.b))),
        ]
    }

    #[inline(always)]
    pub(crate) fn innermost(&self) -> Loop {
        self[self.len() - 1]
    }
}

/// The elements that a buffer must have for loops of these lengths and strides from `start` on. If
/// they run below zero, no buffer has enough.
pub(crate) fn extent(start: usize, loops: impl Iterator<Item = (usize, isize)>) -> usize {
    let mut lowest = start as isize;
    let mut highest = start as isize;
    for (len, stride) in loops {
        let reach = (len as isize - 1) * stride;
        lowest += reach.min(0);
        highest += reach.max(0);
    }
    if lowest < 0 {
        usize::MAX
    } else {
        highest as usize + 1
    }
}

/// Visits a range of the nest's rounds, in order.
#[inline(always)]
pub(crate) fn for_runs(nest: &[Loop], rounds: Range<usize>, mut visit: impl FnMut(Run)) {
    let mut counters = [0; LIST_CAPACITY];
    let mut a = 0;
    let mut b = 0;
    let mut rest = rounds.start;
    for (n, level) in nest.iter().enumerate().rev() {
        if rest == 0 {
            break;
        }
        counters[n] = rest % level.len;
        rest /= level.len;
        a += counters[n] as isize * level.a;
        b += counters[n] as isize * level.b;
    }
    let Some((inner, outer)) = nest.split_last() else {
        return;
    };
    let mut index = rounds.start;
    let mut skipped = counters[outer.len()];
    while index < rounds.end {
        let len = (inner.len - skipped).min(rounds.end - index);
        visit(Run { index, len, a, b });
        index += len;
        a -= skipped as isize * inner.a;
        b -= skipped as isize * inner.b;
        skipped = 0;
        for (counter, level) in counters.iter_mut().zip(outer).rev() {
            *counter += 1;
            if *counter < level.len {
                a += level.a;
                b += level.b;
                break;
            }
            *counter = 0;
            a -= (level.len - 1) as isize * level.a;
            b -= (level.len - 1) as isize * level.b;
        }
    }
}

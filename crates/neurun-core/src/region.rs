//! The bytes that a step touches in one buffer.

use std::ops::Range;

use crate::Clause;

/// `pixels` runs of `run` bytes, which start `stride` apart. Without gaps there is one run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Region {
    pub(crate) start: usize,
    pub(crate) pixels: usize,
    pub(crate) run: usize,
    pub(crate) stride: usize,
}

impl Region {
    pub(crate) fn dense(bytes: &Range<usize>) -> Self {
        Self {
            start: bytes.start,
            pixels: 1,
            run: bytes.len(),
            stride: bytes.len(),
        }
    }

    /// What a kernel with this clause touches of a buffer, if the buffer suits it.
    pub(crate) fn of(buffer: &Range<usize>, clause: &Clause) -> Option<Self> {
        if !buffer.start.is_multiple_of(clause.align) {
            return None;
        }
        if buffer.len() == clause.bytes {
            return Some(Self::dense(buffer));
        }
        let run = clause.pixel_bytes?;
        let pixels = clause.bytes / run;
        let stride = buffer
            .len()
            .checked_sub(run)?
            .checked_div(pixels.checked_sub(1)?)?;
        let region = Self {
            start: buffer.start,
            pixels,
            run,
            stride,
        };
        (stride > run && stride.is_multiple_of(clause.align) && region.span() == *buffer)
            .then_some(region)
    }

    /// From its first byte to its last.
    pub(crate) fn span(&self) -> Range<usize> {
        self.start..self.start + (self.pixels - 1) * self.stride + self.run
    }

    pub(crate) fn has_gaps(&self) -> bool {
        self.pixels > 1
    }

    /// False only if they have no byte in common. Regions with different strides are taken to meet
    /// if their spans do.
    pub(crate) fn may_meet(&self, other: &Self) -> bool {
        let own = self.span();
        let others = other.span();
        if own.start.max(others.start) >= own.end.min(others.end) {
            return false;
        }
        let stride = match (self.has_gaps(), other.has_gaps()) {
            (true, true) if self.stride == other.stride => self.stride,
            (true, false) => self.stride,
            (false, true) => other.stride,
            _ => return true,
        };
        // Seen as rows of that length, each is a range of columns.
        let distance = (other.start % stride + stride - self.start % stride) % stride;
        distance < self.run || distance + other.run > stride
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn regions_that_share_a_byte_always_meet() {
        let bytes = |x: Region| {
            (0..x.pixels).flat_map(move |n| (0..x.run).map(move |at| x.start + n * x.stride + at))
        };
        let shapes = [(1, 2, 2), (1, 7, 7), (3, 1, 4), (3, 2, 4), (2, 3, 5)];
        let regions = || {
            (0..9).flat_map(|start| {
                shapes.map(|(pixels, run, stride)| Region {
                    start,
                    pixels,
                    run,
                    stride,
                })
            })
        };
        for (a, b) in regions().flat_map(|a| regions().map(move |b| (a, b))) {
            let shared = bytes(a).any(|byte| bytes(b).any(|other| other == byte));
            assert!(a.may_meet(&b) || !shared, "{a:?} and {b:?}");
            if a.stride == b.stride {
                assert_eq!(a.may_meet(&b), shared, "{a:?} and {b:?}");
            }
        }
    }
}

//! The geometry of sliding windows.

use core::ops::Range;

/// A kernel's movement along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct Axis {
    pub input: usize,
    pub output: usize,
    pub kernel: usize,
    pub stride: usize,
    pub dilation: usize,
    /// Padding at the start.
    pub before: usize,
}

impl Axis {
    /// An axis along which each output reads the input at its own position.
    pub const fn pointwise(len: usize) -> Self {
        Self {
            input: len,
            output: len,
            kernel: 1,
            stride: 1,
            dilation: 1,
            before: 0,
        }
    }

    /// The padded length that this many consecutive outputs read.
    #[inline(always)]
    pub const fn span(&self, outputs: usize) -> usize {
        (outputs - 1) * self.stride + (self.kernel - 1) * self.dilation + 1
    }

    /// Whether any tap falls outside the input.
    #[inline(always)]
    pub const fn is_padded(&self) -> bool {
        self.before > 0 || self.span(self.output) > self.input
    }

    /// The outputs whose taps are all inside the input.
    #[inline(always)]
    pub(crate) const fn unpadded(&self) -> Range<usize> {
        let starts = (self.before + self.input + 1).saturating_sub(self.span(1));
        self.before.div_ceil(self.stride)..starts.div_ceil(self.stride)
    }

    /// The input that a tap of an output reads. In the padding it is not below the input's length.
    #[inline(always)]
    pub(crate) fn source(&self, output: usize, tap: usize) -> usize {
        (output * self.stride + tap * self.dilation).wrapping_sub(self.before)
    }

    /// The taps of an output that fall inside the input.
    #[inline(always)]
    pub(crate) fn taps(&self, output: usize) -> Range<usize> {
        let start = output * self.stride;
        let steps = |distance: usize| {
            if self.dilation == 1 {
                distance
            } else {
                distance.div_ceil(self.dilation)
            }
        };
        let end = steps((self.before + self.input).saturating_sub(start)).min(self.kernel);
        steps(self.before.saturating_sub(start)).min(end)..end
    }
}

/// A window over a batch of images that are stored channels last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct Window {
    pub images: usize,
    pub rows: Axis,
    pub columns: Axis,
    /// Of the input.
    pub channels: usize,
}

impl Window {
    /// The pixels of all input images.
    #[inline(always)]
    pub const fn input_pixels(&self) -> usize {
        self.images * self.rows.input * self.columns.input
    }

    /// The pixels of all output images.
    #[inline(always)]
    pub const fn output_pixels(&self) -> usize {
        self.images * self.rows.output * self.columns.output
    }

    /// The elements of the input.
    pub const fn input_count(&self) -> usize {
        self.input_pixels() * self.channels
    }

    /// The taps of one window.
    pub const fn taps(&self) -> usize {
        self.rows.kernel * self.columns.kernel
    }
}

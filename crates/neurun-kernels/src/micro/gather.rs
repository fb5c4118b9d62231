//! Stages the taps of a convolution's output pixels.

use core::ops::Range;

use super::MicroConv;
use super::loops::{Loops, Runs, Staged};
use crate::{Axis, Window};

pub(super) struct Gather<'a> {
    conv: &'a MicroConv,
    staged: &'a Staged,
    /// A pointwise convolution's pixels are all one row.
    columns: Axis,
    pixel_bytes: usize,
    /// One for each row of a window that is inside the input. It has no elements if other things
    /// lie between neighbouring taps.
    runs: Runs,
    line: Line,
}

/// What the pixels of one row of the output have in common.
struct Line {
    pixels: Range<usize>,
    /// Those that read no padding.
    inside: Range<usize>,
    /// The rows of taps that are inside the input.
    down: Range<usize>,
    /// The byte at which the first of those starts for the first pixel, which may be in the padding.
    source: usize,
}

impl<'a> Gather<'a> {
    #[inline(always)]
    pub(super) fn new(conv: &'a MicroConv, staged: &'a Staged) -> Self {
        let window @ Window {
            rows,
            columns,
            channels,
            ..
        } = conv.window;
        let pixel_bytes = channels * conv.input.size();
        let is_one_run = columns.kernel == 1 || conv.depth == channels && columns.dilation == 1;
        let is_pointwise =
            rows == Axis::pointwise(rows.input) && columns == Axis::pointwise(columns.input);
        let pixels = 0..if is_pointwise {
            window.output_pixels()
        } else {
            0
        };
        let line_taps = columns.kernel * conv.depth;
        Self {
            conv,
            staged,
            columns,
            pixel_bytes,
            runs: Runs {
                count: rows.kernel,
                len: if is_one_run { line_taps } else { 0 },
                source_step: rows.dilation.wrapping_mul(columns.input * pixel_bytes),
                tap_step: line_taps,
            },
            line: Line {
                inside: pixels.clone(),
                pixels,
                down: 0..1,
                source: 0,
            },
        }
    }

    /// Stages `count` pixels from `first` on as the rows of a tile. `x` is their group's first channel.
    #[inline(never)]
    pub(super) unsafe fn stage<L: Loops>(&mut self, x: *const u8, first: usize, count: usize) {
        let step = self.columns.stride * self.pixel_bytes;
        for n in 0..count {
            let pixel = first + n;
            if !self.line.pixels.contains(&pixel) {
                self.line = self.line_of(pixel);
            }
            let column = pixel - self.line.pixels.start;
            let from = x.wrapping_add(self.line.source.wrapping_add(column * step));
            // SAFETY: only taps inside the input are read, and the scratch has room for all.
            unsafe {
                if self.line.inside.contains(&pixel) {
                    L::stage(self.staged, n, 0, from, &self.runs);
                } else {
                    self.stage_in_parts::<L>(from, column, n);
                }
            }
        }
    }

    /// For a window that starts at `from`, and reaches into the padding or has gaps.
    #[inline(never)]
    unsafe fn stage_in_parts<L: Loops>(&self, from: *const u8, column: usize, n: usize) {
        let Self {
            conv,
            staged,
            columns,
            ..
        } = self;
        let down = &self.line.down;
        let across = super::taps(columns, column);
        let taps = if self.runs.len > 0 { across.len() } else { 1 };
        let runs = Runs {
            count: down.len(),
            len: taps * conv.depth,
            ..self.runs
        };
        // SAFETY: the caller's promise is passed on.
        unsafe {
            if down.len() < conv.window.rows.kernel || across.len() < columns.kernel {
                L::fill(staged, n, conv.zero_point);
            }
            let mut tap = across.start;
            while tap < across.end && !down.is_empty() {
                let at = down.start * runs.tap_step + tap * conv.depth;
                L::stage(
                    staged,
                    n,
                    at,
                    from.wrapping_add(tap * columns.dilation * self.pixel_bytes),
                    &runs,
                );
                tap += taps;
            }
        }
    }

    #[inline(never)]
    fn line_of(&self, pixel: usize) -> Line {
        let Window { rows, columns, .. } = &self.conv.window;
        let line = pixel / columns.output;
        let row = line % rows.output;
        let down = super::taps(rows, row);
        let first_row =
            (line / rows.output * rows.input).wrapping_add(rows.source(row, down.start));
        let first = line * columns.output;
        let inside = if down.len() == rows.kernel && self.runs.len > 0 {
            columns.unpadded()
        } else {
            0..0
        };
        let source = first_row
            .wrapping_mul(columns.input)
            .wrapping_sub(columns.before);
        Line {
            pixels: first..first + columns.output,
            inside: first + inside.start..first + inside.end,
            down,
            source: source.wrapping_mul(self.pixel_bytes),
        }
    }
}

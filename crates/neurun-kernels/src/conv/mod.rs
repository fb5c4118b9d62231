//! Convolutions and matrix products, as one kernel: a matrix is an image of one column with a 1x1
//! filter.
//!
//! A task takes a band of output rows and some panels of filters. It first stages the input rows of
//! the band, with their padding, as the inner loop wants them; floats without padding are read
//! where they are. After that no tap needs a bounds check, and the taps of one filter row lie side
//! by side, as one *segment*.

mod blockwise;
mod float;
mod gemm;
mod gemv;
mod integer;
mod matrices;
mod pack;
mod panels;
mod repair;
mod sparse;
mod winograd;

use core::ops::Range;

pub use blockwise::*;
pub use float::*;
pub use gemv::*;
pub use integer::*;
pub use pack::*;
pub use panels::*;
pub use repair::*;
pub use sparse::*;
pub use winograd::*;

use self::gemm::{Block, Panel};
use crate::simd::Simd;
use crate::{Clause, Window};

/// The shape of a convolution, and how it is cut up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct ConvShape {
    /// The input, and the filter's movement over it.
    pub window: Window,
    /// The packed filters.
    pub filters: FilterLayout,
    /// Whether each image has filters of its own, as in a batch of matrix products.
    pub filters_per_image: bool,
    /// The output rows of one task.
    pub band_rows: usize,
    /// The panels of one task.
    pub task_panels: usize,
    /// The pixels that are kept in cache together while the panels go by.
    pub block_pixels: usize,
}

/// What one task computes.
struct Task {
    image: usize,
    rows: Range<usize>,
    panels: Range<usize>,
}

/// Input rows that need no bounds check.
#[derive(Clone, Copy)]
struct Band<T> {
    start: *const T,
    /// Elements from one row to the next.
    pitch: usize,
    /// And from one pixel to the next.
    stride: usize,
}

impl ConvShape {
    /// Blocks whose pixels are a multiple of this fill every tile.
    pub const WHOLE_TILES: usize = 24;

    /// The number of tasks.
    pub fn tasks(&self) -> usize {
        self.window.images * self.bands() * self.filters.panels().div_ceil(self.task_panels)
    }

    /// The clause for the filters.
    fn packed_filters(&self) -> Clause {
        let sets = if self.filters_per_image {
            self.window.images
        } else {
            1
        };
        Clause::packed(self.filters.bytes().saturating_mul(sets))
    }

    /// The elements of a staged band. The last segment's last step may read a little past it.
    fn staged_elements(&self) -> usize {
        let Window {
            rows,
            columns,
            channels,
            ..
        } = self.window;
        let pixels = rows
            .span(self.band_rows)
            .saturating_mul(columns.span(columns.output));
        pixels
            .saturating_mul(channels)
            .saturating_add(self.filters.target.tile_depth().max(4))
    }

    #[inline(always)]
    fn bands(&self) -> usize {
        self.window.rows.output.div_ceil(self.band_rows)
    }

    #[inline(always)]
    fn task(&self, task: usize) -> Task {
        let panels = self.filters.panels();
        let shares = panels.div_ceil(self.task_panels);
        let band = task / shares;
        let first = task % shares * self.task_panels;
        let row = band % self.bands() * self.band_rows;
        Task {
            image: band / self.bands(),
            rows: row..(row + self.band_rows).min(self.window.rows.output),
            panels: first..(first + self.task_panels).min(panels),
        }
    }

    /// Copies the task's input rows to `into` through `convert(from, into, len)`, with `padding`
    /// around them. The input's pixels are `stride` elements apart.
    #[inline(always)]
    unsafe fn stage<S: Simd, X, T: Copy>(
        &self,
        s: S,
        task: &Task,
        (x, stride): (*const X, usize),
        into: *mut T,
        padding: S::I,
        convert: impl Fn(*const X, *mut T, usize),
    ) -> Band<T> {
        let Window {
            rows,
            columns,
            channels,
            ..
        } = self.window;
        let width = columns.span(columns.output);
        let height = rows.span(task.rows.len());
        let pitch = width * channels;
        let source_pitch = columns.input * channels;
        let left = columns.before.min(width) * channels;
        let first = rows.source(task.rows.start, 0);
        // Rows with no padding between them are one run, and those that no tap reads are skipped.
        let step = if rows.kernel == 1 { rows.stride } else { 1 };
        let joined = !rows.is_padded() && left == 0 && pitch == source_pitch && step == 1;
        let (runs, len) = if joined {
            (1, height * pitch)
        } else {
            (height, pitch)
        };
        for n in (0..runs).step_by(step) {
            let row = first.wrapping_add(n);
            let inside = if joined {
                len
            } else if row < rows.input {
                (pitch - left).min(source_pitch)
            } else {
                0
            };
            // SAFETY: only rows of the input are read, and `into` has room for `height` rows.
            unsafe {
                let line = into.add(n * pitch);
                for (start, len) in [(0, left), (left + inside, len - left - inside)] {
                    s.for_packed(
                        len * size_of::<T>(),
                        #[inline(always)]
                        |at, count| {
                            s.store_packed::<1>(
                                line.add(start).byte_add(at).cast(),
                                padding,
                                0,
                                count,
                            )
                        },
                    );
                }
                let mut from = x.wrapping_add(
                    (task.image * rows.input)
                        .wrapping_add(row)
                        .wrapping_mul(columns.input * stride),
                );
                let run = if stride == channels { inside } else { channels };
                let mut done = 0;
                while done < inside {
                    convert(from, line.add(left + done), run);
                    from = from.wrapping_add(stride);
                    done += run;
                }
            }
        }
        Band {
            start: into,
            pitch,
            stride: channels,
        }
    }

    /// Calls `multiply` with each block of the task and each panel, the block's first pixel in the
    /// whole output, and whether the block has changed. It returns the block that follows.
    #[inline(always)]
    fn for_blocks<T: Copy>(
        &self,
        task: &Task,
        band: Band<T>,
        packed: *const u8,
        mut multiply: impl FnMut(&Block<T>, usize, Panel, bool) -> Block<T>,
    ) {
        let Window {
            rows,
            columns,
            channels,
            ..
        } = self.window;
        let filters = self.filters;
        let packed = packed.wrapping_add(if self.filters_per_image {
            task.image * filters.bytes()
        } else {
            0
        });
        let line_step = rows.stride * band.pitch;
        let pixel_step = columns.stride * band.stride;
        let mut origin = Block {
            segments: [rows.kernel, filters.segments / rows.kernel],
            segment_steps: [rows.dilation * band.pitch, columns.dilation * band.stride],
            segment_len: filters.segment_len,
            ..Block::matrix(band.start, 0, line_step)
        };
        if columns.output > 1 {
            let line_gap = line_step as isize - (columns.output * pixel_step) as isize;
            origin = Block {
                width: columns.output,
                pixel_step,
                line_gap,
                ..origin
            };
        }
        let first_pixel = (task.image * rows.output + task.rows.start) * columns.output;
        let end = first_pixel + task.rows.len() * columns.output;
        let group_panels = filters.group_panels();
        let mut start = task.panels.start;
        while start < task.panels.end {
            let group = start / group_panels;
            let first = start % group_panels;
            let panels = (task.panels.end - start).min(group_panels - first);
            let packed = packed.wrapping_add(
                group * filters.filters.div_ceil(filters.target.lanes()) * filters.vector_bytes(),
            );
            let mut next = Block {
                next: origin
                    .next
                    .wrapping_add(group * (channels / filters.groups)),
                ..origin
            };
            let mut pixel = first_pixel;
            while pixel < end {
                let block = Block {
                    pixels: self.block_pixels.min(end - pixel),
                    ..next
                };
                for n in first..first + panels {
                    let panel = Panel {
                        packed: packed
                            .wrapping_add(n * filters.panel_vectors * filters.vector_bytes()),
                        filter: group * filters.filters + n * filters.panel_filters(),
                        filters: (filters.filters - n * filters.panel_filters())
                            .min(filters.panel_filters()),
                        next: None,
                    };
                    next = multiply(&block, pixel, panel, n == first);
                }
                pixel += block.pixels;
            }
            start += panels;
        }
    }
}

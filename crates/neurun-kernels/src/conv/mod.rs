//! Convolutions and matrix products, as one kernel: a matrix is an image of one column with a 1x1 filter.
//!
//! A task takes a band of output rows and some panels of filters. It first stages the input rows of the band,
//! with their padding, as the inner loop wants them; floats without padding are read where they are. After that
//! no tap needs a bounds check, and the taps of one filter row lie side by side, as one *segment*.

mod float;
mod integer;
mod pack;
mod tile;

use core::ops::Range;

pub use float::FloatConv;
pub use integer::IntegerConv;
pub use pack::{FilterLayout, PackFilters, Packing};

use self::tile::{Product, TILE_ROWS, Tile};
use crate::simd::Simd;
use crate::{Target, Window};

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
    /// The panels that are kept in cache together while the band goes by.
    pub block_panels: usize,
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
}

impl ConvShape {
    /// The rows of a full tile. Bands whose pixels are a multiple of it waste nothing.
    pub const TILE_ROWS: usize = TILE_ROWS;

    /// The number of tasks.
    pub fn tasks(&self) -> usize {
        self.window.images * self.bands() * self.filters.panels().div_ceil(self.task_panels)
    }

    /// The elements of a staged band. The last segment's last step may read a little past it.
    fn staged_elements(&self) -> usize {
        let Window { rows, columns, channels, .. } = self.window;
        let pixels = rows.span(self.band_rows).saturating_mul(columns.span(columns.output));
        pixels.saturating_mul(channels).saturating_add(Target::Avx512.dot_depth())
    }

    #[inline(always)]
    fn bands(&self) -> usize {
        self.window.rows.output.div_ceil(self.band_rows)
    }

    #[inline(always)]
    fn task(&self, task: usize) -> Task {
        let panels = self.filters.panels();
        let shares = panels.div_ceil(self.task_panels);
        let (band, first) = (task / shares, task % shares * self.task_panels);
        let row = band % self.bands() * self.band_rows;
        Task {
            image: band / self.bands(),
            rows: row..(row + self.band_rows).min(self.window.rows.output),
            panels: first..(first + self.task_panels).min(panels),
        }
    }

    /// Copies the task's input rows to `into` through `convert(from, into, len)`, with `padding` around them.
    #[inline(always)]
    unsafe fn stage<X, T: Copy>(
        &self,
        task: &Task,
        (x, into): (*const X, *mut T),
        padding: T,
        convert: impl Fn(*const X, *mut T, usize),
    ) -> Band<T> {
        let Window { rows, columns, channels, .. } = self.window;
        let (width, height) = (columns.span(columns.output), rows.span(task.rows.len()));
        let (pitch, source_pitch) = (width * channels, columns.input * channels);
        let left = columns.before.min(width) * channels;
        let inside = (pitch - left).min(source_pitch);
        let first = rows.source(task.rows.start, 0);
        // SAFETY: only rows of the input are read, and `into` has room for `height` rows.
        unsafe {
            let source = |row: usize| x.add((task.image * rows.input + row) * source_pitch);
            if !rows.is_padded() && left == 0 && pitch == source_pitch {
                convert(source(first), into, height * pitch);
                return Band { start: into, pitch };
            }
            for n in 0..height {
                let (row, line) =
                    (first.wrapping_add(n), core::slice::from_raw_parts_mut(into.add(n * pitch), pitch));
                if row < rows.input {
                    line[..left].fill(padding);
                    convert(source(row), line.as_mut_ptr().add(left), inside);
                    line[left + inside..].fill(padding);
                } else {
                    line.fill(padding);
                }
            }
        }
        Band { start: into, pitch }
    }

    /// Runs `product` over every tile of the task.
    #[inline(always)]
    unsafe fn multiply<S: Simd, P: Product<S>>(
        &self,
        s: S,
        product: &P,
        task: &Task,
        band: Band<P::Input>,
        packed: *const u8,
    ) {
        let (Window { rows, columns, channels, .. }, filters) = (self.window, self.filters);
        let packed =
            packed.wrapping_add(if self.filters_per_image { task.image * filters.bytes() } else { 0 });
        let pixels = task.rows.len() * columns.output;
        let first_pixel = (task.image * rows.output + task.rows.start) * columns.output;
        let (group_panels, group_channels) = (filters.group_panels(), channels / filters.groups);
        let mut tile = Tile {
            inputs: [band.start; TILE_ROWS],
            row_step: rows.dilation * band.pitch,
            column_step: columns.dilation * channels,
            segments: [rows.kernel, filters.segments / rows.kernel],
            segment_len: filters.segment_len,
            pixel: 0,
            pixels: 0,
        };
        let mut panel = task.panels.start;
        while panel < task.panels.end {
            let (group, first) = (panel / group_panels, panel % group_panels);
            let block = self.block_panels.min(task.panels.end - panel).min(group_panels - first);
            let mut line = band.start.wrapping_add(group * group_channels);
            let (mut done, mut column) = (0, 0);
            while done < pixels {
                (tile.pixel, tile.pixels) = (first_pixel + done, tile::rows_for(pixels - done));
                for row in 0..TILE_ROWS {
                    if row >= tile.pixels {
                        // Spare rows repeat the first, so that the inner loop needs no case for them.
                        tile.inputs[row] = tile.inputs[0];
                        continue;
                    }
                    tile.inputs[row] = line.wrapping_add(column * columns.stride * channels);
                    column += 1;
                    if column == columns.output {
                        (line, column) = (line.wrapping_add(rows.stride * band.pitch), 0);
                    }
                }
                // SAFETY: the tile lies in the band, and the panels in the packed filters.
                unsafe { tile.multiply(s, product, &filters, packed, group, first..first + block) };
                done += tile.pixels;
            }
            panel += block;
        }
    }
}

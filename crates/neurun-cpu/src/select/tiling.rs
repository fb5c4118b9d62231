//! How a convolution is cut up for the caches and the threads.

use neurun_kernels::{ConvShape, FilterLayout, Packing, Window};

use super::Selector;

/// The input of one band, which stays in the second-level cache while the filters go by.
const BAND_BYTES: usize = 192 << 10;

/// The filters of one block, which stay in the first-level cache while the band goes by.
const BLOCK_BYTES: usize = 24 << 10;

impl Selector<'_> {
    pub(super) fn tile(&self, window: Window, filters: FilterLayout, filters_per_image: bool) -> ConvShape {
        let Window { images, rows, columns, channels } = window;
        let (element, depth) = match filters.packing {
            Packing::Floats => (4, 1),
            _ => (4 / filters.target.dot_depth(), filters.target.dot_depth()),
        };
        let row_bytes =
            (columns.span(columns.output) * element).saturating_mul(channels).saturating_mul(rows.stride);
        let (panels, steps) = (filters.panels(), filters.segments * filters.segment_len.div_ceil(depth));
        let vectors = filters.groups * filters.filters.div_ceil(filters.target.lanes());
        let pixels = images * rows.output * columns.output;
        // One pixel alone waits for its weights to arrive.
        let tasks = self.tasks((pixels.max(4) * vectors).saturating_mul(steps / 2 + 2));

        // Threads share out whichever is larger, so that each reads only its own part of it.
        let input_bytes = row_bytes.saturating_mul(rows.output);
        let by_filters =
            filters.bytes() > input_bytes || rows.output * columns.output < 2 * ConvShape::TILE_ROWS * tasks;
        let wanted = tasks.div_ceil(images);
        let shares = if by_filters { wanted.min(panels) } else { 1 };
        let bands = input_bytes.div_ceil(BAND_BYTES).max(wanted / shares).min(rows.output);
        let whole_tiles = if columns.output < ConvShape::TILE_ROWS { ConvShape::TILE_ROWS } else { 1 };
        ConvShape {
            window,
            filters,
            filters_per_image,
            band_rows: rows.output.div_ceil(bands).next_multiple_of(whole_tiles).min(rows.output),
            task_panels: panels.div_ceil(shares),
            block_panels: (BLOCK_BYTES / (filters.bytes() / panels)).max(1),
        }
    }
}

//! How a convolution is cut up for the caches and the threads.
//!
//! The sizes suit the x86 cores of recent years. They are constants, so that a plan does not depend
//! on the machine that makes it.

use neurun_kernels::{ConvShape, FilterLayout, Packing, Target, Window};

use crate::select::Selector;

/// What stays in the first-level cache beside the data that streams through it.
pub(super) const NEAR_BYTES: usize = 24 << 10;

/// The same for the second level.
pub(crate) const CACHED_BYTES: usize = 640 << 10;

/// The input that is staged at a time where memory is scarce, unless one row is more.
const FRUGAL_BYTES: usize = 512;

/// How fast the rest arrives.
pub(super) const STREAM_BYTES_PER_CYCLE: usize = 4;

/// The width of panels that leaves no narrow one over.
pub(crate) fn panel_vectors(target: Target, filters: usize) -> usize {
    let vectors = filters.div_ceil(target.lanes());
    let most = target.tile_vectors();
    if most == 4 && !vectors.is_multiple_of(4) && (vectors.is_multiple_of(3) || vectors == 5) {
        3
    } else {
        most
    }
}

impl Selector<'_> {
    pub(super) fn conv_shape(
        &self,
        window: Window,
        filters: FilterLayout,
        filters_per_image: bool,
    ) -> ConvShape {
        let Window {
            images,
            rows,
            columns,
            channels,
        } = window;
        let (element, depth) = match filters.packing {
            Packing::Floats => (4, 1),
            _ => (4 / filters.target.dot_depth(), filters.target.dot_depth()),
        };
        let row_bytes = (columns.span(columns.output) * element)
            .saturating_mul(channels)
            .saturating_mul(rows.stride);
        let panels = filters.panels();
        let steps = filters.segments * filters.segment_len.div_ceil(depth);
        let vectors = filters.groups * filters.filters.div_ceil(filters.target.lanes());
        // One pixel alone waits for its weights to arrive.
        let pixels = rows.output * columns.output;
        let cycles = (images * pixels.max(4) * vectors).saturating_mul(steps / 2 + 2);
        let tasks = self.tasks(cycles).div_ceil(images);
        let threads = self.threads_for(cycles).div_ceil(images);

        // Threads share out whichever is larger, so that each reads only its own part of it.
        let input_bytes = row_bytes.saturating_mul(rows.output);
        let cached = filters.bytes() <= CACHED_BYTES / 2;
        // Whole panels may leave one thread with far more than its share.
        let most_vectors = (panels.div_ceil(threads) * filters.panel_vectors).min(vectors);
        let is_even = most_vectors as f64 / vectors as f64
            <= 1.15 * rows.output.div_ceil(threads) as f64 / rows.output as f64;
        let by_filters = panels >= threads
            && (filters.bytes() > 2 * input_bytes && !cached && is_even
                || rows.output < threads
                || pixels < 12 * threads);
        let shares = if by_filters {
            (1..=tasks.min(panels))
                .rfind(|n| n.is_multiple_of(threads) && panels.is_multiple_of(*n))
                .unwrap_or(threads)
        } else {
            1
        };
        let band_bytes = if cached {
            CACHED_BYTES / 8
        } else {
            CACHED_BYTES / 2
        };
        let wanted = if by_filters {
            1
        } else {
            tasks
                .min(pixels / (2 * ConvShape::WHOLE_TILES))
                .max(threads)
        };
        let bands = input_bytes
            .div_ceil(band_bytes)
            .max(wanted)
            .next_multiple_of(if by_filters { 1 } else { threads });
        let whole_rows = if columns.output == 1 && rows.output > 4 * ConvShape::WHOLE_TILES * bands
        {
            ConvShape::WHOLE_TILES
        } else {
            1
        };
        let mut band_rows = rows
            .output
            .div_ceil(bands)
            .next_multiple_of(whole_rows)
            .min(rows.output);
        if self.is_frugal() {
            band_rows = band_rows.min((FRUGAL_BYTES / row_bytes.max(1)).max(1));
        }

        // Short blocks write whole rows of the output while those are in cache, but read the
        // filters again for each.
        let band_pixels = band_rows * columns.output;
        let output_bytes = filters.groups
            * filters.filters
            * if filters.packing == Packing::Floats {
                4
            } else {
                1
            };
        let short = (NEAR_BYTES / (output_bytes + element * channels))
            .next_multiple_of(ConvShape::WHOLE_TILES)
            .max(2 * ConvShape::WHOLE_TILES);
        let block_pixels = if cached && band_pixels > 2 * short {
            short
        } else {
            band_pixels
        };
        ConvShape {
            window,
            filters,
            filters_per_image,
            band_rows,
            task_panels: panels.div_ceil(shares),
            block_pixels,
        }
    }
}

//! When Winograd's method pays, and how its work is cut up.

use neurun_kernels::{
    Axis, FilterLayout, UnaryOperands, WinogradConv, WinogradFilters, WinogradOperands,
};

use nncc_core::exact::is_coarse;

use super::Linear;
use super::blocking::{CACHED_BYTES, STREAM_BYTES_PER_CYCLE};
use crate::cache::Recipe;
use crate::select::{HostTensor, Result, Selector};

/// A filter that reads at most one channel in this many is selective.
const SELECTIVE: usize = 8;

impl Selector<'_> {
    /// The side of the tiles with which the convolution is fastest, if any beats the plain way.
    pub(super) fn winograd_tile(&self, linear: &Linear) -> Option<usize> {
        let window = linear.window;
        let lanes = self.target().lanes();
        let fits = |axis: Axis| (axis.kernel, axis.stride, axis.dilation) == (3, 1, 1);
        let suits = !linear.is_integer()
            && linear.filters.constant.is_some()
            && self.target().has_winograd();
        if self.is_frugal()
            || self.is_plain()
            || !(suits && linear.groups == 1 && fits(window.rows) && fits(window.columns))
        {
            return None;
        }
        let depth = window.channels as u64;
        let vectors = linear.channels.div_ceil(lanes) as u64;
        let cycles = |side: usize| {
            let tiles = (window.images
                * window.rows.output.div_ceil(side)
                * window.columns.output.div_ceil(side)) as u64;
            let positions = (side as u64 + 2).pow(2);
            let bytes = positions * depth * vectors * 4 * lanes as u64;
            let streaming = if bytes > CACHED_BYTES as u64 {
                bytes / STREAM_BYTES_PER_CYCLE as u64
            } else {
                0
            };
            let transforms = if side == 1 {
                0
            } else {
                8 * positions * (depth.div_ceil(lanes as u64) + vectors)
            };
            (tiles.max(2) * positions)
                .saturating_mul(depth * vectors)
                .div_ceil(2)
                .max(streaming)
                + tiles * transforms
                + if side == 1 {
                    0
                } else {
                    100 * positions * vectors.div_ceil(4)
                }
        };
        let side = [1, 2, 4].into_iter().min_by_key(|&side| cycles(side))?;
        let weights = linear.filters.constant.as_ref()?.values().ok()?;
        let mut filters = weights.chunks_exact(linear.terms());
        (side > 1 && !filters.any(|filter| must_be_direct(filter, window.channels))).then_some(side)
    }

    pub(super) fn winograd(
        &mut self,
        linear: &Linear,
        layout: FilterLayout,
        tile: usize,
        y: &HostTensor,
    ) -> Result {
        let window = linear.window;
        let positions = (tile + 2).pow(2);
        let panels = layout.panels();
        let transform = WinogradFilters {
            layout,
            tile,
            tasks: panels,
        };
        let bytes = WinogradFilters::bytes(&layout, tile);
        let filters = self.ahead(
            Recipe::Winograd(transform),
            &[&linear.filters],
            |selector| {
                let packed = selector.packed(linear, layout)?;
                let transformed = selector.opaque(bytes)?;
                selector.push(
                    transform,
                    UnaryOperands {
                        x: &packed,
                        y: &transformed,
                    },
                )?;
                Ok(transformed)
            },
        )?;
        let tiles = window.images
            * window.rows.output.div_ceil(tile)
            * window.columns.output.div_ceil(tile);
        let threads = self.threads_for(tiles.saturating_mul(bytes / (8 * layout.target.lanes())));
        // A task's patches stay in cache while all filters go by, which it pays for with enough
        // tiles.
        let tile_bytes = positions * (window.channels + layout.panel_filters()) * size_of::<f32>();
        let most = (CACHED_BYTES / 2 / tile_bytes).max(if bytes > CACHED_BYTES { 28 } else { 12 });
        let mut blocks = tiles.div_ceil(most);
        let mut shares = 1;
        if tiles < 12 * threads && panels >= threads {
            shares = threads;
        } else {
            blocks = blocks.next_multiple_of(threads);
        }
        let task_tiles = tiles.div_ceil(blocks).next_multiple_of(2).min(tiles);
        let task_panels = panels.div_ceil(shares);
        let tasks = tiles.div_ceil(task_tiles) * panels.div_ceil(task_panels);
        let epilogue = linear.fused().for_floats(y)?;
        let kernel = WinogradConv {
            window,
            filters: layout,
            tile,
            task_tiles,
            task_panels,
            tasks,
            epilogue,
        };
        let [bias, addend] =
            [linear.bias.as_ref(), linear.fused().addend].map(HostTensor::optional);
        self.push(
            kernel,
            WinogradOperands {
                x: &linear.x,
                transformed: &filters,
                bias,
                addend,
                filters: &linear.filters,
                y,
            },
        )?
        .does(linear.work(y));
        Ok(())
    }
}

/// Whether the kernel's own check of its patches would not be enough for this filter. The sums of a
/// coarse filter may be exact counts. A selective one may see only zeros, or an outlier, where all
/// channels together look even.
fn must_be_direct(filter: &[f32], channels: usize) -> bool {
    let is_read = |&channel: &usize| {
        filter[channel..]
            .iter()
            .step_by(channels)
            .any(|&weight| weight != 0.0)
    };
    let few = (channels / SELECTIVE).max(1).min(channels - 1);
    let read = (0..channels).filter(is_read).take(few + 1).count();
    (1..=few).contains(&read) || is_coarse(filter.iter().copied())
}

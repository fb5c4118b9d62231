//! The inner loop: a few pixels by one panel of filters, summed in registers.

use core::ops::Range;

use super::FilterLayout;
use crate::simd::Simd;

pub(super) const TILE_ROWS: usize = 6;

/// The arithmetic of one kind of convolution.
pub(super) trait Product<S: Simd> {
    /// An element of the band.
    type Input: Copy;
    type Vector: Copy;
    /// What is worked out once for a tile's pixels, and used with every panel.
    type Rows;

    /// The elements of a segment that one step consumes.
    const DEPTH: usize;
    /// The packed bytes of one vector of filters for one step.
    const STEP_BYTES: usize;
    /// The packed bytes of one vector of filters before its first step.
    const HEADER_BYTES: usize;

    unsafe fn rows(&self, s: S, tile: &Tile<Self::Input>) -> Self::Rows;
    /// The sums before the first step, for `count` filters from `filter` on.
    unsafe fn start(&self, s: S, header: *const u8, filter: usize, count: usize) -> Self::Vector;
    unsafe fn weights(s: S, from: *const u8) -> Self::Vector;
    unsafe fn broadcast(s: S, from: *const Self::Input) -> Self::Vector;
    fn step(sum: Self::Vector, input: Self::Vector, weights: Self::Vector) -> Self::Vector;
    unsafe fn finish<const R: usize, const V: usize>(
        &self,
        s: S,
        sums: [[Self::Vector; V]; R],
        tile: &Tile<Self::Input>,
        rows: &Self::Rows,
        panel: Panel,
    );
}

/// Up to [`TILE_ROWS`] consecutive output pixels.
pub(super) struct Tile<T> {
    /// Each pixel's first tap.
    pub(super) inputs: [*const T; TILE_ROWS],
    /// The distances between segments, down and across.
    pub(super) row_step: usize,
    pub(super) column_step: usize,
    /// The number of segments, down and across.
    pub(super) segments: [usize; 2],
    pub(super) segment_len: usize,
    /// The first pixel's position in the whole output.
    pub(super) pixel: usize,
    pub(super) pixels: usize,
}

/// Consecutive filters that are packed together.
#[derive(Clone, Copy)]
pub(super) struct Panel {
    pub(super) packed: *const u8,
    /// The first filter's position among all.
    pub(super) filter: usize,
    pub(super) filters: usize,
}

impl Panel {
    /// The filters in vector `v` of `V`, which is a constant for all but the last.
    #[inline(always)]
    pub(super) fn lanes<S: Simd, const V: usize>(&self, v: usize) -> usize {
        if v + 1 < V { S::LANES } else { self.filters - v * S::LANES }
    }
}

/// The pixels for the next tile, when this many are left. Tiles exist with 6 rows, 4, and 1.
#[inline(always)]
pub(super) fn rows_for(left: usize) -> usize {
    if left == 8 { 4 } else { left.min(TILE_ROWS) }
}

impl<T: Copy> Tile<T> {
    #[inline(always)]
    pub(super) unsafe fn multiply<S: Simd, P: Product<S, Input = T>>(
        &self,
        s: S,
        product: &P,
        layout: &FilterLayout,
        packed: *const u8,
        group: usize,
        panels: Range<usize>,
    ) {
        let (widest, vector_bytes) = (S::TARGET.tile_vectors(), layout.vector_bytes());
        // SAFETY: the caller vouches for the tile and the panels.
        unsafe {
            let rows = product.rows(s, self);
            let packed = packed.add(group * layout.filters.div_ceil(S::LANES) * vector_bytes);
            for panel in panels {
                let first = panel * widest * S::LANES;
                let panel = Panel {
                    packed: packed.add(panel * widest * vector_bytes),
                    filter: group * layout.filters + first,
                    filters: (layout.filters - first).min(widest * S::LANES),
                };
                match panel.filters.div_ceil(S::LANES) {
                    1 => self.of_width::<S, P, 1>(s, product, &rows, panel),
                    3 if const { S::TARGET.tile_vectors() > 2 } => {
                        self.of_width::<S, P, 3>(s, product, &rows, panel)
                    }
                    4 if const { S::TARGET.tile_vectors() > 2 } => {
                        self.of_width::<S, P, 4>(s, product, &rows, panel)
                    }
                    _ => self.of_width::<S, P, 2>(s, product, &rows, panel),
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn of_width<S: Simd, P: Product<S, Input = T>, const V: usize>(
        &self,
        s: S,
        product: &P,
        rows: &P::Rows,
        panel: Panel,
    ) {
        // Each shape is a function of its own, so that its sums have all the registers to themselves.
        // SAFETY: the caller's promise is passed on.
        unsafe {
            match self.pixels {
                1 => s.enable(
                    #[inline(always)]
                    || self.sum::<S, P, 1, V>(s, product, rows, panel),
                ),
                2..=4 => s.enable(
                    #[inline(always)]
                    || self.sum::<S, P, 4, V>(s, product, rows, panel),
                ),
                _ => s.enable(
                    #[inline(always)]
                    || self.sum::<S, P, TILE_ROWS, V>(s, product, rows, panel),
                ),
            }
        }
    }

    #[inline(always)]
    unsafe fn sum<S: Simd, P: Product<S, Input = T>, const R: usize, const V: usize>(
        &self,
        s: S,
        product: &P,
        rows: &P::Rows,
        panel: Panel,
    ) {
        // SAFETY: the band holds every segment of every pixel, and the panel one step for each.
        unsafe {
            let mut first = [product.start(s, panel.packed, panel.filter, panel.lanes::<S, V>(0)); V];
            for v in 1..V {
                let header = panel.packed.add(v * P::HEADER_BYTES);
                first[v] = product.start(s, header, panel.filter + v * S::LANES, panel.lanes::<S, V>(v));
            }
            let mut sums = [first; R];
            let mut packed = panel.packed.add(V * P::HEADER_BYTES);
            for row in 0..self.segments[0] {
                for column in 0..self.segments[1] {
                    let mut offset = row * self.row_step + column * self.column_step;
                    let end = offset + self.segment_len;
                    while offset < end {
                        let mut weights = first;
                        for v in 0..V {
                            weights[v] = P::weights(s, packed.add(v * P::STEP_BYTES));
                        }
                        for r in 0..R {
                            let input = P::broadcast(s, self.inputs[r].add(offset));
                            for v in 0..V {
                                sums[r][v] = P::step(sums[r][v], input, weights[v]);
                            }
                        }
                        (packed, offset) = (packed.add(V * P::STEP_BYTES), offset + P::DEPTH);
                    }
                }
            }
            product.finish(s, sums, self, rows, panel);
        }
    }
}

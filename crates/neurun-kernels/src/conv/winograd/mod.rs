//! 3x3 convolution at stride 1 with fewer multiplications, by Winograd's minimal filtering.
//!
//! The output is cut into square tiles, each of which reads a patch two pixels wider. Patches and
//! filters are taken to a domain in which they are multiplied position by position, which over all
//! channels is a matrix product for each position.
//!
//! Every output of a tile then carries rounding errors in proportion to the whole patch, and not
//! just to its own window. So each patch is measured as it is transformed. If it is uneven, as
//! around a NaN, an outlier or the edge of a region of zeros, its tile is computed directly.

mod energy;
mod filters;
mod transforms;

pub use filters::WinogradFilters;

use self::energy::{Energy, is_zero};
use self::transforms::{collect, column_of, spread};
use super::float::FloatMicrokernel;
use super::gemm::{Block, Panel};
use super::{FilterLayout, FloatEpilogue};
use crate::isa::vectorised_kernel;
use crate::operands::operands;
use crate::simd::{Floats, MAX_LANES, Simd};
use crate::{Args, Clause, Window};

/// A patch is uneven if its sum of squares is this many times that of the four pixels which some of
/// its windows share. The usual ratio is 9, and up to this one the errors stay near 1e-5 of a
/// window's own magnitude.
const MAX_UNEVENNESS: f32 = 512.0;

/// A sum of squares below this may have lost terms to underflow.
const MIN_ENERGY: f32 = 1e-30;

operands! {
    /// The filters come twice: from [`WinogradFilters`], and as `[filters, 3, 3, channels]` for
    /// uneven patches.
    WinogradOperands { x, transformed, filters, bias, addend => y }
}

/// A 3x3 convolution at stride 1, in f32.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct WinogradConv {
    pub window: Window,
    /// Of the filters before [`WinogradFilters`].
    pub filters: FilterLayout,
    /// The side of a tile: 2 or 4.
    pub tile: usize,
    /// The tiles and the panels of one task.
    pub task_tiles: usize,
    pub task_panels: usize,
    pub tasks: usize,
    pub epilogue: FloatEpilogue,
}

vectorised_kernel!(unsafe WinogradConv(WinogradOperands) {
    fn contract(&self) -> WinogradOperands<Clause, Clause> {
        let Self { window, filters, .. } = *self;
        let channels = filters.channels();
        WinogradOperands {
            x: Clause::floats(window.input_count()).strided(window.channels),
            transformed: Clause::packed(WinogradFilters::bytes(&filters, self.tile)),
            filters: Clause::floats(channels * window.taps() * window.channels),
            bias: Clause::floats(channels).optional(),
            addend: self.epilogue.addend(window.output_pixels(), channels),
            y: Clause::floats(window.output_pixels() * channels).strided(channels),
        }
    }

    fn scratch_bytes(&self) -> usize {
        let floats = (self.tile + 2).pow(2) * self.planes().iter().sum::<usize>();
        floats * size_of::<f32>() + self.task_tiles * size_of::<bool>()
    }
});

impl WinogradConv {
    /// The floats for each position: of the patches, and of their products with one panel. An odd
    /// number of cache lines keeps the positions out of each other's sets.
    #[inline(always)]
    fn planes(&self) -> [usize; 2] {
        [self.window.channels, self.filters.panel_filters()]
            .map(|len| (self.task_tiles * len).next_multiple_of(32) + 16)
    }

    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<WinogradOperands>, task: usize) {
        // SAFETY: the caller's promise is passed on.
        unsafe {
            if const { !S::TARGET.has_winograd() } {
                unreachable!("it is not selected for this instruction set")
            } else if self.tile == 2 {
                self.of_side::<S, 4>(s, args, task)
            } else {
                self.of_side::<S, 6>(s, args, task)
            }
        }
    }

    /// With patches of `N` by `N`.
    #[inline(always)]
    unsafe fn of_side<S: Simd, const N: usize>(
        &self,
        s: S,
        args: &Args<WinogradOperands>,
        task: usize,
    ) {
        let Window {
            images,
            rows,
            columns,
            channels,
        } = self.window;
        let filters = self.filters;
        let down = rows.output.div_ceil(N - 2);
        let across = columns.output.div_ceil(N - 2);
        let shares = filters.panels().div_ceil(self.task_panels);
        let first = task / shares * self.task_tiles;
        let first_panel = task % shares * self.task_panels;
        let tiles = self.task_tiles.min(images * down * across - first);
        let corner = |tile: usize| {
            let line = (first + tile) / across;
            let column = (first + tile) % across;
            [line / down, line % down * (N - 2), column * (N - 2)]
        };
        let [patch_plane, sum_plane] = self.planes();
        let patches = args.scratch::<f32>();
        let sums = patches.wrapping_add(N * N * patch_plane);
        let shape = [self.window.output_pixels(), filters.filters];
        let output = FloatMicrokernel::new(args.bias, args.addend, args.y, &self.epilogue, shape);
        let x = (
            args.x.start::<f32>(),
            args.x.stride::<f32>(self.window.input_pixels(), channels),
        );
        let is_even = sums.wrapping_add(N * N * sum_plane).cast::<bool>();
        // SAFETY: the buffers have the sizes that the window implies, and the scratch that of
        // `scratch_bytes`.
        unsafe {
            for tile in 0..tiles {
                *is_even.add(tile) = s.enable(
                    #[inline(always)]
                    || {
                        self.patch::<S, N>(
                            s,
                            x,
                            corner(tile),
                            patches.add(tile * channels),
                            patch_plane,
                        )
                    },
                );
            }
            for panel in first_panel..filters.panels().min(first_panel + self.task_panels) {
                let filter = panel * filters.panel_filters();
                let width = (filters.filters - filter)
                    .min(filters.panel_filters())
                    .next_multiple_of(S::LANES);
                let weights = args
                    .transformed
                    .start::<f32>()
                    .add(filter * N * N * channels);
                for position in 0..N * N {
                    let bounds = [f32::NEG_INFINITY, f32::INFINITY];
                    let microkernel = FloatMicrokernel {
                        bias: None,
                        addend_channels: 0,
                        y: sums.add(position * sum_plane),
                        stride: width,
                        bounds,
                        is_far: false,
                        ..output
                    };
                    let panel = Panel {
                        packed: weights.add(position * channels * width).cast(),
                        filter: 0,
                        filters: width,
                        next: None,
                    };
                    Block::matrix(patches.add(position * patch_plane), tiles, channels).multiply(
                        s,
                        &microkernel,
                        panel,
                    );
                }
                let range = [filter, (filters.filters - filter).min(width)];
                for tile in 0..tiles {
                    if !*is_even.add(tile) {
                        s.enable(
                            #[inline(always)]
                            || {
                                self.direct_tile(
                                    s,
                                    x,
                                    args.filters.start(),
                                    corner(tile),
                                    range,
                                    output,
                                )
                            },
                        );
                        continue;
                    }
                    s.enable(
                        #[inline(always)]
                        || {
                            self.tile::<S, N>(
                                s,
                                sums.add(tile * width),
                                sum_plane,
                                corner(tile),
                                range,
                                output,
                            )
                        },
                    );
                }
            }
        }
    }

    /// Transforms the patch of the tile that has this image, row and column. Returns whether the
    /// patch is even.
    #[inline(always)]
    unsafe fn patch<S: Simd, const N: usize>(
        &self,
        s: S,
        (x, stride): (*const f32, usize),
        [image, row, column]: [usize; 3],
        into: *mut f32,
        plane: usize,
    ) -> bool {
        let Window {
            rows,
            columns,
            channels,
            ..
        } = self.window;
        let top = rows.source(row, 0);
        let left = columns.source(column, 0);
        let mut energy = Energy::new(s);
        let mut at = 0;
        while at < channels {
            let mut half = [[s.float(0.0); N]; N];
            // SAFETY: only pixels inside the image are read.
            unsafe {
                for r in 0..N {
                    if top.wrapping_add(r) < rows.input {
                        let line = x.add(
                            (image * rows.input + top.wrapping_add(r)) * columns.input * stride
                                + at,
                        );
                        for c in 0..N {
                            if left.wrapping_add(c) < columns.input {
                                half[r][c] =
                                    s.load(line.add(left.wrapping_add(c) * stride), channels - at);
                            }
                        }
                        energy.add_row(r, &half[r]);
                        half[r] = spread(s, half[r]);
                    }
                }
                for c in 0..N {
                    let whole = spread(s, column_of(&half, c));
                    for r in 0..N {
                        s.store(into.add((r * N + c) * plane + at), whole[r], channels - at);
                    }
                }
            }
            at += S::LANES;
        }
        let height = (rows.output - row).min(N - 2);
        let width = (columns.output - column).min(N - 2);
        let [total, least] = energy.total_and_least(s, height, width);
        if total < MIN_ENERGY {
            // SAFETY: the patch has just been written.
            return unsafe { is_zero(s, into, [N * N, channels, plane]) };
        }
        total < least * MAX_UNEVENNESS && total.is_finite()
    }

    /// Computes one tile by the definition, for `count` filters from `first` on.
    #[inline(always)]
    unsafe fn direct_tile<S: Simd>(
        &self,
        s: S,
        (x, stride): (*const f32, usize),
        filters: *const f32,
        [image, top, left]: [usize; 3],
        [first, count]: [usize; 2],
        output: FloatMicrokernel,
    ) {
        /// The filters that share each load of the input. It divides every set's lanes.
        const TOGETHER: usize = 4;
        let Window {
            rows,
            columns,
            channels,
            ..
        } = self.window;
        let bottom = (top + self.tile).min(rows.output);
        let right = (left + self.tile).min(columns.output);
        for filter in (first..first + count).step_by(S::LANES) {
            let lanes = (first + count - filter).min(S::LANES);
            for row in top..bottom {
                for column in left..right {
                    let mut sums = [0.0; MAX_LANES];
                    for lane in (0..lanes).step_by(TOGETHER) {
                        let mut products = [s.float(0.0); TOGETHER];
                        for down in rows.taps(row) {
                            let line = image * rows.input + rows.source(row, down);
                            for across in columns.taps(column) {
                                let pixel = line * columns.input + columns.source(column, across);
                                // SAFETY: only taps inside the image are read, and spare lanes
                                // repeat the last filter.
                                s.for_vectors(
                                    channels,
                                    #[inline(always)]
                                    |at, len| unsafe {
                                        let input = s.load(x.add(pixel * stride + at), len);
                                        for n in 0..TOGETHER {
                                            let own = filter + (lane + n).min(lanes - 1);
                                            let tap = (own * 3 + down) * 3 + across;
                                            let weights =
                                                s.load(filters.add(tap * channels + at), len);
                                            products[n] = input.mul_add(weights, products[n]);
                                        }
                                    },
                                );
                            }
                        }
                        for n in 0..TOGETHER {
                            sums[lane + n] = s.sum_lanes(products[n]);
                        }
                    }
                    let output = output.at((image * rows.output + row) * columns.output + column);
                    // SAFETY: the pixel lies in the output, and there is a bias for each filter.
                    unsafe {
                        let sums = s.load(sums.as_ptr(), S::LANES) + output.bias(s, filter, lanes);
                        output.store(s, sums, filter, lanes);
                        self.epilogue
                            .functions
                            .apply(s, output.y.add(filter), [1, lanes, 0]);
                    }
                }
            }
        }
    }

    /// Takes one tile's products back, for `count` filters from `first` on.
    #[inline(always)]
    unsafe fn tile<S: Simd, const N: usize>(
        &self,
        s: S,
        sums: *const f32,
        plane: usize,
        [image, row, column]: [usize; 3],
        [first, count]: [usize; 2],
        output: FloatMicrokernel,
    ) {
        let Window { rows, columns, .. } = self.window;
        let height = (rows.output - row).min(N - 2);
        let width = (columns.output - column).min(N - 2);
        let output = output.at((image * rows.output + row) * columns.output + column);
        // SAFETY: the products are whole vectors, and only pixels inside the output are written.
        unsafe {
            for at in (0..count).step_by(S::LANES) {
                let mut half = [[s.float(0.0); N]; N];
                let lanes = (count - at).min(S::LANES);
                for c in 0..N {
                    for r in 0..N {
                        half[c][r] = s.load(sums.add((r * N + c) * plane + at), S::LANES);
                    }
                    half[c] = collect(s, half[c]);
                }
                let bias = output.bias(s, first + at, lanes);
                for r in 0..N - 2 {
                    if r < height {
                        let line = collect(s, column_of(&half, r));
                        for c in 0..N - 2 {
                            if c < width {
                                output.at(r * columns.output + c).store(
                                    s,
                                    line[c] + bias,
                                    first + at,
                                    lanes,
                                );
                            }
                        }
                    }
                }
            }
            if !self.epilogue.functions.is_empty() {
                for y in (0..height).map(|r| output.at(r * columns.output).y.add(first)) {
                    self.epilogue
                        .functions
                        .apply(s, y, [width, count, output.stride]);
                }
            }
        }
    }
}

//! In f32. The usual windows slide along a row with their weights in registers, and load each input
//! once.

use core::ops::Range;

use crate::isa::vectorised_kernel;
use crate::kernel::share;
use crate::simd::{Floats, MAX_LANES, Simd};
use crate::{Args, Clause, FilterOperands, Functions, Window};

/// `functions(clamp(sum + bias))` for each channel. The filters are `[rows, columns, channels]`.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct FloatDepthwise {
    pub window: Window,
    /// The output rows that are computed for one vector of channels before the next.
    pub band_rows: usize,
    /// Whether the tensors are too large to be in a near cache.
    pub is_far: bool,
    pub tasks: usize,
    pub min: f32,
    pub max: f32,
    pub functions: Functions,
}

vectorised_kernel!(unsafe FloatDepthwise(FilterOperands) {
    fn contract(&self) -> FilterOperands<Clause, Clause> {
        let window @ Window { channels, .. } = self.window;
        FilterOperands {
            x: Clause::floats(window.input_count()).strided(channels),
            filters: Clause::floats(window.taps() * channels),
            bias: Clause::floats(channels).optional(),
            y: Clause::floats(window.output_pixels() * channels).strided(channels),
        }
    }
});

/// Some output rows, and the image that they read.
#[derive(Clone, Copy)]
struct Band {
    row: usize,
    rows: usize,
    /// Whether to fetch the next band's memory meanwhile.
    fetch: bool,
    x: *const f32,
    filter: *const f32,
    bias: Option<*const f32>,
    y: *mut f32,
    /// The elements from one pixel to the next, in each.
    x_stride: usize,
    y_stride: usize,
}

impl FloatDepthwise {
    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<FilterOperands>, task: usize) {
        let Window {
            images,
            rows,
            columns,
            channels,
        } = self.window;
        let Range {
            start: mut line,
            end,
        } = share(images * rows.output, 1, self.tasks, task);
        let x_stride = args.x.stride::<f32>(self.window.input_pixels(), channels);
        let y_stride = args.y.stride::<f32>(self.window.output_pixels(), channels);
        let pitch = columns.output * y_stride;
        while line < end {
            let image = line / rows.output;
            let row = line % rows.output;
            let height = self.band_rows.min(rows.output - row).min(end - line);
            // SAFETY: the buffers have the sizes that the window implies.
            unsafe {
                let x = args
                    .x
                    .start::<f32>()
                    .add(image * rows.input * columns.input * x_stride);
                let y = args.y.start::<f32>().add(line * pitch);
                // Past the task's end the lines are another thread's.
                let fetch = self.is_far && line + height < end;
                let band = Band {
                    row,
                    rows: height,
                    fetch,
                    x,
                    filter: args.filters.start(),
                    bias: args.bias.optional(),
                    y,
                    x_stride,
                    y_stride,
                };
                match (
                    rows.kernel,
                    columns.kernel,
                    columns.stride,
                    columns.dilation,
                ) {
                    (3, 3, 1, 1) => self.slide::<S, 3, 1, 3>(s, band),
                    (3, 3, 2, 1) => self.slide::<S, 3, 2, 2>(s, band),
                    (5, 5, 1, 1) => self.slide::<S, 5, 1, 5>(s, band),
                    (5, 5, 2, 1) => self.slide::<S, 5, 2, 3>(s, band),
                    // Its weights overflow the registers, but are still read from a near cache in
                    // order.
                    (7, 7, 1, 1) if const { !S::TARGET.is_microcontroller() } => {
                        self.slide::<S, 7, 1, 7>(s, band)
                    }
                    _ => {
                        for n in 0..height {
                            self.any(
                                s,
                                Band {
                                    row: row + n,
                                    y: y.add(n * pitch),
                                    ..band
                                },
                            );
                        }
                    }
                }
                self.functions
                    .apply(s, y, [height * columns.output, channels, y_stride]);
            }
            line += height;
        }
    }

    /// A `K` by `K` window, of whose positions `OPEN` overlap at one column.
    #[inline(always)]
    unsafe fn slide<S: Simd, const K: usize, const STRIDE: usize, const OPEN: usize>(
        &self,
        s: S,
        band: Band,
    ) {
        static ZEROS: [f32; MAX_LANES] = [0.0; MAX_LANES];
        let Self {
            window:
                Window {
                    rows,
                    columns,
                    channels,
                    ..
                },
            min,
            max,
            ..
        } = *self;
        let pitch = columns.input * band.x_stride;
        let ahead = [
            band.rows * rows.stride * pitch,
            band.rows * columns.output * band.y_stride,
        ];
        s.enable(
            #[inline(always)]
            move || {
                // SAFETY: only columns and rows inside the input are read.
                s.for_vectors(
                    channels,
                    #[inline(always)]
                    |channel, count| unsafe {
                        let mut weights = [[s.float(0.0); K]; K];
                        let bias = band.bias(s, channel, count);
                        let mut into = band.y.add(channel);
                        for r in 0..K {
                            for k in 0..K {
                                weights[r][k] = s
                                    .load(band.filter.add((r * K + k) * channels + channel), count);
                            }
                        }
                        for row in band.row..band.row + band.rows {
                            // A row of the padding is one vector of zeros, over and over.
                            let mut from = [ZEROS.as_ptr(); K];
                            let mut steps = [0; K];
                            for r in 0..K {
                                let source = rows.source(row, r);
                                if source < rows.input {
                                    from[r] = band.x.add(source * pitch + channel);
                                    steps[r] = band.x_stride;
                                }
                            }
                            // `sums[n]` is for the window that began `n` positions ago.
                            let mut sums = [bias; OPEN];
                            let mut column = columns.source(0, 0);
                            for position in 0..columns.output + OPEN - 1 {
                                for phase in 0..STRIDE {
                                    if column < columns.input {
                                        for r in 0..K {
                                            if r + STRIDE >= K && band.fetch {
                                                s.prefetch(from[r].wrapping_add(ahead[0]).cast());
                                            }
                                            let input = s.load(from[r], count);
                                            from[r] = from[r].wrapping_add(steps[r]);
                                            for n in 0..OPEN {
                                                if n * STRIDE + phase < K {
                                                    sums[n] = input.mul_add(
                                                        weights[r][n * STRIDE + phase],
                                                        sums[n],
                                                    );
                                                }
                                            }
                                        }
                                    }
                                    column = column.wrapping_add(1);
                                }
                                if position >= OPEN - 1 {
                                    if band.fetch {
                                        s.prefetch(into.wrapping_add(ahead[1]).cast());
                                    }
                                    s.store(
                                        into,
                                        sums[OPEN - 1].clamp(s.float(min), s.float(max)),
                                        count,
                                    );
                                    into = into.wrapping_add(band.y_stride);
                                }
                                // A loop here would become a move in memory, and take the sums out
                                // of their registers.
                                sums = core::array::from_fn(
                                    #[inline(always)]
                                    |n| if n == 0 { bias } else { sums[n - 1] },
                                );
                            }
                        }
                    },
                )
            },
        );
    }

    /// Any window along one row, for four neighbouring pixels at a time.
    #[inline(always)]
    unsafe fn any<S: Simd>(&self, s: S, band: Band) {
        let Self {
            window:
                Window {
                    rows,
                    columns,
                    channels,
                    ..
                },
            min,
            max,
            ..
        } = *self;
        let taps = rows.taps(band.row);
        for first in (0..columns.output).step_by(4) {
            let pixels = (columns.output - first).min(4);
            let across = columns.taps(first + pixels - 1).start..columns.taps(first).end;
            // SAFETY: only columns and rows inside the input are read.
            s.for_vectors(
                channels,
                #[inline(always)]
                |channel, count| unsafe {
                    let mut sums = [band.bias(s, channel, count); 4];
                    for r in taps.clone() {
                        let x = band.x.add(
                            rows.source(band.row, r) * columns.input * band.x_stride + channel,
                        );
                        for k in across.clone() {
                            let weights = s.load(
                                band.filter
                                    .add((r * columns.kernel + k) * channels + channel),
                                count,
                            );
                            for n in 0..4 {
                                let source = columns.source(first + n, k);
                                if source < columns.input {
                                    sums[n] = s
                                        .load(x.add(source * band.x_stride), count)
                                        .mul_add(weights, sums[n]);
                                }
                            }
                        }
                    }
                    for n in 0..4 {
                        if n < pixels {
                            s.store(
                                band.y.add((first + n) * band.y_stride + channel),
                                sums[n].clamp(s.float(min), s.float(max)),
                                count,
                            );
                        }
                    }
                },
            );
        }
    }
}

impl Band {
    #[inline(always)]
    unsafe fn bias<S: Simd>(&self, s: S, channel: usize, count: usize) -> S::F {
        match self.bias {
            // SAFETY: there is a bias for each channel.
            Some(bias) => unsafe { s.load(bias.add(channel), count) },
            None => s.float(0.0),
        }
    }
}

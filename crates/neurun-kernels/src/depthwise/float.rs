//! In f32. The usual windows slide along a row with their weights in registers, and load each input once.

use crate::isa::vectorised_kernel;
use crate::kernel::share;
use crate::simd::{Floats, MAX_LANES, Simd};
use crate::{Args, Function, Window};

/// `(x, filter, [bias]) -> y`, where `y = then(clamp(sum + bias))`. The filter is `[rows, columns, channels]`.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct FloatDepthwise {
    pub window: Window,
    pub tasks: usize,
    pub min: f32,
    pub max: f32,
    pub then: Option<Function>,
}

vectorised_kernel!(FloatDepthwise);

/// One output row, and the image that it reads.
#[derive(Clone, Copy)]
struct Line {
    row: usize,
    x: *const f32,
    filter: *const f32,
    bias: Option<*const f32>,
    y: *mut f32,
}

impl FloatDepthwise {
    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<'_>, task: usize) {
        let Window { images, rows, columns, channels } = self.window;
        for line in share(images * rows.output, 1, self.tasks, task) {
            // SAFETY: the buffers have the sizes that the window implies.
            unsafe {
                let x = args.input::<f32>(0).add(line / rows.output * rows.input * columns.input * channels);
                let y = args.output::<f32>(0).add(line * columns.output * channels);
                let line =
                    Line { row: line % rows.output, x, filter: args.input(1), bias: args.optional(2), y };
                match (rows.kernel, columns.kernel, columns.stride, columns.dilation) {
                    (3, 3, 1, 1) => self.slide::<S, 3, 1, 3>(s, line),
                    (3, 3, 2, 1) => self.slide::<S, 3, 2, 2>(s, line),
                    (5, 5, 1, 1) => self.slide::<S, 5, 1, 5>(s, line),
                    (5, 5, 2, 1) => self.slide::<S, 5, 2, 3>(s, line),
                    _ => self.any(s, line),
                }
                if let Some(function) = self.then {
                    function.map(s, y, y, [1, columns.output * channels, 0]);
                }
            }
        }
    }

    /// A `K` by `K` window, of whose positions `OPEN` overlap at one column.
    #[inline(always)]
    unsafe fn slide<S: Simd, const K: usize, const STRIDE: usize, const OPEN: usize>(
        &self,
        s: S,
        line: Line,
    ) {
        static ZEROS: [f32; MAX_LANES] = [0.0; MAX_LANES];
        let pitch = self.window.columns.input * self.window.channels;
        let Self { window: Window { rows, columns, channels, .. }, min, max, .. } = *self;
        s.enable(
            #[inline(always)]
            move || {
                // SAFETY: only columns and rows inside the input are read.
                s.for_vectors(
                    channels,
                    #[inline(always)]
                    |channel, count| unsafe {
                        // A row of the padding is one vector of zeros, over and over.
                        let (mut weights, mut from, mut steps) =
                            ([[s.float(0.0); K]; K], [ZEROS.as_ptr(); K], [0; K]);
                        for r in 0..K {
                            for k in 0..K {
                                weights[r][k] =
                                    s.load(line.filter.add((r * K + k) * channels + channel), count);
                            }
                            let source = rows.source(line.row, r);
                            if source < rows.input {
                                (from[r], steps[r]) =
                                    (line.x.add(source * columns.input * channels + channel), channels);
                            }
                        }
                        // `sums[n]` is for the window that began `n` positions ago.
                        let (bias, mut column) = (line.bias(s, channel, count), columns.source(0, 0));
                        let (mut sums, mut into) = ([bias; OPEN], line.y.add(channel));
                        for position in 0..columns.output + OPEN - 1 {
                            for phase in 0..STRIDE {
                                if column < columns.input {
                                    // The row that the next line adds is fetched meanwhile.
                                    for n in 0..STRIDE {
                                        s.prefetch(from[K - 1].wrapping_add((n + 1) * pitch).cast());
                                    }
                                    for r in 0..K {
                                        let input = s.load(from[r], count);
                                        from[r] = from[r].wrapping_add(steps[r]);
                                        for n in 0..OPEN {
                                            if n * STRIDE + phase < K {
                                                sums[n] =
                                                    input.mul_add(weights[r][n * STRIDE + phase], sums[n]);
                                            }
                                        }
                                    }
                                }
                                column = column.wrapping_add(1);
                            }
                            if position >= OPEN - 1 {
                                s.store(into, sums[OPEN - 1].clamp(s.float(min), s.float(max)), count);
                                s.prefetch(into.wrapping_add(columns.output * channels).cast());
                                into = into.wrapping_add(channels);
                            }
                            // A loop here would become a move in memory, and take the sums out of their registers.
                            sums = core::array::from_fn(
                                #[inline(always)]
                                |n| if n == 0 { bias } else { sums[n - 1] },
                            );
                        }
                    },
                )
            },
        );
    }

    /// Any window, for four neighbouring pixels at a time.
    #[inline(always)]
    unsafe fn any<S: Simd>(&self, s: S, line: Line) {
        let Self { window: Window { rows, columns, channels, .. }, min, max, .. } = *self;
        let taps = rows.taps(line.row);
        for first in (0..columns.output).step_by(4) {
            let pixels = (columns.output - first).min(4);
            let across = columns.taps(first + pixels - 1).start..columns.taps(first).end;
            // SAFETY: only columns and rows inside the input are read.
            s.for_vectors(
                channels,
                #[inline(always)]
                |channel, count| unsafe {
                    let mut sums = [line.bias(s, channel, count); 4];
                    for r in taps.clone() {
                        let x = line.x.add(rows.source(line.row, r) * columns.input * channels + channel);
                        for k in across.clone() {
                            let weights =
                                s.load(line.filter.add((r * columns.kernel + k) * channels + channel), count);
                            for n in 0..4 {
                                let source = columns.source(first + n, k);
                                if source < columns.input {
                                    sums[n] =
                                        s.load(x.add(source * channels), count).mul_add(weights, sums[n]);
                                }
                            }
                        }
                    }
                    for n in 0..4 {
                        if n < pixels {
                            s.store(
                                line.y.add((first + n) * channels + channel),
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

impl Line {
    #[inline(always)]
    unsafe fn bias<S: Simd>(&self, s: S, channel: usize, count: usize) -> S::F {
        match self.bias {
            // SAFETY: there is a bias for each channel.
            Some(bias) => unsafe { s.load(bias.add(channel), count) },
            None => s.float(0.0),
        }
    }
}

//! Depthwise convolution.
//!
//! Several neighbouring outputs are summed at once, so that each input is loaded once for all that read it. The
//! 8-bit kernel runs the same loop on floats, which hold its sums exactly and multiply faster than 32-bit lanes.

use core::hint::black_box;

use crate::isa::vectorised_kernel;
use crate::kernel::share;
use crate::requantize::Column;
use crate::simd::{Floats, Ints, Simd};
use crate::{Args, ByteInput, Requantize, Window};

/// The most taps whose 8-bit products sum exactly in an `f32`.
pub const MAX_DEPTHWISE_TAPS: usize = (1 << 24) / (255 * 255);

/// `(x, filter, [bias]) -> y`. The filter is `[rows, columns, channels]`.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct FloatDepthwise {
    pub window: Window,
    pub tasks: usize,
    pub min: f32,
    pub max: f32,
}

vectorised_kernel!(FloatDepthwise);

impl FloatDepthwise {
    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<'_>, task: usize) {
        let Window { images, rows, columns, channels } = self.window;
        let pitch = columns.input * channels;
        for line in share(images * rows.output, 1, self.tasks, task) {
            let (image, row) = (line / rows.output, line % rows.output);
            let y = args.output::<f32>(0).wrapping_add(line * columns.output * channels);
            let ending = FloatEnding { bias: args.optional(2), y, channels, bounds: [self.min, self.max] };
            let x = args.input::<f32>(0).wrapping_add(image * rows.input * pitch);
            let line = Line { window: &self.window, row, x, row_mask: usize::MAX, filter: args.input(1) };
            // SAFETY: the buffers have the sizes that the window implies.
            unsafe { line.run(s, &ending) };
        }
    }
}

/// `(x, filter, bias, scales, [zero points]) -> y`, with at most [`MAX_DEPTHWISE_TAPS`].
///
/// The filter is `[rows, columns, channels]` of `f32`, less its zero points. The rest is as for
/// [`IntegerConv`](crate::IntegerConv).
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct IntegerDepthwise {
    pub window: Window,
    pub tasks: usize,
    pub input: ByteInput,
    pub requantize: Requantize,
}

vectorised_kernel!(
    IntegerDepthwise,
    fn scratch_bytes(&self) -> usize {
        (self.ring_rows() * self.window.columns.input * self.window.channels).saturating_mul(size_of::<f32>())
    }
);

impl IntegerDepthwise {
    /// Input rows are converted once each, into a ring that holds all that one output row reads.
    #[inline(always)]
    fn ring_rows(&self) -> usize {
        self.window.rows.span(1).min(self.window.rows.input).next_power_of_two()
    }

    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<'_>, task: usize) {
        let Window { images, rows, columns, channels } = self.window;
        let (pitch, ring, row_mask) = (columns.input * channels, args.scratch::<f32>(), self.ring_rows() - 1);
        let mut converted = 0;
        for line in share(images * rows.output, 1, self.tasks, task) {
            let (image, row) = (line / rows.output, line % rows.output);
            let start = (row * rows.stride).saturating_sub(rows.before);
            let end = (row * rows.stride + rows.span(1)).saturating_sub(rows.before).min(rows.input);
            let ending = IntegerEnding {
                bias: args.optional(2),
                scales: args.input(3),
                y: args.output(0),
                start: line * columns.output * channels,
                channels,
                requantize: self.requantize,
            };
            // SAFETY: the buffers have the sizes that the window implies, and the ring those of `scratch_bytes`.
            unsafe {
                let input = self.input.for_image(args.bytes(4), image);
                for source in if row == 0 { start } else { start.max(converted) }..end {
                    let from = args.input::<u8>(0).add((image * rows.input + source) * pitch);
                    let into = ring.add((source & row_mask) * pitch);
                    s.for_vectors(
                        pitch,
                        #[inline(always)]
                        |at, count| {
                            s.store(into.add(at), input.load(s, from.add(at), count).to_floats(), count);
                        },
                    );
                }
                converted = end;
                Line { window: &self.window, row, x: ring, row_mask, filter: args.input(1) }.run(s, &ending);
            }
        }
    }
}

/// What becomes of the sums of one output row.
trait Ending: Copy {
    unsafe fn start<S: Simd>(&self, s: S, channel: usize, count: usize) -> S::F;
    unsafe fn finish<S: Simd, const T: usize>(
        &self,
        s: S,
        sums: [S::F; T],
        block: Block,
        channel: usize,
        count: usize,
    );
}

#[derive(Clone, Copy)]
struct FloatEnding {
    bias: Option<*const f32>,
    y: *mut f32,
    channels: usize,
    bounds: [f32; 2],
}

impl Ending for FloatEnding {
    #[inline(always)]
    unsafe fn start<S: Simd>(&self, s: S, channel: usize, count: usize) -> S::F {
        match self.bias {
            // SAFETY: there is a bias for each channel.
            Some(bias) => unsafe { s.load(bias.add(channel), count) },
            None => s.float(0.0),
        }
    }

    #[inline(always)]
    unsafe fn finish<S: Simd, const T: usize>(
        &self,
        s: S,
        sums: [S::F; T],
        block: Block,
        channel: usize,
        count: usize,
    ) {
        for t in 0..T {
            if t < block.pixels {
                let value = sums[t].clamp(s.float(self.bounds[0]), s.float(self.bounds[1]));
                // SAFETY: the block's pixels lie in the row.
                unsafe { s.store(self.y.add((block.column + t) * self.channels + channel), value, count) };
            }
        }
    }
}

#[derive(Clone, Copy)]
struct IntegerEnding {
    bias: Option<*const i32>,
    scales: *const u8,
    y: *mut u8,
    start: usize,
    channels: usize,
    requantize: Requantize,
}

impl Ending for IntegerEnding {
    #[inline(always)]
    unsafe fn start<S: Simd>(&self, s: S, _: usize, _: usize) -> S::F {
        s.float(0.0)
    }

    #[inline(always)]
    unsafe fn finish<S: Simd, const T: usize>(
        &self,
        s: S,
        sums: [S::F; T],
        block: Block,
        channel: usize,
        count: usize,
    ) {
        // SAFETY: there is a bias and a scale for each channel, and the block's pixels lie in the row.
        unsafe {
            let mut whole = match self.bias {
                Some(bias) => [s.load_ints(bias.add(channel), count); T],
                None => [s.int(0); T],
            };
            for t in 0..T {
                whole[t] = whole[t] + sums[t].truncate();
            }
            let (whole, start) = (black_box(whole), self.start + block.column * self.channels);
            let Block { pixels, .. } = block;
            let column = Column {
                sums: whole.as_ptr(),
                sum_stride: 1,
                pixels,
                y: self.y,
                start,
                channel,
                channels: self.channels,
                count,
            };
            self.requantize.finish(s, self.scales, column);
        }
    }
}

/// Neighbouring pixels of an output row.
#[derive(Clone, Copy)]
struct Block {
    column: usize,
    pixels: usize,
}

/// One output row, and the floats that it reads: input row `n` is row `n & row_mask` of `x`.
#[derive(Clone, Copy)]
struct Line<'a> {
    window: &'a Window,
    row: usize,
    x: *const f32,
    row_mask: usize,
    filter: *const f32,
}

impl Line<'_> {
    #[inline(always)]
    unsafe fn run<S: Simd>(&self, s: S, ending: &impl Ending) {
        let columns = self.window.columns;
        // SAFETY: the caller's promise is passed on.
        unsafe {
            match (columns.kernel, columns.stride, columns.dilation) {
                (3, 1, 1) => self.blocks::<S, 3, 1>(s, ending),
                (3, 2, 1) => self.blocks::<S, 3, 2>(s, ending),
                (5, 1, 1) => self.blocks::<S, 5, 1>(s, ending),
                (5, 2, 1) => self.blocks::<S, 5, 2>(s, ending),
                _ => self.blocks::<S, 1, 0>(s, ending),
            }
        }
    }

    /// `K` taps are taken together, at a stride of `STRIDE`. With 1 and 0 any window is taken tap by tap.
    #[inline(always)]
    unsafe fn blocks<S: Simd, const K: usize, const STRIDE: usize>(&self, s: S, ending: &impl Ending) {
        let (width, mut column) = (self.window.columns.output, 0);
        while column < width {
            let block = Block { column, pixels: (width - column).min(8) };
            // SAFETY: the block lies in the row.
            unsafe {
                match block.pixels {
                    ..=4 => s.enable(
                        #[inline(always)]
                        || self.block::<S, K, STRIDE, 4>(s, *ending, block),
                    ),
                    _ => s.enable(
                        #[inline(always)]
                        || self.block::<S, K, STRIDE, 8>(s, *ending, block),
                    ),
                }
            }
            column += block.pixels;
        }
    }

    #[inline(always)]
    unsafe fn block<S: Simd, const K: usize, const STRIDE: usize, const T: usize>(
        self,
        s: S,
        ending: impl Ending,
        block: Block,
    ) {
        let Window { rows, columns, channels, .. } = *self.window;
        let (taps, first) = (rows.taps(self.row), columns.source(block.column, 0));
        let step = if STRIDE == 0 { columns.stride } else { 1 };
        // SAFETY: only columns and rows inside the input are read.
        s.for_vectors(channels, #[inline(always)] |channel, count| unsafe {
            let mut sums = [ending.start(s, channel, count); T];
            for tap_row in taps.clone() {
                let x = self.x.add((rows.source(self.row, tap_row) & self.row_mask) * columns.input * channels + channel);
                for tap in 0..if STRIDE == 0 { columns.kernel } else { 1 } {
                    let mut weights = [s.float(0.0); K];
                    for k in 0..K {
                        weights[k] = s.load(self.filter.add((tap_row * columns.kernel + tap + k) * channels + channel), count);
                    }
                    let first = first.wrapping_add(tap * columns.dilation);
                    let mut from = x.wrapping_add(first.wrapping_mul(channels));
                    // Input `n` of the block is tap `k` of output `t` where `n = t * stride + k`.
                    let stride = const { if STRIDE == 0 { 1 } else { STRIDE } };
                    unrolled!(n in 0..(T - 1) * stride + K, {
                        if first.wrapping_add(n * step) < columns.input {
                            let input = s.load(from, count);
                            for k in 0..K {
                                if n >= k && (n - k).is_multiple_of(stride) && (n - k) / stride < T {
                                    sums[(n - k) / stride] = input.mul_add(weights[k], sums[(n - k) / stride]);
                                }
                            }
                        }
                        from = from.wrapping_add(step * channels);
                    });
                }
            }
            ending.finish(s, sums, block, channel, count);
        });
    }
}

/// A loop of up to 19 rounds, written out: the compiler would keep one with this many branches rolled.
macro_rules! unrolled {
    ($n:ident in 0..$end:expr, $body:block) => {
        unrolled!(@ $n, $end, $body, 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18)
    };
    (@ $n:ident, $end:expr, $body:block, $($round:literal)*) => {
        $(let $n: usize = $round;
        #[allow(unused_assignments)]
        if $n < $end $body)*
    };
}
use unrolled;

//! On 8-bit values, with the dot products of a dense convolution.
//!
//! For each output row, the input rows under it are first interleaved into *planes*, with their padding: each lane
//! of a plane holds one element from as many rows as a dot product sums. One product then covers a column of taps.

use core::ops::Range;

use crate::isa::vectorised_kernel;
use crate::kernel::share;
use crate::requantize::Ending;
use crate::simd::{Ints, Simd};
use crate::{Args, ByteInput, Requantize, Target, Window};

/// `(x, filter, bias, scales, zero points, offsets) -> y`, as for [`IntegerConv`](crate::IntegerConv).
///
/// The channels are in groups: of four vectors while that many are full, then perhaps one of two, then single
/// vectors. For each group the filter has its channels' sums, and then their weights for each term. The
/// `u32` offsets are in lanes: first that of each term from a pixel's first, then that of each pixel of a band, and
/// of three spare pixels.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct IntegerDepthwise {
    pub window: Window,
    pub target: Target,
    /// The products that make one sum.
    pub terms: usize,
    /// This many neighbouring pixels count as one, with that many times the channels, to fill the vectors.
    pub fold: usize,
    /// The output rows that are staged together.
    pub band_rows: usize,
    pub tasks: usize,
    pub input: ByteInput,
    pub requantize: Requantize,
}

vectorised_kernel!(
    IntegerDepthwise: Dots,
    fn scratch_bytes(&self) -> usize {
        // Staging writes whole groups of four vectors.
        let lanes = self.plane_lanes().saturating_mul(self.planes() * self.band_rows);
        lanes.saturating_add(4 * self.target.lanes()).saturating_mul(size_of::<i32>())
    }
);

impl IntegerDepthwise {
    /// The planes of one output row.
    #[inline(always)]
    pub fn planes(&self) -> usize {
        self.window.rows.kernel.div_ceil(self.target.dot_depth())
    }

    /// The lanes of one plane.
    #[inline(always)]
    pub fn plane_lanes(&self) -> usize {
        self.window.columns.span(self.window.columns.output) * self.window.channels
    }

    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<'_>, task: usize) {
        let (Window { images, rows, columns, channels }, depth) = (self.window, S::TARGET.dot_depth());
        let (lines, ending) = (
            share(images * rows.output, 1, self.tasks, task),
            Ending::new(args, &self.requantize, channels * self.fold),
        );
        let (mut line, width, pitch) = (lines.start, columns.output / self.fold, columns.input * channels);
        while line < lines.end {
            let (image, first) = (line / rows.output, line % rows.output);
            let height = self.band_rows.min(rows.output - first).min(lines.end - line);
            // SAFETY: the buffers have the sizes that the window implies, and the scratch that of `scratch_bytes`.
            unsafe {
                let (x, mut into) =
                    (args.input::<u8>(0).add(image * rows.input * pitch), args.scratch::<i32>());
                let input = self.input.for_image(args.bytes(4), image);
                for row in first..first + height {
                    for plane in 0..rows.kernel.div_ceil(depth) {
                        let mut sources = [None; 4];
                        for n in 0..depth {
                            let source = rows.source(row, plane * depth + n);
                            if plane * depth + n < rows.kernel && source < rows.input {
                                sources[n] = Some(x.add(source * pitch));
                            }
                        }
                        self.stage(s, input, sources, into);
                        into = into.add(self.plane_lanes());
                    }
                }
                let band = Band {
                    args,
                    ending: &ending,
                    zero: input.for_dot::<S>().1,
                    first: line * width,
                    pixels: height * width,
                };
                let (wide, pairs) = (
                    ending.channels / (4 * S::LANES) * 4 * S::LANES,
                    ending.channels / (2 * S::LANES) * 2 * S::LANES,
                );
                self.sum::<S, 2, 4>(s, band, 0..wide);
                self.sum::<S, 4, 2>(s, band, wide..pairs);
                self.sum::<S, 4, 1>(s, band, pairs..ending.channels);
            }
            line += height;
        }
    }

    /// Writes one plane, and may write a little past it. A row that is missing is padding.
    #[inline(always)]
    unsafe fn stage<S: Simd>(&self, s: S, input: ByteInput, rows: [Option<*const u8>; 4], into: *mut i32) {
        let Window { columns, channels, .. } = self.window;
        let (flip, zero) = input.for_dot::<S>();
        let (padding, flips) = (s.parts(zero & 0xff), s.parts(flip.into()));
        let left = (columns.before * channels).min(self.plane_lanes());
        let inside = (self.plane_lanes() - left).min(columns.input * channels);
        // SAFETY: each row has `inside` bytes, and the scratch has room past its last plane.
        unsafe {
            s.for_vectors(
                left,
                #[inline(always)]
                |at, _| s.store_ints(into.add(at), padding, S::LANES),
            );
            let into = into.add(left);
            if const { S::TARGET.dot_depth() == 4 } {
                s.for_packed(
                    inside,
                    #[inline(always)]
                    |at, count| {
                        let mut bytes = [padding; 4];
                        for n in 0..4 {
                            if let Some(row) = rows[n] {
                                bytes[n] = s.load_packed(row.add(at), count) ^ flips;
                            }
                        }
                        let lanes = s.interleave(bytes);
                        for n in 0..4 {
                            s.store_ints(into.add(at + n * S::LANES), lanes[n], S::LANES);
                        }
                    },
                );
            } else {
                s.for_vectors(
                    inside,
                    #[inline(always)]
                    |at, count| {
                        let mut halves = [(padding ^ flips) & s.int(0xff); 2];
                        for n in 0..2 {
                            if let Some(row) = rows[n] {
                                halves[n] = s.load_bytes(row.add(at), count);
                            }
                        }
                        s.store_ints(into.add(at), (halves[0] | halves[1] << s.int(16)) ^ flips, S::LANES);
                    },
                );
            }
            s.for_vectors(
                self.plane_lanes() - left - inside,
                #[inline(always)]
                |at, _| s.store_ints(into.add(inside + at), padding, S::LANES),
            );
        }
    }

    /// Computes some channels of a band, in tiles of `R` pixels by `V` vectors. Only a single vector may be partial.
    #[inline(always)]
    unsafe fn sum<S: Simd, const R: usize, const V: usize>(
        &self,
        s: S,
        band: Band<'_>,
        channels: Range<usize>,
    ) {
        if channels.is_empty() {
            return;
        }
        let (terms, Band { args, zero, first, pixels, .. }) = (self.terms, band);
        // SAFETY: the offsets stay in the scratch, whose lanes past the last channel do no harm.
        s.enable(
            #[inline(always)]
            move || unsafe {
                let (offsets, ending, bias, mut channel) =
                    (args.input::<u32>(5), *band.ending, args.optional::<i32>(2), channels.start);
                while channel < channels.end {
                    let lanes = if V == 1 { (channels.end - channel).min(S::LANES) } else { S::LANES };
                    let (staged, filter) =
                        (args.scratch::<i32>().add(channel), args.input::<i32>(1).add(channel * (terms + 1)));
                    let (mut start, mut scales) = ([s.int(0); V], [ending.scale(s, channel, lanes); V]);
                    for v in 0..V {
                        start[v] = s.load_ints(filter.add(v * S::LANES), S::LANES) * s.int(-zero);
                        if let Some(bias) = bias {
                            start[v] = start[v] + s.load_ints(bias.add(channel + v * S::LANES), lanes);
                        }
                        scales[v] = ending.scale(s, channel + v * S::LANES, lanes);
                    }
                    let mut pixel = 0;
                    while pixel < pixels {
                        let (mut sums, mut inputs, mut term) = ([start; R], [staged; R], 0);
                        for r in 0..R {
                            inputs[r] = staged.add(*offsets.add(terms + pixel + r) as usize);
                        }
                        loop {
                            let offset = *offsets.add(term) as usize;
                            term += 1;
                            for v in 0..V {
                                let weights = s.load_ints(filter.add((term * V + v) * S::LANES), S::LANES);
                                for r in 0..R {
                                    sums[r][v] = sums[r][v].dot(
                                        s.load_ints(inputs[r].add(offset + v * S::LANES), S::LANES),
                                        weights,
                                    );
                                }
                            }
                            if term >= terms {
                                break;
                            }
                        }
                        ending.finish(
                            s,
                            sums,
                            &scales,
                            [first + pixel, (pixels - pixel).min(R)],
                            [channel, V * lanes],
                        );
                        pixel += R;
                    }
                    channel += V * S::LANES;
                }
            },
        );
    }
}

/// Staged rows: these output pixels, with this zero point.
#[derive(Clone, Copy)]
struct Band<'a> {
    args: &'a Args<'a>,
    ending: &'a Ending,
    zero: i32,
    first: usize,
    pixels: usize,
}

//! On 8-bit values, with the dot products of a dense convolution.
//!
//! For each output row, the input rows under it are first interleaved into *planes*, with their
//! padding: each lane of a plane holds one element from as many rows as a dot product sums. One
//! product then covers a column of taps.

use core::ops::Range;

use crate::isa::vectorised_kernel;
use crate::kernel::share;
use crate::operands::operands;
use crate::requantize::Requantizer;
use crate::simd::{Ints, Simd};
use crate::{Args, ByteInput, Clause, Functions, Number, Requantize, Target, Window};

operands! {
    /// As for [`IntegerConv`](crate::IntegerConv), with a table of offsets. If each channel has a
    /// zero point of its own, `padding` is a padded row of those.
    IntegerDepthwiseOperands { x, filters, bias, scales, zero_points, padding, offsets => y }
}

/// A depthwise convolution of 8-bit values.
///
/// The channels are in groups: of four vectors while that many are full, then perhaps one of two,
/// then single vectors. For each group the filter has its channels' sums, and then their weights
/// for each term. The `u32` offsets are in lanes: first that of each term from a pixel's first,
/// then that of each pixel of a band, and of three spare pixels.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct IntegerDepthwise {
    pub window: Window,
    pub target: Target,
    /// The products that make one sum.
    pub terms: usize,
    /// This many neighbouring pixels count as one, with that many times the channels, to fill the
    /// vectors.
    pub fold: usize,
    /// The output rows that are staged together.
    pub band_rows: usize,
    pub tasks: usize,
    pub input: ByteInput,
    pub requantize: Requantize,
    /// For [`Rescale::ThroughReal`](crate::Rescale::ThroughReal).
    pub functions: Functions,
}

vectorised_kernel!(unsafe IntegerDepthwise(IntegerDepthwiseOperands) with Dots {
    fn contract(&self) -> IntegerDepthwiseOperands<Clause, Clause> {
        let Self { window, fold, terms, .. } = *self;
        let channels = fold * window.channels;
        let band_pixels = self.band_rows * (window.columns.output / fold);
        IntegerDepthwiseOperands {
            x: Clause::bytes(window.input_count()),
            filters: Clause::ints(channels.next_multiple_of(self.target.lanes()) * (terms + 1)),
            bias: Clause::ints(channels).optional(),
            scales: self.requantize.scales(channels),
            zero_points: Clause::bytes(1).or_more().optional(),
            padding: Clause::bytes(self.plane_lanes()).optional(),
            offsets: Clause::of(Number::U32, terms + band_pixels + Self::SPARE_PIXELS).trusted(),
            y: self.requantize.result(window.output_pixels() * window.channels),
        }
    }

    fn scratch_bytes(&self) -> usize {
        // Staging writes whole groups of four vectors.
        let lanes = self.plane_lanes().saturating_mul(self.planes() * self.band_rows);
        lanes.saturating_add(4 * self.target.lanes()).saturating_mul(size_of::<i32>())
    }
});

impl IntegerDepthwise {
    /// The pixels by which a tile may overhang a band.
    pub const SPARE_PIXELS: usize = 3;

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
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<IntegerDepthwiseOperands>, task: usize) {
        let Window {
            images,
            rows,
            columns,
            channels,
        } = self.window;
        let depth = S::TARGET.dot_depth();
        let lines = share(images * rows.output, 1, self.tasks, task);
        let requantizer = Requantizer::new(
            self.requantize,
            args.scales,
            args.y,
            [
                self.window.output_pixels() / self.fold,
                channels * self.fold,
            ],
        )
        .with_functions(&self.functions);
        let mut line = lines.start;
        let width = columns.output / self.fold;
        let pitch = columns.input * channels;
        while line < lines.end {
            let image = line / rows.output;
            let first = line % rows.output;
            let height = self
                .band_rows
                .min(rows.output - first)
                .min(lines.end - line);
            // SAFETY: the buffers have the sizes that the window implies, and the scratch that of
            // `scratch_bytes`.
            unsafe {
                let x = args.x.start::<u8>().add(image * rows.input * pitch);
                let mut into = args.scratch::<i32>();
                let input = self.input.for_image(args.zero_points.bytes(), image);
                for row in first..first + height {
                    for plane in 0..rows.kernel.div_ceil(depth) {
                        let padding = args.padding.optional::<u8>();
                        let mut sources = [padding; 4];
                        for n in 0..depth {
                            let source = rows.source(row, plane * depth + n);
                            if plane * depth + n < rows.kernel && source < rows.input {
                                sources[n] = Some(x.add(source * pitch));
                            }
                        }
                        self.stage(s, input, sources, into);
                        if let Some(padding) = padding {
                            self.pad_by_channel(s, input, padding, into);
                        }
                        into = into.add(self.plane_lanes());
                    }
                }
                let band = Band {
                    args,
                    requantizer: &requantizer,
                    zero: input.for_dot::<S>().1,
                    first: line * width,
                    pixels: height * width,
                };
                let wide = requantizer.channels / (4 * S::LANES) * 4 * S::LANES;
                let pairs = requantizer.channels / (2 * S::LANES) * 2 * S::LANES;
                self.sum::<S, 2, 4>(s, band, 0..wide);
                self.sum::<S, 4, 2>(s, band, wide..pairs);
                self.sum::<S, 4, 1>(s, band, pairs..requantizer.channels);
            }
            line += height;
        }
    }

    /// Writes one plane, and may write a little past it. A row that is missing is padding.
    #[inline(always)]
    unsafe fn stage<S: Simd>(
        &self,
        s: S,
        input: ByteInput,
        rows: [Option<*const u8>; 4],
        into: *mut i32,
    ) {
        let Window {
            columns, channels, ..
        } = self.window;
        let (flip, zero) = input.for_dot::<S>();
        let padding = s.parts(zero & 0xff);
        let flips = s.parts(flip.into());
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
                        s.store_ints(
                            into.add(at),
                            (halves[0] | halves[1] << s.int(16)) ^ flips,
                            S::LANES,
                        );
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

    /// Overwrites both ends of a plane from a row of zero points.
    #[inline(always)]
    unsafe fn pad_by_channel<S: Simd>(
        &self,
        s: S,
        input: ByteInput,
        padding: *const u8,
        into: *mut i32,
    ) {
        let Window {
            columns, channels, ..
        } = self.window;
        let flip = s.int(input.for_dot::<S>().0.into());
        let len = self.plane_lanes();
        let left = (columns.before * channels).min(len);
        let right = (left + columns.input * channels).min(len);
        for end in [0..left, right..len] {
            s.for_vectors(
                end.len(),
                #[inline(always)]
                // SAFETY: the row is as long as the plane.
                |at, count| unsafe {
                    let zero_points = s.load_bytes(padding.add(end.start + at), count) ^ flip;
                    s.store_ints(into.add(end.start + at), zero_points * s.parts(1), count);
                },
            );
        }
    }

    /// Computes some channels of a band, in tiles of `MR` pixels by `NV` vectors. Only a single
    /// vector may be partial.
    #[inline(always)]
    unsafe fn sum<S: Simd, const MR: usize, const NV: usize>(
        &self,
        s: S,
        band: Band<'_>,
        channels: Range<usize>,
    ) {
        if channels.is_empty() {
            return;
        }
        let terms = self.terms;
        let Band {
            args,
            zero,
            first,
            pixels,
            ..
        } = band;
        // SAFETY: the offsets stay in the scratch, whose lanes past the last channel do no harm.
        s.enable(
            #[inline(always)]
            move || unsafe {
                let offsets = args.offsets.start::<u32>();
                let requantizer = *band.requantizer;
                let bias = args.bias.optional::<i32>();
                let mut channel = channels.start;
                while channel < channels.end {
                    let lanes = if NV == 1 {
                        (channels.end - channel).min(S::LANES)
                    } else {
                        S::LANES
                    };
                    let staged = args.scratch::<i32>().add(channel);
                    let filter = args.filters.start::<i32>().add(channel * (terms + 1));
                    let mut start = [s.int(0); NV];
                    let mut scales = [requantizer.scale(s, channel, lanes); NV];
                    for v in 0..NV {
                        start[v] = s.load_ints(filter.add(v * S::LANES), S::LANES) * s.int(-zero);
                        if let Some(bias) = bias {
                            start[v] =
                                start[v] + s.load_ints(bias.add(channel + v * S::LANES), lanes);
                        }
                        scales[v] = requantizer.scale(s, channel + v * S::LANES, lanes);
                    }
                    let mut pixel = 0;
                    while pixel < pixels {
                        let mut sums = [start; MR];
                        let mut inputs = [staged; MR];
                        let mut term = 0;
                        for r in 0..MR {
                            inputs[r] = staged.add(*offsets.add(terms + pixel + r) as usize);
                        }
                        loop {
                            let offset = *offsets.add(term) as usize;
                            term += 1;
                            for v in 0..NV {
                                let weights =
                                    s.load_ints(filter.add((term * NV + v) * S::LANES), S::LANES);
                                for r in 0..MR {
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
                        requantizer.finish(
                            s,
                            sums,
                            &scales,
                            [first + pixel, (pixels - pixel).min(MR)],
                            [channel, NV * lanes],
                        );
                        pixel += MR;
                    }
                    channel += NV * S::LANES;
                }
            },
        );
    }
}

/// Staged rows: these output pixels, with this zero point.
#[derive(Clone, Copy)]
struct Band<'a> {
    args: &'a Args<IntegerDepthwiseOperands>,
    requantizer: &'a Requantizer,
    zero: i32,
    first: usize,
    pixels: usize,
}

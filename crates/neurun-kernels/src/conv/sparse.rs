//! Convolution in f32 that skips the zeros of its input, of which a ReLU leaves 50 to 90%.
//!
//! A task lists the inputs of its band that are not zero, by pixel and by *chunk* of channels. One
//! pixel at a time then meets two panels of filters, whose weights for one tap and one chunk stay in
//! the nearest cache while the pixels go by. The remaining terms are summed in the order of
//! [`FloatConv`], so the results are the same, and a band with too few zeros is left to that.

use core::ops::Range;

use super::float::FloatMicrokernel;
use super::{ConvOperands, FloatConv, Task};
use crate::isa::vectorised_kernel;
use crate::simd::{Floats, MAX_LANES, Simd};
use crate::{Args, Clause, Target, Window};

/// The channels of a chunk.
const CHUNK: usize = 64;

/// With a greater share of inputs that are not zero, the dense kernel is as quick.
const MAX_DENSITY: f32 = 0.52;

/// One pixel in this many is looked at to judge a band.
const SAMPLED: usize = 7;

/// As [`FloatConv`], for one group of finite weights in panels of three or four vectors.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct SparseConv {
    pub dense: FloatConv,
    pub tasks: usize,
}

vectorised_kernel!(unsafe SparseConv(ConvOperands) {
    fn contract(&self) -> ConvOperands<Clause, Clause> {
        self.dense.contract()
    }

    fn scratch_bytes(&self) -> usize {
        let words = self.sum_count() + 2 * self.capacity() + self.band_pixels() * self.chunks() + 1;
        self.dense.scratch_bytes().max(words * size_of::<f32>())
    }
});

/// The inputs of a band that are not zero.
#[derive(Clone, Copy)]
struct Lists {
    /// For each chunk and each pixel, where its entries start. The last is their number.
    starts: *mut u32,
    values: *mut f32,
    /// Of each value's weights from the first of its chunk, in bytes.
    offsets: *mut i32,
    /// The input rows of the band.
    first_row: usize,
    pixels: usize,
}

impl SparseConv {
    /// Whether an instruction set has the kernel. It needs one that packs lanes together.
    pub const fn is_for(target: Target) -> bool {
        matches!(target, Target::Avx512)
    }

    #[inline(always)]
    fn chunks(&self) -> usize {
        self.dense.shape.window.channels.div_ceil(CHUNK)
    }

    /// The most input pixels of a band.
    #[inline(always)]
    fn band_pixels(&self) -> usize {
        let Window { rows, columns, .. } = self.dense.shape.window;
        rows.span(self.dense.shape.band_rows).min(rows.input) * columns.input
    }

    /// The room for entries. Sampling may have missed some dense pixels.
    #[inline(always)]
    fn capacity(&self) -> usize {
        let inputs = self.band_pixels() * self.dense.shape.window.channels;
        (inputs / 4 * 3 + CHUNK + MAX_LANES).next_multiple_of(MAX_LANES)
    }

    /// The sums of a band for two panels.
    #[inline(always)]
    fn sum_count(&self) -> usize {
        let shape = self.dense.shape;
        shape.band_rows * shape.window.columns.output * 2 * shape.filters.panel_filters()
    }

    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<ConvOperands>, task: usize) {
        if const { !Self::is_for(S::TARGET) } {
            unreachable!("the instruction set lacks it");
        }
        let filters = self.dense.shape.filters;
        let mut task = self.dense.shape.task(task);
        let full_panels = task
            .panels
            .end
            .min(filters.filters / filters.panel_filters());
        // SAFETY: the caller's promise is passed on.
        unsafe {
            if task.panels.start + 2 <= full_panels
                && let Some(lists) = self.list(s, args, &task)
            {
                while task.panels.start + 2 <= full_panels {
                    match filters.panel_vectors {
                        3 => self.pair::<S, 3>(s, args, &task, lists),
                        _ => self.pair::<S, 4>(s, args, &task, lists),
                    }
                    task.panels.start += 2;
                }
            }
            if !task.panels.is_empty() {
                self.dense.part(s, args, task);
            }
        }
    }

    /// Lists the band, unless it has too few zeros.
    #[inline(always)]
    unsafe fn list<S: Simd>(&self, s: S, args: &Args<ConvOperands>, task: &Task) -> Option<Lists> {
        let window @ Window {
            rows,
            columns,
            channels,
            ..
        } = self.dense.shape.window;
        let top = task.rows.start * rows.stride;
        let [first_row, end] = [top, top + rows.span(task.rows.len())]
            .map(|row| row.saturating_sub(rows.before).min(rows.input));
        let pixels = (end - first_row) * columns.input;
        let stride = args.x.stride::<f32>(window.input_pixels(), channels);
        let step_bytes = self.dense.shape.filters.panel_filters() * size_of::<f32>();
        let capacity = self.capacity();
        // SAFETY: the rows lie in the input, and a chunk is listed only while there is room for all of it.
        unsafe {
            let x = args
                .x
                .start::<f32>()
                .add((task.image * rows.input + first_row) * columns.input * stride);
            let mut nonzero = s.float(0.0);
            for pixel in (0..pixels).step_by(SAMPLED) {
                s.for_vectors(
                    channels,
                    #[inline(always)]
                    |at, count| {
                        let zero = s.float(0.0);
                        nonzero = nonzero
                            + s.load(x.add(pixel * stride + at), count).if_equal(
                                zero,
                                zero,
                                s.float(1.0),
                            );
                    },
                );
            }
            if s.sum_lanes(nonzero) > MAX_DENSITY * (pixels.div_ceil(SAMPLED) * channels) as f32 {
                return None;
            }
            let values = args.scratch::<f32>().add(self.sum_count());
            let offsets = values.add(capacity).cast::<i32>();
            let starts = offsets.add(capacity).cast::<u32>();
            let lanes = s.lane_numbers() * s.int(step_bytes as i32);
            let mut len = 0;
            for chunk in 0..self.chunks() {
                for pixel in 0..pixels {
                    if len + CHUNK + MAX_LANES > capacity {
                        return None;
                    }
                    *starts.add(chunk * pixels + pixel) = len as u32;
                    let x = x.add(pixel * stride + chunk * CHUNK);
                    s.for_vectors(
                        (channels - chunk * CHUNK).min(CHUNK),
                        #[inline(always)]
                        |at, count| {
                            let tags = lanes + s.int((at * step_bytes) as i32);
                            len += s.store_nonzero(
                                s.load(x.add(at), count),
                                tags,
                                (values.add(len), offsets.add(len)),
                            );
                        },
                    );
                }
            }
            *starts.add(self.chunks() * pixels) = len as u32;
            Some(Lists {
                starts,
                values,
                offsets,
                first_row,
                pixels,
            })
        }
    }

    /// Computes the task's first two panels, of `NV` vectors each.
    #[inline(always)]
    unsafe fn pair<S: Simd, const NV: usize>(
        &self,
        s: S,
        args: &Args<ConvOperands>,
        task: &Task,
        lists: Lists,
    ) {
        let FloatConv {
            shape, epilogue, ..
        } = self.dense;
        let window @ Window {
            rows,
            columns,
            channels,
            ..
        } = shape.window;
        let width = NV * S::LANES;
        let panel_len = window.taps() * channels * width;
        let filter = task.panels.start * width;
        let pixels = task.rows.len() * columns.output;
        let first_pixel = (task.image * rows.output + task.rows.start) * columns.output;
        let whole = [window.output_pixels(), shape.filters.channels()];
        let output =
            FloatMicrokernel::new(args.bias, args.addend, args.y, &epilogue, whole).at(first_pixel);
        let band = task.rows.clone();
        let chunks = self.chunks();
        // SAFETY: the lists stay inside the chunk's weights, and the scratch has the band's sums.
        s.enable(
            #[inline(always)]
            move || unsafe {
                let sums = args.scratch::<[[S::F; NV]; 2]>();
                let mut bias = [[s.float(0.0); NV]; 2];
                for n in 0..2 * NV {
                    bias[n / NV][n % NV] = output.bias(s, filter + n * S::LANES, S::LANES);
                }
                let packed = args.filters.start::<f32>().add(filter / width * panel_len);
                let lines = (CHUNK * width * size_of::<f32>()).div_ceil(64 * pixels);
                let passes = window.taps() * chunks;
                for pass in 0..passes {
                    let tap = pass / chunks;
                    let chunk = pass % chunks;
                    let weights = packed.add((tap * channels + chunk * CHUNK) * width);
                    let mut ahead = match pass + 1 < passes {
                        true => weights.add((channels - chunk * CHUNK).min(CHUNK) * width),
                        false => packed.wrapping_add(2 * panel_len),
                    };
                    let starts = lists.starts.add(chunk * lists.pixels);
                    let [tap_row, tap_column] = [tap / columns.kernel, tap % columns.kernel];
                    let mut pixel = 0;
                    for row in band.clone() {
                        let source_row = rows.source(row, tap_row);
                        for column in 0..columns.output {
                            for _ in 0..lines {
                                s.prefetch(ahead.cast());
                                s.prefetch(ahead.wrapping_add(panel_len).cast());
                                ahead = ahead.wrapping_byte_add(64);
                            }
                            let mut totals = if pass == 0 { bias } else { *sums.add(pixel) };
                            let source_column = columns.source(column, tap_column);
                            if source_row < rows.input && source_column < columns.input {
                                let start = starts.add((source_row - lists.first_row) * columns.input + source_column);
                                let entries = *start as usize..*start.add(1) as usize;
                                lists.accumulate(s, entries, [weights, weights.add(panel_len)], &mut totals);
                            }
                            if pass + 1 < passes {
                                *sums.add(pixel) = totals;
                            } else {
                                let output = output.at(pixel);
                                unrolled!(v in 0..NV, {
                                    output.store(s, totals[0][v], filter + v * S::LANES, S::LANES);
                                    output.store(s, totals[1][v], filter + width + v * S::LANES, S::LANES);
                                });
                            }
                            pixel += 1;
                        }
                    }
                }
                epilogue.activate(s, &output, pixels, [filter, 2 * width]);
            },
        );
    }
}

impl Lists {
    #[inline(always)]
    unsafe fn accumulate<S: Simd, const NV: usize>(
        &self,
        s: S,
        entries: Range<usize>,
        weights: [*const f32; 2],
        totals: &mut [[S::F; NV]; 2],
    ) {
        for entry in entries {
            // SAFETY: the caller vouches for the entries and their weights.
            unsafe {
                let value = s.float(*self.values.add(entry));
                let offset = *self.offsets.add(entry) as u32 as usize;
                for panel in 0..2 {
                    for v in 0..NV {
                        let weights =
                            s.load(weights[panel].byte_add(offset).add(v * S::LANES), S::LANES);
                        totals[panel][v] = value.mul_add(weights, totals[panel][v]);
                    }
                }
            }
        }
    }
}

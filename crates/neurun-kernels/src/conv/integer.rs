//! Convolution of 8-bit values, with exact 32-bit sums.
//!
//! Activations are staged as unsigned numbers `u` with zero point `z`; filters are `w` with zero point `v`. Then
//! `sum((u - z) * (w - v)) = sum(u * w) - v * sum(u) - z * sum(w - v)`. Packing works out the last sum, and the
//! middle one is needed only where some `v` is not zero.

use core::slice;

use super::tile::{Panel, Product, TILE_ROWS, Tile};
use super::{ConvShape, Packing};
use crate::isa::vectorised_kernel;
use crate::requantize::Column;
use crate::simd::{Ints, Simd};
use crate::{Args, ByteInput, Requantize};

/// `(x, packed filters, bias, scales, [zero points]) -> y`. The int32 bias may be empty.
///
/// The zero points, one byte for all images or for each, take the place of the input's own.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct IntegerConv {
    pub shape: ConvShape,
    /// As [`ConvShape::tasks`] gives it.
    pub tasks: usize,
    pub input: ByteInput,
    pub requantize: Requantize,
}

vectorised_kernel!(
    IntegerConv,
    fn scratch_bytes(&self) -> usize {
        self.shape.staged_elements().saturating_mul(4 / self.shape.filters.target.dot_depth())
    }
);

impl IntegerConv {
    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<'_>, task: usize) {
        // SAFETY: the caller's promise is passed on.
        unsafe {
            if const { S::TARGET.dot_depth() == 4 } {
                self.staged_as::<S, u8, false>(s, args, task);
            } else if self.shape.filters.packing == Packing::Halves {
                self.staged_as::<S, i16, true>(s, args, task);
            } else {
                self.staged_as::<S, i16, false>(s, args, task);
            }
        }
    }

    #[inline(always)]
    unsafe fn staged_as<S: Simd, T: Staged, const HALVES: bool>(&self, s: S, args: &Args<'_>, task: usize) {
        let (task, flip) = (self.shape.task(task), self.input.flip());
        let product = IntegerProduct::<T, HALVES> {
            // SAFETY: no output overlaps an input.
            zero: self.input.for_image(unsafe { args.bytes(4) }, task.image).unsigned_zero().into(),
            offset_filters: self.shape.filters.packing == Packing::OffsetBytes,
            bias: args.optional(2),
            scales: args.input(3),
            y: args.output(0),
            channels: self.shape.filters.groups * self.shape.filters.filters,
            requantize: self.requantize,
        };
        // SAFETY: the buffers have the sizes that the shape implies.
        unsafe {
            let band = self.shape.stage(
                &task,
                (args.input(0), args.scratch()),
                product.zero,
                #[inline(always)]
                |from, into, len| {
                    widen(slice::from_raw_parts(from, len), slice::from_raw_parts_mut(into, len), flip);
                },
            );
            self.shape.multiply(s, &product, &task, band, args.input(1));
        }
    }
}

/// An element of the band: four or two of them fill a lane.
trait Staged: Copy + From<u8> + Into<i32> {}
impl Staged for u8 {}
impl Staged for i16 {}

#[inline(always)]
fn widen<T: Staged>(from: &[u8], into: &mut [T], flip: u8) {
    for (staged, &byte) in into.iter_mut().zip(from) {
        *staged = (byte ^ flip).into();
    }
}

struct IntegerProduct<T, const HALVES: bool> {
    zero: T,
    offset_filters: bool,
    bias: Option<*const i32>,
    scales: *const u8,
    y: *mut u8,
    channels: usize,
    requantize: Requantize,
}

impl<S: Simd, T: Staged, const HALVES: bool> Product<S> for IntegerProduct<T, HALVES> {
    type Input = T;
    type Vector = S::I;
    /// The sum of each pixel's activations, where filters have zero points.
    type Rows = [i32; TILE_ROWS];

    const DEPTH: usize = S::TARGET.dot_depth();
    const STEP_BYTES: usize = S::LANES * if HALVES { 4 } else { S::TARGET.dot_depth() };
    const HEADER_BYTES: usize = 2 * S::LANES * size_of::<i32>();

    #[inline(always)]
    unsafe fn rows(&self, s: S, tile: &Tile<T>) -> [i32; TILE_ROWS] {
        let mut totals = [0i32; TILE_ROWS];
        if HALVES || !self.offset_filters {
            return totals;
        }
        let depth = S::TARGET.dot_depth();
        let (ones, lanes) =
            (s.int(if depth == 4 { 0x0101_0101 } else { 0x0001_0001 }), tile.segment_len / depth);
        for r in 0..tile.pixels {
            let mut sum = s.int(0);
            for row in 0..tile.segments[0] {
                for column in 0..tile.segments[1] {
                    // SAFETY: the band holds every segment of every pixel.
                    unsafe {
                        let segment = tile.inputs[r].add(row * tile.row_step + column * tile.column_step);
                        s.for_vectors(
                            lanes,
                            #[inline(always)]
                            |lane, count| {
                                sum = sum.dot(s.load_ints(segment.cast::<i32>().add(lane), count), ones);
                            },
                        );
                        for n in lanes * depth..tile.segment_len {
                            totals[r] = totals[r].wrapping_add((*segment.add(n)).into());
                        }
                    }
                }
            }
            for lane in &s.spill(sum.as_floats())[..S::LANES] {
                totals[r] = totals[r].wrapping_add(lane.to_bits() as i32);
            }
        }
        totals
    }

    #[inline(always)]
    unsafe fn start(&self, s: S, header: *const u8, filter: usize, count: usize) -> S::I {
        // SAFETY: a header starts with the filters' sums, and there is a bias for each filter.
        unsafe {
            let correction = s.load_ints(header.cast(), S::LANES) * s.int(-self.zero.into());
            match self.bias {
                Some(bias) => correction + s.load_ints(bias.add(filter), count),
                None => correction,
            }
        }
    }

    #[inline(always)]
    unsafe fn weights(s: S, from: *const u8) -> S::I {
        // SAFETY: packed filters are padded to whole vectors and steps.
        unsafe { if HALVES { s.load_ints(from.cast(), S::LANES) } else { s.load_weights(from.cast()) } }
    }

    #[inline(always)]
    unsafe fn broadcast(s: S, from: *const T) -> S::I {
        // SAFETY: the band has room for a last step that overhangs, and the weights there are zero.
        s.int(unsafe { from.cast::<i32>().read_unaligned() })
    }

    #[inline(always)]
    fn step(sum: S::I, input: S::I, weights: S::I) -> S::I {
        sum.dot(input, weights)
    }

    #[inline(always)]
    unsafe fn finish<const R: usize, const V: usize>(
        &self,
        s: S,
        mut sums: [[S::I; V]; R],
        tile: &Tile<T>,
        totals: &[i32; TILE_ROWS],
        panel: Panel,
    ) {
        // SAFETY: a header ends with the filters' zero points, and each column lies in the output.
        unsafe {
            if !HALVES && self.offset_filters {
                for v in 0..V {
                    let zero_points =
                        s.load_ints(panel.packed.cast::<i32>().add((2 * v + 1) * S::LANES), S::LANES);
                    for r in 0..R {
                        sums[r][v] = sums[r][v] - zero_points * s.int(totals[r]);
                    }
                }
            }
            // A copy is indexed, or the sums would have to live in memory throughout.
            let sums = core::hint::black_box(sums);
            let (start, pixels) = (tile.pixel * self.channels, tile.pixels);
            s.for_vectors(
                panel.filters,
                #[inline(always)]
                |lane, count| {
                    let sums = sums.as_ptr().cast::<S::I>().add(lane / S::LANES);
                    let column = Column {
                        sums,
                        sum_stride: V,
                        pixels,
                        y: self.y,
                        start,
                        channel: panel.filter + lane,
                        channels: self.channels,
                        count,
                    };
                    self.requantize.finish(s, self.scales, column);
                },
            );
        }
    }
}

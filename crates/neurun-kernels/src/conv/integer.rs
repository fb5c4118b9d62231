//! Convolution of 8-bit values, with exact 32-bit sums.
//!
//! Activations are staged as the numbers `u` that a dot product takes, with zero point `z`; filters are `w` with zero point `v`. Then
//! `sum((u - z) * (w - v)) = sum(u * w) - v * sum(u) - z * sum(w - v)`. Packing works out the last sum, and the
//! middle one is needed only where some `v` is not zero.

use core::marker::PhantomData;
use core::slice;

use super::tile::{Block, Panel, Product};
use super::{ConvShape, Packing, matrices};
use crate::isa::vectorised_kernel;
use crate::requantize::{Ending, Scale};
use crate::simd::{Ints, Simd};
use crate::{Args, ByteInput, Function, Requantize};

/// `(x, packed filters, bias, scales, [zero points], [shifts], [addend]) -> y`. The int32 bias may be empty.
///
/// The zero points, one byte for all images or for each, take the place of the input's own. The last two inputs
/// and `then` are for [`Rescale::Real`](crate::Rescale::Real).
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct IntegerConv {
    pub shape: ConvShape,
    /// As [`ConvShape::tasks`] gives it.
    pub tasks: usize,
    pub input: ByteInput,
    pub requantize: Requantize,
    pub then: Option<Function>,
}

vectorised_kernel!(
    IntegerConv: Matrices,
    fn scratch_bytes(&self) -> usize {
        let band = self.shape.staged_elements().saturating_mul(4 / self.shape.filters.target.dot_depth());
        band.saturating_add(self.totals_bytes())
    }
);

impl IntegerConv {
    /// The scratch starts with `sum(u)` for each pixel of a block, where that is needed.
    #[inline(always)]
    fn totals_bytes(&self) -> usize {
        let offset = self.shape.filters.packing == Packing::OffsetBytes;
        if offset { (self.shape.block_pixels * size_of::<i32>()).next_multiple_of(64) } else { 0 }
    }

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
    unsafe fn staged_as<S: Simd, T: Copy + From<u8>, const HALVES: bool>(
        &self,
        s: S,
        args: &Args<'_>,
        task: usize,
    ) {
        let (task, filters) = (self.shape.task(task), self.shape.filters);
        // SAFETY: the buffers have the sizes that the shape implies.
        unsafe {
            let (flip, zero) = self.input.for_image(args.bytes(4), task.image).for_dot::<S>();
            let totals = (size_of::<T>() == 1 && filters.packing == Packing::OffsetBytes)
                .then(|| args.scratch::<i32>());
            let ending = Ending::new(args, &self.requantize, filters.groups * filters.filters);
            let into = args.scratch::<T>().byte_add(self.totals_bytes());
            let band = self.shape.stage(
                s,
                &task,
                (args.input(0), into),
                s.parts(zero & 0xff),
                #[inline(always)]
                |from: *const u8, into, len| {
                    if size_of::<T>() == 1 {
                        s.for_packed(
                            len,
                            #[inline(always)]
                            |at, count| {
                                s.store_packed::<1>(
                                    into.add(at).cast(),
                                    s.load_packed(from.add(at), count) ^ s.parts(flip.into()),
                                    0,
                                    count,
                                );
                            },
                        );
                    } else {
                        for (staged, &byte) in slice::from_raw_parts_mut(into, len)
                            .iter_mut()
                            .zip(slice::from_raw_parts(from, len))
                        {
                            *staged = (byte ^ flip).into();
                        }
                    }
                },
            );
            self.shape.for_blocks(
                &task,
                band,
                args.input(1),
                #[inline(always)]
                |block, pixel, panel, is_new| {
                    if let Some(totals) = totals.filter(|_| is_new) {
                        sum_pixels(s, *block, totals);
                    }
                    let product = IntegerProduct::<T, HALVES> {
                        zero,
                        totals,
                        bias: args.optional(2),
                        ending: &ending,
                        pixel,
                        staged: PhantomData,
                    };
                    let next = block.multiply(s, &product, panel);
                    if let Some(function) = self.then {
                        let y = args.output::<f32>(0).add(pixel * ending.channels + panel.filter);
                        function.map(s, y, y, [block.pixels, panel.filters, ending.channels]);
                    }
                    next
                },
            );
        }
    }
}

/// Writes the sum of each pixel's bytes.
#[inline(always)]
unsafe fn sum_pixels<S: Simd, T: Copy>(s: S, mut block: Block<T>, totals: *mut i32) {
    for pixel in 0..block.pixels {
        let (first, mut sums) = (block.advance().cast::<u8>(), s.int(0));
        // SAFETY: the band holds every segment of every pixel, and there is a total for each.
        unsafe {
            for row in 0..block.segments[0] {
                for column in 0..block.segments[1] {
                    let segment = first.add(row * block.segment_steps[0] + column * block.segment_steps[1]);
                    s.for_packed(
                        block.segment_len,
                        #[inline(always)]
                        |at, count| sums = sums.dot(s.load_packed(segment.add(at), count), s.parts(1)),
                    );
                }
            }
            *totals.add(pixel) = sums.total();
        }
    }
}

/// For a band of `T`, of which four or two fill a lane.
#[derive(Clone, Copy)]
struct IntegerProduct<'a, T, const HALVES: bool> {
    zero: i32,
    totals: Option<*mut i32>,
    bias: Option<*const i32>,
    ending: &'a Ending,
    /// The block's first pixel.
    pixel: usize,
    staged: PhantomData<T>,
}

#[derive(Clone, Copy)]
struct Filters<S: Simd> {
    start: S::I,
    scale: Scale<S>,
}

impl<S: Simd, T: Copy, const HALVES: bool> Product<S> for IntegerProduct<'_, T, HALVES> {
    type Input = T;
    type Vector = S::I;
    type Filters = Filters<S>;

    const DEPTH: usize = S::TARGET.tile_depth();
    const STEP_BYTES: usize = S::LANES * if HALVES { 4 } else { S::TARGET.tile_depth() };
    const HEADER_BYTES: usize = 2 * S::LANES * size_of::<i32>();

    #[inline(always)]
    unsafe fn prepare(&self, s: S, header: *const u8, filter: usize, count: usize) -> Filters<S> {
        // SAFETY: a header starts with the filters' sums, and there is a bias and a scale for each filter.
        unsafe {
            let mut start = s.load_ints(header.cast(), S::LANES) * s.int(-self.zero);
            if let Some(bias) = self.bias {
                start = start + s.load_ints(bias.add(filter), count);
            }
            Filters { start, scale: self.ending.scale(s, filter, count) }
        }
    }

    #[inline(always)]
    fn start(filters: &Filters<S>) -> S::I {
        filters.start
    }

    #[inline(always)]
    unsafe fn weights(s: S, from: *const u8) -> S::I {
        // SAFETY: packed filters are padded to whole vectors and steps.
        unsafe { if HALVES { s.load_ints(from.cast(), S::LANES) } else { s.load_weights(from.cast()) } }
    }

    #[inline(always)]
    unsafe fn broadcast(s: S, from: *const T) -> S::I {
        // SAFETY: the band has room for a last step that overhangs, and the weights there are zero.
        unsafe { s.load_shared(from.cast()) }
    }

    #[inline(always)]
    fn step(sum: S::I, input: S::I, weights: S::I) -> S::I {
        sum.dot_shared(input, weights)
    }

    #[inline(always)]
    unsafe fn step_in_pairs<const R: usize, const V: usize>(
        s: S,
        sums: &mut [[S::I; V]; R],
        inputs: &[*const T; R],
        offset: usize,
        packed: *const u8,
    ) {
        // SAFETY: as for `weights` and `broadcast`.
        unsafe { matrices::step(s, sums, inputs, offset, packed) }
    }

    #[inline(always)]
    fn swap_pairs<const R: usize, const V: usize>(s: S, sums: &mut [[S::I; V]; R]) {
        matrices::swap(s, sums);
    }

    #[inline(always)]
    unsafe fn finish<const R: usize, const V: usize>(
        &self,
        s: S,
        mut sums: [[S::I; V]; R],
        filters: &[Filters<S>; V],
        panel: Panel,
        pixel: usize,
        pixels: usize,
    ) {
        // SAFETY: a header ends with the filters' zero points, and the tile lies in the output.
        unsafe {
            if let (Some(totals), 1) = (self.totals, size_of::<T>()) {
                unrolled!(v in 0..V, {
                    let zero_points = s.load_ints(panel.packed.cast::<i32>().add((2 * v + 1) * S::LANES), S::LANES);
                    for r in 0..R {
                        sums[r][v] = sums[r][v] - zero_points * s.int(*totals.add(pixel + r.min(pixels - 1)));
                    }
                });
            }
            let mut scales = [filters[0].scale; V];
            unrolled!(v in 0..V, { scales[v] = filters[v].scale; });
            self.ending.finish(s, sums, &scales, [self.pixel + pixel, pixels], [panel.filter, panel.filters]);
        }
    }
}

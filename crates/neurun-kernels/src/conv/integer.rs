//! Convolution of 8-bit values, with exact 32-bit accumulators.
//!
//! Activations are staged as the numbers `u` that a dot product takes, with zero point `z`; filters
//! are `w` with zero point `v`. Then
//! `sum((u - z) * (w - v)) = sum(u * w) - v * sum(u) - z * sum(w - v)`. Packing works out the last
//! sum, and the middle one is needed only where some `v` is not zero.

use core::marker::PhantomData;
use core::slice;

use super::gemm::{Block, Microkernel, Panel};
use super::{ConvShape, Packing, matrices};
use crate::isa::vectorised_kernel;
use crate::operands::operands;
use crate::requantize::{Requantizer, Scale};
use crate::simd::{Ints, Simd};
use crate::{Args, ByteInput, Clause, Functions, Requantize, Rescale};

operands! {
    /// The filters are packed. The zero points, one byte for all images or for each, take the place
    /// of the input's own. The shifts and the addend are for
    /// [`Rescale::Real`].
    IntegerConvOperands { x, filters, bias, scales, zero_points, shifts, addend => y }
}

/// A convolution or a matrix product of 8-bit values.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct IntegerConv {
    pub shape: ConvShape,
    /// As [`ConvShape::tasks`] gives it.
    pub tasks: usize,
    pub input: ByteInput,
    pub requantize: Requantize,
    /// For [`Rescale::Real`] and [`Rescale::ThroughReal`].
    pub functions: Functions,
}

vectorised_kernel!(unsafe IntegerConv(IntegerConvOperands) with Matrices {
    fn contract(&self) -> IntegerConvOperands<Clause, Clause> {
        let ConvShape { window, filters, .. } = self.shape;
        let x = Clause::bytes(window.input_count()).strided(window.channels);
        let shape = [window.output_pixels(), filters.channels()];
        IntegerConvOperands::contract(x, self.shape.packed_filters(), self.requantize, shape)
    }

    fn scratch_bytes(&self) -> usize {
        let band = self.shape.staged_elements().saturating_mul(4 / self.shape.filters.target.dot_depth());
        band.saturating_add(self.totals_bytes())
    }
});

impl IntegerConvOperands {
    /// The contract with these clauses for the two factors, and an output of this shape.
    pub(super) fn contract(
        x: Clause,
        filters: Clause,
        requantize: Requantize,
        [pixels, channels]: [usize; 2],
    ) -> IntegerConvOperands<Clause, Clause> {
        IntegerConvOperands {
            x,
            filters,
            bias: Clause::ints(channels).optional(),
            scales: requantize.scales(channels),
            zero_points: Clause::bytes(1).or_more().optional(),
            shifts: Clause::floats(channels).optional(),
            addend: Clause::floats(pixels * channels).optional().overwritable(),
            y: requantize.result(pixels * channels).strided(channels),
        }
    }

    #[inline(always)]
    pub(super) fn requantizer(&self, requantize: Requantize, shape: [usize; 2]) -> Requantizer {
        Requantizer::new(requantize, self.scales, self.y, shape)
            .with_real_terms(self.shifts, self.addend)
    }
}

impl IntegerConv {
    /// The scratch starts with `sum(u)` for each pixel of a block, where that is needed.
    #[inline(always)]
    fn totals_bytes(&self) -> usize {
        let offset = self.shape.filters.packing == Packing::OffsetBytes;
        if offset {
            (self.shape.block_pixels * size_of::<i32>()).next_multiple_of(64)
        } else {
            0
        }
    }

    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<IntegerConvOperands>, task: usize) {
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
        args: &Args<IntegerConvOperands>,
        task: usize,
    ) {
        let task = self.shape.task(task);
        let filters = self.shape.filters;
        // SAFETY: the buffers have the sizes that the shape implies.
        unsafe {
            let (flip, zero) = self
                .input
                .for_image(args.zero_points.bytes(), task.image)
                .for_dot::<S>();
            let totals = (size_of::<T>() == 1 && filters.packing == Packing::OffsetBytes)
                .then(|| args.scratch::<i32>());
            let window = self.shape.window;
            let requantizer = args
                .requantizer(
                    self.requantize,
                    [window.output_pixels(), filters.channels()],
                )
                .with_functions(&self.functions);
            let into = args.scratch::<T>().byte_add(self.totals_bytes());
            let band = self.shape.stage(
                s,
                &task,
                (
                    args.x.start(),
                    args.x.stride::<u8>(window.input_pixels(), window.channels),
                ),
                into,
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
                args.filters.start(),
                #[inline(always)]
                |block, pixel, panel, is_new| {
                    if let Some(totals) = totals.filter(|_| is_new) {
                        sum_pixels(s, *block, totals);
                    }
                    let microkernel = IntegerMicrokernel::<T, HALVES> {
                        zero,
                        totals,
                        bias: args.bias.optional(),
                        requantizer: &requantizer,
                        pixel,
                        staged: PhantomData,
                    };
                    let next = block.multiply(s, &microkernel, panel);
                    if let Rescale::Real { .. } = self.requantize.rescale {
                        let y = args
                            .y
                            .start::<f32>()
                            .add(pixel * requantizer.stride + panel.filter);
                        self.functions.apply(
                            s,
                            y,
                            [block.pixels, panel.filters, requantizer.stride],
                        );
                    }
                    next
                },
            );
        }
    }
}

/// Writes the sum of each pixel's bytes. Segments are often short, so several pixels share each
/// loop.
#[inline(always)]
unsafe fn sum_pixels<S: Simd, T: Copy>(s: S, mut block: Block<T>, totals: *mut i32) {
    const TOGETHER: usize = 4;
    for first in (0..block.pixels).step_by(TOGETHER) {
        let pixels = TOGETHER.min(block.pixels - first);
        let mut inputs = [block.advance().cast::<u8>(); TOGETHER];
        unrolled!(r in 0..TOGETHER, {
            if r > 0 && r < pixels {
                inputs[r] = block.advance().cast();
            }
        });
        let mut accumulators = [s.int(0); TOGETHER];
        // SAFETY: the band holds every segment of every pixel, and there is a total for each.
        unsafe {
            for row in 0..block.segments[0] {
                for column in 0..block.segments[1] {
                    let segment = row * block.segment_steps[0] + column * block.segment_steps[1];
                    s.for_packed(
                        block.segment_len,
                        #[inline(always)]
                        |at, count| {
                            unrolled!(r in 0..TOGETHER, {
                                let bytes = s.load_packed(inputs[r].add(segment + at), count);
                                accumulators[r] = accumulators[r].dot(bytes, s.parts(1));
                            });
                        },
                    );
                }
            }
            unrolled!(r in 0..TOGETHER, {
                if r < pixels {
                    *totals.add(first + r) = accumulators[r].total();
                }
            });
        }
    }
}

/// For a band of `T`, of which four or two fill a lane.
#[derive(Clone, Copy)]
struct IntegerMicrokernel<'a, T, const HALVES: bool> {
    zero: i32,
    totals: Option<*mut i32>,
    bias: Option<*const i32>,
    requantizer: &'a Requantizer,
    /// The block's first pixel.
    pixel: usize,
    staged: PhantomData<T>,
}

#[derive(Clone, Copy)]
struct Filters<S: Simd> {
    start: S::I,
    scale: Scale<S>,
}

impl<S: Simd, T: Copy, const HALVES: bool> Microkernel<S> for IntegerMicrokernel<'_, T, HALVES> {
    type Input = T;
    type Vector = S::I;
    type Filters = Filters<S>;

    const DEPTH: usize = S::TARGET.tile_depth();
    const STEP_BYTES: usize = S::LANES * if HALVES { 4 } else { S::TARGET.tile_depth() };
    const HEADER_BYTES: usize = 2 * S::LANES * size_of::<i32>();

    #[inline(always)]
    unsafe fn prepare(&self, s: S, header: *const u8, filter: usize, count: usize) -> Filters<S> {
        // SAFETY: a header starts with the filters' sums, and there is a bias and a scale for each
        // filter.
        unsafe {
            let mut start = s.load_ints(header.cast(), S::LANES) * s.int(-self.zero);
            if let Some(bias) = self.bias {
                start = start + s.load_ints(bias.add(filter), count);
            }
            Filters {
                start,
                scale: self.requantizer.scale(s, filter, count),
            }
        }
    }

    #[inline(always)]
    fn start(filters: &Filters<S>) -> S::I {
        filters.start
    }

    #[inline(always)]
    unsafe fn weights(s: S, from: *const u8) -> S::I {
        // SAFETY: packed filters are padded to whole vectors and steps.
        unsafe {
            if HALVES {
                s.load_ints(from.cast(), S::LANES)
            } else {
                s.load_weights(from.cast())
            }
        }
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
    unsafe fn step_in_pairs<const MR: usize, const NV: usize>(
        s: S,
        accumulators: &mut [[S::I; NV]; MR],
        inputs: &[*const T; MR],
        offset: usize,
        packed: *const u8,
    ) {
        // SAFETY: as for `weights` and `broadcast`.
        unsafe { matrices::step(s, accumulators, inputs, offset, packed) }
    }

    #[inline(always)]
    fn swap_pairs<const MR: usize, const NV: usize>(s: S, accumulators: &mut [[S::I; NV]; MR]) {
        matrices::swap(s, accumulators);
    }

    #[inline(always)]
    unsafe fn finish<const MR: usize, const NV: usize>(
        &self,
        s: S,
        mut accumulators: [[S::I; NV]; MR],
        filters: &[Filters<S>; NV],
        panel: Panel,
        pixel: usize,
        pixels: usize,
    ) {
        // SAFETY: a header ends with the filters' zero points, and the tile lies in the output.
        unsafe {
            if let (Some(totals), 1) = (self.totals, size_of::<T>()) {
                unrolled!(v in 0..NV, {
                    let zero_points = s.load_ints(panel.packed.cast::<i32>().add((2 * v + 1) * S::LANES), S::LANES);
                    for r in 0..MR {
                        accumulators[r][v] = accumulators[r][v] - zero_points * s.int(*totals.add(pixel + r.min(pixels - 1)));
                    }
                });
            }
            if let (Rescale::Real { per_channel }, false) = (
                self.requantizer.requantize.rescale,
                S::TARGET.is_microcontroller(),
            ) {
                let place = [self.pixel + pixel, pixels];
                return self.requantizer.finish_real(
                    s,
                    accumulators,
                    per_channel,
                    place,
                    [panel.filter, panel.filters],
                );
            }
            let mut scales = [filters[0].scale; NV];
            unrolled!(v in 0..NV, { scales[v] = filters[v].scale; });
            self.requantizer.finish(
                s,
                accumulators,
                &scales,
                [self.pixel + pixel, pixels],
                [panel.filter, panel.filters],
            );
        }
    }
}

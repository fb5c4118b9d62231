//! Convolution in f32.

use super::gemm::{Block, Microkernel, Panel};
use super::{Band, ConvShape, Task};
use crate::isa::vectorised_kernel;
use crate::operands::operands;
use crate::simd::{Floats, Simd};
use crate::{Args, Clause, Functions, Input, Output, Window};

operands! {
    /// Those of a float convolution, whose filters are packed.
    ConvOperands { x, filters, bias, addend => y }
}

/// What becomes of a float convolution's accumulators: `functions(clamp(sum + bias + addend))`,
/// or else `functions(clamp(sum + bias)) * addend`.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct FloatEpilogue {
    /// The channels of the addend, which counts as zero in the rest of the output's.
    pub addend_channels: usize,
    /// Whether the addend is a gate, which multiplies the result. Only products of matrices take one.
    pub is_gated: bool,
    pub min: f32,
    pub max: f32,
    pub functions: Functions,
    /// Whether the output is too large to be in a near cache.
    pub is_far: bool,
}

impl FloatEpilogue {
    /// The clause for the addend of an output of this size.
    pub(crate) fn addend(&self, pixels: usize, channels: usize) -> Clause {
        let Self {
            addend_channels, ..
        } = *self;
        Clause::floats(pixels * addend_channels)
            .overwritable_if(addend_channels == channels && !self.is_gated)
            .strided(addend_channels)
    }

    /// Applies the functions and the gate to what `output` has stored, for some pixels and for
    /// `filters` from `first` on.
    #[inline(always)]
    pub(super) unsafe fn activate<S: Simd>(
        &self,
        s: S,
        output: &FloatMicrokernel,
        pixels: usize,
        [first, filters]: [usize; 2],
    ) {
        // SAFETY: the caller vouches for the results, and the gate has one for each.
        unsafe {
            self.functions
                .apply(s, output.y.add(first), [pixels, filters, output.stride]);
            for pixel in 0..if self.is_gated { pixels } else { 0 } {
                let FloatMicrokernel {
                    addend: gate, y, ..
                } = output.at(pixel);
                s.for_vectors(
                    filters,
                    #[inline(always)]
                    |at, count| {
                        let y = y.add(first + at);
                        s.store(
                            y,
                            s.load(y, count) * s.load(gate.add(first + at), count),
                            count,
                        );
                    },
                );
            }
        }
    }

    /// Multiplies the rows of a matrix by a panel of floats, a few at a time, so that their results
    /// are still near when they are activated.
    #[inline(always)]
    pub(super) unsafe fn multiply<S: Simd>(
        &self,
        s: S,
        x: *const f32,
        [rows, depth]: [usize; 2],
        panel: Panel,
        output: &FloatMicrokernel,
    ) {
        const BLOCK_ROWS: usize = 2 * ConvShape::WHOLE_TILES;
        for first in (0..rows).step_by(BLOCK_ROWS) {
            let count = BLOCK_ROWS.min(rows - first);
            let output = output.at(first);
            // SAFETY: the caller vouches for the rows, the panel and their results.
            unsafe {
                Block::matrix(x.add(first * depth), count, depth).multiply(s, &output, panel);
                self.activate(s, &output, count, [panel.filter, panel.filters]);
            }
        }
    }
}

/// A convolution or a matrix product in f32.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct FloatConv {
    pub shape: ConvShape,
    /// As [`ConvShape::tasks`] gives it.
    pub tasks: usize,
    pub epilogue: FloatEpilogue,
}

vectorised_kernel!(unsafe FloatConv(ConvOperands) {
    fn contract(&self) -> ConvOperands<Clause, Clause> {
        let ConvShape { window, filters, .. } = self.shape;
        let channels = filters.channels();
        // Staging closes the gaps between pixels. Without it a segment must not run from one pixel
        // into the next.
        let may_stride = self.is_staged() || filters.segment_len <= window.channels;
        ConvOperands {
            x: Clause::floats(window.input_count()).strided_if(may_stride, window.channels),
            filters: self.shape.packed_filters(),
            bias: Clause::floats(channels).optional(),
            addend: self.epilogue.addend(window.output_pixels(), channels),
            y: Clause::floats(window.output_pixels() * channels).strided(channels),
        }
    }

    fn scratch_bytes(&self) -> usize {
        if self.is_staged() { self.shape.staged_elements().saturating_mul(size_of::<f32>()) } else { 0 }
    }
});

impl FloatConv {
    #[inline(always)]
    fn is_staged(&self) -> bool {
        self.shape.window.rows.is_padded() || self.shape.window.columns.is_padded()
    }

    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<ConvOperands>, task: usize) {
        // SAFETY: the caller's promise is passed on.
        unsafe { self.part(s, args, self.shape.task(task)) }
    }

    #[inline(always)]
    pub(super) unsafe fn part<S: Simd>(&self, s: S, args: &Args<ConvOperands>, task: Task) {
        let ConvShape {
            window, filters, ..
        } = self.shape;
        let Window { rows, columns, .. } = window;
        let x = args.x.start::<f32>();
        let x_stride = args.x.stride::<f32>(window.input_pixels(), window.channels);
        let shape = [window.output_pixels(), filters.channels()];
        let whole = FloatMicrokernel::new(args.bias, args.addend, args.y, &self.epilogue, shape);
        // SAFETY: the buffers have the sizes that the shape implies.
        unsafe {
            let band = if self.is_staged() {
                self.shape.stage(
                    s,
                    &task,
                    (x, x_stride),
                    args.scratch(),
                    s.int(0),
                    #[inline(always)]
                    |from, into: *mut f32, len| {
                        s.for_vectors(
                            len,
                            #[inline(always)]
                            |at, count| s.store(into.add(at), s.load(from.add(at), count), count),
                        );
                    },
                )
            } else {
                let pitch = columns.input * x_stride;
                Band {
                    start: x.add((task.image * rows.input + task.rows.start * rows.stride) * pitch),
                    pitch,
                    stride: x_stride,
                }
            };
            self.shape.for_blocks(
                &task,
                band,
                args.filters.start(),
                #[inline(always)]
                |block, pixel, panel, _| {
                    let microkernel = whole.at(pixel);
                    let next = block.multiply(s, &microkernel, panel);
                    self.epilogue.activate(
                        s,
                        &microkernel,
                        block.pixels,
                        [panel.filter, panel.filters],
                    );
                    next
                },
            );
        }
    }
}

/// The pointers are for a block's first pixel.
#[derive(Clone, Copy)]
pub(super) struct FloatMicrokernel {
    pub(super) bias: Option<*const f32>,
    pub(super) addend: *const f32,
    pub(super) addend_channels: usize,
    pub(super) addend_stride: usize,
    pub(super) y: *mut f32,
    /// The elements from one pixel of the output to the next.
    pub(super) stride: usize,
    pub(super) bounds: [f32; 2],
    pub(super) is_far: bool,
}

impl FloatMicrokernel {
    #[inline(always)]
    pub(super) fn new(
        bias: Input,
        addend: Input,
        y: Output,
        epilogue: &FloatEpilogue,
        [pixels, channels]: [usize; 2],
    ) -> Self {
        let FloatEpilogue {
            addend_channels,
            min,
            max,
            is_far,
            ..
        } = *epilogue;
        Self {
            bias: bias.optional(),
            addend: addend.start(),
            addend_channels: if epilogue.is_gated {
                0
            } else {
                addend_channels
            },
            addend_stride: addend.stride::<f32>(pixels, addend_channels),
            y: y.start(),
            stride: y.stride::<f32>(pixels, channels),
            bounds: [min, max],
            is_far,
        }
    }

    /// The same from a later pixel on.
    #[inline(always)]
    pub(super) fn at(self, pixel: usize) -> Self {
        Self {
            addend: self.addend.wrapping_add(pixel * self.addend_stride),
            y: self.y.wrapping_add(pixel * self.stride),
            ..self
        }
    }

    /// The bias of `count` filters from `filter` on.
    #[inline(always)]
    pub(super) unsafe fn bias<S: Simd>(&self, s: S, filter: usize, count: usize) -> S::F {
        match self.bias {
            // SAFETY: there is a bias for each filter.
            Some(bias) => unsafe { s.load(bias.add(filter), count) },
            None => s.float(0.0),
        }
    }

    /// Adds the addend to the sums of `count` channels of the first pixel, clamps and stores them.
    #[inline(always)]
    pub(super) unsafe fn store<S: Simd>(
        &self,
        s: S,
        mut accumulators: S::F,
        channel: usize,
        count: usize,
    ) {
        // SAFETY: the caller vouches for the channels, and the addend is read only as far as it
        // goes.
        unsafe {
            if channel < self.addend_channels {
                accumulators = accumulators
                    + s.load(
                        self.addend.add(channel),
                        count.min(self.addend_channels - channel),
                    );
            }
            s.store(
                self.y.add(channel),
                accumulators.clamp(s.float(self.bounds[0]), s.float(self.bounds[1])),
                count,
            );
        }
    }
}

impl<S: Simd> Microkernel<S> for FloatMicrokernel {
    type Input = f32;
    type Vector = S::F;
    /// The bias.
    type Filters = S::F;

    const DEPTH: usize = 1;
    const STEP_BYTES: usize = S::LANES * size_of::<f32>();
    const HEADER_BYTES: usize = 0;

    #[inline(always)]
    unsafe fn prepare(&self, s: S, _: *const u8, filter: usize, count: usize) -> S::F {
        // SAFETY: the caller's promise is passed on.
        unsafe { self.bias(s, filter, count) }
    }

    #[inline(always)]
    fn start(bias: &S::F) -> S::F {
        *bias
    }

    #[inline(always)]
    unsafe fn weights(s: S, from: *const u8) -> S::F {
        // SAFETY: packed filters are padded to whole vectors.
        unsafe { s.load(from.cast(), S::LANES) }
    }

    #[inline(always)]
    unsafe fn broadcast(s: S, from: *const f32) -> S::F {
        // SAFETY: the caller points into the band.
        s.float(unsafe { *from })
    }

    #[inline(always)]
    fn step(sum: S::F, input: S::F, weights: S::F) -> S::F {
        input.mul_add(weights, sum)
    }

    /// Stores that miss the cache would fill their queue and hold up the next tile.
    #[inline(always)]
    fn expect<const MR: usize, const NV: usize>(&self, s: S, panel: Panel, pixel: usize) {
        let Self {
            addend,
            addend_channels,
            addend_stride,
            y,
            stride,
            ..
        } = self.at(pixel + MR);
        if !self.is_far {
            return;
        }
        for r in 0..MR {
            for v in 0..NV {
                s.prefetch(
                    y.wrapping_add(r * stride + panel.filter + v * S::LANES)
                        .cast(),
                );
                if addend_channels > 0 {
                    s.prefetch(
                        addend
                            .wrapping_add(r * addend_stride + panel.filter + v * S::LANES)
                            .cast(),
                    );
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn finish<const MR: usize, const NV: usize>(
        &self,
        s: S,
        mut accumulators: [[S::F; NV]; MR],
        _: &[S::F; NV],
        panel: Panel,
        pixel: usize,
        pixels: usize,
    ) {
        let Self {
            addend,
            addend_channels,
            addend_stride,
            y,
            stride,
            bounds: [min, max],
            ..
        } = self.at(pixel);
        // SAFETY: only the tile's own pixels and the panel's own filters are touched.
        unsafe {
            unrolled!(v in 0..NV, {
                let channel = panel.filter + v * S::LANES;
                if channel < addend_channels {
                    let count = panel.lanes::<S, NV>(v).min(addend_channels - channel);
                    for r in 0..MR {
                        let from = addend.add(r.min(pixels - 1) * addend_stride + channel);
                        accumulators[r][v] = accumulators[r][v] + s.load(from, count);
                    }
                }
            });
            for r in 0..MR {
                if r < pixels {
                    for v in 0..NV {
                        let into = y.add(r * stride + panel.filter + v * S::LANES);
                        s.store(
                            into,
                            accumulators[r][v].clamp(s.float(min), s.float(max)),
                            panel.lanes::<S, NV>(v),
                        );
                    }
                }
            }
        }
    }
}

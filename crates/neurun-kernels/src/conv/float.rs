//! Convolution in f32.

use super::tile::{Panel, Product};
use super::{Band, ConvShape};
use crate::isa::vectorised_kernel;
use crate::simd::{Floats, Simd};
use crate::{Args, Function, Window};

/// What becomes of a float convolution's sums: `then(clamp(sum + bias + addend))`.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct FloatEnding {
    /// The channels of the addend, which counts as zero in the rest of the output's.
    pub addend_channels: usize,
    pub min: f32,
    pub max: f32,
    pub then: Option<Function>,
    /// Whether the output is too large to be in a near cache.
    pub is_far: bool,
}

/// `(x, packed filters, [bias], [addend]) -> y`, which may be written over an addend of its size.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct FloatConv {
    pub shape: ConvShape,
    /// As [`ConvShape::tasks`] gives it.
    pub tasks: usize,
    pub ending: FloatEnding,
}

vectorised_kernel!(
    FloatConv,
    fn scratch_bytes(&self) -> usize {
        if self.is_staged() { self.shape.staged_elements().saturating_mul(size_of::<f32>()) } else { 0 }
    }
);

impl FloatConv {
    #[inline(always)]
    fn is_staged(&self) -> bool {
        self.shape.window.rows.is_padded() || self.shape.window.columns.is_padded()
    }

    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<'_>, task: usize) {
        let (task, x) = (self.shape.task(task), args.input::<f32>(0));
        let Window { rows, columns, channels, .. } = self.shape.window;
        let whole =
            FloatProduct::new(args, &self.ending, self.shape.filters.groups * self.shape.filters.filters);
        // SAFETY: the buffers have the sizes that the shape implies.
        unsafe {
            let band = if self.is_staged() {
                self.shape.stage(
                    s,
                    &task,
                    (x, args.scratch()),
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
                let pitch = columns.input * channels;
                Band {
                    start: x.add((task.image * rows.input + task.rows.start * rows.stride) * pitch),
                    pitch,
                }
            };
            self.shape.for_blocks(
                &task,
                band,
                args.input(1),
                #[inline(always)]
                |block, pixel, panel, _| {
                    let product = whole.at(pixel);
                    let next = block.multiply(s, &product, panel);
                    if let Some(function) = self.ending.then {
                        let y = product.y.add(panel.filter);
                        function.map(s, y, y, [block.pixels, panel.filters, product.channels]);
                    }
                    next
                },
            );
        }
    }
}

/// The pointers are for a block's first pixel.
#[derive(Clone, Copy)]
pub(super) struct FloatProduct {
    pub(super) bias: Option<*const f32>,
    pub(super) addend: *const f32,
    pub(super) addend_channels: usize,
    pub(super) y: *mut f32,
    pub(super) channels: usize,
    pub(super) bounds: [f32; 2],
    pub(super) is_far: bool,
}

impl FloatProduct {
    #[inline(always)]
    pub(super) fn new(args: &Args<'_>, ending: &FloatEnding, channels: usize) -> Self {
        let FloatEnding { addend_channels, min, max, is_far, .. } = *ending;
        let addend = args.optional(3).unwrap_or_default();
        Self {
            bias: args.optional(2),
            addend,
            addend_channels,
            y: args.output(0),
            channels,
            bounds: [min, max],
            is_far,
        }
    }

    /// The same from a later pixel on.
    #[inline(always)]
    pub(super) fn at(self, pixel: usize) -> Self {
        Self {
            addend: self.addend.wrapping_add(pixel * self.addend_channels),
            y: self.y.wrapping_add(pixel * self.channels),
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
    pub(super) unsafe fn store<S: Simd>(&self, s: S, mut sums: S::F, channel: usize, count: usize) {
        // SAFETY: the caller vouches for the channels, and the addend is read only as far as it goes.
        unsafe {
            if channel < self.addend_channels {
                sums = sums + s.load(self.addend.add(channel), count.min(self.addend_channels - channel));
            }
            s.store(self.y.add(channel), sums.clamp(s.float(self.bounds[0]), s.float(self.bounds[1])), count);
        }
    }
}

impl<S: Simd> Product<S> for FloatProduct {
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
    fn expect<const R: usize, const V: usize>(&self, s: S, panel: Panel, pixel: usize) {
        let Self { addend, addend_channels, y, channels, .. } = self.at(pixel + R);
        if !self.is_far {
            return;
        }
        for r in 0..R {
            for v in 0..V {
                s.prefetch(y.wrapping_add(r * channels + panel.filter + v * S::LANES).cast());
                if addend_channels > 0 {
                    s.prefetch(addend.wrapping_add(r * addend_channels + panel.filter + v * S::LANES).cast());
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn finish<const R: usize, const V: usize>(
        &self,
        s: S,
        mut sums: [[S::F; V]; R],
        _: &[S::F; V],
        panel: Panel,
        pixel: usize,
        pixels: usize,
    ) {
        let Self { addend, addend_channels, y, channels, bounds: [min, max], .. } = self.at(pixel);
        // SAFETY: only the tile's own pixels and the panel's own filters are touched.
        unsafe {
            unrolled!(v in 0..V, {
                let channel = panel.filter + v * S::LANES;
                if channel < addend_channels {
                    let count = panel.lanes::<S, V>(v).min(addend_channels - channel);
                    for r in 0..R {
                        let from = addend.add(r.min(pixels - 1) * addend_channels + channel);
                        sums[r][v] = sums[r][v] + s.load(from, count);
                    }
                }
            });
            for r in 0..R {
                if r < pixels {
                    for v in 0..V {
                        let into = y.add(r * channels + panel.filter + v * S::LANES);
                        s.store(into, sums[r][v].clamp(s.float(min), s.float(max)), panel.lanes::<S, V>(v));
                    }
                }
            }
        }
    }
}

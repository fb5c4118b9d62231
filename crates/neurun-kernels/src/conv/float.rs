//! Convolution in f32.

use super::tile::{Panel, Product, Tile};
use super::{Band, ConvShape};
use crate::isa::vectorised_kernel;
use crate::simd::{Floats, Simd};
use crate::{Args, Window};

/// `(x, packed filters, [bias], [addend]) -> y`, where `y = clamp(conv(x) + bias + addend)`.
///
/// The addend has the output's shape, and `y` may be written over it.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct FloatConv {
    pub shape: ConvShape,
    /// As [`ConvShape::tasks`] gives it.
    pub tasks: usize,
    pub min: f32,
    pub max: f32,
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
        let product = FloatProduct {
            bias: args.optional(2),
            addend: args.optional(3),
            y: args.output(0),
            channels: self.shape.filters.groups * self.shape.filters.filters,
            bounds: [self.min, self.max],
        };
        // SAFETY: the buffers have the sizes that the shape implies.
        unsafe {
            let band = if self.is_staged() {
                self.shape.stage(&task, (x, args.scratch()), 0.0, |from, into: *mut f32, len| {
                    into.copy_from_nonoverlapping(from, len);
                })
            } else {
                let pitch = columns.input * channels;
                Band {
                    start: x.add((task.image * rows.input + task.rows.start * rows.stride) * pitch),
                    pitch,
                }
            };
            self.shape.multiply(s, &product, &task, band, args.input(1));
        }
    }
}

struct FloatProduct {
    bias: Option<*const f32>,
    addend: Option<*const f32>,
    y: *mut f32,
    channels: usize,
    bounds: [f32; 2],
}

impl<S: Simd> Product<S> for FloatProduct {
    type Input = f32;
    type Vector = S::F;
    type Rows = ();

    const DEPTH: usize = 1;
    const STEP_BYTES: usize = S::LANES * size_of::<f32>();
    const HEADER_BYTES: usize = 0;

    #[inline(always)]
    unsafe fn rows(&self, _: S, _: &Tile<f32>) {}

    #[inline(always)]
    unsafe fn start(&self, s: S, _: *const u8, filter: usize, count: usize) -> S::F {
        match self.bias {
            // SAFETY: there is a bias for each filter.
            Some(bias) => unsafe { s.load(bias.add(filter), count) },
            None => s.float(0.0),
        }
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

    #[inline(always)]
    unsafe fn finish<const R: usize, const V: usize>(
        &self,
        s: S,
        sums: [[S::F; V]; R],
        tile: &Tile<f32>,
        _: &(),
        panel: Panel,
    ) {
        let start = tile.pixel * self.channels + panel.filter;
        // SAFETY: only the tile's own pixels and the panel's own filters are touched.
        unsafe {
            if tile.pixels == R && panel.filters == V * S::LANES {
                for r in 0..R {
                    for v in 0..V {
                        self.store(s, sums[r][v], start + r * self.channels + v * S::LANES, S::LANES);
                    }
                }
            } else {
                // A copy is indexed, or the sums would have to live in memory throughout.
                let sums = core::hint::black_box(sums);
                for r in 0..tile.pixels.min(R) {
                    for v in 0..V {
                        self.store(
                            s,
                            sums[r][v],
                            start + r * self.channels + v * S::LANES,
                            panel.lanes::<S, V>(v),
                        );
                    }
                }
            }
        }
    }
}

impl FloatProduct {
    #[inline(always)]
    unsafe fn store<S: Simd>(&self, s: S, mut sum: S::F, at: usize, count: usize) {
        // SAFETY: the caller vouches for `count` elements at this position of the output.
        unsafe {
            if let Some(addend) = self.addend {
                sum = sum + s.load(addend.add(at), count);
            }
            s.store(self.y.add(at), sum.clamp(s.float(self.bounds[0]), s.float(self.bounds[1])), count);
        }
    }
}

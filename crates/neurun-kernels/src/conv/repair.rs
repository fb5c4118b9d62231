//! Undoes the NaNs that come of zeros which only fill a filter out.
//!
//! Transposed convolutions and those with very few filters are restated with such zeros. On finite
//! inputs they add nothing, but zero times a NaN or an infinity is NaN. So every NaN of the result
//! is computed again by the definition.

use crate::elementwise::GRAIN;
use crate::isa::vectorised_kernel;
use crate::kernel::share;
use crate::operands::operands;
use crate::simd::{Floats, Ints, Simd};
use crate::{Args, Axis, Clause, Functions, List, math};

/// The outputs that are searched for a NaN at once.
const CHUNK: usize = 1024;

operands! {
    /// Those of a float convolution that has no addend.
    FilterOperands { x, filters, bias => y }
}

/// Replaces the NaNs of a convolution's output. The filters are
/// `[filters, spatial..., channels of a group]`.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct RepairConv {
    pub images: usize,
    pub axes: List<Axis>,
    /// Whether the window lies over the output, and `before` is cropped from that.
    pub transposed: bool,
    pub groups: usize,
    /// Of the input.
    pub channels: usize,
    /// In all groups.
    pub filters: usize,
    pub tasks: usize,
    pub min: f32,
    pub max: f32,
    pub functions: Functions,
}

vectorised_kernel!(unsafe RepairConv(FilterOperands) {
    fn contract(&self) -> FilterOperands<Clause, Clause> {
        let product = |length: fn(&Axis) -> usize| self.axes.iter().map(length).product::<usize>();
        FilterOperands {
            x: Clause::floats(self.input_pixels() * self.channels).strided(self.channels),
            filters: Clause::floats(self.filters * product(|axis| axis.kernel) * (self.channels / self.groups)),
            bias: Clause::floats(self.filters).optional(),
            y: Clause::floats(self.images * product(|axis| axis.output) * self.filters).updated(),
        }
    }
});

impl RepairConv {
    #[inline(always)]
    fn input_pixels(&self) -> usize {
        self.images * self.axes.iter().map(|axis| axis.input).product::<usize>()
    }

    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<FilterOperands>, task: usize) {
        let pixels: usize = self.axes.iter().map(|axis| axis.output).product();
        let part = share(self.images * pixels * self.filters, GRAIN, self.tasks, task);
        let y = args.y.start::<f32>();
        for start in part.clone().step_by(CHUNK) {
            let end = (start + CHUNK).min(part.end);
            // SAFETY: the buffers have the sizes that the axes imply.
            unsafe {
                if !has_nan(s, y.add(start), end - start) {
                    continue;
                }
                for at in start..end {
                    if (*y.add(at)).is_nan() {
                        let sum = self.sum(s, args, at / self.filters, at % self.filters);
                        s.store(
                            y.add(at),
                            s.float(sum).clamp(s.float(self.min), s.float(self.max)),
                            1,
                        );
                        self.functions.apply(s, y.add(at), [1, 1, 0]);
                    }
                }
            }
        }
    }

    /// The sum of one filter at a pixel of the output, counted through all images.
    #[inline(always)]
    unsafe fn sum<S: Simd>(
        &self,
        s: S,
        args: &Args<FilterOperands>,
        pixel: usize,
        filter: usize,
    ) -> f32 {
        let taps: usize = self.axes.iter().map(|axis| axis.kernel).product();
        let depth = self.channels / self.groups;
        let stride = args.x.stride::<f32>(self.input_pixels(), self.channels);
        let group = filter / (self.filters / self.groups);
        // SAFETY: there is a bias for each filter, and a source is a pixel of the input.
        unsafe {
            let mut sum = args
                .bias
                .optional::<f32>()
                .map_or(0.0, |bias| *bias.add(filter));
            for tap in 0..taps {
                let Some(source) = self.source(pixel, tap) else {
                    continue;
                };
                let inputs = args.x.start::<f32>().add(source * stride + group * depth);
                let weights = args
                    .filters
                    .start::<f32>()
                    .add((filter * taps + tap) * depth);
                let mut products = s.float(0.0);
                s.for_vectors(
                    depth,
                    #[inline(always)]
                    |at, count| {
                        products = s
                            .load(inputs.add(at), count)
                            .mul_add(s.load(weights.add(at), count), products)
                    },
                );
                sum += s.sum_lanes(products);
                if sum.is_nan() {
                    break;
                }
            }
            sum
        }
    }

    /// The pixel of the input that a tap joins to a pixel of the output, if there is one.
    fn source(&self, mut pixel: usize, mut tap: usize) -> Option<usize> {
        let mut source = 0;
        let mut stride = 1;
        for axis in self.axes.iter().rev() {
            let output = pixel % axis.output;
            let input = if self.transposed {
                let start =
                    (output + axis.before).checked_sub(tap % axis.kernel * axis.dilation)?;
                start
                    .is_multiple_of(axis.stride)
                    .then_some(start / axis.stride)?
            } else {
                axis.source(output, tap % axis.kernel)
            };
            if input >= axis.input {
                return None;
            }
            source += input * stride;
            stride *= axis.input;
            pixel /= axis.output;
            tap /= axis.kernel;
        }
        Some(source + pixel * stride)
    }
}

#[inline(always)]
unsafe fn has_nan<S: Simd>(s: S, values: *const f32, len: usize) -> bool {
    // As integers, only NaNs have a greater magnitude than infinity.
    let infinity = s.float(f32::INFINITY).as_ints();
    let mut signs = s.int(0);
    s.for_vectors(
        len,
        #[inline(always)]
        |at, count| {
            // SAFETY: the caller vouches for the values.
            let magnitudes = math::abs(s, unsafe { s.load(values.add(at), count) });
            signs = signs | (infinity - magnitudes.as_ints());
        },
    );
    signs.any_negative()
}

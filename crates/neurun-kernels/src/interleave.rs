//! The channel shuffle of two groups, read straight from the two tensors that are joined for it.

use crate::isa::vectorised_kernel;
use crate::kernel::share;
use crate::simd::Simd;
use crate::{Args, BinaryOperands, Clause};

/// Gives each pixel the channels of `a` and of `b` in turn.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct Interleave {
    pub pixels: usize,
    /// Of each input.
    pub channels: usize,
    /// 1 or 4.
    pub element_bytes: usize,
    pub tasks: usize,
}

vectorised_kernel!(unsafe Interleave(BinaryOperands) {
    fn contract(&self) -> BinaryOperands<Clause, Clause> {
        let pixels_of = |channels| Clause::sized(self.element_bytes, self.pixels * channels).strided(channels);
        BinaryOperands { a: pixels_of(self.channels), b: pixels_of(self.channels), y: pixels_of(2 * self.channels) }
    }
});

impl Interleave {
    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, _: S, args: &Args<BinaryOperands>, task: usize) {
        // SAFETY: the caller's promise is passed on.
        unsafe {
            if self.element_bytes == 1 {
                self.typed::<u8, 32>(args, task)
            } else {
                self.typed::<u32, 8>(args, task)
            }
        }
    }

    /// Goes through chunks of a constant length, for which the compiler finds the shuffles. The
    /// last overlaps the one before it.
    #[inline(always)]
    unsafe fn typed<T: Copy, const CHUNK: usize>(&self, args: &Args<BinaryOperands>, task: usize) {
        let Self {
            pixels, channels, ..
        } = *self;
        let a_stride = args.a.stride::<T>(pixels, channels);
        let b_stride = args.b.stride::<T>(pixels, channels);
        let y_stride = args.y.stride::<T>(pixels, 2 * channels);
        for pixel in share(pixels, 1, self.tasks, task) {
            // SAFETY: the pixel lies in all three buffers.
            unsafe {
                let a = args.a.start::<T>().add(pixel * a_stride);
                let b = args.b.start::<T>().add(pixel * b_stride);
                let y = args
                    .y
                    .start::<[T; 2]>()
                    .byte_add(pixel * y_stride * size_of::<T>());
                if channels < CHUNK {
                    (0..channels).for_each(|at| *y.add(at) = [*a.add(at), *b.add(at)]);
                    continue;
                }
                for start in (0..channels).step_by(CHUNK) {
                    let at = start.min(channels - CHUNK);
                    let a = *a.add(at).cast::<[T; CHUNK]>();
                    let b = *b.add(at).cast::<[T; CHUNK]>();
                    for n in 0..CHUNK {
                        *y.add(at + n) = [a[n], b[n]];
                    }
                }
            }
        }
    }
}

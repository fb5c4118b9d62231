//! Between floats and quantised 8-bit values.

use crate::elementwise::GRAIN;
use crate::isa::vectorised_kernel;
use crate::kernel::share;
use crate::math::with_sign_of;
use crate::simd::{Floats, Ints, Simd};
use crate::{Args, ByteInput, ByteOutput, Clause, UnaryOperands};

/// From f32 to bytes. NaN becomes the least value.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct Quantize {
    pub count: usize,
    pub tasks: usize,
    pub scale: f32,
    /// Else ties go away from zero.
    pub ties_to_even: bool,
    pub output: ByteOutput,
}

vectorised_kernel!(unsafe Quantize(UnaryOperands) {
    fn contract(&self) -> UnaryOperands<Clause, Clause> {
        UnaryOperands { x: Clause::floats(self.count), y: Clause::bytes(self.count) }
    }
});

impl Quantize {
    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<UnaryOperands>, task: usize) {
        let part = share(self.count, GRAIN, self.tasks, task);
        let Self {
            scale,
            ties_to_even,
            output,
            ..
        } = *self;
        let x = args.x.start::<f32>().wrapping_add(part.start);
        let y = args.y.start::<u8>().wrapping_add(part.start);
        // SAFETY: both buffers hold `count` elements.
        unsafe {
            output.write(
                s,
                y,
                part.len(),
                #[inline(always)]
                |at, count| whole_steps(s, s.load(x.add(at), count) / s.float(scale), ties_to_even),
            );
        }
    }
}

/// The nearest integer, as far as a byte can tell. NaN becomes the least.
#[inline(always)]
pub(crate) fn whole_steps<S: Simd>(s: S, steps: S::F, ties_to_even: bool) -> S::I {
    let low = s.float(-1024.0);
    let steps = low.if_less(steps, steps, low).at_most(s.float(1024.0));
    match ties_to_even {
        true => steps.round(),
        false => round_away(s, steps),
    }
}

/// To the nearest integer, ties away from zero.
#[inline(always)]
pub(crate) fn round_away<S: Simd>(s: S, x: S::F) -> S::I {
    (x + with_sign_of(s, s.float(0.5f32.next_down()), x)).truncate()
}

/// From bytes to f32.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct Dequantize {
    pub count: usize,
    pub tasks: usize,
    pub input: ByteInput,
    pub scale: f32,
}

vectorised_kernel!(unsafe Dequantize(UnaryOperands) {
    fn contract(&self) -> UnaryOperands<Clause, Clause> {
        UnaryOperands { x: Clause::bytes(self.count), y: Clause::floats(self.count) }
    }
});

impl Dequantize {
    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<UnaryOperands>, task: usize) {
        let part = share(self.count, GRAIN, self.tasks, task);
        let Self { input, scale, .. } = *self;
        let x = args.x.start::<u8>().wrapping_add(part.start);
        let y = args.y.start::<f32>().wrapping_add(part.start);
        // SAFETY: both buffers hold `count` elements.
        s.for_vectors(
            part.len(),
            #[inline(always)]
            |at, count| unsafe {
                s.store(
                    y.add(at),
                    input.load(s, x.add(at), count).to_floats() * s.float(scale),
                    count,
                );
            },
        );
    }
}

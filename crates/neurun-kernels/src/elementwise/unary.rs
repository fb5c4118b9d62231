//! Functions of one element.

use super::GRAIN;
use crate::isa::vectorised_kernel;
use crate::kernel::share;
use crate::simd::Simd;
use crate::{Args, Function};

/// `(x) -> y` in f32.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct FloatUnary {
    pub count: usize,
    pub tasks: usize,
    pub function: Function,
}

vectorised_kernel!(FloatUnary);

impl FloatUnary {
    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<'_>, task: usize) {
        let part = share(self.count, GRAIN, self.tasks, task);
        let (from, into) =
            (args.input::<f32>(0).wrapping_add(part.start), args.output::<f32>(0).wrapping_add(part.start));
        // SAFETY: both buffers hold `count` elements.
        unsafe { self.function.map(s, from, into, [1, part.len(), 0]) };
    }
}

/// `(x, table) -> y`: any function of an 8-bit value, as a table of 256 bytes.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct Lookup {
    pub count: usize,
    pub tasks: usize,
}

vectorised_kernel!(Lookup);

impl Lookup {
    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<'_>, task: usize) {
        let (x, table, y) = (args.input::<u8>(0), args.input::<[u8; 256]>(1), args.output::<u8>(0));
        let part = share(self.count, GRAIN, self.tasks, task);
        // SAFETY: both buffers hold `count` bytes, and the table one for every byte.
        unsafe { s.look_up(&*table, x.wrapping_add(part.start), y.wrapping_add(part.start), part.len()) };
    }
}

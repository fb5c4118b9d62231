//! Functions of one element.

use super::GRAIN;
use crate::isa::vectorised_kernel;
use crate::kernel::share;
use crate::simd::{Floats, Simd};
use crate::{Args, Fault, Kernel, math};

/// The functions of [`FloatUnary`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub enum Function {
    Clamp { min: f32, max: f32 },
    HardSwish,
    Sigmoid,
    Tanh,
}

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
        macro_rules! map {
            (|$x:ident| $y:expr) => {
                // SAFETY: both buffers hold `count` elements.
                s.for_vectors(
                    part.len(),
                    #[inline(always)]
                    |at, count| unsafe {
                        let $x = s.load(from.add(at), count);
                        s.store(into.add(at), $y, count);
                    },
                )
            };
        }
        match self.function {
            Function::Clamp { min, max } => map!(|x| x.clamp(s.float(min), s.float(max))),
            Function::HardSwish => {
                map!(|x| x * x.mul_add(s.float(1.0 / 6.0), s.float(0.5)).clamp(s.float(0.0), s.float(1.0)))
            }
            Function::Sigmoid => map!(|x| math::sigmoid(s, x)),
            Function::Tanh => map!(|x| math::tanh(s, x)),
        }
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

impl Kernel for Lookup {
    fn tasks(&self) -> usize {
        self.tasks
    }

    unsafe fn run(&self, args: &Args<'_>, task: usize) -> Result<(), Fault> {
        let (x, table, y) = (args.input::<u8>(0), args.input::<u8>(1), args.output::<u8>(0));
        for at in share(self.count, GRAIN, self.tasks, task) {
            // SAFETY: both buffers hold `count` bytes, and the table one for every byte.
            unsafe { *y.add(at) = *table.add(usize::from(*x.add(at))) };
        }
        Ok(())
    }
}

//! Multiply-accumulates and nothing else, to find how many a core can do.

use crate::isa::vectorised_kernel;
use crate::simd::{Floats, Ints, Simd};
use crate::{Args, Clause, NullaryOperands};

/// Each task does [`Busy::SUMS`] vector operations for each round, and writes four bytes.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Busy {
    /// Dot products of 8-bit numbers, or else f32.
    pub integer: bool,
    pub rounds: usize,
    pub tasks: usize,
}

vectorised_kernel!(unsafe Busy(NullaryOperands) with Dots {
    fn contract(&self) -> NullaryOperands<Clause> {
        NullaryOperands { y: Clause::ints(self.tasks) }
    }
});

impl Busy {
    /// Enough that none waits for another, and few enough for any register file.
    pub const SUMS: usize = 12;

    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<NullaryOperands>, task: usize) {
        // Each sum is its own factor, so that the compiler can share or hoist nothing.
        let mut sums = core::hint::black_box([s.int(0); Self::SUMS]);
        let zero = core::hint::black_box(s.int(0));
        macro_rules! repeat {
            (|$sum:ident| $next:expr) => {
                for _ in 0..self.rounds {
                    for n in 0..Self::SUMS {
                        let $sum = sums[n];
                        sums[n] = $next;
                    }
                }
            };
        }
        if self.integer {
            repeat!(|sum| sum.dot_shared(sum, zero));
        } else {
            repeat!(|sum| sum
                .as_floats()
                .mul_add(zero.as_floats(), sum.as_floats())
                .as_ints());
        }
        for n in 1..Self::SUMS {
            sums[0] = sums[0] | sums[n];
        }
        // SAFETY: the output has four bytes for each task.
        unsafe { *args.y.start::<i32>().add(task) = sums[0].total() };
    }
}

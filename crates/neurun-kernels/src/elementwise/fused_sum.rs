//! The sum of quantised bytes, as ONNX Runtime rounds it.

use super::GRAIN;
use crate::isa::vectorised_kernel;
use crate::kernel::share;
use crate::nest::for_runs;
use crate::simd::{Floats, Ints, Simd};
use crate::{Args, BinaryOperands, ByteInput, ByteOutput, Clause, List, Loop};

/// `a * ratios[0] + (b * ratios[1] + offset)` on stored values, with one rounding for each sum.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct FusedSum {
    pub nest: List<Loop>,
    pub tasks: usize,
    pub signed: bool,
    pub ratios: [f32; 2],
    pub offset: f32,
    pub output: ByteOutput,
}

vectorised_kernel!(unsafe FusedSum(BinaryOperands) {
    fn contract(&self) -> BinaryOperands<Clause, Clause> {
        self.nest.contract(Clause::bytes)
    }
});

impl FusedSum {
    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<BinaryOperands>, task: usize) {
        let inner = self.nest.innermost();
        let Self {
            ratios,
            offset,
            output,
            ..
        } = *self;
        let input = ByteInput {
            signed: self.signed,
            zero_point: 0,
        };
        let sources = [args.a.start::<u8>(), args.b.start::<u8>()];
        let y = args.y.start::<u8>();
        // SAFETY: the nest stays inside the buffers.
        for_runs(
            &self.nest,
            share(self.nest.count(), GRAIN, self.tasks, task),
            #[inline(always)]
            |run| unsafe {
                let a = sources[0].offset(run.a);
                let b = sources[1].offset(run.b);
                let first_a = s.int(input.centre(*a));
                let first_b = s.int(input.centre(*b));
                output.write(
                    s,
                    y.add(run.index),
                    run.len,
                    #[inline(always)]
                    |at, count| {
                        let a = if inner.a == 0 {
                            first_a
                        } else {
                            input.load(s, a.add(at), count)
                        };
                        let b = if inner.b == 0 {
                            first_b
                        } else {
                            input.load(s, b.add(at), count)
                        };
                        let half = fused(s, b.to_floats(), ratios[1], s.float(offset));
                        fused(s, a.to_floats(), ratios[0], half)
                            .clamp(s.float(-1024.0), s.float(1024.0))
                            .round()
                    },
                );
            },
        );
    }
}

/// `x * factor + addend` with one rounding, on every instruction set.
#[inline(always)]
fn fused<S: Simd>(s: S, x: S::F, factor: f32, addend: S::F) -> S::F {
    if S::FUSES {
        return x.mul_add(s.float(factor), addend);
    }
    let xs = s.to_array(x);
    let mut sums = s.to_array(addend);
    (0..S::LANES).for_each(|n| sums[n] = crate::math::fused(xs[n], factor, sums[n]));
    s.floats(&sums)
}

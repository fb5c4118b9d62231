//! The sum of quantised bytes, as ONNX Runtime rounds it.

use super::GRAIN;
use crate::isa::vectorised_kernel;
use crate::kernel::share;
use crate::nest::for_runs;
use crate::simd::{Floats, Ints, MAX_LANES, Simd};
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
                let terms = [
                    (1, sources[1].offset(run.b), inner.b),
                    (0, sources[0].offset(run.a), inner.a),
                ];
                s.for_vectors(
                    run.len,
                    #[inline(always)]
                    |at, count| {
                        let mut sum = s.float(self.offset);
                        for (n, x, stride) in terms {
                            let x = if stride == 0 {
                                s.int(input.centre(*x))
                            } else {
                                input.load(s, x.add(at), count)
                            };
                            sum = fused(s, x.to_floats(), self.ratios[n], sum);
                        }
                        let bounded = sum.at_least(s.float(-1024.0)).at_most(s.float(1024.0));
                        self.output
                            .store(s, y.add(run.index + at), bounded.round(), count);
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
    let mut xs = [0.0; MAX_LANES];
    let mut sums = [0.0; MAX_LANES];
    // SAFETY: the arrays hold any vector.
    unsafe {
        s.store(xs.as_mut_ptr(), x, S::LANES);
        s.store(sums.as_mut_ptr(), addend, S::LANES);
        (0..S::LANES).for_each(|n| sums[n] = libm::fmaf(xs[n], factor, sums[n]));
        s.load(sums.as_ptr(), S::LANES)
    }
}

//! The rotary embedding of positions.

use crate::isa::vectorised_kernel;
use crate::kernel::share;
use crate::operands::operands;
use crate::simd::Simd;
use crate::{Args, Clause, Matrices};

operands! {
    /// The rows of `first` and `second` are half as long as the others.
    RotaryOperands { x, first, second, cosines, sines => y }
}

/// `x * cosines + concat(-second, first) * sines`, where those two are the halves of each row.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct Rotary {
    pub heads: usize,
    pub rows: usize,
    pub half: usize,
    pub x: Matrices,
    pub first: Matrices,
    pub second: Matrices,
    pub cosines: Matrices,
    pub sines: Matrices,
    pub tasks: usize,
}

vectorised_kernel!(unsafe Rotary(RotaryOperands) {
    fn contract(&self) -> RotaryOperands<Clause, Clause> {
        RotaryOperands {
            x: self.x.clause(),
            first: self.first.clause(),
            second: self.second.clause(),
            cosines: self.cosines.clause(),
            sines: self.sines.clause(),
            y: Clause::floats(self.heads * self.rows * 2 * self.half),
        }
    }
});

impl Rotary {
    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<RotaryOperands>, task: usize) {
        let half = self.half;
        // SAFETY: each operand has all the matrices and rows that its parameters say.
        unsafe {
            for head in share(self.heads, 1, self.tasks, task) {
                let mut x = args.x.start::<f32>().add(self.x.start(head));
                let mut first = args.first.start::<f32>().add(self.first.start(head));
                let mut second = args.second.start::<f32>().add(self.second.start(head));
                let mut cosines = args.cosines.start::<f32>().add(self.cosines.start(head));
                let mut sines = args.sines.start::<f32>().add(self.sines.start(head));
                for row in 0..self.rows {
                    let y = args
                        .y
                        .start::<f32>()
                        .add((head * self.rows + row) * 2 * half);
                    s.for_vectors(
                        half,
                        #[inline(always)]
                        |at, count| {
                            let kept = s.load(x.add(at), count) * s.load(cosines.add(at), count);
                            let turned =
                                s.load(second.add(at), count) * s.load(sines.add(at), count);
                            s.store(y.add(at), kept - turned, count);

                            let later = half + at;
                            let kept =
                                s.load(x.add(later), count) * s.load(cosines.add(later), count);
                            let turned =
                                s.load(first.add(at), count) * s.load(sines.add(later), count);
                            s.store(y.add(later), kept + turned, count);
                        },
                    );
                    x = x.wrapping_add(self.x.pitch);
                    first = first.wrapping_add(self.first.pitch);
                    second = second.wrapping_add(self.second.pitch);
                    cosines = cosines.wrapping_add(self.cosines.pitch);
                    sines = sines.wrapping_add(self.sines.pitch);
                }
            }
        }
    }
}

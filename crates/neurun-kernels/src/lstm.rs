//! What follows the matrix products in a step of a float LSTM.

use crate::isa::vectorised_kernel;
use crate::kernel::share;
use crate::operands::operands;
use crate::simd::{Floats, Simd};
use crate::{Args, Clause, math};

operands! {
    /// A row of `gates` has the `4 * units` arguments of their functions.
    FloatLstmOperands { gates, cell => hidden, next_cell }
}

/// The gates of one step.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct FloatLstm {
    pub rows: usize,
    pub units: usize,
    pub tasks: usize,
    /// Where in a row the sums of the input gate start. The next three are likewise.
    pub admit: usize,
    pub forget: usize,
    pub candidate: usize,
    pub reveal: usize,
}

vectorised_kernel!(unsafe FloatLstm(FloatLstmOperands) {
    fn contract(&self) -> FloatLstmOperands<Clause, Clause> {
        let units = Clause::floats(self.rows * self.units);
        FloatLstmOperands { gates: Clause::floats(4 * self.rows * self.units), cell: units, hidden: units, next_cell: units }
    }
});

impl FloatLstm {
    #[inline(always)]
    unsafe fn compute<S: Simd>(&self, s: S, args: &Args<FloatLstmOperands>, task: usize) {
        let Self {
            rows,
            units,
            tasks,
            admit,
            forget,
            candidate,
            reveal,
        } = *self;
        for row in share(rows, 1, tasks, task) {
            // SAFETY: each row lies in its buffer, and each gate in its row.
            unsafe {
                let sums = args.gates.start::<f32>().add(4 * row * units);
                let last = args.cell.start::<f32>().add(row * units);
                let hidden = args.hidden.start::<f32>().add(row * units);
                let cell = args.next_cell.start::<f32>().add(row * units);
                s.for_vectors(
                    units,
                    #[inline(always)]
                    |at, count| {
                        let news = math::sigmoid(s, s.load(sums.add(admit + at), count))
                            * math::tanh(s, s.load(sums.add(candidate + at), count));
                        let kept = math::sigmoid(s, s.load(sums.add(forget + at), count));
                        s.store(
                            cell.add(at),
                            kept.mul_add(s.load(last.add(at), count), news),
                            count,
                        );
                    },
                );
                // In a loop of its own, each round's chain of dependent instructions is short
                // enough to overlap.
                s.for_vectors(
                    units,
                    #[inline(always)]
                    |at, count| {
                        let shown = math::sigmoid(s, s.load(sums.add(reveal + at), count));
                        s.store(
                            hidden.add(at),
                            shown * math::tanh(s, s.load(cell.add(at), count)),
                            count,
                        );
                    },
                );
            }
        }
    }
}

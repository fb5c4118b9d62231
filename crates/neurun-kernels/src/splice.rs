//! The update of a decoder's cache.

use core::ops::Range;
use core::ptr;

use crate::kernel::share;
use crate::operands::operands;
use crate::{Args, Clause, CpuKernel, Fault};

operands! {
    /// There is an int64 start for each item.
    SpliceOperands { old, new, starts => y }
}

/// What a splice joins. Each matrix of the result has the old rows before its item's start and then
/// the new rows. The rest are zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct SpliceShape {
    pub items: usize,
    /// Of each item.
    pub matrices: usize,
    pub old_rows: usize,
    pub new_rows: usize,
    /// Of the result.
    pub rows: usize,
    /// Whether the new rows are the last, and the zeros come first.
    pub zeros_first: bool,
}

impl SpliceShape {
    /// The rows of the result that the old and the new rows become.
    #[inline(always)]
    pub(crate) fn places(&self, start: i64) -> Result<[Range<usize>; 2], Fault> {
        let start = usize::try_from(start).map_err(|_| Fault::Index)?;
        let spare = self
            .rows
            .checked_sub(start.saturating_add(self.new_rows))
            .ok_or(Fault::Index)?;
        let first = if self.zeros_first { spare } else { 0 };
        Ok([
            first..first + start.min(self.old_rows),
            first + start..first + start + self.new_rows,
        ])
    }

    pub(crate) fn starts(&self) -> Clause {
        Clause::sized(size_of::<i64>(), self.items)
    }
}

/// Makes a whole splice.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct Splice {
    pub shape: SpliceShape,
    pub width: usize,
    pub element_bytes: usize,
    pub tasks: usize,
}

// SAFETY: it checks each start, and a task writes only its own matrices.
unsafe impl CpuKernel for Splice {
    type Operands = SpliceOperands;

    fn contract(&self) -> SpliceOperands<Clause, Clause> {
        let shape = &self.shape;
        let clause = |rows: usize| {
            Clause::sized(
                self.element_bytes,
                shape.items * shape.matrices * rows * self.width,
            )
        };
        SpliceOperands {
            old: clause(shape.old_rows),
            new: clause(shape.new_rows),
            starts: shape.starts(),
            y: clause(shape.rows),
        }
    }

    fn tasks(&self) -> usize {
        self.tasks
    }

    fn can_fail(&self) -> bool {
        true
    }

    unsafe fn run(&self, args: &Args<SpliceOperands>, task: usize) -> Result<(), Fault> {
        let shape = &self.shape;
        let row_bytes = self.width * self.element_bytes;
        for matrix in share(shape.items * shape.matrices, 1, self.tasks, task) {
            // SAFETY: there is a start for each item, and its places lie in order in one matrix of
            // the result.
            unsafe {
                let places =
                    shape.places(*args.starts.start::<i64>().add(matrix / shape.matrices))?;
                let y = args.y.start::<u8>().add(matrix * shape.rows * row_bytes);
                let sources = [(args.old, shape.old_rows), (args.new, shape.new_rows)];
                let mut done = 0;
                for (place, (x, rows)) in places.into_iter().zip(sources) {
                    y.add(done * row_bytes)
                        .write_bytes(0, (place.start - done) * row_bytes);
                    let x = x.start::<u8>().add(matrix * rows * row_bytes);
                    ptr::copy_nonoverlapping(
                        x,
                        y.add(place.start * row_bytes),
                        place.len() * row_bytes,
                    );
                    done = place.end;
                }
                y.add(done * row_bytes)
                    .write_bytes(0, (shape.rows - done) * row_bytes);
            }
        }
        Ok(())
    }
}

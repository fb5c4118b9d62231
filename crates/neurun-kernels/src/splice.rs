//! The update of a decoder's cache.

use core::ptr;

use crate::kernel::share;
use crate::operands::operands;
use crate::{Args, Clause, CpuKernel, Fault};

operands! {
    /// There is an int64 start for each item.
    SpliceOperands { old, new, starts => y }
}

/// Fills each matrix with the old rows before its item's start, the new rows, and then zeros.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct Splice {
    pub items: usize,
    /// Of each item.
    pub matrices: usize,
    pub old_rows: usize,
    pub new_rows: usize,
    /// Of the result.
    pub rows: usize,
    pub width: usize,
    pub element_bytes: usize,
    pub tasks: usize,
}

// SAFETY: it checks each start, and a task writes only its own matrices.
unsafe impl CpuKernel for Splice {
    type Operands = SpliceOperands;

    fn contract(&self) -> SpliceOperands<Clause, Clause> {
        let clause = |rows: usize| {
            Clause::sized(
                self.element_bytes,
                self.items * self.matrices * rows * self.width,
            )
        };
        SpliceOperands {
            old: clause(self.old_rows),
            new: clause(self.new_rows),
            starts: Clause::sized(size_of::<i64>(), self.items),
            y: clause(self.rows),
        }
    }

    fn tasks(&self) -> usize {
        self.tasks
    }

    fn can_fail(&self) -> bool {
        true
    }

    unsafe fn run(&self, args: &Args<SpliceOperands>, task: usize) -> Result<(), Fault> {
        let row_bytes = self.width * self.element_bytes;
        let old_bytes = self.old_rows * row_bytes;
        let new_bytes = self.new_rows * row_bytes;
        let bytes = self.rows * row_bytes;
        for matrix in share(self.items * self.matrices, 1, self.tasks, task) {
            // SAFETY: there is a start for each item.
            let start = unsafe { *args.starts.start::<i64>().add(matrix / self.matrices) };
            let start = usize::try_from(start).map_err(|_| Fault::Index)?;
            if start.saturating_add(self.new_rows) > self.rows {
                return Err(Fault::Index);
            }
            let start = start * row_bytes;
            let kept = start.min(old_bytes);
            let end = start + new_bytes;
            // SAFETY: the four runs make up one matrix of the result.
            unsafe {
                let y = args.y.start::<u8>().add(matrix * bytes);
                ptr::copy_nonoverlapping(args.old.start::<u8>().add(matrix * old_bytes), y, kept);
                y.add(kept).write_bytes(0, start - kept);
                let new = args.new.start::<u8>().add(matrix * new_bytes);
                ptr::copy_nonoverlapping(new, y.add(start), new_bytes);
                y.add(end).write_bytes(0, bytes - end);
            }
        }
        Ok(())
    }
}

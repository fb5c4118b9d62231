//! Strided copies: every transposition, slice, broadcast, concatenation and padding.

use crate::kernel::share;
use crate::nest::for_runs;
use crate::{Args, Fault, Kernel, List, Loop};

/// `(x) -> y`. The nest's `a` strides are in `x` and its `b` strides in `y`, of which no element is written twice.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[allow(missing_docs)]
pub struct StridedCopy {
    pub nest: List<Loop>,
    pub tasks: usize,
    /// 1, 2, 4 or 8.
    pub element_bytes: usize,
    /// The first element's positions.
    pub from: usize,
    pub into: usize,
}

impl Kernel for StridedCopy {
    fn tasks(&self) -> usize {
        self.tasks
    }

    unsafe fn run(&self, args: &Args<'_>, task: usize) -> Result<(), Fault> {
        // SAFETY: the caller's promise is passed on.
        unsafe {
            match self.element_bytes {
                1 => self.copy::<u8>(args, task),
                2 => self.copy::<u16>(args, task),
                4 => self.copy::<u32>(args, task),
                _ => self.copy::<u64>(args, task),
            }
        }
        Ok(())
    }
}

impl StridedCopy {
    unsafe fn copy<T: Copy>(&self, args: &Args<'_>, task: usize) {
        let (x, y) =
            (args.input::<T>(0).wrapping_add(self.from), args.output::<T>(0).wrapping_add(self.into));
        let inner = self.nest.innermost();
        // SAFETY: the nest stays inside the buffers.
        for_runs(&self.nest, share(self.nest.count(), 64, self.tasks, task), |run| unsafe {
            let (x, y) = (x.offset(run.a), y.offset(run.b));
            match (inner.a, inner.b) {
                (1, 1) => y.copy_from_nonoverlapping(x, run.len),
                (0, 1) => core::slice::from_raw_parts_mut(y, run.len).fill(*x),
                (a, b) => (0..run.len as isize).for_each(|n| *y.offset(n * b) = *x.offset(n * a)),
            }
        });
    }
}
